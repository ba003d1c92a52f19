"""The mapping of a batch function over chunks of requests."""

from random import Random

import pytest

from kg2019.inference.streaming import map_requests, open_thread_pool


@pytest.mark.parametrize("seed", range(10))
def test_results_keep_their_order_across_dense_sparse_and_empty_chunks(seed):
    random = Random(seed)

    def make_chunk(density):
        texts = [f"{index}:{'x' * random.randrange(9)}" for index in range(200)]
        return [(text, [text, text[::-1]] if random.random() < density else []) for text in texts]

    chunks = [make_chunk(random.choice([0, 0.005, 1])) for _ in range(8)]
    with open_thread_pool(2) as pool:
        assert list(map(list, map_requests(chunks, lambda batch: batch.texts, pool, 1))) == chunks


def test_sparse_chunk_is_answered_before_the_next_is_read():
    chunk = [(0, ["a", "bc"]), *((index, []) for index in range(1, 200))]
    chunks = iter([chunk, None])
    with open_thread_pool(1) as pool:
        assert list(next(map_requests(chunks, lambda batch: batch.texts, pool, 1))) == chunk
    assert list(chunks) == [None]
