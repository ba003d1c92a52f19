"""A client for an existing Dask cluster. Dask is imported lazily, and only within this package."""

import logging
import pickle
import pkgutil
import uuid
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any

from kg2019.errors import UserError
from kg2019.utils.dependencies import require_module
from kg2019.version import __version__

_CONNECT_TIMEOUT, _WORKER_TIMEOUT = 5, 30  # seconds
_VERSION_ATTRIBUTE = "kg2019.version:__version__"
_RESUME_HINT = "Run the same command again to resume."

type Job[R] = Callable[[str, Callable[[], bool]], R]  # called with a temporary directory and `is_cancelled`


class Cluster:
    def __init__(self, client: Any) -> None:
        self._client = client

    def get_thread_count(self) -> int:
        return max(sum(self._client.nthreads().values()), 1)

    def get_cores_per_job(self, job_count: int) -> int:
        return max(1, min([self.get_thread_count() // max(job_count, 1), *self._client.nthreads().values()]))

    def run_all[R](self, jobs: dict[str, Job[R]]) -> Iterator[tuple[str, R]]:
        """Yield each job's name and result in completion order. If a worker dies, its job restarts on another."""
        from distributed import as_completed

        pending, names, running = iter(jobs.items()), dict[str, str](), as_completed(loop=self._client.loop)
        while True:
            while len(names) < self.get_thread_count() + 1 and (entry := next(pending, None)):
                future = self._submit(_run_job, pickle.dumps(entry[1]))
                names[future.key] = entry[0]
                running.add(future)
            if not names:
                return
            future = next(running)
            yield names.pop(future.key), future.result()

    def map_in_order[T, R](self, factory: Callable[[str], Callable[[T], R]], items: Iterable[T]) -> Iterator[R]:
        """Map `factory(temporary directory)` over `items`. Each worker, even a late one, calls `factory` once."""
        from kg2019.parallel.dask_plugin import PredictorPlugin

        name = f"kg2019-{uuid.uuid4().hex}"
        self._client.register_plugin(PredictorPlugin(pickle.dumps(factory)), name=name)
        try:
            in_flight: deque[Any] = deque()
            for item in items:
                in_flight.append(self._submit(_call_predictor, name, pickle.dumps(item)))
                while len(in_flight) > 3 * self.get_thread_count():
                    yield in_flight.popleft().result()
            while in_flight:
                yield in_flight.popleft().result()
        finally:
            if self._client.status == "running":
                with suppress(OSError):
                    self._client.unregister_worker_plugin(name)

    def _submit(self, function: Callable[..., Any], *arguments: str | bytes) -> Any:
        # Texts are sent pickled: Dask would resolve a string that equals a task's key to that task's result.
        return self._client.submit(function, __version__, *arguments, pure=False)


@contextmanager
def connect_cluster(address: str | None) -> Iterator[Cluster | None]:
    if address is None:
        yield None
        return
    require_module("distributed", "--scheduler", extra="cluster")
    import distributed

    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    warnings.filterwarnings("ignore", module="distributed")  # about large tasks and version mismatches
    try:
        client = distributed.Client(address, timeout=_CONNECT_TIMEOUT, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise UserError(
            f"Cannot connect to a Dask scheduler at {address} ({error}). Start one with `dask scheduler`, and pass "
            "the address that it prints."
        ) from None
    with client:
        try:
            _verify_versions(client, address)
            yield Cluster(client)
        except distributed.KilledWorker:
            raise UserError(f"Several workers died running one task, probably out of memory. {_RESUME_HINT}") from None
        except CancelledError, distributed.comm.CommClosedError, distributed.client.ClosedClientError:
            raise UserError(
                f"The connection to the scheduler at {address} was lost. Restart it. {_RESUME_HINT}"
            ) from None
        except ModuleNotFoundError as error:
            raise UserError(
                f"A worker lacks {error.name}. Install kg2019 {__version__} there. {_RESUME_HINT}"
            ) from None


def _verify_versions(client: Any, address: str) -> None:
    """Check the workers and also the scheduler, which unpickles each task."""
    try:
        client.wait_for_workers(1, timeout=_WORKER_TIMEOUT)
    except TimeoutError:
        raise UserError(f"The scheduler has no workers. Start some with `dask worker {address}`.") from None
    worker_versions = client.run(pkgutil.resolve_name, _VERSION_ATTRIBUTE, on_error="return")
    for worker, version in worker_versions.items():
        _require_version(f"The worker {worker}", version, __version__)
    try:
        version = client.run_on_scheduler(pkgutil.resolve_name, _VERSION_ATTRIBUTE)
    except ImportError as error:
        version = error
    _require_version("The scheduler", version, __version__)


def _require_version(node_name: str, actual_version: object, expected_version: str) -> None:
    if actual_version != expected_version:
        installed = f"kg2019 {actual_version}" if isinstance(actual_version, str) else f"no kg2019 ({actual_version})"
        raise UserError(f"{node_name} has {installed}. Install kg2019 {expected_version} there, and restart it.")


def _get_worker(expected_version: str) -> Any:
    from distributed import get_worker

    _require_version(f"The worker {get_worker().address}", __version__, expected_version)
    return get_worker()


def _run_job(expected_version: str, job: bytes) -> Any:
    """Dask cannot interrupt a thread, so the job itself polls for its cancellation."""
    worker = _get_worker(expected_version)
    task = worker.state.tasks[worker.get_current_task()]
    return pickle.loads(job)(worker.local_directory, lambda: task.state == "cancelled")


def _call_predictor(expected_version: str, name: str, item: bytes) -> Any:
    return _get_worker(expected_version).plugins[name].get_function()(pickle.loads(item))
