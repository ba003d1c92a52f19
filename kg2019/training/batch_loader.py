"""The training input pipeline. Batches depend only on the seed and the epoch, not on the number of workers."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import batched, chain
from random import Random
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kg2019.parallel.processes import map_in_processes
from kg2019.training.task import Task

_POOL_BATCHES = 128  # batches whose examples are sorted by length together: on SKE, 2% of the positions are padding


@dataclass(frozen=True)
class BatchLoader:
    task: Task[Any, Any]
    shard_count: int = 1
    padded_lengths: Sequence[int] = ()  # empty pads a batch to its longest text

    def generate_batches(self, epochs: range, worker_count: int = 0) -> Generator[Any]:
        """Yields `epoch_steps` batches per epoch, each a tuple of shards."""
        pools = (pool for epoch in epochs for pool in self._plan_pools(epoch))
        if not worker_count:
            for pool in pools:
                yield from self.build_pool(*pool)
            return
        with closing(map_in_processes(self._get_pool_builder, pools, worker_count)) as built_pools:
            yield from chain.from_iterable(built_pools)

    def _get_pool_builder(self) -> Callable[[Any], list[Any]]:
        return lambda pool: list(self.build_pool(*pool))

    def build_pool(self, seed: str, indices: NDArray[np.int64]) -> Generator[Any]:
        task, random = self.task, Random(seed)
        examples = [task.augment_example(task.examples[index], random) for index in indices.tolist()]
        examples.sort(key=lambda example: len(example.text))
        batches = list(batched(examples, task.settings.batch_size, strict=True))
        random.shuffle(batches)
        for batch in batches:
            arrays = task.collate(batch, self._pad_length, random)
            yield (tuple(self._take_shard(arrays, len(batch), index) for index in range(self.shard_count)),)

    def _plan_pools(self, epoch: int) -> list[tuple[str, NDArray[np.int64]]]:
        """Each pool's seed and example indices. A small dataset is repeated to fill the epoch."""
        settings, example_count = self.task.settings, len(self.task.examples)
        row_count, pool_size = (
            steps * settings.batch_size for steps in (self.task.schedule.epoch_steps, _POOL_BATCHES)
        )
        random = np.random.default_rng([settings.seed, epoch])
        indices = np.concatenate([random.permutation(example_count) for _ in range(0, row_count, example_count)])
        starts = range(0, row_count, pool_size)
        return [
            (f"{settings.seed} {epoch} {start}", indices[:row_count][start : start + pool_size]) for start in starts
        ]

    def _pad_length(self, length: int) -> int:
        return next((padded for padded in self.padded_lengths if padded >= length), length)

    def _take_shard(self, batch: Sequence[dict[str, Any]], row_count: int, index: int) -> tuple[dict[str, Any], ...]:
        def slice_shard(name: str, array: NDArray[Any]) -> Any:
            by_text = array.reshape(row_count, -1, *array.shape[1:])  # a text may have one row per subject
            shard = by_text[index :: self.shard_count].reshape(-1, *array.shape[1:])
            return _sparsify(shard) if name in self.task.sparse_arrays and shard.ndim == 3 else shard

        return tuple({name: slice_shard(name, array) for name, array in arrays.items()} for arrays in batch)


def _sparsify(array: NDArray[np.float32]) -> dict[str, NDArray[Any]]:
    """The non-zero entries, padded to a capacity that rarely varies for a shape. `template` carries the shape."""
    indices = np.flatnonzero(array != 0)
    capacity = array.shape[0] * array.shape[1] // 8 + 1
    while capacity < len(indices):
        capacity *= 4
    entries = {"indices": indices.astype(np.int32), "values": array.ravel()[indices]}
    template = np.empty((*array.shape, 0), np.float32)
    return {name: np.pad(x, (0, capacity - len(x))) for name, x in entries.items()} | {"template": template}
