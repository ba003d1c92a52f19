"""Reads word2vec's text and binary file formats."""

import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from kg2019.errors import SourceLocation, UserError
from kg2019.io.files import open_binary, read_lines
from kg2019.text.normalization import fold_case
from kg2019.text.vectors import WordVectors
from kg2019.types import PathLike

MAX_WIDTH = 4096
_MAX_WORD_BYTES = 4096
_HEADER = re.compile(r"\s*(\d{1,12})\s+(\d{1,12})\s*")
_REMEDY = "Give a word2vec file, text or binary, as `kg2019 vectors` and gensim's save_word2vec_format write."
type Entry = tuple[SourceLocation | str, str, NDArray[np.float32]]  # location, word, vector


def read_word2vec(path: PathLike) -> WordVectors:
    """Read a word2vec or GloVe file, case-fold its words, and quantize each vector to int8."""
    with open_binary(path) as (_, stream, _):
        header, _, body = stream.peek().partition(b"\n")
        header_match = _HEADER.fullmatch(header.decode("latin-1"))
        if header_match and _is_binary(body, int(header_match[2])):
            stream.readline()
            return _quantize_entries(
                path, _read_binary_entries(path, stream, int(header_match[1]), int(header_match[2]))
            )
    return _quantize_entries(path, _read_text_entries(path))


def _is_binary(body: bytes, width: int) -> bool:
    """Raw float32 values almost always contain control bytes. Words can too, so a text-format first entry overrules."""
    components = body.lstrip(b"\r\n").partition(b"\n")[0].split()[-width:]
    is_text_entry = len(components) == width and all(re.fullmatch(rb"[-+.\deE]+", x) for x in components)
    return not is_text_entry and bool(re.search(rb"[\x00-\x08\x0e-\x1f]", body))


def _quantize_entries(path: PathLike, entries: Iterable[Entry]) -> WordVectors:
    scales: dict[str, float] = {}
    codes = bytearray()
    for location, word, vector in entries:
        scale = float(np.abs(vector).max()) / 127
        if not np.isfinite(scale):
            raise UserError(f"{location}: the vector of {word!r} is not finite. Remove that word, or retrain.")
        # Words are sorted by descending frequency, so the most frequent case variant is kept.
        if (word := fold_case(word)) not in scales:
            scales[word] = scale
            codes += np.rint(vector / (scale or 1)).astype(np.int8).tobytes()
    if not scales:
        raise UserError(f"{path}: the file contains no vectors. {_REMEDY}")
    table = np.frombuffer(codes, np.int8).reshape(len(scales), -1)
    return WordVectors(list(scales), np.pad(table, ((1, 0), (0, 0))), np.array([0, *scales.values()], np.float32))


def _check_width(location: SourceLocation | PathLike, width: int) -> None:
    if not 1 <= width <= MAX_WIDTH:
        raise UserError(f"{location}: the vector width must be from 1 to {MAX_WIDTH}; got {width}. {_REMEDY}")


def _read_binary_entries(path: PathLike, stream: io.BufferedReader, word_count: int, width: int) -> Iterator[Entry]:
    _check_width(path, width)
    for word_number in range(1, word_count + 1):
        word = bytearray()
        while (byte := stream.read(1)) not in (b" ", b"") and len(word) < _MAX_WORD_BYTES:
            word += byte
        vector_bytes = stream.read(4 * width)
        location = f"{path}, word {word_number}"
        if byte != b" " or len(vector_bytes) < 4 * width:
            raise UserError(f"{location}: the file is truncated or corrupt; its header declares {word_count} words.")
        # word2vec's C tool truncates long words, possibly inside a UTF-8 sequence.
        yield location, word.decode("utf-8", "replace").replace("\n", ""), np.frombuffer(vector_bytes, "<f4")


def _read_text_entries(path: PathLike) -> Iterator[Entry]:
    lines = read_lines(path)
    if (first_line := next(lines, None)) is None:
        return
    if header_match := _HEADER.fullmatch(first_line[1]):
        remaining_count, width = int(header_match[1]), int(header_match[2])
    else:  # GloVe's files have no header
        remaining_count, width, lines = 0, len(first_line[1].split()) - 1, chain([first_line], lines)
    _check_width(first_line[0], width)
    for location, line in lines:
        # Split on ASCII space alone: U+3000 is a word in many Chinese files.
        word, *components = line.replace("\t", " ").rstrip(" ").rsplit(" ", width)
        try:
            vector = np.array(components, np.float32).reshape(width)
        except ValueError:
            raise UserError(f"{location}: not a word and {width} numbers. {_REMEDY}") from None
        remaining_count -= 1
        yield location, word, vector
    if remaining_count > 0:
        raise UserError(
            f"{path}: the file is truncated; it lacks {remaining_count} of the words that its header declares."
        )
