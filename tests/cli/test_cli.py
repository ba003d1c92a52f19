"""End-to-end tests of the command line."""

import json
import subprocess
import sys

import pytest
from support import DISHES, ROOT, SAMPLE_TEXT, SAMPLE_TRIPLE, make_row, parse_rows, run_command, write_rows


def test_predict_keeps_every_row_in_order_with_its_other_fields(tmp_path):
    rows = [{"id": 7, "text": SAMPLE_TEXT, "spo_list": "old"}, {"text": ""}, {"text": "天晴。\ud83d"}]
    result = run_command(
        write_rows(tmp_path / "输 入.jsonl", rows), "-o", tmp_path / "out", python=[ROOT / "run_predict.py"]
    )
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    first, *others = parse_rows((tmp_path / "out").read_text("utf-8"))
    triple = make_row(
        SAMPLE_TEXT,
        SAMPLE_TRIPLE,
        subject_type="图书作品",
        object_type="人物",
        subject_span=[1, 5],
        object_span=[10, 13],
    )["spo_list"][0]
    assert first.pop("input_spo_list") == "old"
    assert first == {"id": 7, "text": SAMPLE_TEXT, "spo_list": [triple | {"score": pytest.approx(0.9, abs=0.1)}]}
    assert others == [given | {"spo_list": []} for given in rows[1:]]


@pytest.mark.parametrize(
    "env", [{"LC_ALL": "C", "PYTHONUTF8": "0"}, {"PYTHONIOENCODING": "cp936"}, {"PYTHONIOENCODING": "cp1252"}]
)
def test_output_is_utf8_in_any_locale(env):
    piped, given = (
        run_command("predict", "-", stdin=f"\n{SAMPLE_TEXT}\n", env=env),
        run_command("predict", "--text", SAMPLE_TEXT, env=env),
    )
    assert piped.stdout == given.stdout
    assert parse_rows(piped.stdout)[0]["spo_list"][0]["object"] == SAMPLE_TRIPLE[2]
    assert "作者" in run_command("info", env=env).stdout


def test_broken_pipe_exits_silently(tmp_path):
    (tmp_path / "in").write_text(f"{SAMPLE_TEXT}\n" * 5000, "utf-8")
    command = [sys.executable, "-m", "kg2019", "predict", tmp_path / "in"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_predict_skips_tensorflow_and_disables_telemetry_before_import():
    script = """
import os, sys
class ImportLogger:
    def find_spec(self, name, *_):
        if name in ("onnxruntime", "tensorflow", "keras", "gensim", "pyhanlp"):
            print(name, os.environ["ORT_DISABLE_TELEMETRY"], file=sys.stderr)
sys.meta_path.insert(0, ImportLogger())
from kg2019.cli import main
main(["predict", "--text", "hello"])
"""
    assert run_command(python=["-c", script], env={"ORT_DISABLE_TELEMETRY": "0"}).stderr == "onnxruntime 1\n"


def test_package_exports_are_imported_lazily():
    script = """
import sys, kg2019
assert "numpy" not in sys.modules and not hasattr(kg2019, "missing") and set(kg2019.__all__) <= set(dir(kg2019))
from kg2019 import *
"""
    result = run_command(python=["-c", script])
    assert (result.returncode, result.stderr) == (0, "")


def test_invalid_row_reports_one_error_and_preserves_existing_output(tmp_path):
    (tmp_path / "in").write_text('{"text": "a"}\n' * 900 + "{oops\n")
    (tmp_path / "out").write_text("earlier")
    result = run_command("predict", "in", "-o", "out", cwd=tmp_path)
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 1)
    assert "in, line 901: not valid JSON" in result.stderr
    assert (tmp_path / "out").read_text() == "earlier"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["predict"], "Give either files"),
        (["predict", DISHES, "nowhere.txt"], "nowhere.txt does not exist"),
        (["predict", DISHES, "-o", DISHES], "also an input"),
        (["predict", DISHES, "-o", "."], "is a directory"),
        (["train", DISHES, "--out", "model", "--set", "out=1"], "no setting 'out'"),
        (["train", DISHES, "--out", "model", "--vectors", DISHES], "train.jsonl, line 1: not a word and"),
        (["train", ROOT / "examples/sentences.txt", "--out", "model"], 'line 1: a text with no list under "spo_list"'),
        (["evaluate", DISHES, "nowhere"], "nowhere does not exist"),
    ],
)
def test_user_error_exits_with_message(tmp_path, arguments, message):
    result = run_command(*arguments, cwd=tmp_path)
    assert result.returncode == 1
    assert message in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr
    assert not any(tmp_path.iterdir())


def test_missing_gpu_reports_error():
    result = run_command("predict", "--text", SAMPLE_TEXT, "--device", "gpu", env={"CUDA_VISIBLE_DEVICES": "-1"})
    assert result.stderr.startswith("kg2019: TensorFlow detects no GPU")


def test_evaluate_prints_a_table_or_json(tmp_path):
    gold = write_rows(tmp_path / "gold", [make_row(SAMPLE_TEXT, SAMPLE_TRIPLE, ("a", "译者", "b"))])
    predictions = write_rows(tmp_path / "predictions", [make_row(SAMPLE_TEXT, SAMPLE_TRIPLE)])
    table = [line.split() for line in run_command("evaluate", gold, predictions).stdout.splitlines()]
    assert [(line[2], line[-1]) for line in table[1:]] == [("0.6667", "(all)"), ("1.0000", "作者"), ("0.0000", "译者")]
    scores = json.loads(run_command("evaluate", gold, predictions, "--json").stdout)
    assert (scores["precision"], scores["recall"], scores["by_predicate"]["作者"]["f1"]) == (1, 0.5, 1)


def test_info_describes_a_model(dishes_model):
    description = json.loads(run_command("info", "--model", dishes_model, "--json").stdout)
    assert description["predicates"] == ["菜系", "主料", "口味"]
    assert description["members"] == [{"distant_supervision": False, "int8": True}]
    assert (description["settings"]["dilations"], description["settings"]["ske_rules"]) == ([1, 2, 5], False)
    assert description["scores"]["float32"]["f1"] == pytest.approx(max(description["training"]["f1"]), abs=1e-4)
