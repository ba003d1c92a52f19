"""Default handler for the `kg2019` logger."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def log_to_stderr() -> Iterator[None]:
    """Log to stderr within the block, unless the application has configured a handler."""
    logger = logging.getLogger("kg2019")
    if logger.hasHandlers():
        yield
        return
    level, handler = logger.level, logging.StreamHandler()
    logger.addHandler(handler)
    logger.setLevel(level or logging.INFO)
    logger.propagate = False  # TensorFlow's imports may add a root handler, which would repeat each message
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = True
