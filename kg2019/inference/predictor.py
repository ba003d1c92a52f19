"""The base class of `Extractor` and `CoreEntityRecognizer`: loading, fingerprinting and pickling."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, ClassVar

from kg2019.inference.streaming import Chunks
from kg2019.io.atomic import write_file
from kg2019.storage.fingerprints import compute_fingerprint
from kg2019.storage.model_directory import PRETRAINED, VECTORS, ModelDirectory
from kg2019.text.vectors import WordVectors
from kg2019.text.vocabulary import Vocabulary
from kg2019.types import PathLike, Runner
from kg2019.utils.resources import get_memory_limit, resolve_thread_count
from kg2019.version import __version__

type Prediction = dict[str, Any]  # the fields that a model adds to a row
type ChunkPredictor = Callable[[Sequence[str]], list[Prediction]]

# About a fifth of the work holds the GIL, so more threads than this in one process would mostly wait for it.
_THREADS_PER_PROCESS = 3
_MAX_PROCESSES = 16  # beyond this, the parent's input and output are the bottleneck
_LOCAL_CHUNK_COUNT = 3  # a shorter input takes less time than starting the processes
_PROCESS_BYTES, _BYTES_PER_STORED_BYTE = 300e6, 4  # an upper estimate of a process's memory


class Predictor(ABC):
    kind: ClassVar[str]
    text_field: ClassVar[str]  # the key of the text in an output row

    def __init__(self, directories: Sequence[ModelDirectory], threads: int | None, **options: Any) -> None:
        self._directories, self._requested_threads, self._options = directories, threads, options
        self._threads = resolve_thread_count(threads)
        self._vectors: dict[str | None, WordVectors | None] = {None: None}
        self._vocabularies: dict[tuple[Any, ...], Vocabulary] = {}

    @classmethod
    def open_directory(cls, path: PathLike | None) -> ModelDirectory:
        return ModelDirectory.open(PRETRAINED / cls.kind if path is None else path, cls.kind)

    @abstractmethod
    def predict_chunks(self, chunks: Chunks) -> Iterator[Prediction]:
        """Yield one prediction per text, in input order."""

    def predict_in_parallel(self, chunks: Chunks) -> Iterator[Prediction]:
        """Like `predict_chunks`, but with many threads a long input is divided between worker processes."""
        chunks, process_count = iter(chunks), self._get_process_count()
        yield from self.predict_chunks(islice(chunks, _LOCAL_CHUNK_COUNT if process_count > 1 else None))
        if process_count > 1:
            from kg2019.parallel.processes import map_in_processes

            threads = math.ceil(self._threads / process_count)
            factory = partial(_create_chunk_predictor, type(self), self._directories, threads, self._options)
            yield from chain.from_iterable(map_in_processes(factory, chunks, process_count))

    def _get_process_count(self) -> int:
        if self._threads <= _THREADS_PER_PROCESS + 1 or self._options.get("device") == "gpu":
            return 1
        members = [member for directory in self._directories for member in directory.open_members()]
        sizes = {entry["sha256"]: entry["bytes"] for member in members for entry in member.config["files"].values()}
        memory_count = get_memory_limit() / 2 / (_PROCESS_BYTES + _BYTES_PER_STORED_BYTE * sum(sizes.values()))
        return int(min(math.ceil(self._threads / _THREADS_PER_PROCESS), _MAX_PROCESSES, memory_count))

    def compute_fingerprint(self) -> str:
        return compute_fingerprint([[directory.config for directory in self._directories], self._options, __version__])

    def create_worker_factory(self) -> Callable[[str], ChunkPredictor]:
        """Return a picklable factory that unpacks the model into a given directory and returns a chunk predictor."""
        return partial(
            _load_worker_predictor,
            type(self),
            [directory.read_all_files() for directory in self._directories],
            self._options,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), **self._options), (self._directories, self._requested_threads)

    @staticmethod
    def _open_sessions(directory: ModelDirectory, parts: Sequence[str], exact: bool) -> list[Runner]:
        from kg2019.inference.onnx_session import open_sessions  # imports ONNX Runtime

        return open_sessions(directory, parts, exact)

    def _get_vocabulary(self, directory: ModelDirectory) -> Vocabulary:
        """Return one object per distinct vocabulary, so that ensemble members share the encoding of each batch."""
        config, digest = directory.config, directory.get_digest(VECTORS)
        if digest not in self._vectors:
            self._vectors[digest] = WordVectors.from_bytes(directory.read(VECTORS))
        key = config["characters"], self._vectors[digest], config["settings"]["segmenter"]
        if key not in self._vocabularies:
            self._vocabularies[key] = Vocabulary(*key)
        return self._vocabularies[key]


def _load_worker_predictor(
    predictor_class: type[Predictor], models: list[dict[str, bytes]], options: dict[str, Any], temporary_directory: str
) -> ChunkPredictor:
    for index, files in enumerate(models):
        for name, content in files.items():
            write_file(Path(temporary_directory, str(index), name), content)
    directories = [
        predictor_class.open_directory(Path(temporary_directory, str(index))) for index in range(len(models))
    ]
    return _create_chunk_predictor(predictor_class, directories, 1, options)


def _create_chunk_predictor(
    predictor_class: type[Predictor], directories: Sequence[ModelDirectory], threads: int, options: dict[str, Any]
) -> ChunkPredictor:
    model = predictor_class(directories, threads, **options)
    return lambda texts: list(model.predict_chunks([texts]))
