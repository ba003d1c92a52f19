"""The public triple extraction API."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import tee
from typing import TYPE_CHECKING, Literal, Self

import numpy as np

from kg2019.errors import UserError
from kg2019.inference.file_prediction import PredictionCounts, predict_files
from kg2019.inference.predictor import Prediction, Predictor
from kg2019.inference.streaming import Chunks, make_single_chunk, make_text_chunks
from kg2019.io.files import to_path_list
from kg2019.io.sources import Source
from kg2019.storage.model_directory import KNOWLEDGE, WEIGHTS, ModelDirectory
from kg2019.text.topic_marks import OWN_SUBJECT, TOPIC_PREDICATES, list_output_predicates
from kg2019.triples.data.formats.output import get_output_format
from kg2019.triples.inference.decoding import Scorer
from kg2019.triples.inference.pipeline import predict_triples, read_documents
from kg2019.triples.inference.scorers import PARTS, SUBJECT_INPUTS, AverageScorer, NetworkScorer
from kg2019.triples.inference.union import merge_extractions
from kg2019.triples.knowledge_base import KnowledgeBase, Priors
from kg2019.triples.rendering import Extraction
from kg2019.triples.settings import Context, Settings
from kg2019.triples.types import EntityTypes, Schema
from kg2019.types import PathLike, Paths, Runner, Span, SplitMode

if TYPE_CHECKING:
    import keras

type Device = Literal["cpu", "gpu"]


class Extractor(Predictor):
    """A loaded triple model or ensemble. Create it with `load`. It is thread-safe and picklable."""

    kind, text_field = "triples", "text"

    def __init__(
        self,
        directories: Sequence[ModelDirectory],
        threads: int | None,
        exact: bool,
        device: Device,
        threshold: float | None,
        context: Context | None = None,
    ) -> None:
        super().__init__(directories, threads, exact=exact, device=device, threshold=threshold, context=context)
        if device not in ("cpu", "gpu"):
            raise UserError(f"device (--device) must be cpu or gpu; got {device!r}.")
        if context not in (None, "document", "sentence"):
            raise UserError(f"context (--context) must be document or sentence; got {context!r}.")
        models = [directory.open_members() for directory in directories]
        self._base = None
        if any(directory.config.get("union") for directory in directories):
            if len(directories) > 1:
                raise UserError("A model trained with --keep-predicates cannot be averaged with others. Load it alone.")
            self._base = Extractor([models[0].pop()], threads, exact, device, threshold, context)
        self._members = [member for members in models for member in members]
        self._knowledge_bases: dict[str | None, KnowledgeBase] = {}
        self.schema: Schema = {
            predicate: EntityTypes(*types) for predicate, *types in self._members[0].config["schema"]
        }
        self._scorer_schema = self.schema
        if all(member.config.get("marks_topics") for member in self._members):
            self._scorer_schema = self.schema | dict.fromkeys(TOPIC_PREDICATES, EntityTypes("", ""))
        window = min(Settings.from_config(member.config).window or 0 for member in self._members)
        settings = Settings.from_config(self._members[0].config)
        self.settings = replace(settings, window=window, context=context or settings.context).with_threshold(threshold)

        # An ensemble that has members with and without distant supervision predicts the union of those two groups.
        # Any other set of members is averaged as one group.
        is_union = any(len(set(map(_has_priors, members))) > 1 for members in models)
        groups: dict[bool, list[Scorer]] = {}
        for member in self._members:
            runners = (
                self._compile_gpu_runners(member) if device == "gpu" else self._open_sessions(member, PARTS, exact)
            )
            groups.setdefault(is_union and _has_priors(member), []).append(self._create_scorer(member, runners))
        # After the sessions, whose temporary copies of the weights then do not add to the peak memory.
        self.vocabulary = self._get_vocabulary(self._members[0])
        self._scorers = [AverageScorer(group) for group in groups.values()]
        if self._base:
            self.schema, self._members = self._base.schema | self.schema, self._members + self._base._members

    @classmethod
    def load(
        cls,
        path: Paths | None = None,
        exact: bool = False,
        threads: int | None = None,
        device: Device = "cpu",
        threshold: float | None = None,
        context: Context | None = None,
    ) -> Self:
        """Load a model.

        Args:
            path: A model directory, "bundled" or "tiny", or several whose probabilities are averaged. None is
                "bundled".
            exact: Compute in float32 instead of int8.
            threads: The number of inference threads. None uses every available core.
            device: "cpu" for ONNX Runtime, or "gpu" for Keras.
            threshold: The minimum triple score, in (0, 1). None uses the model's stored thresholds.
            context: "document" reads each sentence with its topic, and "sentence" reads it
                alone. None uses the model's stored setting, which is "document" for the bundled model.

        Returns:
            The extractor.
        """
        paths: Sequence[PathLike | None] = [None] if path is None else to_path_list(path)
        if not paths:
            raise UserError("path is an empty list. Pass at least one model directory, or None for the bundled model.")
        return cls(list(map(cls.open_directory, paths)), threads, exact, device, threshold, context)

    def extract(self, text: str) -> Extraction:
        """Extract the triples of one text.

        Args:
            text: A string of any length.

        Returns:
            A list of `Triple`, sorted by span. Spans are offsets into `text`.
        """
        (triples,) = self._extract(make_single_chunk(text))
        return triples

    def extract_many(self, texts: Iterable[str]) -> Iterator[Extraction]:
        """Extract triples from a stream of texts, in batches.

        Args:
            texts: An iterable of strings, consumed lazily.

        Returns:
            An iterator with one list of `Triple` per text, in input order.
        """
        return self._extract(make_text_chunks(texts))

    def predict_files(
        self,
        inputs: Source,
        out: PathLike,
        *,
        format: Literal["jsonl", "submission", "doccano", "label-studio"] = "jsonl",
        column: str | None = None,
        split: SplitMode = "lines",
        skip_bad: bool = False,
        scheduler: str | None = None,
    ) -> PredictionCounts:
        """Predict files, as `kg2019 predict` does. Repeating an interrupted call resumes it.

        Args:
            inputs: Input files or directories.
            out: The output path.
            format: "jsonl"; "submission" for the SKE competition's zip; "doccano" or "label-studio" for pre-annotation.
            column: The field that holds the text. None detects it.
            split: What one row of plain text is: "lines", "paragraphs" or "files".
            skip_bad: Report malformed rows and continue, instead of raising `UserError`.
            scheduler: The address of a Dask scheduler. None predicts in this process.

        Returns:
            The row counts of the run.
        """
        output_format = get_output_format(format, self.schema)
        # A network that was not trained on topic rows would take a row's topic and label for a part of a name.
        find_topics = self.find_topics if self.settings.context == "document" and self._marks_topics() else None
        return predict_files(self, inputs, out, column, skip_bad, scheduler, output_format, split, find_topics)

    def find_topics(self, texts: Sequence[str]) -> list[Span | None]:
        """Find the named entity that each text opens with and is about, as a heading or a name field is.

        Args:
            texts: Headings, fields or paragraphs. Only the first sentence of each counts.

        Returns:
            For each text, the span of that entity, with the brackets of a title, or None.
        """
        if self._base:
            return self._base.find_topics(texts)
        settings, chunks = replace(self.settings, context="sentence"), make_text_chunks(texts)
        return [
            x.text.to_original(span) if x.sentences and (span := x.find_subject(x.sentences[0])) else None
            for x in read_documents(chunks, self._scorers, self._scorer_schema, settings, self._threads)
        ]

    def predict_chunks(self, chunks: Chunks) -> Iterator[Prediction]:
        return ({"spo_list": [vars(triple) for triple in triples]} for triples in self._extract(chunks))

    def keras_model(self, member: int = 0) -> keras.Model:
        """Build the Keras network.

        Args:
            member: The index of the ensemble member.

        Returns:
            A new float32 model with the stored weights.
        """
        return self._build_network(self._members[member])

    def _marks_topics(self) -> bool:
        return OWN_SUBJECT in (self._base or self)._scorer_schema

    def _extract(self, chunks: Chunks) -> Iterator[Extraction]:
        chunks, base_chunks = tee(chunks) if self._base else (chunks, ())
        results = predict_triples(chunks, self._scorers, self._scorer_schema, self.settings, self._threads)
        return map(merge_extractions, results, self._base._extract(base_chunks), strict=True) if self._base else results

    def _create_scorer(self, member: ModelDirectory, runners: Sequence[Runner]) -> NetworkScorer:
        predicates, shared = list_output_predicates(member.config), list(self._scorer_schema)
        if mismatched := sorted((self.schema.keys() ^ set(predicates)).difference(TOPIC_PREDICATES)):
            raise UserError(
                f"{member.path} and {self._members[0].path} cannot be averaged, as their predicates differ: only one "
                f"has {', '.join(mismatched[:5])}. Train both with the same --schema."
            )
        columns = None if predicates == shared else np.array(list(map(predicates.index, shared)))
        priors = None
        if _has_priors(member):
            if (digest := member.get_digest(KNOWLEDGE)) not in self._knowledge_bases:
                self._knowledge_bases[digest] = KnowledgeBase.from_bytes(member.read(KNOWLEDGE))
            priors = Priors(self._knowledge_bases[digest], len(predicates), *member.config["fold"])
        return NetworkScorer(self._get_vocabulary(member), runners[0], runners[1], priors, columns)

    def _build_network(self, member: ModelDirectory) -> keras.Model:
        from kg2019.engine.weights import build_with_weights
        from kg2019.triples.network import build_network

        vocabulary = self._get_vocabulary(member)
        sizes = vocabulary.size, len(list_output_predicates(member.config)), vocabulary.word_width
        return build_with_weights(
            lambda: build_network(Settings.from_config(member.config), *sizes, _has_priors(member)),
            member.read(WEIGHTS),
        )

    def _compile_gpu_runners(self, member: ModelDirectory) -> list[Runner]:
        from kg2019.engine import backend, partitioning

        if not backend.device.GPU_COUNT:
            raise UserError(
                f"{backend.device.NAME} detects no GPU. Install its GPU build (for TensorFlow, the `gpu` extra), "
                "or omit --device gpu."
            )
        return list(
            map(backend.device.compile_runner, partitioning.split_network(self._build_network(member), SUBJECT_INPUTS))
        )


def _has_priors(member: ModelDirectory) -> bool:
    return bool(member.config["distant_supervision"])
