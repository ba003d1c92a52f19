"""Identifies the texts that no model may train on."""

import zlib
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path

from kg2019.text.normalization import make_deduplication_key
from kg2019.text.windows import find_sentence_ends
from tools.line_files import read_texts

HELD_OUT_PATTERNS = (
    "ske/dev_data.json*",
    "ske/validation.json*",
    "duie2/test.json*",
    "real_text/*.jsonl",
    "core_entity/dev.json*",
    "core_entity/*test.json*",
    "own_schema/*test.json*",
)
# Shorter sentences, such as 味道不错, recur in unrelated rows. A whole row is compared at any length.
MIN_SENTENCE_KEY_LENGTH = 8


def split_sentences(text: str) -> list[str]:
    return [text[start:end].strip() for start, end in pairwise([0, *find_sentence_ends(text), len(text)])]


def make_text_keys(text: str) -> set[str]:
    """Return the deduplication keys of `text` and of its sentences."""
    keys = {make_deduplication_key(text)}
    if len(sentences := split_sentences(text)) > 1:
        keys.update(key for key in map(make_deduplication_key, sentences) if len(key) >= MIN_SENTENCE_KEY_LENGTH)
    return keys


def collect_keys(texts: Iterable[str]) -> set[str]:
    return {key for text in texts for key in make_text_keys(text) if key}


def read_held_out_keys(data_directory: Path) -> set[str]:
    """Return the keys of every dev, validation and test file in `data_directory`."""
    paths = [path for pattern in HELD_OUT_PATTERNS for path in data_directory.glob(pattern)]
    if not paths:
        raise SystemExit(f"{data_directory} has no dev or test file: expected any of {', '.join(HELD_OUT_PATTERNS)}.")
    return collect_keys(text for path in paths for text in read_texts(path))


def is_held_out(text: str, held_out_keys: set[str]) -> bool:
    return not held_out_keys.isdisjoint(make_text_keys(text))


def is_body_held_out(text: str, held_out_keys: set[str]) -> bool:
    """Whether `text` is a held-out text behind topics."""
    return "|" in text and is_held_out(text.rpartition("|")[2], held_out_keys)


def is_scoring_news(line: str) -> bool:
    """Select the tenth of corpus/news that is reserved for measuring precision."""
    return zlib.crc32(line.encode()) % 10 == 0


def is_scoring_paragraph(paragraph: str) -> bool:
    """Select the fiftieth of corpus/zhwiki that is reserved for scoring. `paragraph` is not yet simplified."""
    return zlib.crc32(paragraph.encode()) % 50 == 0
