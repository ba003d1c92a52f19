"""Frozen word vectors, stored as int8 with one scale per word."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class WordVectors:
    """Row 0 is the unknown word, all zeros. Row i + 1 belongs to words[i]."""

    words: list[str]
    codes: NDArray[np.int8]
    scales: NDArray[np.float32]

    @property
    def width(self) -> int:
        return int(self.codes.shape[1])

    def lookup(self, rows: NDArray[np.int32]) -> NDArray[np.float32]:
        vectors = self.codes.take(rows, axis=0).astype(np.float32)
        vectors *= self.scales.take(rows)[..., None]
        return vectors

    @cached_property
    def stored(self) -> bytes:
        words = np.frombuffer("\n".join(self.words).encode(), np.uint8)
        return safetensors.numpy.save({"words": words, "codes": self.codes, "scales": self.scales})

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_bytes, (self.stored,)

    @classmethod
    def from_bytes(cls, stored: bytes) -> Self:
        arrays = safetensors.numpy.load(stored)
        return cls(arrays["words"].tobytes().decode().split("\n"), arrays["codes"], arrays["scales"])
