"""Line-oriented UTF-8 files, optionally compressed. Needs only the standard library of Python 3.12."""

import gzip
import json
import lzma
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any

type Row = dict[str, Any]

_OPENERS: dict[str, Callable[..., IO[str]]] = {".gz": gzip.open, ".xz": lzma.open}


def read_lines(path: Path) -> Iterator[str]:
    """Yield the non-empty lines of `path` without their line terminators."""
    with _OPENERS.get(path.suffix, open)(path, "rt", encoding="utf-8-sig") as file:
        yield from filter(None, (line.rstrip("\n") for line in file))


def read_json_lines(path: Path) -> Iterator[Row]:
    return map(json.loads, read_lines(path))


def read_texts(path: Path) -> Iterator[str]:
    """Yield the lines of a .txt file, or else each JSON line's "text" or "content"."""
    if ".txt" in path.suffixes:
        return read_lines(path)
    return (row["text"] if "text" in row else row["content"] for row in read_json_lines(path))


def format_json_line(row: Row) -> str:
    return json.dumps(row, ensure_ascii=False, separators=(",", ":"))


def write_lines(path: Path, lines: Iterable[str]) -> None:
    """Replace `path` atomically, so that a concurrent reader never sees a partial file."""
    partial_path = path.with_name(f"{path.name}.partial")
    with partial_path.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(f"{line}\n" for line in lines)
    partial_path.replace(path)


def write_json_lines(path: Path, rows: Iterable[Row]) -> None:
    write_lines(path, map(format_json_line, rows))
