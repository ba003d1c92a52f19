"""The learning rate at each step, and when the published schedule enters its second stage."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from kg2019.config.base import CommonSettings, ScheduleShape


@dataclass(frozen=True)
class Schedule:
    epochs: int
    epoch_steps: int
    learning_rate: float
    warmup_steps: int
    shape: ScheduleShape

    def compute_rates(self, epoch: int, scores: Sequence[float]) -> NDArray[np.float64]:
        """The learning rate of each step of `epoch`, counted from 0, given the earlier epochs' validation scores."""
        steps = np.arange(self.epoch_steps) + epoch * self.epoch_steps
        if self.find_stage_two_epoch(scores):
            return np.full(self.epoch_steps, self.learning_rate / 10)
        progress = (steps - self.warmup_steps) / max(self.epochs * self.epoch_steps - self.warmup_steps, 1)
        decay = (1 + np.cos(np.pi * progress)) / 2 if self.shape == "cosine" else 1
        return self.learning_rate * np.where(steps < self.warmup_steps, (steps + 1) / self.warmup_steps, decay)

    def find_stage_two_epoch(self, scores: Sequence[float]) -> int | None:
        """The epoch, counted from 1, whose end started stage two, if one has."""
        for epoch in range(12, len(scores) + 1) if self.shape == "two_stage" else ():
            if epoch == 50 or scores[epoch - 1] < 0.5 or find_best_epoch(scores[:epoch]) <= epoch - 8:
                return epoch
        return None


def find_best_epoch(scores: Sequence[float]) -> int:
    """Counted from 1. Ties go to the later epoch."""
    return max(range(len(scores)), key=lambda index: (scores[index], index)) + 1


def resolve_schedule[S: CommonSettings](settings: S, example_count: int) -> S:
    """Fills the batch size, epochs, warm-up and EMA decay that are still None from `example_count`."""
    settings = settings.fill_defaults(batch_size=min(max(example_count // 400 * 4, 8), 48), epochs=16)
    settings = replace(settings, batch_size=min(settings.batch_size or 1, example_count))
    schedule = build_schedule(settings, example_count)
    steps = schedule.epochs * schedule.epoch_steps
    return settings.fill_defaults(
        warmup_steps=schedule.epoch_steps if settings.schedule == "two_stage" else min(max(steps // 10, 1), 300),
        average_decay=round(1 - 1 / max(steps / 20, 1), 6),  # the EMA spans the last 5% of the steps
    )


def build_schedule(settings: CommonSettings, example_count: int) -> Schedule:
    assert settings.batch_size and settings.epochs
    steps = max(math.ceil(example_count / settings.batch_size), settings.min_epoch_steps)
    return Schedule(settings.epochs, steps, settings.learning_rate, settings.warmup_steps or 1, settings.schedule)
