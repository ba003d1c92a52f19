"""The package outside the checkout: installed into an empty environment, with no compiler, Java or network."""

import json
import subprocess
import sys
import tomllib
import venv
from contextlib import closing
from http.client import HTTPConnection

import pytest
from packaging.requirements import Requirement
from support import DISHES, MINIMAL_SETTINGS, ROOT, SAMPLE_TEXT, SAMPLE_TRIPLE, parse_rows, start_server

TRAINING_PACKAGES = {"keras", "onnx", "tensorflow", "tf2onnx"}
MAX_WHEEL_BYTES, MAX_LIGHT_INSTALL_BYTES = 45e6, 250e6
NO_NETWORK = """
import sys

def reject_network(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        raise SystemExit(f"network use: {event}")

sys.addaudithook(reject_network)
from kg2019.cli import main
main()
"""
USE_CLUSTER = """
import sys, distributed, kg2019

with distributed.LocalCluster(n_workers=1, processes=False, protocol="tcp", dashboard_address=None) as cluster:
    kg2019.Extractor.load().predict_files([{"text": sys.argv[1]}], "-", scheduler=cluster.scheduler_address)
"""


def check_output(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, encoding="utf-8", check=False, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


class Environment:
    """An empty virtual environment. With `base`, it also sees that environment's packages, and has no pip."""

    def __init__(self, root, base=None):
        self.venv, working_directory = root / "venv", root / "工作 目录"
        self.program, self.python = self.venv / "bin/kg2019", self.venv / "bin/python"
        self.isolation = {"cwd": working_directory, "env": {"PATH": str(self.venv / "bin"), "HOME": "/dev/null"}}
        working_directory.mkdir(parents=True)
        venv.create(self.venv, symlinks=True, with_pip=not base)
        (self.site_packages,) = self.venv.glob("lib/*/site-packages")
        if base:
            (self.site_packages / "base.pth").write_text(str(base.site_packages))

    def install(self, *arguments):
        check_output(self.python, "-m", "pip", "install", "--no-compile", "--only-binary=:all:", *arguments, cwd=ROOT)

    def run_offline(self, *arguments):
        return check_output(self.python, "-c", NO_NETWORK, *arguments, **self.isolation)


def test_predict_group_is_dependencies_and_server_extra_without_training_packages():
    config = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    requirements = config["project"]["dependencies"] + config["project"]["optional-dependencies"]["server"]
    expected = {line for line in requirements if Requirement(line).name not in TRAINING_PACKAGES}
    assert set(config["dependency-groups"]["predict"]) == expected


@pytest.mark.slow
def test_light_install_from_wheel_predicts_and_serves_within_size_limit(tmp_path):
    environment = Environment(tmp_path)
    check_output(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, f"git+{ROOT.as_uri()}")
    (wheel,) = tmp_path.glob("*.whl")
    assert wheel.stat().st_size < MAX_WHEEL_BYTES
    environment.install("--group", "predict")
    environment.install("--no-deps", wheel)

    (expected,) = parse_rows(environment.run_offline("predict", "--text", SAMPLE_TEXT))
    assert expected["spo_list"][0]["object"] == SAMPLE_TRIPLE[2]
    (row,) = parse_rows(environment.run_offline("core", "predict", "--text", SAMPLE_TEXT))
    assert row["core_entity"] == [SAMPLE_TRIPLE[0]]
    environment.run_offline("evaluate", DISHES, DISHES, "--report", "report.html")

    (tmp_path / "page.html").write_text(f"<p>{SAMPLE_TEXT}</p>", "utf-8")
    documents = [
        tmp_path / "page.html",
        *(
            ROOT / "tests/io/samples" / name
            for name in ("bio.docx", "bio.pdf", "bio.xlsx", "header_md.md", "bio-big5.txt")
        ),
    ]
    rows = parse_rows(environment.run_offline("predict", *documents))
    assert all(any(path.name in row["source"] and row["spo_list"] for row in rows) for path in documents)

    with (
        start_server([environment.program], **environment.isolation) as (_, port),
        closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection,
    ):
        connection.request("POST", "/extract?render", json.dumps({"texts": [SAMPLE_TEXT]}))
        assert json.load(connection.getresponse())["results"] == [expected]

    options = {"stderr": subprocess.PIPE, "encoding": "utf-8", **environment.isolation}
    for arguments in ["train", DISHES, "--out", "model"], ["predict", DISHES, "--device", "gpu"]:
        result = subprocess.run([environment.program, *arguments], check=False, **options)
        assert (result.returncode, len(result.stderr.splitlines())) == (1, 1), result.stderr
        assert result.stderr.endswith("pip install .\n")

    # Measured last, to include the bytecode that the commands above have cached.
    install_size = sum(path.lstat().st_size for path in environment.venv.rglob("*"))
    print(f"light install: {install_size / 1e6:.1f} MB; wheel: {wheel.stat().st_size / 1e6:.1f} MB")
    assert install_size < MAX_LIGHT_INSTALL_BYTES


@pytest.mark.slow
def test_full_install_from_git_trains_offline_and_each_extra_works_alone(tmp_path):
    """Each extra is installed over the one full install, which saves installing TensorFlow again.

    The light install tests `server`. `gpu`, `hanlp` and `vectors` need a GPU, a download and a compiler.
    """
    base = Environment(tmp_path / "base")
    base.install(f"git+{ROOT.as_uri()}")
    settings = (f"--set={name}={value}" for name, value in (MINIMAL_SETTINGS | {"word_vectors": True}).items())
    training_arguments = "train", DISHES, "--out", "model", "--epochs", 1, *settings
    base.run_offline(*training_arguments)
    assert len(parse_rows(base.run_offline("predict", DISHES, "--model", "model"))) == 40

    jax, cluster, notebooks = (Environment(tmp_path / name, base) for name in ("jax", "cluster", "notebooks"))
    jax.install("kg2019[jax]")
    jax.isolation["env"]["KERAS_BACKEND"] = "jax"
    jax.run_offline(*training_arguments)

    cluster.install("kg2019[cluster]")
    (row,) = parse_rows(check_output(cluster.python, "-c", USE_CLUSTER, SAMPLE_TEXT, **cluster.isolation))
    assert row["spo_list"]

    notebooks.install("kg2019[notebooks]")
    check_output(notebooks.python, "-c", "import ipykernel.kernelapp, matplotlib.pyplot", **notebooks.isolation)
