"""What predict_files writes: input fields, in-memory rows, formats, permissions and memory use."""

import datetime
import json
import os
import tracemalloc
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sample_files import SAMPLES
from support import SAMPLE_TEXT, parse_rows, run_command, write_rows

from kg2019 import CoreEntityRecognizer, UserError, evaluate_core
from kg2019.inference.file_prediction import OutputFormat, predict_files

ARRAY_FORMAT = OutputFormat("array", dict, is_array=True, sidecars={".xml": b"<View/>"})
NAMES = ["source", "error", "score", "span", "id", "Text", "input_score", "input_input_score", "input_source"]


class StubPredictor:
    text_field = "text"

    def compute_fingerprint(self):
        return "stub"

    def predict_in_parallel(self, chunks):
        return ({"score": len(text), "span": None} for chunk in chunks for text in chunk)


def predict_rows(source, output_path, skip_bad=False, **options):
    predict_files(StubPredictor(), source, output_path, None, skip_bad, None, **options)
    lines = output_path.read_text("utf-8").split("\n")[:-1]
    return [json.loads(line, parse_constant=pytest.fail) for line in lines]


@settings(max_examples=40)
@given(st.lists(st.sampled_from(NAMES), unique=True), st.sampled_from([SAMPLE_TEXT, 7]))
def test_no_input_value_is_lost(tmp_path_factory, names, text):
    directory = tmp_path_factory.getbasetemp()
    fields = {name: f"value of {name}" for name in names} | {"text": text}
    path = write_rows(directory / "fields.jsonl", [fields])
    output_row, _ = predict_rows([path, path], directory / "fields.out", skip_bad=True)
    for name, value in fields.items():
        assert value in [output_row.get("input_" * count + name) for count in range(4)]
    assert (output_row["score"], output_row["source"]) == (len(output_row["text"]), f"{path}:1")


def test_both_systems_keep_colliding_fields(bundled, tmp_path):
    CoreEntityRecognizer.load().predict_files(SAMPLES / "rating.csv", tmp_path / "out")
    (output_row,) = parse_rows((tmp_path / "out").read_text("utf-8"))
    assert (output_row["input_score"], output_row["input_span"]) == ("5", "3天")
    assert 0 < output_row["score"] <= 1 and len(output_row["span"]) == 2
    bundled.predict_files([{"text": "", "spo_list": ["gold"]}], tmp_path / "out")
    assert json.loads((tmp_path / "out").read_bytes()) == {"text": "", "spo_list": [], "input_spo_list": ["gold"]}


def test_core_predict_and_evaluate_read_the_same_text_field(tmp_path):
    rows = [{"text": "游记", "content": text, "core_entity": [text]} for text in ("黄山", "泰山")]
    CoreEntityRecognizer.load().predict_files(rows, tmp_path / "out")
    assert evaluate_core(rows, tmp_path / "out").accuracy == 1


def test_non_finite_numbers_become_valid_json(tmp_path):
    (output_row,) = predict_rows(SAMPLES / "nan.jsonl", tmp_path / "out")
    assert (output_row["id"], output_row["e"]) == (None, "Infinity")


def test_dataframe_numpy_scalars_and_timestamps(tmp_path):
    columns = {"text": ["甲", None], "day": pd.to_datetime(["2020-01-02", None]), 0: pd.array([1, None], "Int64")}
    frame = pd.DataFrame(columns, index=pd.Index([10, 11], name="id"))
    first, second = predict_rows(frame, tmp_path / "out", skip_bad=True)
    assert first == {"id": 10, "text": "甲", "day": "2020-01-02T00:00:00", "0": 1, "score": 1, "span": None}
    assert (second["id"], second["day"], second["0"], second["error"][:6]) == (11, None, None, "row 2:")
    values = [np.int64(1), np.float32(0.5), np.bool(1), np.arange(2), np.datetime64("2020-01-02"), datetime.date.min]
    (output_row,) = predict_rows([{"text": np.str_("甲"), "values": values}], tmp_path / "out")
    assert output_row["values"] == [1, 0.5, True, [0, 1], "2020-01-02", "0001-01-01"]


@pytest.mark.parametrize("container", [list, iter])
def test_skip_bad_applies_to_in_memory_rows(tmp_path, container):
    rows = [None, {"text": "甲"}, {"id": 3, "text": float("nan")}]
    with pytest.raises(UserError, match="row 1"):
        predict_rows(container(rows), tmp_path / "out")
    output_rows = predict_rows(container(rows), tmp_path / "out", skip_bad=True)
    assert [(row.get("id"), "error" in row) for row in output_rows] == [(None, True), (None, False), (3, True)]


def test_text_document_rows_have_a_topic_and_a_source(tmp_path, monkeypatch):
    monkeypatch.chdir(SAMPLES)

    def find_topics(texts):
        return [(5, len(text)) if text.startswith("企业名称：") else None for text in texts]

    row = predict_rows("02-key-value.txt", tmp_path / "out", find_topics=find_topics)[-1]
    assert (row["text"], row["source"]) == ("青禾科技有限公司|董事长：林远舟", "02-key-value.txt:4")
    row = predict_rows("02-key-value.txt", tmp_path / "out")[-1]
    assert (row["text"], row.get("source")) == ("董事长：林远舟", None)


def test_document_rows_have_a_source_and_an_image_is_one_bad_row(tmp_path, monkeypatch):
    monkeypatch.chdir(SAMPLES)
    sources = [predict_rows(name, tmp_path / "out")[0].get("source") for name in ("bio.pdf", "bio.docx", "big5.txt")]
    assert sources == ["bio.pdf:page 1", "bio.docx:paragraph 1", None]
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"\0\n" * 100)
    (tmp_path / "in/b.txt").write_text("a")
    output_rows = predict_rows(tmp_path / "in", tmp_path / "out", skip_bad=True)
    assert ["PNG image" in row.get("error", "") for row in output_rows] == [True, False]


@pytest.mark.parametrize("command", [["predict"], ["core", "predict"]])
def test_split_option(command):
    result = run_command(*command, SAMPLES / "bio-wrapped.txt", "--split", "paragraphs")
    (output_row,) = parse_rows(result.stdout)
    assert "林远舟，1968年3月5日出生于浙江杭州，毕业于复旦大学。" in output_row.values()
    assert not result.stderr


@pytest.mark.parametrize(("context", "has_director"), [("document", True), ("sentence", False)])
def test_context_option(context, has_director):
    result = run_command(
        "predict", "--text", "《北岸灯火》是2016年上映的电影。该片由林远舟执导。", "--context", context
    )
    triples = [(x["subject"], x["predicate"]) for x in parse_rows(result.stdout)[0]["spo_list"]]
    assert (("北岸灯火", "导演") in triples) == has_director


@pytest.mark.slow
@pytest.mark.parametrize("is_file", [True, False])
def test_memory_does_not_grow_with_other_fields(tmp_path, is_file):
    rows = ({"text": "a", "image": [f"{index:01000000}"]} for index in range(120))
    if is_file:
        with (tmp_path / "in").open("w") as file:
            file.writelines(json.dumps(row) + "\n" for row in rows)
    tracemalloc.start()
    try:
        counts = predict_files(StubPredictor(), tmp_path / "in" if is_file else rows, os.devnull, None, False, None)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert counts.rows == 120
    assert peak_bytes < 90_000_000


@pytest.mark.parametrize("row_count", [0, 1, 3000])
def test_json_array_output_resumes(tmp_path, row_count):
    rows = [{"text": str(index)} for index in range(row_count)]
    source = write_rows(tmp_path / "in", [*rows, {"text": None}])
    with pytest.raises(UserError):
        predict_files(StubPredictor(), source, tmp_path / "out", None, False, None, ARRAY_FORMAT)
    assert (tmp_path / "out.partial").exists() == (row_count == 3000)
    predict_files(StubPredictor(), write_rows(source, rows), tmp_path / "out", None, False, None, ARRAY_FORMAT)
    assert [{"text": row["text"]} for row in json.loads((tmp_path / "out").read_bytes())] == rows
    assert (tmp_path / "out.xml").read_bytes() == b"<View/>"


def test_output_path_with_a_trailing_separator_is_refused(tmp_path):
    with pytest.raises(UserError, match="is a directory"):
        predict_files(StubPredictor(), [{"text": "a"}], f"{tmp_path}/new/", None, False, None)
    assert not any(tmp_path.iterdir())


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_partial_files_have_the_permissions_of_the_output(tmp_path):
    (tmp_path / "out").touch(0o600)
    with pytest.raises(UserError):
        predict_rows([{"text": "a"}] * 3000 + [{}], tmp_path / "out")
    modes = {path.name: path.stat().st_mode & 0o777 for path in tmp_path.iterdir()}
    assert modes == dict.fromkeys(["out", "out.partial", "out.partial.log"], 0o600)


def test_submission_logs_skipped_rows(bundled, tmp_path, caplog):
    bundled.predict_files([{"text": None}], tmp_path / "out.zip", format="submission", skip_bad=True)
    assert json.loads(zipfile.ZipFile(tmp_path / "out.zip").read("result.json")) == {"text": "", "spo_list": []}
    assert "Skipped row 1: no string" in caplog.text and '"error"' not in caplog.text
