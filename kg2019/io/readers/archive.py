"""Opens zip containers within size limits. No member is ever extracted under its own name."""

import io
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from kg2019.errors import RowError, SourceLocation
from kg2019.io.files import BinaryFile, detect_encoding, is_hidden, open_stream

MAX_ARCHIVE_BYTES = 1_000_000_000
_UTF8_NAME_FLAG, _ENCRYPTED_FLAG = 0x800, 0x1


@contextmanager
def open_seekable(file: BinaryFile) -> Iterator[BinaryIO]:
    """Yield `file` with random access. A pipe or a compressed stream is first copied to an unnamed temporary file."""
    if file.is_rewindable and isinstance(file.stream.raw, io.FileIO):
        yield file.stream
        return
    with tempfile.TemporaryFile() as copy:
        while block := file.stream.read(1 << 20):
            check_size(file.name, copy.tell() + copy.write(block), MAX_ARCHIVE_BYTES)
        copy.seek(0)
        yield copy


def check_size(name: str, byte_count: int, max_bytes: int, subject: str = "it") -> None:
    if byte_count > max_bytes:
        problem = f"{subject} decompresses to more than the limit of {max_bytes // 10**6:,} MB."
        raise RowError(SourceLocation(name), f"{problem} Split the file, or extract it if it is an archive.")


@contextmanager
def report_corruption(name: str, *parser_errors: type[Exception]) -> Iterator[None]:
    """Convert zip errors and `parser_errors` to a RowError for the file `name`."""
    error_types: tuple[type[Exception], ...] = (zipfile.BadZipFile, RuntimeError, UnicodeDecodeError, *parser_errors)
    try:
        yield
    except RowError:
        raise
    except error_types as error:
        problem = f"the file is corrupt, encrypted or of an unsupported kind ({str(error)[:100].rstrip('.')})."
        raise RowError(SourceLocation(name), f"{problem} Save it again, without a password.") from None


def list_members(archive: zipfile.ZipFile) -> list[tuple[str, zipfile.ZipInfo]]:
    """Return the non-hidden files with their decoded names, in path order."""
    members = [member for member in archive.infolist() if not member.is_dir()]
    # Without the UTF-8 flag, a name is in the archiver's local encoding, and `zipfile` decodes it as CP437.
    raw_names = {x: x.filename.encode("cp437", "replace") for x in members if not x.flag_bits & _UTF8_NAME_FLAG}
    encoding = detect_encoding(b"\n".join(raw_names.values()))[0] or "utf-8"
    names = [raw_names[x].decode(encoding, "replace") if x in raw_names else x.filename for x in members]
    visible = [
        (name, member)
        for name, member in zip(names, members, strict=True)
        if not any(is_hidden(part) for part in name.split("/") if part.strip("."))
    ]
    return sorted(visible, key=lambda entry: entry[0].split("/"))


@contextmanager
def open_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, name: str) -> Iterator[BinaryFile]:
    if member.flag_bits & _ENCRYPTED_FLAG:
        raise RowError(SourceLocation(name), "the member is encrypted. Extract the archive with its password first.")
    with report_corruption(name), open_stream(name, lambda: archive.open(member), is_rewindable=True) as file:
        yield file
