"""Imports Keras on the backend that KERAS_BACKEND selects: TensorFlow, the default, or JAX.

`device` is that backend's module. Both modules define the same names.
"""

import contextlib
import importlib
import os
import sys
import tempfile
from collections.abc import Iterator
from typing import Any

from kg2019.errors import UserError
from kg2019.utils.dependencies import build_missing_module_error

__all__ = ["Tensor", "device", "keras", "suppress_native_logs", "use_dtype_policy"]

type Tensor = Any


@contextlib.contextmanager
def suppress_native_logs() -> Iterator[None]:
    """Discards what native code writes to stderr, some of it before it reads its log level, unless the block raises."""
    sys.stderr.flush()
    with tempfile.TemporaryFile() as captured, os.fdopen(os.dup(2), "wb") as stderr:
        os.dup2(captured.fileno(), 2)
        try:
            yield
        except Exception:
            captured.seek(0)
            stderr.write(captured.read())
            raise
        finally:
            sys.stderr.flush()
            os.dup2(stderr.fileno(), 2)


os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("KERAS_BACKEND", "tensorflow")
# Retains freed memory. With malloc, page faults take a third of each step's time.
os.environ.setdefault("TF_CPU_ALLOCATOR_USE_BFC", "true")
# Concurrent jobs share a GPU, so each allocates its memory on demand.
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
try:
    with suppress_native_logs():
        import keras

        if (_name := keras.backend.backend()) not in ("tensorflow", "jax"):
            raise UserError(f"The Keras backend is {_name}. Set KERAS_BACKEND to tensorflow or jax.")
        device = importlib.import_module(f"{__name__}.{_name}")
except ModuleNotFoundError as error:
    _extra = "jax" if error.name == "jax" else None
    raise build_missing_module_error(error.name, "Building the Keras network", _extra) from None


@contextlib.contextmanager
def use_dtype_policy(policy: str) -> Iterator[None]:
    """Layers created in the block use `policy`. The previous global policy is then restored."""
    previous_policy = keras.config.dtype_policy()
    keras.config.set_dtype_policy(policy)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(previous_policy)
