"""The package outside the checkout: installed into an empty environment, with no compiler, Java or network."""

import json
import subprocess
import sys
import tomllib
from contextlib import closing
from http.client import HTTPConnection

import pytest
from packaging.requirements import Requirement
from support import DISHES, MINIMAL_SETTINGS, ROOT, SAMPLE_TEXT, SAMPLE_TRIPLE, parse_rows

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


def check_output(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, encoding="utf-8", check=False, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


class Environment:
    """An empty virtual environment, and a clone of the repository to install into it."""

    def __init__(self, root):
        self.clone, self.venv, working_directory = root / "clone", root / "venv", root / "工作 目录"
        self.program = self.venv / "bin/kg2019"
        self.isolation = {"cwd": working_directory, "env": {"PATH": str(self.venv / "bin"), "HOME": "/dev/null"}}
        working_directory.mkdir()
        check_output("git", "clone", "--quiet", ROOT, self.clone)
        check_output(sys.executable, "-m", "venv", self.venv)

    def install(self, *arguments):
        check_output(
            self.venv / "bin/pip", "install", "--no-compile", "--only-binary=:all:", *arguments, cwd=self.clone
        )

    def run_offline(self, *arguments):
        return check_output(self.venv / "bin/python", "-c", NO_NETWORK, *arguments, **self.isolation)


def test_predict_group_is_dependencies_and_server_extra_without_training_packages():
    config = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    requirements = config["project"]["dependencies"] + config["project"]["optional-dependencies"]["server"]
    expected = {line for line in requirements if Requirement(line).name not in TRAINING_PACKAGES}
    assert set(config["dependency-groups"]["predict"]) == expected


@pytest.mark.slow
def test_light_install_from_wheel_predicts_and_serves_within_size_limit(tmp_path):
    environment = Environment(tmp_path)
    check_output(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, environment.clone)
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

    options = {"stderr": subprocess.PIPE, "encoding": "utf-8", **environment.isolation}
    with subprocess.Popen([environment.program, "serve", "--port", "0"], **options) as server:
        try:
            port = int(server.stderr.readline().rpartition(":")[2])
            with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
                connection.request("POST", "/extract", json.dumps({"texts": [SAMPLE_TEXT]}))
                assert json.load(connection.getresponse()) == {"results": [expected]}
        finally:
            server.kill()

    for arguments in ["train", DISHES, "--out", "model"], ["predict", DISHES, "--device", "gpu"]:
        result = subprocess.run([environment.program, *arguments], check=False, **options)
        assert (result.returncode, len(result.stderr.splitlines())) == (1, 1), result.stderr
        assert result.stderr.endswith("pip install .\n")

    # Measured last, to include the bytecode that the commands above have cached.
    install_size = sum(path.lstat().st_size for path in environment.venv.rglob("*"))
    print(f"light install: {install_size / 1e6:.1f} MB; wheel: {wheel.stat().st_size / 1e6:.1f} MB")
    assert install_size < MAX_LIGHT_INSTALL_BYTES


@pytest.mark.slow
def test_full_install_from_git_trains_offline(tmp_path):
    environment = Environment(tmp_path)
    environment.install(f"git+{environment.clone.as_uri()}")
    settings = (f"--set={name}={value}" for name, value in (MINIMAL_SETTINGS | {"word_vectors": True}).items())
    environment.run_offline("train", DISHES, "--out", "model", "--epochs", 1, *settings)
    assert len(parse_rows(environment.run_offline("predict", DISHES, "--model", "model"))) == 40
