"""The working directory of a training run: OUT.partial, held under a lock. The finished model is renamed to OUT."""

import json
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kg2019.errors import UserError
from kg2019.io.atomic import acquire_lock, write_file
from kg2019.io.serialization import encode_json_line
from kg2019.storage.fingerprints import verify_fingerprints
from kg2019.types import PathLike


@dataclass(frozen=True)
class RunDirectory:
    output_directory: Path
    path: Path
    convert_files: Callable[[dict[str, bytes]], dict[str, bytes]] = dict  # applied to the files that are published
    export_run: RunDirectory | None = None  # if set, this run is not trained, and that one publishes its best epoch
    _fingerprints: dict[str, str] = field(default_factory=dict)

    @property
    def checkpoint(self) -> Path:
        return self.path / "checkpoint.safetensors"

    @property
    def members_directory(self) -> Path:
        """The parent of the model directories of a run that trains several models."""
        return self.path / "trainings"

    def has_checkpoints(self) -> bool:
        saved = self.members_directory.glob("*/checkpoint.safetensors"), self.members_directory.glob("*/config.json")
        return self.checkpoint.exists() or any(map(any, saved))

    def verify_fingerprints(self, fingerprints: dict[str, str]) -> None:
        """Check `fingerprints` against those saved with any checkpoint, then add them to `fingerprints.txt`."""
        path = self.path / "fingerprints.txt"
        lines = path.read_text("utf-8").splitlines() if self.has_checkpoints() else []
        saved = dict(line.rpartition(" ")[::2] for line in lines)
        verify_fingerprints(saved, fingerprints, self.path)
        self._fingerprints.update(saved | fingerprints)
        if not self.export_run:
            write_file(path, "\n".join(map(" ".join, self._fingerprints.items())).encode())

    def load_or_compute(self, name: str, compute: Callable[[], Any]) -> Any:
        """Return the JSON round trip of `compute()`, cached in `name`.json for a resumed run."""
        path = self.path / f"{name}.json"
        if not path.exists():
            write_file(path, encode_json_line(compute()))
        return json.loads(path.read_bytes())

    def publish(self, files: dict[str, bytes], members: Iterable[str] = ()) -> None:
        """Create the output directory atomically from `files` and `members`, then delete the checkpoints."""
        if self.export_run:
            return self.export_run.publish(self.convert_files(files))
        staging_directory = self.path / "model"
        shutil.rmtree(staging_directory, ignore_errors=True)
        for name, content in self.convert_files(files).items():
            write_file(staging_directory / name, content)
        for name in members:
            shutil.copytree(self.members_directory / name, staging_directory / name)
        if self.output_directory.exists():
            self.output_directory.rmdir()  # fails unless it is still empty
        staging_directory.rename(self.output_directory)
        self.checkpoint.unlink(missing_ok=True)
        shutil.rmtree(self.members_directory, ignore_errors=True)


@contextmanager
def open_run_directory(out: PathLike, export_best: PathLike | None = None) -> Iterator[RunDirectory]:
    """Lock the run that creates `out`. With `export_best`, only read that run, which may be in progress."""
    target = Path(out).resolve()
    run = RunDirectory(target, target.with_name(target.name + ".partial"))
    if export_best is not None:
        if not run.checkpoint.exists():
            raise UserError(
                f"{run.checkpoint} does not exist: --export-best needs an unfinished run of one model, after its first "
                f"epoch. An ensemble's finished members load from {run.members_directory}."
            )
        if Path(export_best).resolve() == target:
            raise UserError("--export-best must differ from --out, which the run creates when it finishes.")
        with open_run_directory(export_best) as export_run:
            yield RunDirectory(export_run.output_directory, run.path, export_run=export_run)
        return
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise UserError(f"{out} already exists, and training never overwrites. Delete it, or change --out.")
    names = {path.name for path in run.path.iterdir()} if run.path.exists() else set()
    if names and not names & {"lock", "fingerprints.txt"}:
        raise UserError(
            f"{run.path} exists but contains neither `lock` nor `fingerprints.txt`. Move it or change --out."
        )
    has_lock = False
    try:
        with acquire_lock(run.path / "lock", f"Another run is training into {out}. Wait for it, or change --out."):
            has_lock = True
            yield run
    finally:
        if has_lock and not run.has_checkpoints():  # finished, or nothing to resume
            shutil.rmtree(run.path, ignore_errors=True)
