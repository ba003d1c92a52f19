"""Runs training jobs concurrently, locally or on a cluster, and saves each finished model."""

import logging
import shutil
import tempfile
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any

from kg2019.errors import UserError
from kg2019.io.atomic import write_file
from kg2019.parallel.dask_cluster import Cluster, Job
from kg2019.parallel.processes import call_in_process
from kg2019.storage.model_directory import CONFIG, SHARED, VECTORS, read_directory_files
from kg2019.storage.run_directory import RunDirectory, open_run_directory
from kg2019.training.driver import count_gpus, train_member, train_task
from kg2019.training.task import Task
from kg2019.utils.resources import get_core_count, get_memory_limit

log = logging.getLogger(__name__)
type Tasks = dict[str, Task[Any, Any]]

_MEMORY_PER_JOB, _DISK_PER_JOB = 3.5e9, 80e6  # measured on SKE
_MAX_JOBS_PER_GPU = 4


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


def train_members(run: RunDirectory, tasks: Tasks, cluster: Cluster | None) -> list[Path]:
    """Trains the `tasks` that are not finished yet, and returns every model directory."""
    write_shared_files(run, [*tasks.values()][-1])  # the last is one with a knowledge base, if any has
    if remaining := {name: task for name, task in tasks.items() if not (run.members_directory / name).exists()}:
        # Weights depend on a job's core count, so concurrency follows from all tasks, not the remaining ones.
        concurrency = cluster.get_thread_count() if cluster else _get_max_concurrency(len(tasks))
        log.info("Starting %d training jobs, %d at a time.", len(remaining), min(concurrency, len(remaining)))
        try:
            _run_cluster_jobs(run, remaining, cluster) if cluster else _run_local_jobs(run, remaining, concurrency)
        except UserError as error:
            raise UserError(f"{error} Finished training jobs are kept. Run the same command again to resume.") from None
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
    if not cluster or run.export_run:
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
    concurrency = max(1, int(min(get_core_count(), job_count, get_memory_limit() / _MEMORY_PER_JOB)))
    # The GPUs are counted in another process, since a backend that is imported here would keep their memory.
    if concurrency > _MAX_JOBS_PER_GPU and (gpu_count := call_in_process("counting GPUs", count_gpus, 1)):
        return min(concurrency, _MAX_JOBS_PER_GPU * gpu_count)
    return concurrency


def _run_local_jobs(run: RunDirectory, tasks: Tasks, concurrency: int) -> None:
    stop, pending_names = threading.Event(), iter(list(tasks))  # a list iterator is safe to share between threads

    def run_slot(job_slot: int) -> None:
        for name in takewhile(lambda _: not stop.is_set(), pending_names):
            call = partial(train_member, tasks[name], run.members_directory / name, job_slot)
            call_in_process(name, call, get_core_count() // concurrency, stop.is_set)

    with ThreadPoolExecutor(concurrency) as pool:
        try:
            for future in as_completed([pool.submit(run_slot, job_slot) for job_slot in range(concurrency)]):
                future.result()
        finally:
            stop.set()


def _run_cluster_jobs(run: RunDirectory, tasks: Tasks, cluster: Cluster) -> None:
    core_count = cluster.get_cores_per_job(len(tasks))
    jobs: dict[str, Job[Any]] = {name: partial(_train_on_worker, name, x, core_count) for name, x in tasks.items()}
    for name, files in cluster.run_all(jobs):
        save_member(run, name, files)
        log.info("%s is finished.", name)


def _train_on_worker(
    name: str, task: Task[Any, Any], core_count: int, temporary_directory: str, is_cancelled: Callable[[], bool]
) -> dict[str, bytes]:
    with tempfile.TemporaryDirectory(dir=temporary_directory) as directory:
        call_in_process(name, partial(train_member, task, Path(directory, name)), core_count, is_cancelled)
        return read_directory_files(Path(directory, name))
