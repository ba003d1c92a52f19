"""Map a batch function over the windows of a text stream: multithreaded, order-preserving, in bounded memory."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from itertools import islice, starmap

from kg2019.errors import UserError
from kg2019.text.bucketing import BUCKET_WIDTH, Batch, make_prediction_batches
from kg2019.text.normalization import prepare_text
from kg2019.text.offsets import MappedText
from kg2019.text.windows import Window

# Windows are batched by length within a chunk. The first chunk is small to reduce the latency of the first result.
_FIRST_CHUNK_CHARACTERS, _CHUNK_CHARACTERS = 8_000, 512_000
_ROW_OVERHEAD = 16  # characters added to each row's length, which bounds the number of empty rows in a chunk
_MAX_SPARSE_WINDOW_FRACTION = 0.02  # windows per request, as in the second pass over rows that are single sentences
# A caller sets this to stop its prediction: once the function returns True, the next batch raises CancelledError.
CANCELLATION_CHECK = ContextVar[Callable[[], bool]]("cancellation_check", default=lambda: False)

type Chunks = Iterable[Sequence[str]]
type WindowSplitter = Callable[[str], Iterable[Window]]
type RunBatch[R] = Callable[[Batch], Sequence[R]]  # maps case-folded windows to one result each
type TextResult[R] = tuple[MappedText, list[tuple[Window, R]]]
type Request[T] = tuple[T, list[str]]  # the caller's state, and window texts
type Responses[T, R] = Iterator[tuple[T, list[R]]]


def split_into_chunks[T](items: Iterable[T], length: Callable[[T], int]) -> Iterator[list[T]]:
    """Group `items` by total length. No batch spans two chunks, so a chunk's results are bitwise reproducible."""
    chunk: list[T] = []
    size, limit = 0, _FIRST_CHUNK_CHARACTERS
    for item in items:
        chunk.append(item)
        if (size := size + length(item) + _ROW_OVERHEAD) >= limit:
            yield chunk
            chunk, size, limit = [], 0, min(8 * limit, _CHUNK_CHARACTERS)
    if chunk:
        yield chunk


def make_text_chunks(texts: Iterable[str]) -> Chunks:
    """Validate the `texts` argument of a public method and split it into chunks."""
    # Strings, mappings and DataFrames are iterable, but yield characters, keys and column names.
    if isinstance(texts, str | bytes | Mapping) or hasattr(texts, "columns") or not isinstance(texts, Iterable):
        raise UserError(f"texts must be an iterable of str, not {type(texts).__name__}. For one text, omit `_many`.")
    return split_into_chunks(starmap(_validate_text, enumerate(texts)), len)


def make_single_chunk(text: str) -> Chunks:
    if not isinstance(text, str):
        raise UserError(
            f"text must be a str, not {type(text).__name__}. For several texts, add `_many` to the method name."
        )
    return [[text]]


def _validate_text(index: int, text: object) -> str:
    if not isinstance(text, str):
        raise UserError(f"The text at index {index} is {text!r:.40}, not a string. Replace missing values with ''.")
    return text


@contextmanager
def open_thread_pool(threads: int) -> Iterator[ThreadPoolExecutor]:
    pool = ThreadPoolExecutor(threads, "kg2019")  # threads start lazily, on submit
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def map_windows[R](
    chunks: Chunks,
    split: WindowSplitter,
    run_batch: RunBatch[R],
    threads: int,
    normalize: bool,
    bucket_width: int = BUCKET_WIDTH,
) -> Iterator[TextResult[R]]:
    """Yield each text with the results of `run_batch` for its windows."""

    def create_request(original: str) -> Request[tuple[MappedText, list[Window]]]:
        text = prepare_text(original, normalize)
        windows = list(split(text.text))
        return (text, windows), [text.text[window.start : window.end] for window in windows]

    with open_thread_pool(threads) as pool:
        for responses in map_requests(
            (list(map(create_request, chunk)) for chunk in chunks), run_batch, pool, bucket_width
        ):
            for (text, windows), results in responses:
                yield text, list(zip(windows, results, strict=True))


def map_requests[T, R](
    chunks: Iterable[Sequence[Request[T]]], run_batch: RunBatch[R], pool: ThreadPoolExecutor, bucket_width: int
) -> Iterator[Responses[T, R]]:
    """Yield, for each chunk, every request's state with one result per window text."""
    pending: list[Responses[T, R]] = []
    for chunk in chunks:
        # A sparse chunk runs on the calling thread. In the pool's queue it would wait for a whole chunk of other work.
        is_sparse = sum(len(texts) for _, texts in chunk) <= _MAX_SPARSE_WINDOW_FRACTION * len(chunk)
        # The pool processes this chunk while the caller consumes the previous chunk's results.
        current = _submit_chunk(chunk, run_batch, None if is_sparse else pool, bucket_width, is_idle=not pending)
        yield from pending
        if is_sparse:
            pending = []
            yield current
        else:
            pending = [current]
    yield from pending


def _submit_chunk[T, R](
    requests: Sequence[Request[T]],
    run_batch: RunBatch[R],
    pool: ThreadPoolExecutor | None,
    bucket_width: int,
    is_idle: bool,
) -> Responses[T, R]:
    window_texts = [text for _, texts in requests for text in texts]
    batches = list(make_prediction_batches(window_texts, bucket_width))
    is_cancelled = CANCELLATION_CHECK.get()

    def run(length: int, indices: Sequence[int]) -> Sequence[R]:
        if is_cancelled():
            raise CancelledError
        return run_batch(Batch([window_texts[index] for index in indices], length))

    jobs = [partial(run, *batch) for batch in batches]
    # A single batch has lower latency on the calling thread.
    result_getters = [job if not pool or (is_idle and len(jobs) == 1) else pool.submit(job).result for job in jobs]

    def collect_results() -> Responses[T, R]:
        results: dict[int, R] = {}
        for (_, indices), get_result in zip(batches, result_getters, strict=True):
            results.update(zip(indices, get_result(), strict=True))
        ordered_results = map(results.pop, range(len(window_texts)))
        for state, texts in requests:
            yield state, list(islice(ordered_results, len(texts))) if texts else []

    return collect_results()
