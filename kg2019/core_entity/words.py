"""Tokenization rules of the 2016 system, and its word-level inputs and windows."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from kg2019.text.vocabulary import Vocabulary
from kg2019.text.windows import Window, split_into_windows
from kg2019.types import Arrays, Span

MAX_WORDS = 80
_IGNORED_CHARACTER = re.compile("[^\u4e00-\u9fffa-z0-9《》()（）“”·.]")
_ATOMIC_TOKEN = re.compile("((?<=《)[^《》]+(?=》)|(?<=“)[^“”]{1,10}(?=”)|[a-z0-9 .]+|[《》“”])")


class Word(NamedTuple):
    key: str  # word-vector lookup key
    span: Span  # excludes surrounding spaces; empty for a punctuation-only token

    @property
    def is_punctuation(self) -> bool:
        return self.span[0] == self.span[1]


def cut(text: str, unit: str = "words") -> list[Word]:
    """Tokenize case-folded `text`. `unit` is "words" or "characters"."""
    import rjieba

    cleaned = _IGNORED_CHARACTER.sub(" ", text)
    pieces: Sequence[str] = cleaned
    if unit == "words":
        parts = enumerate(_ATOMIC_TOKEN.split(cleaned))
        pieces = [word for index, part in parts if part for word in ([part] if index % 2 else rjieba.cut(part, False))]
    words = []
    for piece, end in zip(pieces, accumulate(map(len, pieces)), strict=True):
        start, stripped = end - len(piece.lstrip()), piece.strip()
        key = stripped.replace(" ", "_") or "_"  # the word2vec format is space-delimited
        words.append(Word(key, (start, start + len(stripped))))
    return words


@dataclass(frozen=True)
class WordLevelMethod:
    vocabulary: Vocabulary
    unit: str

    def split_text(self, text: str) -> Iterator[Window]:
        if len(text) <= MAX_WORDS or len(words := cut(text, self.unit)) <= MAX_WORDS:
            yield from split_into_windows(text, max(len(text), 1), across_sentences=True)
            return
        boundaries = [0, *(max(previous.span[1], word.span[0]) for previous, word in pairwise(words)), len(text)]
        for window in split_into_windows("x" * len(words), MAX_WORDS, across_sentences=True):
            yield Window._make(boundaries[index] for index in window)

    def encode_texts(self, texts: Sequence[str]) -> tuple[list[list[Word]], Arrays]:
        """Return each text's words and their L2-normalized vectors. The mask is explicit: OOV vectors are zero."""
        assert self.vocabulary.vectors
        words = [cut(text, self.unit) for text in texts]
        word_counts = np.array(list(map(len, words)))
        mask = np.arange(word_counts.max()) < word_counts[:, None]
        rows = np.zeros(mask.shape, np.int32)
        rows[mask] = self.vocabulary.get_word_rows([word.key for text_words in words for word in text_words])
        vectors = self.vocabulary.vectors.lookup(rows)
        vectors /= np.sqrt(np.einsum("ijk,ijk->ij", vectors, vectors)).clip(min=1e-9)[..., None]
        return words, {"word_vectors": vectors, "mask": mask[..., None].astype(np.float32)}


def find_overlapping_words(words: Sequence[Word], mention: Span) -> list[int]:
    """Return the indices of the `words`, except punctuation, that overlap `mention`."""
    start, end = mention
    return [index for index, (_, (a, b)) in enumerate(words) if max(a, start) < min(b, end)]
