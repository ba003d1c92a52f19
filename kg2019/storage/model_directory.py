"""The model directory: config.json and the files that it lists. Loading one executes no stored code."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from kg2019.errors import UserError
from kg2019.io.serialization import encode_utf8
from kg2019.storage.fingerprints import compute_fingerprint
from kg2019.text.vectors import WordVectors
from kg2019.types import PathLike

# From 3 on, an extractor's graphs take batches without padding, and the input `rows`. From 4 on, weights are float16.
FORMAT_VERSION = 4
PRETRAINED = Path(__file__).parent.parent / "pretrained"
BUNDLED_VECTORS = PRETRAINED / "vectors.safetensors"
CONFIG, WEIGHTS = "config.json", "weights.safetensors"
VECTORS, KNOWLEDGE = SHARED = BUNDLED_VECTORS.name, "knowledge.safetensors"  # an ensemble stores these once
_REMEDY = "Copy the whole model directory again, or retrain the model."


def add_config(kind: str, config: dict[str, Any], files: dict[str, bytes]) -> dict[str, bytes]:
    """Return `files` with a config.json that lists their sizes and digests."""
    listed = {name: {"bytes": len(content), "sha256": compute_fingerprint(content)} for name, content in files.items()}
    config = {"format_version": FORMAT_VERSION, "kind": kind, **config, "files": listed}
    text = json.dumps(config | {"sha256": compute_fingerprint(config)}, ensure_ascii=False, indent=1) + "\n"
    return files | {CONFIG: encode_utf8(text)}


def get_graph_filenames(parts: Iterable[str], int8: bool) -> list[str]:
    return [f"{part}{'.int8' if int8 else ''}.onnx" for part in parts]


def exclude_shared_files(files: dict[str, bytes]) -> dict[str, bytes]:
    """Return a model's files without `SHARED`, which it then loads from its parent directory."""
    config = json.loads(files[CONFIG])
    del config["sha256"]
    listed = {name: files[name] for name in config["files"]}
    files = files | add_config(config["kind"], config | {"shared_vectors": True}, listed)
    return {name: content for name, content in files.items() if name not in SHARED}


def read_directory_files(directory: Path) -> dict[str, bytes]:
    return {
        path.relative_to(directory).as_posix(): path.read_bytes() for path in directory.rglob("*") if path.is_file()
    }


@dataclass(frozen=True)
class ModelDirectory:
    path: Path
    config: dict[str, Any]

    @classmethod
    def open(cls, path: PathLike, kind: str | None) -> Self:
        """Verify the config's digest and every file's size. `read` verifies a file's digest.

        `path` may be `bundled` or `tiny`, unless a model directory has that path. `kind` None accepts either kind.
        """
        if str(path) in ("bundled", "tiny") and not Path(path, CONFIG).exists():
            path = PRETRAINED / ("tiny" if str(path) == "tiny" else kind or "triples")
        run_path = Path(f"{str(Path(path)).removesuffix('.partial')}.partial")
        if not Path(path, CONFIG).exists() and (run_path / "fingerprints.txt").exists():
            raise UserError(
                f"{run_path} is an unfinished run. Repeat its training command to resume it, or add --export-best DIR "
                "to that command to save its best epoch so far. An ensemble's finished members are in `trainings`."
            )
        if not Path(path).is_dir():
            raise UserError(f"{path} is not a model directory. Pass `bundled` or the --out of a finished training run.")
        config_path = Path(path, CONFIG)
        try:
            config = json.loads(config_path.read_bytes())
            if (version := config["format_version"]) > FORMAT_VERSION:
                raise UserError(f"{config_path} has format {version}, from a newer kg2019 than this. Upgrade kg2019.")
            is_intact = config.pop("sha256") == compute_fingerprint(config)
        except UserError:
            raise
        except OSError, ValueError, KeyError, TypeError, RecursionError:
            raise UserError(f"{config_path} is missing or corrupt. {_REMEDY}") from None
        if not is_intact:
            raise UserError(f"{config_path} was edited after it was saved, and may not match the weights. {_REMEDY}")
        if kind not in (None, config["kind"]):
            raise UserError(f"{config_path} describes a {config['kind']} model. Give a {kind} model.")
        directory = cls(Path(path).absolute(), config)
        for name in config["files"]:
            directory._find_file(name)
        return directory

    def read(self, name: str) -> bytes:
        path = self._find_file(name)
        content = path.read_bytes()
        if compute_fingerprint(content) != self.config["files"][name]["sha256"]:
            raise UserError(f"{path} is corrupt: its SHA-256 differs from the one in config.json. {_REMEDY}")
        return content

    def get_digest(self, name: str) -> str | None:
        return self.config["files"][name]["sha256"] if name in self.config["files"] else None

    def open_members(self) -> list[Self]:
        """Return the members of an ensemble, or this model alone."""
        members = [self.open(self.path / name, self.config["kind"]) for name in self.config.get("members", ())]
        for member, digest in zip(members, self.config.get("member_sha256", ()), strict=True):
            if compute_fingerprint(member.config) != digest:
                raise UserError(f"{member.path} does not match `member_sha256` in the ensemble's config. {_REMEDY}")
        return members or [self]

    def read_all_files(self) -> dict[str, bytes]:
        """Return every file, shared ones included, that a self-contained copy needs."""
        files = {CONFIG: (self.path / CONFIG).read_bytes()} | {name: self.read(name) for name in self.config["files"]}
        for name, member in zip(self.config.get("members", ()), self.open_members(), strict=False):
            files |= {
                f"{name}/{file}": content for file, content in member.read_all_files().items() if file not in SHARED
            }
        return files

    def _find_file(self, name: str) -> Path:
        path = self.path / name
        if name in SHARED and self.config.get("shared_vectors"):
            parent_path = self.path.parent / name
            path = next(
                (candidate for candidate in (path, parent_path, PRETRAINED / name) if candidate.is_file()), parent_path
            )
        if not path.is_file() or path.stat().st_size != self.config["files"][name]["bytes"]:
            raise UserError(f"{path} is missing, or its size differs from the one in config.json. {_REMEDY}")
        return path


def load_bundled_vectors() -> WordVectors:
    return WordVectors.from_bytes(BUNDLED_VECTORS.read_bytes())
