"""Trains one task, resuming from its checkpoint, and exports it to a model directory."""

import gc
import logging
import os
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from kg2019.errors import UserError
from kg2019.parallel.processes import call_in_process
from kg2019.storage.fingerprints import compute_fingerprint
from kg2019.storage.model_directory import VECTORS, add_config, exclude_shared_files
from kg2019.storage.run_directory import RunDirectory, open_run_directory
from kg2019.training.schedule import find_best_epoch
from kg2019.training.task import Task
from kg2019.utils.charts import render_training_chart
from kg2019.utils.resources import get_core_count
from kg2019.version import __version__

log = logging.getLogger(__name__)
_EXPORT_LIBRARIES = "keras", "tf2onnx", "onnx", "numpy"


def train_task(
    run: RunDirectory, task: Task[Any, Any], report_files: dict[str, bytes], is_shared: bool = False
) -> None:
    """`report_files` are published with the model. `is_shared` omits the files that an ensemble shares."""
    # Keras takes seconds to import, so it is imported after the input files are validated.
    from kg2019.engine.backend import device
    from kg2019.engine.weights import describe_architecture, dump_weights
    from kg2019.training.callbacks import TrainingState, read_checkpoint
    from kg2019.training.trainer import Trainer

    trainer = Trainer(task)
    run.verify_fingerprints({"network": compute_fingerprint(describe_architecture(trainer.network))})
    if run.export_run:
        read_checkpoint(run.checkpoint, state := TrainingState(task.schedule))
        trainer.network.set_weights(state.best_weights)
    else:
        state = trainer.train(run.checkpoint)

    remedy = f"Retrain with a lower learning rate, such as --set learning_rate={task.settings.learning_rate / 10:g}"
    if not state.scores:
        raise UserError(f"Training diverged in epoch 1: the loss is not finite. {remedy}.")
    log.info("Exporting epoch %d.", best_epoch := find_best_epoch(state.scores))
    task, score = task.select_thresholds(trainer.runners, max(state.scores))
    export = partial(
        export_model, run, task, dump_weights(trainer.network), state.scores, state.losses, report_files, is_shared
    )
    del trainer
    gc.collect()  # frees the traced graphs, so that the conversion to ONNX can reuse their memory
    try:
        if device.NAME == "TensorFlow":
            export()
        else:  # a process has one Keras backend
            call_in_process("export", partial(_call_on_tensorflow, export), get_core_count())
    except Exception as error:
        raise UserError(
            f"The model could not be exported ({type(error).__name__}: {error}). Its checkpoint is kept in "
            f"{run.path}: fix the cause, and the same command exports it."
        ) from error
    if state.has_diverged:
        raise UserError(
            f"Training diverged in epoch {len(state.scores) + 1}: the loss is not finite. "
            f"{run.output_directory} holds the best epoch before that, {best_epoch}. {remedy}, and another --out."
        )
    rows = "validation" if task.count_validation_labels() else "training"
    if not score:
        log.warning("The model scores 0 on the %s rows. Check the labels, or train for more epochs.", rows)
    log.info("Saved %s, with a %s %s of %.4f.", run.output_directory.name, rows, task.metric, score)


def train_member(task: Task[Any, Any], output_directory: Path, job_slot: int = 0) -> None:
    """Trains one model of several. Concurrent jobs have distinct values of `job_slot`, which selects the GPU."""
    from kg2019.engine.backend import device

    if device.GPU_COUNT > 1:
        device.select_gpu(job_slot % device.GPU_COUNT)
    with open_run_directory(output_directory) as run:
        train_task(run, task, {}, is_shared=True)


def count_gpus() -> int:
    from kg2019.engine.backend import device

    return int(device.GPU_COUNT)


def _call_on_tensorflow(function: Callable[[], None]) -> None:
    os.environ.update(KERAS_BACKEND="tensorflow", CUDA_VISIBLE_DEVICES="")
    function()


def export_model(
    run: RunDirectory,
    task: Task[Any, Any],
    weights: bytes,
    scores: list[float],
    losses: list[float],
    report_files: dict[str, bytes],
    is_shared: bool,
) -> None:
    from kg2019.engine.partitioning import partition_network
    from kg2019.engine.weights import build_with_weights
    from kg2019.export.exporter import export_network

    network = build_with_weights(task.build_network, weights)
    export, graphs = export_network(network, partition_network(network, task.second_stage_inputs), task)
    entries, files = task.describe_model()
    training = {
        "examples": len(task.examples),
        "validation_held_out": bool(task.count_validation_labels()),
        "best_epoch": find_best_epoch(scores),
        task.metric.lower(): [round(score, 4) for score in scores],
        "loss": [round(loss, 4) for loss in losses],
    }
    config = {"settings": asdict(task.settings), "characters": task.vocabulary.characters} | entries | export
    config["training"] = training | entries.get("training", {})
    config["versions"] = {"kg2019": __version__} | {name: version(name) for name in _EXPORT_LIBRARIES}
    if task.vocabulary.vectors:
        files = files | {VECTORS: task.vocabulary.vectors.stored}
    files = add_config(task.kind, config, graphs | files)
    files["training.svg"] = render_training_chart(losses, scores, task.metric).encode()
    run.publish((exclude_shared_files(files) if is_shared else files) | report_files)
