"""Resumable batch prediction from input files to one output row per input row, locally or on a Dask cluster."""

import logging
import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, groupby, islice
from typing import Any, NamedTuple, get_args

from kg2019.errors import RowError, SourceLocation, UserError
from kg2019.inference.predictor import Prediction, Predictor
from kg2019.inference.streaming import split_into_chunks
from kg2019.io.atomic import write_file
from kg2019.io.detection import FileScanner
from kg2019.io.files import get_display_name, is_stream, refuse_overwriting_inputs
from kg2019.io.outline import TopicFinder
from kg2019.io.readers import Entry
from kg2019.io.serialization import convert_to_json_types, encode_json_line
from kg2019.io.sources import TEXT_COLUMNS, Row, Source, build_row, expand_sources, iter_source_items, select_paths
from kg2019.parallel.dask_cluster import connect_cluster
from kg2019.storage.partial_output import open_output
from kg2019.types import PathLike, SplitMode

log = logging.getLogger(__name__)
# When sizing chunks, this many field characters count as 1 text character: a chunk has at most about 16 million.
_FIELD_CHARACTERS_PER_TEXT_CHARACTER = 32


class PredictionCounts(NamedTuple):
    """The number of output rows, and how many of them report an invalid input row."""

    rows: int
    bad_rows: int


class OutputFormat(NamedTuple):
    """An output format. The defaults describe JSON Lines."""

    name: str = "jsonl"
    convert_row: Callable[[dict[str, Any]], dict[str, Any]] | None = None
    zip_member: str | None = None  # the output is a zip archive with this one member
    is_array: bool = False  # the output is one JSON array
    sidecars: Mapping[str, bytes] = {}  # suffix -> content of a file that is written beside the output
    on_finish: Callable[[], None] | None = None  # called after the last row


class _RowReader:
    """Reads the rows of one run, and counts them. With `skip_bad`, an invalid row has an `error` and no text."""

    def __init__(self, source: Source, out: PathLike, scanner: FileScanner, skip_bad: bool) -> None:
        self._scanner, self._skip_bad = scanner, skip_bad
        self.row_count = self.bad_row_count = 0
        self.paths: list[PathLike] = []
        self.has_several_files = False
        items = iter_source_items(source)
        first_items = list(items if isinstance(source, list | tuple) else islice(items, 1))
        self._items: Iterable[Any] = chain(first_items, items)
        # A generator of rows is consumed lazily. Paths are all validated before the first is read.
        if any(isinstance(item, str | os.PathLike) for item in first_items):
            arguments = list(self._items)
            self._items = expand_sources(arguments, out)
            self.paths = select_paths(self._items)
            self.has_several_files = len(self.paths) > 1 or self.paths != select_paths(arguments)

    def iter_rows(self) -> Iterator[Row]:
        for entry in self._scan_items():
            try:
                if isinstance(entry, RowError):
                    raise entry
                row = build_row(*entry, self._scanner.columns)
            except RowError as error:
                if not self._skip_bad:
                    raise
                self.bad_row_count += 1
                fields = {} if isinstance(entry, RowError) or not isinstance(entry[1], dict) else entry[1]
                row = Row(error.location, fields, "", str(error))
            self.row_count += 1
            yield row

    def get_source(self, location: SourceLocation) -> str | None:
        """Return the `source` field, or None for an in-memory row or an independent line of the only input file."""
        if not location.file:
            return None
        is_only_file = not self.has_several_files and location.file == get_display_name(self.paths[0])
        if is_only_file and location.unit == "line" and not self._scanner.has_text_document:
            return None
        return f"{location.file}:{'' if location.unit == 'line' else location.unit + ' '}{location.line}"

    def _scan_items(self) -> Iterator[Entry]:
        items = enumerate(self._items, 1)
        for is_path, group in groupby(items, lambda x: bool(self.paths) and not isinstance(x[1], Mapping)):
            if is_path:
                yield from self._scanner.scan_path(*(path for _, path in group))
            else:
                yield from ((SourceLocation("", number), convert_to_json_types(item)) for number, item in group)


def predict_files(
    model: Predictor,
    source: Source,
    out: PathLike,
    column: str | None,
    skip_bad: bool,
    scheduler: str | None,
    output_format: OutputFormat | None = None,
    split: SplitMode = "lines",
    find_topics: TopicFinder | None = None,
) -> PredictionCounts:
    """Write the predictions of `model` for each row of `source` to `out`. See `Extractor.predict_files`."""
    if split not in get_args(SplitMode):
        raise UserError(f"split (--split) must be one of {', '.join(get_args(SplitMode))}; got {split!r}.")
    output_format = output_format or OutputFormat()
    columns = [column] if column else list(dict.fromkeys([model.text_field, *TEXT_COLUMNS]))
    reader = _RowReader(source, out, FileScanner(columns, bool(column), split=split, find_topics=find_topics), skip_bad)
    options = [column, output_format.name, split, list(map(str, reader.paths)) if reader.has_several_files else None]
    sidecars = {} if is_stream(out) else {f"{out}{suffix}": data for suffix, data in output_format.sidecars.items()}
    for path in sidecars:
        refuse_overwriting_inputs(path, reader.paths)

    def encode_row(row: Row, prediction: Prediction) -> bytes:
        fields = _merge_fields(row, model.text_field, reader.get_source(row.location), prediction)
        fields = output_format.convert_row(fields) if output_format.convert_row else fields
        if row.error and fields.get("error") != row.error:  # the format has no field for it
            log.warning("Skipped %s", row.error)
        return encode_json_line(fields)

    with (
        connect_cluster(scheduler) as cluster,
        open_output(out, model.compute_fingerprint(), options, reader.paths, output_format.zip_member) as output,
        _show_progress(bool(reader.paths) and not (is_stream(out) and sys.stdout.isatty())) as advance_progress,
    ):
        errors: list[UserError] = []
        pending_chunks: deque[Sequence[Row]] = deque()
        chunks = output.skip_finished(split_into_chunks(reader.iter_rows(), _measure_row))
        texts = _prefetch_texts(chunks, pending_chunks, errors)
        predictions = (
            chain.from_iterable(cluster.map_in_order(model.create_worker_factory(), texts))
            if cluster
            else model.predict_in_parallel(texts)
        )
        for first_prediction in predictions:
            chunk = pending_chunks.popleft()
            lines = map(encode_row, chunk, [first_prediction, *islice(predictions, len(chunk) - 1)], strict=True)
            opening, separator = (b"[" if output.is_empty else b",", b",") if output_format.is_array else (b"", b"")
            output.write(chunk, opening + separator.join(lines))
            advance_progress(len(chunk))
        if errors:
            output.allow_input_changes()
            raise errors[0]
        if output_format.is_array:  # not journaled, so a resumed run truncates it
            output.stream.write(b"[]\n" if output.is_empty else b"]\n")
            output.stream.flush()
        for path, data in sidecars.items():
            write_file(path, data)
    if output_format.on_finish:
        output_format.on_finish()
    if reader.bad_row_count:
        detail = "an empty text" if output_format.convert_row else 'an "error"'
        message = "%d of %d rows could not be read. Each has %s in the output."
        log.warning(message, reader.bad_row_count, reader.row_count, detail)
    return PredictionCounts(reader.row_count, reader.bad_row_count)


def _merge_fields(row: Row, text_field: str, source: str | None, prediction: Prediction) -> dict[str, Any]:
    """Add the output fields to the row's own. An input field that they would overwrite gets the prefix `input_`."""
    added = {name: value for name, value in (("error", row.error), ("source", source)) if value}
    fields = row.fields | {text_field: row.text} | added
    for name in text_field, *added, *prediction:
        if name in row.fields and (name != text_field or row.fields[name] != row.text):
            new_name = f"input_{name}"
            while new_name in fields:
                new_name = f"input_{new_name}"
            fields[new_name] = row.fields[name]
    return fields | prediction


def _measure_row(row: Row) -> int:
    field_size = sum([len(value if isinstance(value, str) else repr(value)) for value in row.fields.values()])
    return max(len(row.text), field_size // _FIELD_CHARACTERS_PER_TEXT_CHARACTER)


def _prefetch_texts(
    chunks: Iterable[Sequence[Row]], pending_chunks: deque[Sequence[Row]], errors: list[UserError]
) -> Iterator[list[str]]:
    """Yield each chunk's texts and queue its rows. A UserError goes to `errors`, so queued chunks are still written."""
    try:
        for chunk in chunks:
            pending_chunks.append(chunk)
            yield [row.text for row in chunk]
    except UserError as error:
        errors.append(error)


@contextmanager
def _show_progress(is_enabled: bool) -> Iterator[Callable[[int], object]]:
    """Yield a function that advances a progress bar by a row count."""
    if not (is_enabled and log.isEnabledFor(logging.INFO) and sys.stderr.isatty()):
        yield lambda row_count: None
        return
    from tqdm import tqdm

    with tqdm(unit=" rows", delay=1) as bar:
        yield bar.update
