"""Log forwarding, errors and cancellation of a worker process."""

import logging
import threading
import time
from functools import partial
from pathlib import Path

import pytest

from kg2019.errors import UserError
from kg2019.parallel.processes import call_in_process


@pytest.mark.parametrize("level", [logging.INFO, logging.WARNING])
def test_log_records_keep_their_level(caplog, level):
    with caplog.at_level(logging.INFO, "kg2019"):
        call_in_process("fold-1", partial(logging.getLogger("kg2019.test").log, level, "消息"), 1, threading.Event())
    assert [(record.levelno, record.message) for record in caplog.records] == [(level, "fold-1: 消息")]


def test_worker_error_becomes_one_user_error(tmp_path):
    with pytest.raises(UserError, match=r"^fold-1: \[Errno 2\].*absent"):
        call_in_process("fold-1", partial(Path.read_bytes, tmp_path / "absent"), 1, threading.Event())


def test_stop_event_kills_the_worker():
    (stop := threading.Event()).set()
    with pytest.raises(UserError, match="was killed"):
        call_in_process("fold-1", partial(time.sleep, 600), 1, stop)
