"""Request queues that merge concurrent requests into batches and predict them on worker threads."""

import asyncio
import queue
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

from kg2019.inference.predictor import Prediction, Predictor
from kg2019.inference.streaming import CANCELLATION_CHECK, make_text_chunks

MAX_SMALL_REQUEST_SIZE = 2_000
MAX_QUEUED_SMALL_REQUESTS, MAX_QUEUED_LARGE_REQUESTS = 1_024, 64
_BATCH_SIZE = 8_000  # a batch takes no further request once it reaches this size

type RowsFuture = asyncio.Future[list[Prediction]]
type Job = tuple[RowsFuture, Sequence[str]]


class RequestScheduler:
    """Queues small and large requests separately, so that a sentence never waits for a book."""

    def __init__(self, predictor: Predictor) -> None:
        # With 2 workers, one batch computes while the other is being assembled or decoded.
        self._small_requests = BatchQueue(predictor, MAX_QUEUED_SMALL_REQUESTS, worker_count=2)
        self._large_requests = BatchQueue(predictor, MAX_QUEUED_LARGE_REQUESTS, worker_count=1)

    def submit(self, texts: Sequence[str]) -> RowsFuture:
        is_small = _get_request_size(texts) <= MAX_SMALL_REQUEST_SIZE
        return (self._small_requests if is_small else self._large_requests).submit(texts)


class BatchQueue:
    """A bounded FIFO queue. An idle worker takes the requests that are pending, without waiting for more."""

    def __init__(self, predictor: Predictor, max_length: int, worker_count: int) -> None:
        self._predictor, self._max_length = predictor, max_length
        self._pending: dict[RowsFuture, Sequence[str]] = {}
        self._lock = threading.Lock()
        self._executor = ThreadPoolExecutor(worker_count, "kg2019-server")

    def submit(self, texts: Sequence[str]) -> RowsFuture:
        """Return a future of one output row per text, or raise `queue.Full`. Cancelling it stops the request."""
        future: RowsFuture = asyncio.get_running_loop().create_future()
        with self._lock:
            if len(self._pending) >= self._max_length:
                raise queue.Full
            self._pending[future] = texts
        future.add_done_callback(self._discard_request)
        self._executor.submit(self._run_next_batch)
        return future

    def _discard_request(self, future: RowsFuture) -> None:
        with self._lock:
            self._pending.pop(future, None)

    def _run_next_batch(self) -> None:
        jobs: list[Job] = []
        batch_size = 0
        with self._lock:
            while self._pending and batch_size < _BATCH_SIZE:
                future = next(iter(self._pending))
                jobs.append((future, texts := self._pending.pop(future)))
                batch_size += _get_request_size(texts)
        if jobs:
            jobs[0][0].get_loop().call_soon_threadsafe(_resolve_futures, jobs, self._predict_jobs(jobs))

    def _predict_jobs(self, jobs: list[Job]) -> Sequence[list[Prediction] | Exception]:
        """Return each job's rows or exception. A failed batch is retried per job, to isolate the failure."""
        texts = [text for _, job_texts in jobs for text in job_texts]
        largest_future, _ = max(jobs, key=lambda job: _get_request_size(job[1]))
        try:
            with CANCELLATION_CHECK.set(largest_future.cancelled):  # the other jobs total less than _BATCH_SIZE
                predictions = list(self._predictor.predict_chunks(make_text_chunks(texts)))
        except Exception as error:
            return [error if len(jobs) == 1 or job[0].cancelled() else self._predict_jobs([job])[0] for job in jobs]
        rows = ({self._predictor.text_field: text} | fields for text, fields in zip(texts, predictions, strict=True))
        return [list(islice(rows, len(job_texts))) for _, job_texts in jobs]


def _resolve_futures(jobs: list[Job], results: Sequence[list[Prediction] | Exception]) -> None:
    for (future, _), result in zip(jobs, results, strict=True):
        if future.cancelled():
            continue
        if isinstance(result, Exception):
            future.set_exception(result)
        else:
            future.set_result(result)


def _get_request_size(texts: Sequence[str]) -> int:
    """Count the characters, plus 1 per text so that empty texts count."""
    return sum(map(len, texts)) + len(texts)
