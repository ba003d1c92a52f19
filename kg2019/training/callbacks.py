"""Keras callbacks for the learning rate, validation, checkpoints and progress. They share one TrainingState."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from tqdm import tqdm

from kg2019.engine.backend import keras
from kg2019.errors import UserError
from kg2019.io.atomic import write_file
from kg2019.training.schedule import Schedule, find_best_epoch

log = logging.getLogger(__name__)
_TIMED_STEPS = 100
type Weights = list[NDArray[Any]]


@dataclass
class TrainingState:
    schedule: Schedule
    scores: list[float] = field(default_factory=list)  # one per finished epoch
    losses: list[float] = field(default_factory=list)
    best_weights: Weights = field(default_factory=list)
    has_diverged: bool = False


class _StateCallback(keras.callbacks.Callback):
    async_safe = True  # so that `fit` need not wait for the device after each step

    def __init__(self, state: TrainingState) -> None:
        super().__init__()
        self.state = state


class LearningRate(_StateCallback):
    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self.model.learning_rates.assign(self.state.schedule.compute_rates(epoch, self.state.scores))


class Validation(_StateCallback):
    """Scores the EMA weights, retains the best, starts stage two, and stops a run that diverges."""

    def __init__(self, state: TrainingState, validate: Callable[[Weights], float]) -> None:
        super().__init__(state)
        self._validate = validate

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if not math.isfinite(logs["loss"]):
            self._model.stop_training = True  # `self.model` would copy the JAX state from the device

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        state, weights = self.state, self.model.get_averaged_weights()
        if not math.isfinite(logs["loss"]) or not all(np.isfinite(weight).all() for weight in weights):
            state.has_diverged = self.model.stop_training = True
            return
        state.losses.append(float(logs["loss"]))
        state.scores.append(self._validate(weights))
        if (best_epoch := find_best_epoch(state.scores)) == epoch + 1:
            state.best_weights = weights
        if state.schedule.find_stage_two_epoch(state.scores) == epoch + 1:
            self.model.restart_from(state.best_weights)
            log.info("Stage two: restarting from epoch %d at a tenth of the learning rate.", best_epoch)


class Checkpoint(_StateCallback):
    def __init__(self, state: TrainingState, path: Path) -> None:
        super().__init__(state)
        self._path = path

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if self.state.has_diverged:
            return
        arrays = {f"state/{index}": np.asarray(x.numpy()) for index, x in enumerate(_list_variables(self.model))}
        arrays |= {f"best/{index}": weight for index, weight in enumerate(self.state.best_weights)}
        arrays |= {"scores": np.array(self.state.scores), "losses": np.array(self.state.losses)}
        write_file(self._path, safetensors.numpy.save(arrays))

    def restore(self, model: keras.Model) -> None:
        if self._path.exists():
            arrays = read_checkpoint(self._path, self.state)
            for index, variable in enumerate(_list_variables(model)):
                variable.assign(arrays[f"state/{index}"])
            model.step.assign(len(self.state.scores) * self.state.schedule.epoch_steps)
            log.info("Resuming after epoch %d.", len(self.state.scores))


def read_checkpoint(path: Path, state: TrainingState) -> dict[str, NDArray[Any]]:
    """Returns the checkpoint's arrays, and copies its scores, losses and best weights to `state`."""
    try:
        arrays = safetensors.numpy.load(path.read_bytes())
    except safetensors.SafetensorError:
        raise UserError(f"{path} is corrupt. Delete it to train from the start.") from None
    state.best_weights = [arrays[f"best/{index}"] for index in range(sum(x.startswith("best/") for x in arrays))]
    state.scores, state.losses = arrays["scores"].tolist(), arrays["losses"].tolist()
    return arrays


class Progress(_StateCallback):
    """Shows a progress bar, and logs the time left: after the first `_TIMED_STEPS` steps, and after each epoch."""

    def __init__(self, state: TrainingState, metric: str) -> None:
        super().__init__(state)
        self._metric, self.bar, self._has_estimate = metric, tqdm(disable=True), False

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._timestamps, self._later_epochs = [time.monotonic()], self.state.schedule.epochs - epoch - 1
        disable = None if log.isEnabledFor(logging.INFO) else True  # None enables it on a terminal only
        self.bar = tqdm(total=self.state.schedule.epoch_steps, desc=f"epoch {epoch + 1}", leave=False, disable=disable)

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self.bar.update()
        self._timestamps.append(time.monotonic())
        if batch + 1 == _TIMED_STEPS and not self._has_estimate:
            self._has_estimate, durations = True, np.diff(sorted(self._timestamps))
            step_seconds = durations[durations < 1 + 10 * np.median(durations)].mean()  # without compilation
            step_count = (self._later_epochs + 1) * self.state.schedule.epoch_steps - _TIMED_STEPS
            with tqdm.external_write_mode():
                log.info("Estimated time left: %s.", tqdm.format_interval(step_seconds * step_count))

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.bar.close()
        state, seconds = self.state, time.monotonic() - self._timestamps[0]
        if not state.has_diverged:
            scores = (
                f"loss {state.losses[-1]:.4f}, {self._metric} {state.scores[-1]:.4f} (best {max(state.scores):.4f})"
            )
            durations = map(tqdm.format_interval, (seconds, seconds * self._later_epochs))
            log.info("epoch %d/%d: %s, took %s, %s left", epoch + 1, state.schedule.epochs, scores, *durations)


def _list_variables(model: keras.Model) -> list[keras.Variable]:
    return [*model.network.weights, *model.averages, *model.optimizer.variables]
