"""The training task of one extractor network."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import starmap
from random import Random
from typing import Any

from kg2019.inference.streaming import make_text_chunks
from kg2019.storage.model_directory import KNOWLEDGE
from kg2019.text.topic_marks import TOPIC_PREDICATES
from kg2019.training.fine_tuning import PretrainedCheckpoint
from kg2019.training.task import Scores, Task, TrainingBatch
from kg2019.triples.data.augmentation import Augmenter
from kg2019.triples.data.collation import collate_examples
from kg2019.triples.data.schema import serialize_schema
from kg2019.triples.evaluation.metrics import score_records
from kg2019.triples.inference.extractor import Extractor
from kg2019.triples.inference.pipeline import predict_triples
from kg2019.triples.inference.scorers import PARTS, SUBJECT_INPUTS, NetworkScorer
from kg2019.triples.knowledge_base import Priors
from kg2019.triples.settings import Settings
from kg2019.triples.types import Example, Record, Schema, Triple
from kg2019.types import Runner
from kg2019.utils.resources import get_core_count

log = logging.getLogger(__name__)
_LOWER_THRESHOLDS = (0.4, 0.32), (0.3, 0.22), (0.22, 0.16)  # start and end
_MIN_LABELS_FOR_THRESHOLDS = 50  # held-out labels
_MIN_F1_GAIN = 0.005  # lower thresholds also add false positives on out-of-domain text, which validation rarely has


@dataclass(frozen=True)
class TripleTask(Task[Settings, Example]):
    kind, metric, parts, second_stage_inputs = Extractor.kind, "F1", PARTS, SUBJECT_INPUTS
    sparse_arrays = "object_start", "object_end", "object_prior"
    max_part_rows = 64

    schema: Schema
    validation: Sequence[Record]
    is_held_out: bool
    training_metadata: dict[str, Any]  # stored under "training" in the config
    priors: Priors | None = None
    pretrained: PretrainedCheckpoint | None = None

    @property
    def second_stage_repeats(self) -> int:
        return self.settings.subjects_per_row or 1

    def build_network(self) -> Any:
        from kg2019.triples.network import build_network

        sizes = self.vocabulary.size, len(self.schema), self.vocabulary.word_width
        return build_network(self.settings, *sizes, distant_supervision=bool(self.priors))

    def get_loss_function(self) -> Callable[[Any, Any], Any]:
        from kg2019.triples.network import compute_pointer_loss

        return compute_pointer_loss

    def initialize_weights(self, network: Any) -> None:
        if self.pretrained:
            self.pretrained.copy_into(network, list(self.schema))

    def augment_example(self, example: Example, random: Random) -> Example:
        return self._augmenter(example, random)

    def collate(self, examples: Sequence[Example], pad_length: Callable[[int], int], random: Random) -> TrainingBatch:
        columns = {predicate: column for column, predicate in enumerate(self.schema)}
        length, subject_count = pad_length(max(len(x.text) for x in examples)), self.second_stage_repeats
        return collate_examples(examples, self.vocabulary, columns, self.priors, random, length, subject_count)

    def evaluate(self, runners: Sequence[Runner]) -> Scores:
        texts = [record.text for record in self.validation]
        return score_records(self.validation, self._predict(runners, texts, get_core_count()))

    def select_thresholds(self, runners: Sequence[Runner], score: float) -> tuple[TripleTask, float]:
        """Few or noisy labels give low probabilities, at which the published thresholds lose most of the recall."""

        def apply_thresholds(start: float, end: float) -> TripleTask:
            return replace(self, settings=replace(self.settings, start_threshold=start, end_threshold=end))

        selected, selected_f1 = apply_thresholds(*self.settings.pointer_thresholds), score
        is_specified = (self.settings.start_threshold, self.settings.end_threshold) != (None, None)
        if is_specified or self.count_validation_labels() < _MIN_LABELS_FOR_THRESHOLDS:
            return selected, score
        for candidate in starmap(apply_thresholds, _LOWER_THRESHOLDS):
            if (f1 := candidate.evaluate(runners)["f1"]) >= selected_f1 + _MIN_F1_GAIN:
                selected, selected_f1 = candidate, f1
        if selected_f1 > score:
            message = "start_threshold=%g and end_threshold=%g raise the validation F1 from %.4f to %.4f."
            log.info(message, *selected.settings.pointer_thresholds, score, selected_f1)
        return selected, selected_f1

    def run_calibration(self, runners: Sequence[Runner], texts: Sequence[str]) -> None:
        self._predict(runners, texts, threads=1)

    def count_validation_labels(self) -> int:
        return self.is_held_out * sum(len(record.labels) for record in self.validation)

    def describe_model(self) -> tuple[dict[str, Any], dict[str, bytes]]:
        marks_topics = tuple(self.schema)[-len(TOPIC_PREDICATES) :] == TOPIC_PREDICATES
        config = {
            "schema": serialize_schema(self.schema)[: -len(TOPIC_PREDICATES) if marks_topics else None],
            "marks_topics": marks_topics,
            "distant_supervision": bool(self.priors),
            "training": {"validation_rows": len(self.validation)} | self.training_metadata,
        }
        if not self.priors:
            return config, {}
        return config | {"fold": [self.priors.fold, self.priors.folds]}, {KNOWLEDGE: self.priors.base.stored}

    @cached_property
    def _augmenter(self) -> Augmenter:
        return Augmenter(self.examples, self.settings, self.vocabulary.vectors.words if self.vocabulary.vectors else ())

    def _predict(self, runners: Sequence[Runner], texts: Sequence[str], threads: int) -> list[list[Triple]]:
        scorer = NetworkScorer(self.vocabulary, runners[0], runners[1], self.priors)
        return list(predict_triples(make_text_chunks(texts), [scorer], self.schema, self.settings, threads))
