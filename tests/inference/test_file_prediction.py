"""Predicting over files: directories, tables, invalid rows, submissions and resuming."""

import errno
import json
import os
import subprocess
import sys
import time
import zipfile
from random import Random

import pytest
from support import SAMPLE_TEXT, SAMPLE_TRIPLE, SENTENCES, make_row, parse_rows, run_command, write_rows

from kg2019 import Extractor, UserError
from kg2019.io.atomic import acquire_lock

ROWS = [{"id": number, "text": SENTENCES[number % len(SENTENCES)][: 12 + number % 30]} for number in range(1500)]


@pytest.fixture(scope="module")
def model(bundled):
    return bundled


def read_output(path):
    return parse_rows(path.read_text("utf-8"))


def list_file_names(directory):
    return sorted(path.name for path in directory.iterdir())


def interrupt_with_full_disk(model, monkeypatch, source, out):
    """Raise ENOSPC after at least one finished chunk, with the next chunk partly written."""

    def fsync(descriptor):
        if (journal := out.with_name("out.partial.log")).exists() and journal.read_bytes().count(b"\n") > 1:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", fsync)
        model.predict_files(source, out)


def test_directory_rows_are_sorted_and_have_source(tmp_path):
    (tmp_path / "in/b").mkdir(parents=True)
    (tmp_path / "in/b/1.csv").write_text(f"source,text\n报纸,{SAMPLE_TEXT}", "utf-8")
    (tmp_path / "in/a.txt").write_text(f"天晴。\n\n{SAMPLE_TEXT}", "utf-8")
    (tmp_path / "in/.DS_Store").write_bytes(b"\0\1")
    (tmp_path / "in/b/loop").symlink_to(tmp_path / "in")
    for command in ["predict"], ["core", "predict"]:
        rows = parse_rows(run_command(*command, "in", cwd=tmp_path).stdout)
        assert [row["source"] for row in rows] == ["in/a.txt:1", "in/a.txt:3", "in/b/1.csv:2"]
        assert rows[2]["input_source"] == "报纸"
    assert "inside the input directory" in run_command("predict", "in", "-o", "in/out.jsonl", cwd=tmp_path).stderr


def test_column_option_selects_text():
    table = f"id\tbody\n7\t{SAMPLE_TEXT}\n"
    assert "--column" in run_command("predict", "-", stdin=table).stderr
    (output_row,) = parse_rows(run_command("predict", "-", "--column", "Body", stdin=table).stdout)
    assert (output_row["id"], output_row["text"], output_row["spo_list"][0]["object"]) == (
        "7",
        SAMPLE_TEXT,
        SAMPLE_TRIPLE[2],
    )


def test_submission_has_exactly_the_official_fields(bundled, tmp_path):
    bundled.predict_files(
        [{"text": SAMPLE_TEXT, "postag": []}, {"text": ""}], tmp_path / "result.zip", format="submission"
    )
    lines = zipfile.ZipFile(tmp_path / "result.zip").read("result.json").splitlines()
    assert list(map(json.loads, lines)) == [
        make_row(SAMPLE_TEXT, SAMPLE_TRIPLE, subject_type="图书作品", object_type="人物"),
        make_row(""),
    ]
    assert list_file_names(tmp_path) == ["result.zip"]


@pytest.mark.parametrize(
    "content",
    [
        b'oops\n{"text": "a"}\n{"text": 1}\n{"text": "b"}',
        b"id,text\n1,x,y\n2,a\n3,\x00\n4,b",
        b'[{}, {"text": "a"}, 7, {"text": "b"}]',
    ],
)
def test_skip_bad_preserves_row_order(model, tmp_path, caplog, content):
    (tmp_path / "in").write_bytes(content)
    assert model.predict_files(tmp_path / "in", tmp_path / "out", skip_bad=True) == (4, 2)
    assert [(row["text"], "in, line" in row.get("error", "")) for row in read_output(tmp_path / "out")] == [
        ("", True),
        ("a", False),
        ("", True),
        ("b", False),
    ]
    assert "2 of 4 rows could not be read" in caplog.text


@pytest.mark.parametrize("remedy", ["correct it", "skip it"])
def test_resume_after_invalid_row(model, tmp_path, caplog, remedy):
    source = write_rows(tmp_path / "in", [*ROWS, {"text": None}])
    with pytest.raises(UserError, match="line 1501"):
        model.predict_files(source, tmp_path / "out")
    write_rows(source, [{"text": "changed"}, *ROWS[1:], {"text": SAMPLE_TEXT}])
    with pytest.raises(UserError, match="differs in its inputs"):
        model.predict_files(source, tmp_path / "out")

    write_rows(source, [*ROWS, {"text": SAMPLE_TEXT if remedy == "correct it" else None}])
    with caplog.at_level("INFO"):
        for name in "out", "expected":
            model.predict_files(source, tmp_path / name, skip_bad=remedy == "skip it")
    assert caplog.text.count("Resuming after row") == 1
    assert (tmp_path / "out").read_bytes() == (tmp_path / "expected").read_bytes()
    assert list_file_names(tmp_path) == ["expected", "in", "out"]


def test_resume_after_full_disk_requires_matching_fingerprints(model, tmp_path, monkeypatch):
    source, out = write_rows(tmp_path / "in", ROWS), tmp_path / "out"
    out.write_text("earlier")
    interrupt_with_full_disk(model, monkeypatch, source, out)
    before = {path: path.read_bytes() for path in tmp_path.glob("out*")}
    for other, inputs, options, fingerprint_name in [
        (Extractor.load(threshold=0.9), source, {}, "model"),
        (model, write_rows(tmp_path / "longer", ROWS * 2), {}, "inputs"),
        (model, source, {"column": "text"}, "options"),
    ]:
        with pytest.raises(UserError, match=f"differs in its {fingerprint_name}"):
            other.predict_files(inputs, out, **options)
    assert {path: path.read_bytes() for path in tmp_path.glob("out*")} == before
    assert before[out] == b"earlier"

    model.predict_files(source, out)
    assert [row["id"] for row in read_output(out)] == list(range(len(ROWS)))


def test_unrelated_partial_file_and_concurrent_run_are_rejected(model, tmp_path):
    (tmp_path / "out.partial").write_text("mine")
    with pytest.raises(UserError, match="has no valid out"):
        model.predict_files([{"text": SAMPLE_TEXT}], tmp_path / "out")
    assert (tmp_path / "out.partial").read_text() == "mine"
    with acquire_lock(tmp_path / "b.partial.lock", ""), pytest.raises(UserError, match="Another run is writing"):
        model.predict_files([{"text": SAMPLE_TEXT}], tmp_path / "b")


@pytest.mark.slow
def test_resume_after_sigkill_is_byte_identical(tmp_path):
    arguments = ["predict", write_rows(tmp_path / "in", ROWS * 4), "-o"]
    partial_path, random = tmp_path / "out.partial", Random(0)
    assert run_command(*arguments, tmp_path / "expected").returncode == 0
    expected = (tmp_path / "expected").read_bytes()
    for size in sorted(random.sample(range(len(expected) // 2), 3)):
        with subprocess.Popen([sys.executable, "-m", "kg2019", *arguments, tmp_path / "out"]) as process:
            time.sleep(random.random() / 2)
            while process.poll() is None and not (partial_path.exists() and partial_path.stat().st_size > size):
                time.sleep(0.001)
            process.kill()
    assert "Resuming after row" in run_command(*arguments, tmp_path / "out", "--threads", 1).stderr
    assert (tmp_path / "out").read_bytes() == expected


def test_threshold_trades_precision_for_recall():
    texts = [sentence[start:] for sentence in SENTENCES for start in range(9)]
    low, default, high = (
        [triple for triples in Extractor.load(threshold=threshold).extract_many(texts) for triple in triples]
        for threshold in (0.1, None, 0.9)
    )
    assert len(low) > len(default) > len(high) > 0
    assert min(triple.score for triple in high) >= 0.9


def test_interrupted_document_resumes_with_its_topics(model, tmp_path, monkeypatch):
    source, out = tmp_path / "in.md", tmp_path / "out"
    source.write_text("\n\n".join([SAMPLE_TEXT, *(row["text"] for row in ROWS)]), "utf-8")
    monkeypatch.setattr(model, "find_topics", lambda texts: [(0, 6) if x == SAMPLE_TEXT else None for x in texts])
    interrupt_with_full_disk(model, monkeypatch, source, out)
    model.predict_files(source, out)
    texts = [row["text"] for row in read_output(out)]
    assert texts[1:] == [f"{SAMPLE_TEXT[:6]}|{row['text'].strip()}" for row in ROWS]
