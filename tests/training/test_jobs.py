"""The concurrency of local training jobs, and the time estimate on simulated step times."""

import logging
import threading
from itertools import accumulate
from types import SimpleNamespace

import pytest

from kg2019 import UserError
from kg2019.training import callbacks, jobs
from kg2019.training.schedule import Schedule


@pytest.mark.parametrize(
    ("core_count", "memory_limit", "gpu_count", "expected"),
    [(16, 128e9, 0, 16), (16, 128e9, 1, 4), (16, 128e9, 2, 8), (16, 8e9, 1, 2), (2, 1e9, 0, 1)],
)
def test_concurrency_is_limited_by_cores_memory_and_gpus(monkeypatch, core_count, memory_limit, gpu_count, expected):
    monkeypatch.setattr(jobs, "get_core_count", lambda: core_count)
    monkeypatch.setattr(jobs, "get_memory_limit", lambda: memory_limit)
    monkeypatch.setattr(jobs, "call_in_process", lambda *_: gpu_count)
    assert jobs._get_max_concurrency(16) == expected


def test_failed_job_stops_the_running_one_and_starts_no_other(monkeypatch, tmp_path):
    job_slots, both_started = {}, threading.Barrier(2, timeout=60)

    def run_job(name, call, core_count, is_cancelled):
        job_slots[name] = call.args[2]
        both_started.wait()
        if name == "a":
            raise UserError("a failed.")
        assert is_cancelled.__self__.wait(60)

    monkeypatch.setattr(jobs, "call_in_process", run_job)
    with pytest.raises(UserError, match="a failed"):
        jobs._run_local_jobs(SimpleNamespace(members_directory=tmp_path), dict.fromkeys("abcd"), 2)
    assert (sorted(job_slots), sorted(job_slots.values())) == (["a", "b"], [0, 1])


def test_resumed_training_logs_one_estimate_without_compilation(monkeypatch, caplog):
    clock = accumulate([0, 90, *[0.4, 0.6] * 20, 45, *[0.4, 0.6] * 200])
    monkeypatch.setattr(callbacks, "time", SimpleNamespace(monotonic=lambda: round(next(clock), 1)))
    progress = callbacks.Progress(callbacks.TrainingState(Schedule(5, 151, 0.001, 1, "cosine")), "F1")
    with caplog.at_level(logging.INFO, "kg2019"):
        for epoch in 2, 3:
            progress.on_epoch_begin(epoch)
            for batch in range(151):
                progress.on_train_batch_end(batch)
    assert caplog.messages == ["Estimated time left: 02:56."]  # 3 * 151 - 100 steps of 0.5 seconds
