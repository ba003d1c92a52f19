"""Atomic file writes and advisory file locks."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import BinaryIO

from kg2019.errors import UserError
from kg2019.io.files import is_stream
from kg2019.types import PathLike


def check_file_path(path: PathLike) -> None:
    """Raise UserError if the output `path` is a directory, or ends with a path separator."""
    if os.path.isdir(path) or os.fspath(path).endswith(("/", os.sep)):
        raise UserError(f"{path} is a directory. Give the output a file name, such as {Path(path, 'result')}.")


@contextmanager
def open_atomic(path: PathLike) -> Iterator[BinaryIO]:
    """Yield a temporary file that replaces `path` if the block raises no exception. Streams are written directly."""
    if is_stream(path):
        with nullcontext(sys.stdout.buffer) if path == "-" else open(path, "ab") as stream:
            yield stream
        return
    check_file_path(path)
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".kg2019-", dir=target.parent) as directory:
        temporary_path = Path(directory, target.name)
        with temporary_path.open("wb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        replace_file(temporary_path, target)


@contextmanager
def acquire_lock(path: Path, error_message: str) -> Iterator[None]:
    """Hold the lock file `path`, or raise UserError(error_message). The OS releases the lock if the process exits."""
    from filelock import FileLock, Timeout  # slow to import

    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(path, blocking=False).acquire()
    except Timeout:
        raise UserError(error_message) from None
    with lock:
        try:
            yield
        finally:
            with suppress(OSError):  # Windows cannot delete an open file, so there filelock deletes it on release
                path.unlink()


def replace_file(temporary_path: Path, target: Path) -> None:
    """Rename `temporary_path` to `target`, preserving the permissions of an existing `target`."""
    if target.exists():
        shutil.copymode(target, temporary_path)
    temporary_path.replace(target)


def write_file(path: PathLike, content: bytes) -> None:
    with open_atomic(path) as stream:
        stream.write(content)
