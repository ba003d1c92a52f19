"""Settings shared by the triple extractor and the core-entity recognizer."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, Self

from kg2019.config.parsing import DropoutRate, PositiveInt, Probability, ValueRange, apply_overrides
from kg2019.text.segmenters import SegmenterName

type ScheduleShape = Literal["cosine", "level", "two_stage"]

MAX_WINDOW = 512  # rows of the position embedding


def upgrade_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings of a model's config.json, of any format.

    A setting that did not exist when the model was saved takes the value that gives the behaviour of that time.
    """
    implied: dict[str, Any] = {"normalize": False, "attention_heads": 8}
    if "schema" in config:  # an extractor
        implied |= {"rule_set": "original", "gates": True, "subject_encoder": "gru"}
        implied |= {"head_kernel_size": 3, "shared_attention": False}
    return implied | dict(config["settings"])


@dataclass(frozen=True)
class CommonSettings:
    """Documented in docs/settings.md. None means that training derives the value from the data."""

    # Network
    dilations: tuple[Annotated[int, ValueRange(1, MAX_WINDOW)], ...] = (1, 2, 5, 1, 2, 5, 1, 2, 5, 1, 1, 1)
    word_vectors: bool = True
    attention_heads: Literal[1, 2, 4, 8] = 8
    dropout: DropoutRate = 0.25
    gate_dropout: DropoutRate = 0.1
    initial_gate_bias: Annotated[float, ValueRange(-10, 10)] = 2.0
    # Text
    segmenter: SegmenterName = "jieba"
    normalize: bool = True
    window: Annotated[int, ValueRange(32, MAX_WINDOW)] | None = None
    min_char_count: PositiveInt = 2
    # Training
    seed: Annotated[int, ValueRange(0, 2**31 - 1)] = 0
    epochs: PositiveInt | None = None
    batch_size: PositiveInt | None = None
    min_epoch_steps: PositiveInt = 25
    optimizer: Literal["adam", "muon"] = "adam"
    learning_rate: Annotated[float, ValueRange(1e-9, 1e9)] = 2e-3
    schedule: ScheduleShape = "cosine"
    warmup_steps: PositiveInt | None = None
    average_decay: Annotated[float, ValueRange(0, 0.999999)] | None = None
    clip_norm: Annotated[float, ValueRange(0, 1e9)] = 1.0
    weight_decay: Annotated[float, ValueRange(0, 10)] = 0.0
    swap_rate: Probability = 0.5
    adversarial: Annotated[float, ValueRange(0, 100)] = 0.0
    precision: Literal["float32", "mixed_bfloat16"] | None = None
    teachers: Annotated[int, ValueRange(1, 64)] = 4
    teacher_epochs: PositiveInt | None = None
    # Prediction
    int8: bool | None = None

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        """Return the settings of a saved model, given its config.json."""
        return apply_overrides(cls(), upgrade_settings(config))

    def fill_defaults(self, **values: object) -> Self:
        """Return a copy in which each field that is None takes its entry in `values`."""
        return replace(self, **{name: value for name, value in values.items() if getattr(self, name) is None})  # type: ignore[arg-type]

    def derive_member(self, index: int) -> Self:
        return replace(self, seed=(self.seed + index) % 2**31)

    def derive_teacher(self, index: int) -> Self:
        """Teachers use at most 6 blocks, which score as well as 12 and train faster."""
        epochs = self.teacher_epochs or self.epochs
        return replace(self.derive_member(index + 1), dilations=self.dilations[:6], epochs=epochs)
