"""Runs training jobs concurrently, locally or on a cluster, and saves each finished model."""

import itertools
import logging
import shutil
import tempfile
import threading
import time
from collections.abc import Collection, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from kg2019.errors import UserError
from kg2019.io.atomic import write_file
from kg2019.parallel.dask_cluster import Cluster
from kg2019.parallel.processes import call_in_process
from kg2019.storage.model_directory import CONFIG, SHARED, VECTORS, read_directory_files
from kg2019.storage.run_directory import RunDirectory, open_run_directory
from kg2019.training.driver import train_member, train_task
from kg2019.training.task import Task
from kg2019.training.time_estimate import estimate_remaining_seconds, estimate_stage_cost, format_duration
from kg2019.utils.resources import get_core_count, get_memory_limit

log = logging.getLogger(__name__)
type Tasks = dict[str, Task[Any, Any]]

_MEMORY_PER_JOB, _DISK_PER_JOB = 3.5e9, 80e6  # measured on SKE


def log_training_plan(run: RunDirectory, plan: str, tasks: Sequence[Task[Any, Any]]) -> None:
    """Logs the plan, after checking that there is enough disk space."""
    remaining = tasks[len(list(run.members_directory.glob(f"*/{CONFIG}"))) :]
    vectors = tasks[0].vocabulary.vectors
    required_bytes = len(remaining) * _DISK_PER_JOB + 2 * (len(vectors.stored) if vectors else 0)
    if (free := shutil.disk_usage(run.path).free) < required_bytes:
        raise UserError(
            f"This run needs about {required_bytes / 1e6:,.0f} MB in {run.path}, and {free / 1e6:,.0f} MB is free. "
            "Free some space, or choose an --out on another disk."
        )
    log.info("%s: %d training jobs, %d remaining.", plan, len(tasks), len(remaining))


def train_members(
    run: RunDirectory, tasks: Tasks, cluster: Cluster | None, later_tasks: Collection[Task[Any, Any]] = ()
) -> list[Path]:
    """Returns the model directories. `later_tasks`, the run's next stage, count in the time estimate."""
    write_shared_files(run, [*tasks.values()][-1])  # the last is one with a knowledge base, if any has
    remaining = {name: task for name, task in tasks.items() if not (run.members_directory / name).exists()}
    # Weights depend on a job's core count, so concurrency follows from all tasks, not the remaining ones.
    concurrency = cluster.get_thread_count() if cluster else _get_max_concurrency(len(tasks))
    start_time = time.monotonic()
    with closing(
        _run_cluster_jobs(run, remaining, cluster)
        if cluster
        else _run_local_jobs(run, remaining, concurrency, later_tasks)
    ) as finished:
        for count, _ in enumerate(finished, 1):
            if seconds := estimate_remaining_seconds(time.monotonic() - start_time, count, len(remaining), concurrency):
                log.info(
                    "Jobs remaining in this stage: %d, about %s.", len(remaining) - count, format_duration(seconds)
                )
    return [run.members_directory / name for name in tasks]


def save_member(run: RunDirectory, name: str, files: dict[str, bytes]) -> None:
    """Stores a finished model in the run directory, unless it is already there."""
    if not (run.members_directory / name).exists():
        with open_run_directory(run.members_directory / name) as member:
            member.publish(files)


def train_final_model(
    run: RunDirectory, task: Task[Any, Any], report_files: dict[str, bytes], cluster: Cluster | None
) -> None:
    """Trains a single model and publishes it as the run's output."""
    if not cluster:
        return train_task(run, task, report_files)
    (directory,) = train_members(run, {"model": task}, cluster)
    run.publish(read_directory_files(directory) | get_shared_files(task) | report_files)


def get_shared_files(task: Task[Any, Any]) -> dict[str, bytes]:
    vectors = {VECTORS: task.vocabulary.vectors.stored} if task.vocabulary.vectors else {}
    return {name: content for name, content in (task.describe_model()[1] | vectors).items() if name in SHARED}


def write_shared_files(run: RunDirectory, task: Task[Any, Any]) -> None:
    for name, content in get_shared_files(task).items():
        write_file(run.members_directory / name, content)


def _get_max_concurrency(job_count: int) -> int:
    return max(1, int(min(get_core_count(), job_count, get_memory_limit() / _MEMORY_PER_JOB)))


def _compute_later_work_ratio(tasks: Tasks, concurrency: int, later_tasks: Collection[Task[Any, Any]]) -> float:
    """The duration of all that follows the first of `tasks`, divided by its duration."""

    def estimate_cost(stage: Collection[Task[Any, Any]], concurrency: int) -> float:
        return estimate_stage_cost(stage, concurrency, get_core_count() // concurrency) if stage else 0

    stage, later_cost = [*tasks.values()], estimate_cost(later_tasks, _get_max_concurrency(len(later_tasks)))
    return (estimate_cost(stage, concurrency) + later_cost) / estimate_cost(stage[:1], concurrency) - 1


def _run_local_jobs(
    run: RunDirectory, tasks: Tasks, concurrency: int, later_tasks: Collection[Task[Any, Any]]
) -> Generator[str]:
    stop, job_slots, thread_state = threading.Event(), itertools.count(), threading.local()

    def train(name: str) -> str:
        if not stop.is_set():
            ratio = _compute_later_work_ratio(tasks, concurrency, later_tasks) if name == next(iter(tasks)) else None
            call = partial(train_member, tasks[name], run.members_directory / name, thread_state.job_slot, ratio)
            call_in_process(name, call, get_core_count() // concurrency, stop)
        return name

    with ThreadPoolExecutor(
        concurrency, initializer=lambda: setattr(thread_state, "job_slot", next(job_slots))
    ) as pool:
        try:
            yield from (future.result() for future in as_completed([pool.submit(train, name) for name in tasks]))
        finally:
            stop.set()


def _run_cluster_jobs(run: RunDirectory, tasks: Tasks, cluster: Cluster) -> Generator[str]:
    cores = cluster.get_cores_per_job(len(tasks))
    for name, files in cluster.run_all(
        {name: partial(_train_on_worker, name, task, cores) for name, task in tasks.items()}
    ):
        save_member(run, name, files)
        yield name


def _train_on_worker(
    name: str, task: Task[Any, Any], cores: int, temporary_directory: str, stop: threading.Event
) -> dict[str, bytes]:
    with tempfile.TemporaryDirectory(dir=temporary_directory) as directory:
        call_in_process(name, partial(train_member, task, Path(directory, name)), cores, stop)
        return read_directory_files(Path(directory, name))
