"""Log forwarding, errors and cancellation of worker processes."""

import logging
import signal
import subprocess
import sys
import time
from functools import partial
from itertools import count
from pathlib import Path

import pytest
from filelock import FileLock
from support import ROOT

from kg2019.errors import UserError
from kg2019.parallel.processes import call_in_process, map_in_processes
from kg2019.utils.resources import get_core_count


@pytest.mark.parametrize("level", [logging.INFO, logging.WARNING])
def test_log_records_keep_their_level(caplog, level):
    with caplog.at_level(logging.INFO, "kg2019"):
        call_in_process("fold-1", partial(logging.getLogger("kg2019.test").log, level, "消息"), 1)
    assert [(record.levelno, record.message) for record in caplog.records] == [(level, "fold-1: 消息")]


def test_worker_error_becomes_one_user_error(tmp_path):
    with pytest.raises(UserError, match=r"^fold-1: \[Errno 2\].*absent"):
        call_in_process("fold-1", partial(Path.read_bytes, tmp_path / "absent"), 1)


def test_cancellation_kills_the_worker():
    with pytest.raises(UserError, match="was killed"):
        call_in_process("fold-1", partial(time.sleep, 600), 1, lambda: True)


def test_unexpected_exception_is_reported_with_its_type():
    with pytest.raises(UserError, match=r"^fold-1: its process died.*ZeroDivisionError"):
        call_in_process("fold-1", partial(divmod, 1, 0), 1)


def test_result_is_returned_and_core_count_is_limited():
    assert call_in_process("fold-1", get_core_count, 1) == 1


def test_map_is_lazy_and_ordered_and_ignores_printed_output():
    results = map_in_processes(partial(partial, str), items := count(), 2)
    assert [next(results) for _ in range(50)] == list(map(str, range(50)))
    results.close()
    assert next(items) < 55
    assert list(map_in_processes(partial(partial, print, flush=True), "ab", 1)) == [None, None]


NESTED_WORKERS = """
import pathlib, signal, time
from functools import partial
from filelock import FileLock
from kg2019.parallel.processes import call_in_process, map_in_processes

def hold_lock(path):
    with FileLock(path):
        pathlib.Path(f"{path}.acquired").touch()
        time.sleep(600)

def run_job(path):
    list(map_in_processes(partial(partial, hold_lock), [path], 1))

def run_parent(path):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    call_in_process("job", partial(run_job, path), 1)
"""


@pytest.mark.parametrize("stop_method", ["kill", "interrupt"])
def test_stopping_the_parent_stops_a_job_and_its_busy_batch_worker(tmp_path, stop_method):
    (tmp_path / "nested.py").write_text(NESTED_WORKERS)
    code = f"import sys; sys.path.append({str(tmp_path)!r}); import nested; nested.run_parent(sys.argv[1])"
    command = [sys.executable, "-c", code, tmp_path / "lock"]
    with subprocess.Popen(command, cwd=ROOT, stderr=subprocess.DEVNULL) as parent:
        while not (tmp_path / "lock.acquired").exists():
            assert parent.poll() is None
            time.sleep(0.05)
        parent.kill() if stop_method == "kill" else parent.send_signal(signal.SIGINT)
        assert parent.wait(60) != 0
    with FileLock(tmp_path / "lock", timeout=60) as lock:  # the OS releases it when the batch worker exits
        assert lock.is_locked
