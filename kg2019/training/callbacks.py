"""Keras callbacks for the learning rate, validation, checkpoints and progress. They share one TrainingState."""

import logging
import math
import threading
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
from kg2019.training.time_estimate import estimate_run_seconds, format_duration

log = logging.getLogger(__name__)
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
        if not self._path.exists():
            return
        try:
            arrays = safetensors.numpy.load(self._path.read_bytes())
        except safetensors.SafetensorError:
            raise UserError(f"{self._path} is corrupt. Delete it to train from the start.") from None
        for index, variable in enumerate(_list_variables(model)):
            variable.assign(arrays[f"state/{index}"])
        self.state.best_weights = [arrays[f"best/{index}"] for index in range(len(model.network.weights))]
        self.state.scores, self.state.losses = arrays["scores"].tolist(), arrays["losses"].tolist()
        model.step.assign(len(self.state.scores) * self.state.schedule.epoch_steps)
        log.info("Resuming after epoch %d.", len(self.state.scores))


class Progress(_StateCallback):
    def __init__(self, state: TrainingState, metric: str) -> None:
        super().__init__(state)
        self._metric, self.bar = metric, tqdm(disable=True)

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._start_time = time.monotonic()
        disable = None if log.isEnabledFor(logging.INFO) else True  # None enables it on a terminal only
        self.bar = tqdm(total=self.state.schedule.epoch_steps, desc=f"epoch {epoch + 1}", leave=False, disable=disable)

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self.bar.update()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.bar.close()
        state, seconds = self.state, time.monotonic() - self._start_time
        if not state.has_diverged:
            log.info(
                "epoch %d/%d: loss %.4f, %s %.4f (best %.4f), took %s, %s left",
                *(
                    epoch + 1,
                    state.schedule.epochs,
                    state.losses[-1],
                    self._metric,
                    state.scores[-1],
                    max(state.scores),
                ),
                *map(tqdm.format_interval, (seconds, seconds * (state.schedule.epochs - epoch - 1))),
            )


class TimeEstimate(_StateCallback):
    """Logs the run's remaining time once, as soon as enough steps are timed."""

    def __init__(self, state: TrainingState, later_work_ratio: float) -> None:
        super().__init__(state)
        self._later_work_ratio, self._is_logged = later_work_ratio, False
        self._lock = threading.Lock()  # Keras calls `on_train_batch_end` from a thread pool

    def on_train_begin(self, logs: Any = None) -> None:
        schedule, self._timestamps = self.state.schedule, [time.monotonic()]
        self._step_count = (schedule.epochs - len(self.state.scores)) * schedule.epoch_steps

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        with self._lock:
            if self._is_logged:
                return
            self._timestamps.append(time.monotonic())
            step_seconds, epoch_steps = np.diff(self._timestamps), self.state.schedule.epoch_steps
            if seconds := estimate_run_seconds(step_seconds, epoch_steps, self._step_count, self._later_work_ratio):
                self._is_logged = True
                with tqdm.external_write_mode():
                    log.info("Estimated time to the end of the run: %s.", format_duration(seconds))


def _list_variables(model: keras.Model) -> list[keras.Variable]:
    return [*model.network.weights, *model.averages, *model.optimizer.variables]
