"""Connects a task's network, batches and validation to `fit`."""

import logging
import math
from contextlib import closing
from pathlib import Path
from typing import Any

from kg2019.engine.backend import device, keras, use_dtype_policy
from kg2019.engine.partitioning import partition_network
from kg2019.training.batch_loader import BatchLoader
from kg2019.training.callbacks import Checkpoint, LearningRate, Progress, TrainingState, Validation, Weights
from kg2019.training.step import TrainingModel
from kg2019.training.task import Task
from kg2019.utils.resources import get_core_count, has_bfloat16

log = logging.getLogger(__name__)
_MAX_BATCH_WORKERS, _EXAMPLES_PER_WORKER = 12, 10_000


class Trainer:
    def __init__(self, task: Task[Any, Any]) -> None:
        self.task = task
        self.network = self._build_network("float32")  # never trained: it receives the EMA weights for validation
        self.runners = list(map(device.compile_runner, partition_network(self.network, task.second_stage_inputs)))

    def train(self, checkpoint_path: Path) -> TrainingState:
        """Trains to the end of the schedule, resuming from the checkpoint, and leaves the best weights in `network`."""
        task, settings, core_count = self.task, self.task.settings, get_core_count()
        policy = settings.precision or ("mixed_bfloat16" if has_bfloat16() and not device.GPU_COUNT else "float32")
        hardware = "a GPU" if device.GPU_COUNT else f"{core_count} CPU core{'s' * (core_count > 1)}"
        log.info(
            "Training with %s on %s in %s: %d rows, %d epochs.",
            *(device.NAME, hardware, policy, len(task.examples), settings.epochs),
        )
        keras.utils.set_random_seed(settings.seed)
        task.initialize_weights(network := self._build_network(policy))
        state, vectors = TrainingState(task.schedule), task.vocabulary.vectors
        steps = state.schedule.epoch_steps
        model = TrainingModel(
            network,
            task.get_loss_function(),
            settings,
            steps,
            task.second_stage_inputs,
            vectors,
            task.second_stage_repeats,
            concurrent_shards := min(core_count, device.MAX_SHARDS, settings.batch_size),
        )
        checkpoint, progress = Checkpoint(state, checkpoint_path), Progress(state, task.metric)
        checkpoint.restore(model)
        callbacks = [LearningRate(state), Validation(state, self._validate), checkpoint, progress]

        part_count = min(math.ceil(settings.batch_size / task.max_part_rows) or 1, device.MAX_SHARDS)
        loader = BatchLoader(task, concurrent_shards * part_count, device.PADDED_LENGTHS)
        # On a CPU the step occupies every core, and building a batch takes a hundredth of its time.
        worker_count = min(core_count - 1, _MAX_BATCH_WORKERS, len(task.examples) // _EXAMPLES_PER_WORKER)
        if epochs := range(len(state.scores), settings.epochs):
            with closing(loader.generate_batches(epochs, worker_count if device.GPU_COUNT else 0)) as batches:
                try:
                    model.fit(
                        device.make_dataset(batches),
                        initial_epoch=epochs.start,
                        epochs=epochs.stop,
                        steps_per_epoch=steps,
                        callbacks=callbacks,
                        shuffle=False,
                        verbose=0,
                    )
                finally:
                    progress.bar.close()
        if state.best_weights:
            self.network.set_weights(state.best_weights)
        return state

    def _validate(self, weights: Weights) -> float:
        self.network.set_weights(weights)
        return self.task.evaluate(self.runners)[self.task.metric.lower()]

    def _build_network(self, policy: str) -> keras.Model:
        with use_dtype_policy(policy):
            return self.task.build_network()
