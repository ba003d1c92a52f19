"""Distillation for both systems: teachers train on the gold labels, and a student on those plus their pseudo-labels."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from kg2019.parallel.dask_cluster import Cluster
from kg2019.storage.run_directory import RunDirectory
from kg2019.training.jobs import log_training_plan, train_final_model, train_members
from kg2019.training.preparation import schedule_task
from kg2019.training.task import Task

log = logging.getLogger(__name__)


def train_student(
    run: RunDirectory,
    base_task: Task[Any, Any],
    unlabelled: Sequence[Any],
    predict_labels: Callable[[Sequence[Path]], Sequence[Any]],
    report_files: dict[str, bytes],
    cluster: Cluster | None,
    teacher_paths: Sequence[Path] = (),
) -> None:
    """Train teachers on `base_task`, unless `teacher_paths` names trained ones, and then the student.

    `predict_labels` maps the teachers' directories to the `unlabelled` examples with pseudo-labels.
    """
    if not teacher_paths:
        teachers = {
            f"teacher-{index + 1}": schedule_task(replace(base_task, settings=base_task.settings.derive_teacher(index)))
            for index in range(base_task.settings.teachers)
        }
        student = schedule_task(base_task, unlabelled)
        log_training_plan(run, f"{len(teachers)} teachers, then a student", [*teachers.values(), student])
        teacher_paths = train_members(run, teachers, cluster)
    log.info("Pseudo-labelling %s texts with the teachers.", f"{len(unlabelled):,}")
    train_final_model(run, schedule_task(base_task, predict_labels(teacher_paths)), report_files, cluster)
