"""Settings and presets of the triple extractor."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal, Self

from kg2019.config.base import MAX_WINDOW, CommonSettings
from kg2019.config.parsing import Probability, ValueRange
from kg2019.errors import UserError

type Context = Literal["sentence", "document"]

PUBLISHED_THRESHOLDS = 0.5, 0.4  # start and end


@dataclass(frozen=True)
class Settings(CommonSettings):
    gates: bool = True
    subject_encoder: Literal["gru", "lstm", "ends"] = "gru"
    head_kernel_size: Literal[1, 3] = 3
    shared_attention: bool = False
    subjects_per_row: Annotated[int, ValueRange(1, 8)] | None = None
    initial_bias: Annotated[float, ValueRange(-10, 10)] = -1.5
    across_sentences: bool | None = None
    first_mention: bool = False
    negative_rate: Probability | None = None
    punctuation_rate: Probability = 0.5
    start_threshold: Probability | None = None
    end_threshold: Probability | None = None
    min_score: Probability = 0.0
    ske_rules: bool | None = None
    rule_set: Literal["safe", "original"] = "safe"
    context: Context = "sentence"

    @property
    def pointer_thresholds(self) -> tuple[float, float]:
        """The start and end thresholds, with the published value for one that training has not selected yet."""
        start, end = self.start_threshold, self.end_threshold
        return PUBLISHED_THRESHOLDS[0] if start is None else start, PUBLISHED_THRESHOLDS[1] if end is None else end

    def with_threshold(self, threshold: float | None) -> Self:
        """Set `min_score` to `threshold`, lowering both pointer thresholds if it is below `start_threshold`."""
        if threshold is None:
            return self
        if not isinstance(threshold, int | float) or not 0 < threshold < 1:
            raise UserError(
                f"threshold (--threshold) must be a number between 0 and 1, such as 0.7; got {threshold!r}."
            )
        start, end = self.pointer_thresholds
        if threshold < start:
            start, end = threshold, end * threshold / start
        return replace(self, start_threshold=start, end_threshold=end, min_score=threshold)


PRESETS = {
    "default": Settings(),
    "fast": Settings(dilations=(1, 2, 5, 1, 2, 5), subject_encoder="ends"),
    "tiny": Settings(dilations=(1, 2, 5), subject_encoder="ends", head_kernel_size=1, shared_attention=True),
    "ske": Settings(
        dropout=0.1,
        gate_dropout=0.0,
        window=256,
        epochs=5,
        batch_size=256,
        optimizer="muon",
        learning_rate=4e-3,
        weight_decay=0.05,
        swap_rate=0.3,
        negative_rate=0.0,
    ),
    "competition": Settings(
        initial_bias=0.0,
        initial_gate_bias=0.0,
        segmenter="hanlp",
        normalize=False,
        window=MAX_WINDOW,
        across_sentences=True,
        precision="float32",
        first_mention=True,
        subjects_per_row=1,
        rule_set="original",
        epochs=120,
        batch_size=64,
        min_epoch_steps=1,
        learning_rate=1e-3,
        schedule="two_stage",
        average_decay=0.9999,
        clip_norm=0.0,
        negative_rate=0.0,
        punctuation_rate=0.0,
        start_threshold=PUBLISHED_THRESHOLDS[0],
        end_threshold=PUBLISHED_THRESHOLDS[1],
    ),
}
