"""Expands input paths, and decodes files into numbered lines."""

import gzip
import io
import os
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from kg2019.errors import RowError, SourceLocation, UserError
from kg2019.types import PathLike, Paths

MAX_LINE_CHARACTERS = 20_000_000
_HEAD_BYTES = 1 << 16
MIN_FULL_HEAD_CHARACTERS = _HEAD_BYTES // 4  # a shorter head is not truncated
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gb18030", "big5hkscs"]


def get_display_name(path: PathLike) -> str:
    return "standard input" if path == "-" else os.fspath(path)


class BinaryFile(NamedTuple):
    name: str
    stream: io.BufferedReader[Any]
    is_rewindable: bool


@contextmanager
def open_binary(path: PathLike) -> Iterator[BinaryFile]:
    """Open a file, or standard input for "-", decompressing gzip."""
    is_stdin = path == "-"
    open_raw = partial(io.FileIO, sys.stdin.fileno() if is_stdin else path, closefd=not is_stdin)
    with open_stream(get_display_name(path), open_raw, not is_stream(path)) as file:
        yield file


@contextmanager
def open_stream(name: str, open_raw: Callable[[], Any], is_rewindable: bool) -> Iterator[BinaryFile]:
    """Buffer the stream that `open_raw` returns, decompress gzip, and convert read errors to RowError."""
    try:
        with ExitStack() as stack:
            stream = io.BufferedReader(stack.enter_context(open_raw()), _HEAD_BYTES)
            if stream.peek().startswith(b"\x1f\x8b"):
                stream = io.BufferedReader(stack.enter_context(gzip.GzipFile(fileobj=stream)), _HEAD_BYTES)
            yield BinaryFile(name, stream, is_rewindable)
    except (OSError, EOFError, zlib.error, UnicodeDecodeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise RowError(
            SourceLocation(name), f"cannot read the file ({reason}). Check it and its permissions."
        ) from None


@dataclass(frozen=True)
class TextFile:
    name: str
    head: str  # the first decoded block, for format detection
    stream: io.TextIOWrapper[Any]

    def iter_lines(self) -> Iterator[tuple[SourceLocation, str]]:
        """Yield every line without its terminator. The caller passes each to `validate_text`."""
        read_line = partial(self.stream.readline, MAX_LINE_CHARACTERS + 1)
        for line_number, line in enumerate(iter(read_line, ""), 1):
            # Concatenated files have a BOM at the start of each part.
            yield SourceLocation(self.name, line_number), line.removesuffix("\n").lstrip("\ufeff")
            while len(line) > MAX_LINE_CHARACTERS and not line.endswith("\n"):
                line = read_line()

    def read_all(self) -> str:
        location, text = SourceLocation(self.name), self.stream.read(MAX_LINE_CHARACTERS + 1)
        if len(text) > MAX_LINE_CHARACTERS:
            raise RowError(location, f"longer than {MAX_LINE_CHARACTERS:,} characters. Split it into several files.")
        return self.validate_text(location, text)

    def validate_text(self, location: SourceLocation, text: str) -> str:
        if len(text) > MAX_LINE_CHARACTERS:
            raise RowError(location, f"longer than {MAX_LINE_CHARACTERS:,} characters. Split it into several rows.")
        if "\0" in text:
            raise RowError(location, "the text contains a NUL character (U+0000). Remove it.")
        try:
            text.encode()  # fails on a lone surrogate, which only an undecodable byte becomes
        except UnicodeEncodeError:
            problem = f"this is not {self.stream.encoding} text. Save the whole file as UTF-8 text."
            raise RowError(location, problem) from None
        return text


def detect_encoding(sample: bytes) -> tuple[str | None, str | None]:
    """Return the encoding of `sample`, or None if it is binary, and its MIME type."""
    import chardet

    result = chardet.detect(sample, include_encodings=_ENCODINGS, no_match_encoding="utf-8", compat_names=False)
    return result["encoding"], result["mime_type"]


def decode_file(file: BinaryFile) -> TextFile:
    """Return `file` as text, or raise a RowError that names its binary format."""
    sample = head_bytes = file.stream.peek()
    if file.is_rewindable:  # ASCII is valid in every candidate, so sample from the first block that has other bytes
        while (block := file.stream.read(_HEAD_BYTES)) and block.isascii():
            pass
        sample = block + file.stream.read(_HEAD_BYTES) if block else sample
        file.stream.seek(0)
    encoding, mime_type = detect_encoding(sample)
    if encoding is None:
        raise build_format_error(file.name, mime_type)
    head = io.TextIOWrapper(io.BytesIO(head_bytes), encoding, "replace").read()
    return TextFile(file.name, head, io.TextIOWrapper(file.stream, encoding, "surrogateescape"))


def build_format_error(name: str, mime_type: str | None) -> RowError:
    kind = (mime_type or "").rpartition("/")[2].removeprefix("x-")
    if (mime_type or "").startswith("image/"):
        return RowError(SourceLocation(name), f"a {kind.upper()} image, which has no text layer. Run OCR on it first.")
    if kind in ("", "octet-stream"):
        kind = Path(name).suffix or "unknown format"
    remedy = "Save it as UTF-8 text, .docx, .xlsx or .pdf, or extract it if it is an archive."
    return RowError(SourceLocation(name), f"an unsupported binary file ({kind}). {remedy}")


@contextmanager
def open_text(path: PathLike) -> Iterator[TextFile]:
    with open_binary(path) as file:
        yield decode_file(file)


def read_lines(path: PathLike) -> Iterator[tuple[SourceLocation, str]]:
    """Yield each non-blank line with its location."""
    with open_text(path) as file:
        yield from (
            (location, file.validate_text(location, line)) for location, line in file.iter_lines() if line.strip()
        )


def to_path_list(paths: Paths) -> list[PathLike]:
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def expand_path(path: PathLike, output_path: PathLike | None) -> list[PathLike]:
    """Return `path`, or for a directory its non-hidden files in sorted order, recursively."""
    if path != "-" and not os.path.exists(path):
        raise UserError(f"{path} does not exist. Check the path.")
    if path == "-" or not os.path.isdir(path):
        return [path]
    if output_path is not None and Path(output_path).resolve().is_relative_to(Path(path).resolve()):
        raise UserError(f"{output_path} is inside the input directory {path}. Choose an output path outside it.")
    if not (files := sorted(_walk_visible_files(Path(path)), key=lambda file: file.parts)):
        raise UserError(f"{path} is a directory with no files. Check the path.")
    return list(files)


def is_hidden(file_name: str) -> bool:
    """Return whether `file_name` is a dotfile, an Office lock file or operating system metadata."""
    return file_name.startswith((".", "~$")) or file_name.lower() in ("thumbs.db", "desktop.ini", "__macosx")


def _walk_visible_files(directory: Path) -> Iterator[Path]:
    for path in directory.iterdir():
        is_symlink_cycle = path.is_symlink() and directory.resolve().is_relative_to(path.resolve())
        if not is_hidden(path.name) and not is_symlink_cycle:
            yield from _walk_visible_files(path) if path.is_dir() else [path]


def refuse_overwriting_inputs(output_path: PathLike, input_paths: list[PathLike]) -> None:
    """Raise UserError if `output_path` is the same file as an input, including a redirected stdin."""
    if os.path.isfile(output_path):
        existing = (0 if path == "-" else path for path in input_paths if path == "-" or os.path.exists(path))
        if any(os.path.samestat(os.stat(output_path), os.stat(path)) for path in existing):
            raise UserError(f"{output_path} is also an input. Choose another output path.")


def is_stream(path: PathLike) -> bool:
    """Return whether `path` is a pipe, a device or a file descriptor, which cannot be reread or replaced."""
    is_descriptor = path == "-" or os.fspath(path).startswith(("/dev/std", "/dev/fd/"))
    return is_descriptor or (os.path.exists(path) and not os.path.isfile(path))
