"""Worker processes, which exit with their parent even if it is killed.

multiprocessing and loky leave a killed parent's workers running, and cannot start any inside a Dask worker.
"""

import logging.handlers
import operator
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any, cast

from kg2019.errors import UserError

log = logging.getLogger(__name__)


def start_process(
    entry_point: Callable[[], None], environment: dict[str, str], **options: Any
) -> subprocess.Popen[bytes]:
    """Call the module-level function `entry_point` in a new interpreter with a piped stdin. `options` go to Popen."""
    # The package may be a checkout that is only on this process's sys.path.
    python_path = os.pathsep.join([str(Path(__file__).parents[2]), *sys.path])
    environment = os.environ | environment | {"PYTHONPATH": python_path, "PYTHONUTF8": "1"}
    code = f"from {entry_point.__module__} import {entry_point.__name__} as main; main()"
    return subprocess.Popen([sys.executable, "-P", "-c", code], stdin=subprocess.PIPE, env=environment, **options)


class WorkerProcess:
    """A new interpreter that applies one function to each item. The pickled `factory` returns that function."""

    def __init__(self, factory: bytes, name: str, core_count: int | None = None) -> None:
        self._name, self._unsent, self._stderr = name, [factory], tempfile.TemporaryFile()  # noqa: SIM115
        environment = {"PYTHON_CPU_COUNT": str(core_count)} if core_count else {}
        self.process: Any = start_process(serve_requests, environment, stdout=subprocess.PIPE, stderr=self._stderr)

    def call(self, item: Any) -> Any:
        """Return the result for `item`. The worker's log records and errors are forwarded with its name."""
        messages, self._unsent = [*self._unsent, pickle.dumps(item)], []
        try:
            self.process.stdin.writelines(map(pickle.dumps, messages))
            self.process.stdin.flush()
            while isinstance(result := pickle.load(self.process.stdout), logging.LogRecord):
                log.log(result.levelno, "%s: %s", self._name, result.getMessage())
        except OSError, EOFError, pickle.UnpicklingError:
            self.process.kill()
            self._stderr.seek(0)
            output = " ".join(self._stderr.read().decode(errors="replace").splitlines()[-5:])
            result = UserError(f"its process died: {output or 'it was killed (out of memory? Reduce --threads).'}")
        if isinstance(result, UserError):
            raise UserError(f"{self._name}: {result}")
        return result

    def close(self) -> None:
        with suppress(BrokenPipeError), self._stderr, self.process:  # closes the pipes and waits
            self.process.kill()


def call_in_process[R](name: str, call: Callable[[], R], core_count: int, is_cancelled: Callable[[], bool] = bool) -> R:
    """Return `call()`, computed in a new process on `core_count` cores, which is killed once `is_cancelled()`."""
    factory = partial(partial, operator.call)  # the worker's function calls its item
    with closing(WorkerProcess(pickle.dumps(factory), name, core_count)) as worker:

        def kill_when_cancelled() -> None:
            while worker.process.poll() is None and not is_cancelled():
                time.sleep(0.2)
            worker.process.kill()

        threading.Thread(target=kill_when_cancelled, daemon=True).start()
        return cast(R, worker.call(call))


def map_in_processes[T, R](factory: Callable[[], Callable[[T], R]], items: Iterable[T], count: int) -> Generator[R]:
    """Map `factory()` over `items` in order, in at most `count` processes. Each starts on demand."""
    pickled_factory, workers = pickle.dumps(factory), dict[int, WorkerProcess]()

    def call_worker(item: T) -> Any:
        if (thread_id := threading.get_ident()) not in workers:
            workers[thread_id] = WorkerProcess(pickled_factory, "worker")
        return workers[thread_id].call(item)

    threads = ThreadPoolExecutor(count)
    try:
        yield from threads.map(call_worker, items, buffersize=count + 1)
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        for worker in list(workers.values()):
            worker.process.kill()  # so that the thread that waits for it returns
        threads.shutdown()
        for worker in workers.values():
            worker.close()


class _ResultPipe(logging.handlers.QueueHandler):
    """Sends results and log records to the parent. It takes over stdout, so that no library can write there."""

    def __init__(self) -> None:
        super().__init__(SimpleQueue())
        self._stream = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)

    def enqueue(self, message: Any) -> None:
        pickle.dump(message, self._stream)
        self._stream.flush()


def serve_requests() -> None:
    """The main function of a WorkerProcess."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles it
    requests, results = SimpleQueue[bytes](), _ResultPipe()

    def read_requests() -> None:
        with suppress(EOFError, pickle.UnpicklingError), open(0, "rb") as stream:
            while True:
                requests.put(pickle.load(stream))
        os._exit(1)  # the parent has exited

    threading.Thread(target=read_requests, daemon=True).start()
    package_log = logging.getLogger("kg2019")
    package_log.handlers, package_log.propagate = [results], False
    package_log.setLevel(logging.INFO)
    try:
        function = pickle.loads(requests.get())()
        while True:
            results.enqueue(function(pickle.loads(requests.get())))
    except (UserError, OSError) as error:
        results.enqueue(UserError(str(error)))
