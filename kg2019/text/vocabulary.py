"""Encodes case-folded texts as character ids and per-character word vectors."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kg2019.text.segmenters import SegmenterName, load_segmenter
from kg2019.text.vectors import WordVectors
from kg2019.types import Arrays

UNKNOWN, FIRST_CHARACTER = 1, 2  # 0 is padding
_COMMA = "，"


def select_frequent_characters(texts: Iterable[str], min_count: int) -> str:
    counts = Counter(chain.from_iterable(texts))
    return "".join(sorted(character for character, count in counts.items() if count >= min_count))


class Vocabulary:
    def __init__(self, characters: str, vectors: WordVectors | None, segmenter: SegmenterName) -> None:
        self.characters, self.vectors, self.segmenter = characters, vectors, segmenter
        self.size = len(characters) + FIRST_CHARACTER
        self.word_width = vectors.width if vectors else 0
        code_points = _get_code_points(characters)
        # One entry past the highest code point, for every higher one to be clipped to.
        self._char_ids = np.full(code_points.max(initial=0) + 2, UNKNOWN, np.int32)
        self._char_ids[code_points] = np.arange(FIRST_CHARACTER, self.size)
        symbols = re.escape(re.sub(r"\w", "", characters))
        self._unknown_symbol = re.compile(rf"[^\w \u0300-\u036f{symbols}]")  # combining accents are exempt
        if vectors:
            self._segment = load_segmenter(segmenter)
            self._word_rows = dict(zip(vectors.words, range(1, len(vectors.words) + 1), strict=True))

    def inputs(self, texts: Sequence[str], length: int, word_positions: bool = False) -> Arrays:
        """Builds a network's input arrays.

        Args:
            texts: Case-folded texts.
            length: The length to which each row is padded.
            word_positions: Whether to add each character's position in its word: 1 inside, 2 first, 3 last, 4 single.

        Returns:
            `char_ids` and, for a model with word vectors, `word_vectors`, with one row per text.
        """
        inputs = self.encode(texts, length, word_positions)
        if self.vectors:
            inputs["word_vectors"] = self.vectors.lookup(inputs.pop("word_ids"))
        return inputs

    def encode(self, texts: Sequence[str], length: int, word_positions: bool = False) -> Arrays:
        """Like `inputs`, with `word_ids` in place of the vectors that they index."""
        # A network learns that an unknown character is part of a rare name, so unknown symbols map to a comma.
        code_points = _get_code_points(self._unknown_symbol.sub(_COMMA, "".join(texts)))
        unpadded = np.arange(length) < np.array([len(text) for text in texts])[:, None]

        def pad(values: NDArray[Any]) -> NDArray[np.int32]:
            array = np.zeros(unpadded.shape, np.int32)
            array[unpadded] = values
            return array

        inputs: Arrays = {"char_ids": pad(self._char_ids.take(code_points, mode="clip"))}
        if not self.vectors:
            return inputs
        words = list(chain.from_iterable(map(self._segment, texts)))
        lengths = np.fromiter(map(len, words), np.intp, len(words))
        rows = self.get_word_rows(words).repeat(lengths)
        rows[code_points == ord(_COMMA)] = self._word_rows.get(_COMMA, 0)
        inputs["word_ids"] = pad(rows)
        if word_positions:
            ends, positions = lengths.cumsum(), np.ones(lengths.sum(), np.int32)
            positions[ends - lengths] += 1
            positions[ends - 1] += 2
            inputs["word_places"] = pad(positions)
        return inputs

    def measure_word_coverage(self, texts: Iterable[str]) -> float:
        """The fraction of the texts' words that have a vector."""
        rows = self.get_word_rows([word for text in texts for word in self._segment(text) if not word.isspace()])
        return int(np.count_nonzero(rows)) / max(len(rows), 1)

    def get_word_rows(self, words: list[str]) -> NDArray[np.int32]:
        return np.fromiter(map(self._word_rows.get, words, repeat(0)), np.int32, len(words))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.characters, self.vectors, self.segmenter)


def _get_code_points(text: str) -> NDArray[np.uint32]:
    return np.frombuffer(text.encode("utf-32-le"), "<u4")
