"""The interface between the trainer and one network to train. A task can be pickled, and does not import Keras."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any, ClassVar, Protocol, Self

from kg2019.config.base import CommonSettings
from kg2019.text.vocabulary import Vocabulary
from kg2019.training.schedule import Schedule, build_schedule
from kg2019.types import Arrays, Runner

type TrainingBatch = tuple[Arrays, Arrays, Arrays]  # inputs, labels, and each position's weight in the loss
type Scores = dict[str, float]


class HasText(Protocol):
    @property
    def text(self) -> str: ...


@dataclass(frozen=True)
class Task[S: CommonSettings, E: HasText](ABC):
    kind: ClassVar[str]
    metric: ClassVar[str]  # in lower case, the key of the score that chooses the best epoch
    parts: ClassVar[Sequence[str]]  # the names of the exported graphs
    second_stage_inputs: ClassVar[Sequence[str]] = ()  # inputs of the second part only
    sparse_arrays: ClassVar[Sequence[str]] = ()  # inputs and labels that are transferred as their non-zero entries
    max_part_rows: ClassVar[float] = math.inf  # a larger batch runs in sequential parts, to bound its activations

    settings: S
    vocabulary: Vocabulary
    examples: Sequence[E]

    @abstractmethod
    def build_network(self) -> Any:
        """Returns a new Keras model."""

    @abstractmethod
    def get_loss_function(self) -> Callable[[Any, Any], Any]:
        """Returns a function from labels and outputs to the loss at each position."""

    @abstractmethod
    def initialize_weights(self, network: Any) -> None:
        """Overwrites the random initial weights with any pretrained ones."""

    @abstractmethod
    def augment_example(self, example: E, random: Random) -> E:
        """Returns `example` or a random augmentation of it."""

    @abstractmethod
    def collate(self, examples: Sequence[E], pad_length: Callable[[int], int], random: Random) -> TrainingBatch:
        """`pad_length` maps the length of the longest sequence to the padded length."""

    @abstractmethod
    def evaluate(self, runners: Sequence[Runner]) -> Scores:
        """Scores the validation rows through the prediction pipeline."""

    @abstractmethod
    def run_calibration(self, runners: Sequence[Runner], texts: Sequence[str]) -> None:
        """Runs `texts` through `runners` on one thread to collect int8 calibration inputs."""

    @abstractmethod
    def count_validation_labels(self) -> int:
        """Returns the number of gold labels in the validation rows, or 0 if they are training rows."""

    @abstractmethod
    def describe_model(self) -> tuple[dict[str, Any], dict[str, bytes]]:
        """Returns task-specific config entries and files for the model directory."""

    def select_thresholds(self, runners: Sequence[Runner], score: float) -> tuple[Self, float]:
        """Returns the task with its final decoding thresholds, and the validation `score` of `runners` at those."""
        return self, score

    @property
    def second_stage_repeats(self) -> int:
        """The number of rows that each example has in the `second_stage_inputs`."""
        return 1

    @property
    def schedule(self) -> Schedule:
        return build_schedule(self.settings, len(self.examples))
