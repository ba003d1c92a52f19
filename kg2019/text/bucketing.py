"""Length bucketing for prediction, which minimizes padding."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

BATCH_CHARACTERS = 2560  # amortizes the per-call overhead, while activations still fit in the CPU caches
BUCKET_WIDTH = 4  # padded lengths are multiples of this


class Batch:
    """Case-folded texts, to be padded to `length`."""

    def __init__(self, texts: Sequence[str], length: int) -> None:
        self.texts, self.length = texts, length
        self._results: dict[object, Any] = {}

    def compute_once[T](self, function: Callable[[Sequence[str], int], T]) -> T:
        """Return `function(texts, length)`, memoized across the members of an ensemble."""
        if function not in self._results:
            self._results[function] = function(self.texts, self.length)
        result: T = self._results[function]
        return result


def make_prediction_batches(
    texts: Sequence[str], bucket_width: int = BUCKET_WIDTH
) -> Iterator[tuple[int, Sequence[int]]]:
    """Yield (padded length, indices). A text's padded length never depends on the other texts."""
    buckets = defaultdict(list)
    for index, text in enumerate(texts):
        buckets[len(text) + -len(text) % bucket_width].append(index)
    for length, indices in buckets.items():
        batch_count = math.ceil(len(indices) / get_batch_size(length))
        for offset in range(batch_count):
            yield length, indices[offset::batch_count]


def get_batch_size(length: int) -> int:
    return max(1, BATCH_CHARACTERS // length)
