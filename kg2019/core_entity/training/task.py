"""The training task of one core-entity network."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from random import Random
from typing import Any

import numpy as np

from kg2019.core_entity.augmentation import Augmenter
from kg2019.core_entity.metrics import compare_entities
from kg2019.core_entity.pipeline import Method, create_method, predict_entities
from kg2019.core_entity.recognizer import PARTS, CoreEntityRecognizer
from kg2019.core_entity.settings import CoreSettings
from kg2019.core_entity.types import Example, Record
from kg2019.inference.streaming import make_text_chunks
from kg2019.training.fine_tuning import PretrainedCheckpoint
from kg2019.training.task import Scores, Task, TrainingBatch
from kg2019.types import Arrays, Runner
from kg2019.utils.resources import get_core_count


@dataclass(frozen=True)
class CoreTask(Task[CoreSettings, Example]):
    kind, metric, parts = CoreEntityRecognizer.kind, "accuracy", PARTS

    validation: Sequence[Record]
    is_held_out: bool
    training_metadata: dict[str, Any]  # stored under "training" in the config
    starting_weights: bytes | None = None
    pretrained: PretrainedCheckpoint | None = None

    @property
    def method(self) -> Method:
        return create_method(self.settings, self.vocabulary)

    def build_network(self) -> Any:
        from kg2019.core_entity.network import build_network

        return build_network(self.settings, self.vocabulary.size, self.vocabulary.word_width)

    def get_loss_function(self) -> Callable[[Any, Any], Any]:
        from kg2019.core_entity.network import LOSSES

        return LOSSES[self.settings.method]

    def initialize_weights(self, network: Any) -> None:
        from kg2019.engine.weights import load_weights

        if self.starting_weights:
            load_weights(network, self.starting_weights)
        elif self.pretrained:
            self.pretrained.copy_into(network)

    def augment_example(self, example: Example, random: Random) -> Example:
        return self._augmenter(example, random)

    def collate(self, examples: Sequence[Example], pad_length: Callable[[int], int], random: Random) -> TrainingBatch:
        def pad(arrays: Arrays) -> Arrays:
            widths = {name: [(0, 0), (0, pad_length(x.shape[1]) - x.shape[1]), (0, 0)] for name, x in arrays.items()}
            return {name: np.pad(array, widths[name][: array.ndim]) for name, array in arrays.items()}

        inputs, labels, weights = map(pad, self.method.collate(examples))
        return inputs, labels, weights

    def evaluate(self, runners: Sequence[Runner]) -> Scores:
        texts = [record.text for record in self.validation]
        entities = predict_entities(
            make_text_chunks(texts), self.method, runners[0], get_core_count(), self.settings.normalize
        )
        predictions = {
            text: prediction.entity if prediction else "" for text, prediction in zip(texts, entities, strict=True)
        }
        return {"accuracy": compare_entities(self.validation, predictions).accuracy}

    def run_calibration(self, runners: Sequence[Runner], texts: Sequence[str]) -> None:
        list(predict_entities(make_text_chunks(texts), self.method, runners[0], 1, self.settings.normalize))

    def count_validation_labels(self) -> int:
        return self.is_held_out * len(self.validation)

    def describe_model(self) -> tuple[dict[str, Any], dict[str, bytes]]:
        return {"training": {"validation_rows": len(self.validation)} | self.training_metadata}, {}

    @cached_property
    def _augmenter(self) -> Augmenter:
        return Augmenter(self.examples, self.vocabulary.vectors, self.settings)
