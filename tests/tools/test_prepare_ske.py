"""tools.prepare_ske and `make reproduce`, on a tiny set laid out as the official download."""

import gzip
import io
import json
import os
import shlex
import subprocess
import sys
import zipfile
from itertools import product
from pathlib import Path

import pytest
from support import ROOT, make_row, parse_rows, run_command

from tools import prepare_ske
from tools.line_files import read_json_lines

SCHEMA = [
    {"object_type": "Date", "predicate": "出生日期", "subject_type": "人物"},
    {"object_type": "人物", "predicate": "作者", "subject_type": "图书作品"},
]
NAMES = list(map("".join, product("林岑周苏陈", ["远舟", "望舒", "牧", "晚晴", "知遥", "秋"])))


def make_official_rows(names, is_truncated=False):
    rows = []
    for index, name in enumerate(names):
        date, title = f"{1950 + index}年{index % 12 + 1}月", ["雾港来信", "北风", "青石巷"][index % 3]
        rows.append(make_row(f"{name}，{date}出生", (name, "出生日期", date[:4] if is_truncated else date)))
        rows.append(make_row(f"《{title}》的作者是{name}", (title, "作者", name)))
    return [{"postag": [{"word": row["text"], "pos": "n"}]} | row for row in rows]


def encode_rows(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows).encode()


def compress_zip(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in files.items():
            archive.writestr(name, member)
    return content.getvalue()


DEV_ROWS = make_official_rows(NAMES[::7])
TRAINING_NAMES = [name for name in NAMES if name not in NAMES[::7]]
TEST_TEXTS = ["《北风》的作者是苏望舒", "天气晴"]
OFFICIAL_FILES = {
    "train_data.json": encode_rows(make_official_rows(TRAINING_NAMES, is_truncated=True) + DEV_ROWS[:1]),
    "dev_data.json": encode_rows(DEV_ROWS),
    "test1_data_postag.json": encode_rows({"postag": [], "text": text} for text in TEST_TEXTS),
    "all_50_schemas": encode_rows(SCHEMA),
}
ZIPPED_FILES = {f"{name}.zip": compress_zip({name: content}) for name, content in OFFICIAL_FILES.items()}


def write_download(data_directory, files):
    data_directory.mkdir()
    for name, content in files.items():
        (data_directory / name).write_bytes(content)
    return data_directory


def prepare_files(data_directory, files, output_name="out"):
    output_directory = data_directory.with_name(output_name)
    prepare_ske.main([str(write_download(data_directory, files)), str(output_directory)])
    return {path.stem: list(read_json_lines(path)) for path in output_directory.iterdir()}


@pytest.mark.parametrize(
    "files",
    [
        OFFICIAL_FILES,
        ZIPPED_FILES,
        {f"{name}.gz": gzip.compress(content) for name, content in OFFICIAL_FILES.items()},
        {"DuIE_1_0.zip": compress_zip({f"DuIE/{name}": content for name, content in ZIPPED_FILES.items()})},
        {name: b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n") for name, content in OFFICIAL_FILES.items()},
    ],
    ids=["plain", "zip", "gzip", "nested-zip", "bom-crlf"],
)
def test_first_release_is_repaired_and_has_no_dev_text(tmp_path, files):
    prepared = prepare_files(tmp_path / "data", files)
    for role, rows in ("train", make_official_rows(TRAINING_NAMES)), ("dev", DEV_ROWS):
        assert prepared[role] == [{"text": row["text"], "spo_list": row["spo_list"]} for row in rows]
    assert (prepared["test"], prepared["schema"]) == ([{"text": text} for text in TEST_TEXTS], SCHEMA)


def test_revised_release_is_not_repaired(tmp_path):
    rows = [*make_official_rows(TRAINING_NAMES), make_row("甲，1907年生", ("甲", "出生日期", "1907"))]
    prepared = prepare_files(tmp_path / "data", OFFICIAL_FILES | {"train_data.json": encode_rows(rows)})
    assert [row["spo_list"] for row in prepared["train"]] == [row["spo_list"] for row in rows]


def test_dev_texts_replace_a_missing_test_file(tmp_path, capsys):
    prepared = prepare_files(tmp_path / "data", {x: y for x, y in OFFICIAL_FILES.items() if "test" not in x})
    assert prepared["test"] == [{"text": row["text"]} for row in DEV_ROWS]
    assert "has no test file" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "has no train_data.json"),
        ({"train_data.json": b""}, "is empty"),
        ({"train_data.json.zip": b"PK"}, "not a valid zip archive"),
        ({"train_data.json.gz": gzip.compress(OFFICIAL_FILES["train_data.json"])[:-20]}, "is corrupt"),
        ({"train_data.json": OFFICIAL_FILES["train_data.json"][:-20]}, "line 51: expected a JSON object"),
        ({"train_data.json": encode_rows([make_row(None)])}, "line 1: expected a JSON object"),
        ({"train_data.json": encode_rows([make_row("甲", ("甲", "作者", {"@value": "甲"}))])}, "not DuIE 2.0"),
    ],
)
def test_invalid_training_file_is_reported(tmp_path, files, message):
    with pytest.raises(SystemExit, match=message):
        prepare_files(tmp_path / "data", {x: y for x, y in OFFICIAL_FILES.items() if "train" not in x} | files)


def test_output_of_other_data_is_not_overwritten(tmp_path):
    assert prepare_files(tmp_path / "first", OFFICIAL_FILES) == prepare_files(tmp_path / "same", ZIPPED_FILES)
    with pytest.raises(SystemExit, match="holds other data"):
        prepare_files(tmp_path / "other", OFFICIAL_FILES | {"train_data.json": encode_rows(DEV_ROWS)})


def run_make(working_directory, *arguments):
    """Run make with this interpreter's environment in place of .venv."""
    options = "-f", ROOT / "Makefile", "--assume-old=.venv/installed", f"BIN={Path(sys.executable).parent}"
    command = ["make", "--no-print-directory", *options, "reproduce", *arguments]
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    return subprocess.run(command, cwd=working_directory, env=env, capture_output=True, encoding="utf-8", check=True)


@pytest.mark.parametrize("page", ["reproduce.md", "reproduce.zh.md"])
def test_page_shows_the_commands_that_make_runs(tmp_path, page):
    commands = run_make(tmp_path, "--dry-run", "DATA=DATA").stdout.replace(f"{Path(sys.executable).parent}/", "")
    expected = "".join(f"    {shlex.join(shlex.split(line))}\n" for line in commands.splitlines())
    assert expected.count("python") == 5
    assert expected in (ROOT / "docs" / page).read_text("utf-8")


@pytest.mark.slow
def test_make_reproduce_writes_a_score_and_a_submission(tmp_path):
    for name in "run_train.py", "run_predict.py":
        (tmp_path / name).symlink_to(ROOT / name)
    argument = f"DATA={write_download(tmp_path / 'SKE 数据', ZIPPED_FILES)}"
    first, repeated = run_make(tmp_path, argument), run_make(tmp_path, argument)
    assert "epoch 5/5" in first.stderr
    assert "Reusing runs/ske/model" in repeated.stderr
    precision, recall, f1, *_ = next(line for line in first.stdout.splitlines() if "(all)" in line).split()
    assert float(f1) > 0.8

    rows = parse_rows(zipfile.ZipFile(tmp_path / "result.zip").read("result.json").decode())
    assert [row["text"] for row in rows] == TEST_TEXTS
    assert rows[0]["spo_list"] == [SCHEMA[1] | {"subject": "北风", "object": "苏望舒"}]
    table = run_command(
        "runs/ske", "runs/ske/model", python=("-m", "benchmarks.reproduce"), cwd=tmp_path, env={"PYTHONPATH": str(ROOT)}
    )
    assert f"| model | {precision} | {recall} | {f1} | 0.0000 | {f1} |" in table.stdout
    assert "| model: empty knowledge base |" in table.stdout
