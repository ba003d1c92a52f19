"""Resumable output: predictions are appended to OUT.partial, which is renamed to OUT on success.

OUT.partial.log is the journal. Its first line has the run's fingerprints; each later line has one chunk's input digest
and the byte offset at which its output ends.
"""

import hashlib
import json
import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from kg2019.errors import UserError
from kg2019.io.atomic import acquire_lock, check_file_path, open_atomic, replace_file, write_file
from kg2019.io.files import is_stream, refuse_overwriting_inputs
from kg2019.io.serialization import encode_json_line, write_zip
from kg2019.io.sources import Row
from kg2019.storage.fingerprints import compute_fingerprint, verify_fingerprints
from kg2019.types import PathLike

log = logging.getLogger(__name__)
type Chunk = Sequence[Row]


class Output:
    """A non-resumable output stream."""

    def __init__(self, stream: BinaryIO) -> None:
        self.stream, self.is_empty = stream, True

    def skip_finished(self, chunks: Iterator[Chunk]) -> Iterable[Chunk]:
        return chunks

    def write(self, chunk: Chunk, lines: bytes) -> None:
        self.stream.write(lines)
        self.stream.flush()
        self.is_empty = False

    def allow_input_changes(self) -> None:
        """Record that the run stopped at an invalid row, so the input may be edited after the last finished chunk."""


class PartialOutput(Output):
    def __init__(self, stream: BinaryIO, log_path: Path, fingerprints: dict[str, str]) -> None:
        super().__init__(stream)
        self._log_path, self._fingerprints = log_path, fingerprints
        size = stream.seek(0, os.SEEK_END)
        try:
            # The last line may be truncated.
            saved, *entries = map(json.loads, log_path.read_bytes().split(b"\n")[:-1]) if size else [{}]
            self._finished_chunks: list[tuple[str, int]] = [(digest, end) for digest, end in entries if end <= size]
            saved = dict(saved)
        except OSError, ValueError, TypeError:
            raise UserError(f"{stream.name} exists but has no valid {log_path.name}. Move it.") from None
        if self._finished_chunks:
            verify_fingerprints(saved, fingerprints, Path(stream.name))

    def skip_finished(self, chunks: Iterator[Chunk]) -> Iterable[Chunk]:
        row_count = 0
        for digest, _ in self._finished_chunks:
            chunk = next(chunks, ())
            verify_fingerprints({"inputs": digest}, {"inputs": _hash_chunk(chunk)}, Path(self.stream.name))
            row_count += len(chunk)
        if row_count:
            log.info("Resuming after row %s.", f"{row_count:,}")
        self._write_log()
        self.stream.truncate(self._finished_chunks[-1][1] if self._finished_chunks else 0)
        self.is_empty = not self._finished_chunks
        return chunks

    def write(self, chunk: Chunk, lines: bytes) -> None:
        super().write(chunk, lines)
        os.fsync(self.stream.fileno())
        self._finished_chunks.append((_hash_chunk(chunk), self.stream.tell()))
        with self._log_path.open("ab") as entries:
            entries.write(encode_json_line(self._finished_chunks[-1]))

    def allow_input_changes(self) -> None:
        del self._fingerprints["inputs"]  # the chunk digests still cover every written row
        self._write_log()

    def _write_log(self) -> None:
        write_file(self._log_path, b"".join(map(encode_json_line, [self._fingerprints, *self._finished_chunks])))


@contextmanager
def open_output(
    out: PathLike, model_fingerprint: str, options: Any, input_paths: list[PathLike], zip_member: str | None
) -> Iterator[Output]:
    """Open `out` for a run, resuming if possible. With `zip_member`, `out` is a zip archive with that member."""
    check_file_path(out)
    if is_stream(out):
        if zip_member:
            raise UserError("This format is a zip file. Name it with -o, such as -o result.zip.")
        with open_atomic(out) as stream:
            yield Output(stream)
        return
    target = Path(out).resolve()
    partial_path, log_path, lock_path = (
        target.with_name(f"{target.name}.partial{suffix}") for suffix in ("", ".log", ".lock")
    )
    for path in partial_path, log_path, lock_path:
        refuse_overwriting_inputs(path, input_paths)
    fingerprints = {
        "inputs": compute_fingerprint(list(map(_hash_file, input_paths))),
        "model": model_fingerprint,
        "options": compute_fingerprint(options),
    }
    with acquire_lock(lock_path, f"Another run is writing {out}. Wait for it, or choose another -o."):
        try:
            mode = target.stat().st_mode & 0o777 | 0o600 if target.exists() else None
            with open(partial_path, "a+b", opener=partial(os.open, mode=mode or 0o666)) as stream:
                output = PartialOutput(stream, log_path, fingerprints)
                if mode:  # the partial output and its journal are no more accessible than the file that they replace
                    log_path.touch(mode)
                    log_path.chmod(mode)
                    partial_path.chmod(mode)
                yield output
                if zip_member:
                    with open_atomic(target) as archive:
                        write_zip(archive, zip_member, stream)
            partial_path.unlink() if zip_member else replace_file(partial_path, target)
        finally:
            if partial_path.is_file() and not partial_path.stat().st_size:
                partial_path.unlink()
            if not partial_path.exists():
                log_path.unlink(missing_ok=True)


def _hash_file(path: PathLike) -> str:
    """Return the SHA-256 of a file, or an empty string for a stream or an unreadable file, which the reader reports."""
    if is_stream(path) or not os.access(path, os.R_OK):
        return ""
    with open(path, "rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _hash_chunk(chunk: Chunk) -> str:
    return compute_fingerprint(encode_json_line([[row.location.line, row.fields] for row in chunk]))
