"""A Dask worker plugin that holds the loaded model for the duration of one prediction run."""

import pickle
import shutil
import tempfile
import threading
from collections.abc import Callable
from typing import Any

from distributed import WorkerPlugin


class PredictorPlugin(WorkerPlugin):
    def __init__(self, pickled_factory: bytes) -> None:
        self._pickled_factory = pickled_factory

    def setup(self, worker: Any) -> None:
        self._directory, self._lock = tempfile.mkdtemp(dir=worker.local_directory), threading.Lock()
        self._function: Callable[[Any], Any] | None = None

    def get_function(self) -> Callable[[Any], Any]:
        """Load lazily in the first task, as `setup` runs on the worker's event loop and must not block."""
        with self._lock:
            self._function = self._function or pickle.loads(self._pickled_factory)(self._directory)
            return self._function

    def teardown(self, worker: Any) -> None:
        shutil.rmtree(self._directory, ignore_errors=True)
