"""Runs the manual's examples and the notebooks, and checks their output."""

import doctest
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from support import DISHES, MINIMAL_SETTINGS, ROOT, parse_rows, run_command

from examples import convert_uie
from tools import render_api
from tools.run_notebooks import NOTEBOOKS, execute_notebook

PAGES = [*sorted(ROOT.glob("README*.md")), *sorted(ROOT.glob("docs/*.md"))]


def find_examples(page, language):
    """Return (source, expected stdout) pairs. The stdout is a `text` block directly after the source, or ""."""
    body = "((?:(?!```).)*)```"
    return re.findall(f"```{language}\n{body}(?:\n+```text\n{body})?", page.read_text("utf-8"), re.DOTALL)


def parametrize_pages(language):
    """Select the pages that have examples, except a translation whose examples equal its original's."""
    pages = {tuple(examples): page for page in reversed(PAGES) if (examples := find_examples(page, language))}
    return pytest.mark.parametrize("page", sorted(pages.values()), ids=lambda page: page.name)


def assert_output_matches(actual, expected):
    """`...` in `expected` matches any substring, and runs of whitespace are equal."""
    assert expected.strip() != "...", "the expected output matches everything"
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    assert doctest.OutputChecker().check_output(expected, actual, flags), f"expected:\n{expected}\ngot:\n{actual}"


@pytest.fixture
def example_directory(tmp_path, monkeypatch):
    for name in "examples", "run_predict.py", "run_train.py":
        (tmp_path / name).symlink_to(ROOT / name)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@parametrize_pages("python")
def test_python_examples_print_documented_output(page, example_directory, capsys):
    namespace = {}
    for source, expected in find_examples(page, "python"):
        exec(source, namespace)
        assert_output_matches(capsys.readouterr().out, expected)


def test_uie_example_prints_documented_output():
    assert doctest.testmod(convert_uie) == (0, 3)  # failed, attempted


def test_api_reference_is_current():
    assert render_api.OUTPUT_PATH.read_text("utf-8") == render_api.render_api(), "run: python -m tools.render_api"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.slow
@parametrize_pages("sh")
def test_shell_examples_print_documented_output(page, example_directory):
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    examples = find_examples(page, "sh")
    script = "printf '\\0'\n".join(source for source, _ in examples)
    result = subprocess.run(["bash", "-ec", script], env=env, capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stderr
    for output, (_, expected) in zip(result.stdout.split("\0"), examples, strict=True):
        if expected:
            assert_output_matches(output, expected)
    if page.name == "own-data.md":
        assert "水煮牛肉,菜系,川菜,菜品,菜系,2," in (example_directory / "graph.csv").read_text("utf-8-sig")


@pytest.mark.slow
def test_documented_layer_edit_trains_exports_and_predicts(tmp_path):
    ((edit, _),) = find_examples(ROOT / "docs/network.md", "diff")
    old, new = (re.search(f"^\\{sign}(.*)", edit, re.MULTILINE)[1] for sign in "-+")
    network = shutil.copytree(ROOT / "kg2019", tmp_path / "kg2019") / "triples/network.py"
    network.write_text(network.read_text("utf-8").replace(old, new), "utf-8")
    settings = (
        f"--set={name}={value}" for name, value in (MINIMAL_SETTINGS | {"min_epoch_steps": 50, "int8": True}).items()
    )
    assert run_command("train", DISHES, "--out", "model", "--epochs", 3, *settings, cwd=tmp_path).returncode == 0
    assert b"layernormalization" in (tmp_path / "model/weights.safetensors").read_bytes()
    assert any(
        row["spo_list"] for row in parse_rows(run_command("predict", DISHES, "--model", tmp_path / "model").stdout)
    )


@pytest.mark.slow
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_executes_and_has_saved_outputs(path):
    saved = nbformat.read(path, as_version=4)
    saved_outputs = [output for cell in saved.cells for output in cell.get("outputs", [])]
    assert not [output.text for output in saved_outputs if output.get("name") == "stderr"], "saved with warnings"
    for notebook in saved, execute_notebook(path):
        assert all(cell.outputs for cell in notebook.cells if cell.cell_type == "code")
