"""Settings and presets of the core-entity recognizer."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal

from kg2019.config.base import CommonSettings
from kg2019.config.parsing import PositiveInt, Probability, ValueRange


@dataclass(frozen=True)
class CoreSettings(CommonSettings):
    method: Literal["pointers", "tagger", "ranker"] = "pointers"
    unit: Literal["words", "characters"] = "words"
    own_vectors: bool = False
    invent_rate: Probability = 0.15
    rotate_rate: Probability = 0.2
    rounds: Annotated[int, ValueRange(0, 4)] = 4
    round_epochs: PositiveInt = 20


_ORIGINAL_SETTINGS = CoreSettings(
    method="tagger",
    normalize=False,
    own_vectors=True,
    epochs=200,
    batch_size=1024,
    min_epoch_steps=1,
    learning_rate=1e-3,
    schedule="level",
    warmup_steps=1,
    average_decay=0.0,
    clip_norm=0.0,
    swap_rate=0.0,
    invent_rate=0.0,
    rotate_rate=0.0,
)
PRESETS = {
    "default": CoreSettings(dilations=(1, 2, 4, 8, 1, 2)),
    "competition": _ORIGINAL_SETTINGS,
    "ranker": replace(_ORIGINAL_SETTINGS, method="ranker", epochs=20, batch_size=64),
}
