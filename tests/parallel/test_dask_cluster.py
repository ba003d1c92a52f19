"""A real Dask scheduler and workers on this machine, each in its own directory."""

import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest
from distributed import Client
from support import DISHES, MINIMAL_SETTINGS, SAMPLE_TEXT, SENTENCES, run_command, split_restated_dishes, write_rows

import kg2019

pytestmark = pytest.mark.slow


def find_free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


class Cluster:
    def __init__(self, directory, stack):
        self._directory, self._stack, self.address, self.workers = directory, stack, find_free_address(), []
        self._start_dask("scheduler", "--host", self.address, "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
        self.client = stack.enter_context(Client(self.address, timeout=60, set_as_default=False))

    def add_workers(self, count, **env):
        local = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
        for _ in range(count):
            self.workers.append(
                self._start_dask("worker", self.address, "--nthreads", "1", "--no-nanny", *local, **env)
            )
        self.client.wait_for_workers(len(self.workers), timeout=60)

    def start_command(self, *arguments):
        command = [sys.executable, "-m", "kg2019", *map(str, arguments), "--scheduler", self.address]
        return subprocess.Popen(command, stderr=subprocess.PIPE, encoding="utf-8")

    def _start_dask(self, *arguments, **env):
        (directory := self._directory / f"{arguments[0]}-{len(self.workers)}").mkdir()
        env = os.environ | {"TMPDIR": str(directory)} | env
        process = subprocess.Popen(
            [sys.executable, "-m", "dask", *arguments], cwd=directory, env=env, stderr=subprocess.DEVNULL
        )
        self._stack.callback(process.wait)
        self._stack.callback(process.kill)
        return process


@pytest.fixture
def cluster(tmp_path):
    with ExitStack() as stack:
        yield Cluster(tmp_path, stack)


def wait_until(condition, process):
    while not condition():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)


def test_prediction_after_worker_failure_equals_local_run(cluster, tmp_path):
    cluster.add_workers(2)
    source = write_rows(tmp_path / "in", [{"text": f"{SENTENCES[n % len(SENTENCES)]}{n}"} for n in range(9000)])
    with cluster.start_command("predict", source, "-o", tmp_path / "remote") as process:
        wait_until(lambda: any(path.stat().st_size for path in tmp_path.glob("remote.partial")), process)
        cluster.workers[0].kill()
        assert (process.stderr.read(), process.wait()) == ("", 0)
    run_command("predict", source, "-o", tmp_path / "local")
    assert (tmp_path / "remote").read_bytes() == (tmp_path / "local").read_bytes()

    remote, local = (
        run_command("core", "predict", DISHES, *options) for options in (["--scheduler", cluster.address], [])
    )
    assert remote.stdout == local.stdout != ""
    assert not any(tmp_path.glob("worker-1/**/config.json"))


def test_two_fold_training_recovers_from_worker_failure_and_predicts_remotely(cluster, tmp_path):
    cluster.add_workers(2)
    settings = (
        f"--set={name}={value}"
        for name, value in (
            MINIMAL_SETTINGS | {"dilations": "1,2", "min_epoch_steps": 50, "word_vectors": True}
        ).items()
    )
    recipe = "--folds", 2, "--epochs", 3, "--distant-supervision", "on"
    training_rows, test_rows = split_restated_dishes()
    source = write_rows(tmp_path / "train", training_rows)
    with cluster.start_command("train", source, "--out", tmp_path / "model", *recipe, *settings) as process:
        wait_until(lambda: any(tmp_path.glob("worker-0/**/fingerprints.txt")), process)
        cluster.workers[0].kill()
        assert ("an ensemble of 2" in process.stderr.read(), process.wait()) == (True, 0)
    kg2019.Extractor.load(tmp_path / "model").predict_files(test_rows, tmp_path / "out", scheduler=cluster.address)
    assert kg2019.evaluate(test_rows, tmp_path / "out").f1 > 0.8


@pytest.mark.parametrize(
    ("content", "message"),
    [("__version__ = '0.0.1'", "has kg2019 0.0.1. Install"), ("raise ModuleNotFoundError('kg2019')", "has no kg2019")],
)
def test_worker_version_mismatch_reports_error(cluster, tmp_path, content, message):
    (tmp_path / "other/kg2019").mkdir(parents=True)
    (tmp_path / "other/kg2019/__init__.py").touch()
    (tmp_path / "other/kg2019/version.py").write_text(content)
    cluster.add_workers(1, PYTHONPATH=str(tmp_path / "other"))
    (line,) = run_command("predict", "--text", SAMPLE_TEXT, "--scheduler", cluster.address).stderr.splitlines()
    assert message in line


@pytest.mark.parametrize("command", [["predict", DISHES, "-o"], ["train", DISHES, "--out"]])
def test_unreachable_scheduler_reports_one_error(tmp_path, command):
    result = run_command(*command, tmp_path / "out", "--scheduler", find_free_address())
    (line,) = result.stderr.splitlines()
    assert (result.returncode, line.startswith("kg2019: Cannot connect to a Dask")) == (1, True)
    assert not any(tmp_path.iterdir())
