"""Labelled data from other tools, schemas, and the diagnostics of `check`."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import DISHES, ROOT, SAMPLE_TEXT, SAMPLE_TRIPLE, make_row, run_command, write_rows

import kg2019
from kg2019 import UserError
from kg2019.triples.data.alignment import ProblemKind
from kg2019.triples.data.dataset import prepare_dataset
from kg2019.triples.data.diagnostics import find_truncated_spans
from kg2019.triples.data.schema import read_schema
from kg2019.triples.inference.decoding import pair_pointers
from kg2019.triples.settings import Settings

SAMPLES = sorted((ROOT / "tests/formats").iterdir())
ENCODERS = {
    "clean": str.encode,
    "GBK": lambda text: text.encode("gbk"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "BOM and CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "empty rows": lambda text: text.replace("\n", "\n\n").encode(),
}
SAMPLE_SPANS = [[((1, 5), "作者", (10, 13)), ((1, 5), "译者", (17, 21))], [((5, 7), "作者", (0, 3))]]


def read_spans(source):
    return [
        [triple[:3] for triple in example.triples]
        for example in prepare_dataset(source, None, None, Settings()).examples
    ]


def list_problems(source, kind, schema=None):
    return [str(problem) for problem in kg2019.check(source, schema).problems if problem.kind is kind]


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
@pytest.mark.parametrize("encoder", ENCODERS)
def test_formats_are_independent_of_encoding_and_file_name(tmp_path, sample, encoder):
    (tmp_path / "data").write_bytes(ENCODERS[encoder](sample.read_text("utf-8")))
    assert read_spans(tmp_path / "data") == SAMPLE_SPANS
    assert kg2019.evaluate(tmp_path / "data", SAMPLES[0]).f1 == 1
    assert list_problems(tmp_path / "data", ProblemKind.DUPLICATE) == []


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_every_format_is_valid_prediction_input(bundled, tmp_path, sample):
    bundled.predict_files(sample, tmp_path / "out")
    assert (
        kg2019.evaluate([make_row("《雾港来信》的作者是岑望舒，译者是Anna。", SAMPLE_TRIPLE)], tmp_path / "out").recall
        == 1
    )


def test_table_accepts_title_semicolons_and_name_variants(tmp_path):
    header, body = (ROOT / "tests/formats/deepke.csv").read_text("utf-8").replace(",", ";").split("\n", 1)
    (tmp_path / "data.csv").write_text(f"关系标注;;\n{header.replace('_', ' ').title()}\n;;\n{body}", "utf-8")
    assert read_spans(tmp_path / "data.csv") == SAMPLE_SPANS


def test_duie2_slots_become_predicates(tmp_path):
    triple = {"subject": "岑望舒", "predicate": "饰演", "object": {"@value": "作者", "inWork": "雾港来信"}}
    flat = make_row(SAMPLE_TEXT, ("岑望舒", "饰演", "作者"), ("岑望舒", "饰演_inWork", "雾港来信"))
    assert kg2019.evaluate([{"text": SAMPLE_TEXT, "spo_list": [triple]}], [flat]).f1 == 1
    line = {"predicate": "饰演", "subject_type": "人", "object_type": {"inWork": "剧", "@value": "角色"}}
    assert read_schema(write_rows(tmp_path / "s", [line])) == {"饰演_inWork": ("人", "剧"), "饰演": ("人", "角色")}


@pytest.mark.parametrize(
    "content",
    [
        json.dumps([{"0": "作者", "1": "译者"}, {"作者": 0, "译者": 1}], indent=4),
        json.dumps([{"10": "译者", "9": "作者"}, {"译者": 10, "作者": 9}]),
        '["作者", "译者"]',
        "作者\n译者\n",
        "index,Relation\n0,作者\n1,译者\n",
    ],
)
def test_schema_formats(tmp_path, content):
    (tmp_path / "schema").write_text(content, "utf-8")
    dataset = prepare_dataset(
        [make_row(SAMPLE_TEXT, SAMPLE_TRIPLE, subject_type="书")], None, tmp_path / "schema", Settings()
    )
    assert list(dataset.schema.items()) == [("作者", ("书", "")), ("译者", ("", ""))]


def make_doccano_row(text, subject, object_, *strings):
    entities = [
        {"id": i, "label": "", "start_offset": a, "end_offset": b} for i, (a, b) in enumerate((subject, object_))
    ]
    for entity, string in zip(entities, strings, strict=False):
        entity["text"] = string
    return {"text": text, "entities": entities, "relations": [{"from_id": 0, "to_id": 1, "type": "作者"}]}


@pytest.mark.parametrize("names", [(), SAMPLE_TRIPLE[::2]])
def test_utf16_offsets_are_converted(names):
    assert read_spans([make_doccano_row("😀" + SAMPLE_TEXT, (3, 7), (12, 15), *names)]) == [
        [((2, 6), "作者", (11, 14))]
    ]


@pytest.mark.parametrize(
    ("bad", "trained"),
    [
        (make_doccano_row("好" + SAMPLE_TEXT, (4, 8), (13, 15), *SAMPLE_TRIPLE[::2]), [[((2, 6), "作者", (11, 14))]]),
        (make_doccano_row("好" + SAMPLE_TEXT, (2, 6), (11, 99)), []),
    ],
    ids=["other strings", "past the end"],
)
def test_invalid_offsets_are_reported(tmp_path, bad, trained):
    path = write_rows(tmp_path / "data", [make_doccano_row(SAMPLE_TEXT, (1, 5), (10, 13)), bad])
    assert read_spans(path)[1:] == trained
    assert "data, line 2: " in list_problems(path, ProblemKind.OFFSETS)[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            json.dumps(make_doccano_row(SAMPLE_TEXT, (1, 5), (10, 13)) | {"entities": []}),
            "line 1: a relation refers to the entity 0",
        ),
        (
            json.dumps(make_doccano_row(SAMPLE_TEXT, (1, 5), (10, 13)) | {"relations": [{"from_id": 0}]}),
            "line 1: an annotation is malformed",
        ),
        (
            json.dumps(make_doccano_row(SAMPLE_TEXT, (1.0, float("nan")), (10, 13), *SAMPLE_TRIPLE[::2])),
            "line 1: the offset 'nan' is not",
        ),
        (json.dumps({"data": {"text": SAMPLE_TEXT}, "annotations": [7]}), "line 1: an annotation is malformed"),
        (f"text,head,relation,tail,tail_offset\n{SAMPLE_TEXT},a,b,c,ten", "line 2: the offset 'ten' is not"),
        ("text,head,relation,tail\n文,a,b,c\n字,a,b,c\n句,a,b", "line 4: .* found: text, head, relation\\. "),
    ],
)
def test_malformed_row_error_has_line_number(tmp_path, content, message):
    (tmp_path / "data").write_text(content, "utf-8")
    with pytest.raises(UserError, match=f"data, {message}"):
        kg2019.check(tmp_path / "data")


def test_check_reports_each_problem_kind_and_best_f1(tmp_path):
    nested = make_row("澜川市图书馆的作者是岑望舒", ("澜川市", "作者", "岑望舒"), ("澜川市图书馆", "作者", "岑望舒"))
    rows = [
        make_row(SAMPLE_TEXT, SAMPLE_TRIPLE),
        make_row(SAMPLE_TEXT, SAMPLE_TRIPLE),
        nested,
        make_row(SAMPLE_TEXT + "好", ("雾港来信", "作者", "别人"), ("雾港来信", "编者", "岑望舒")),
    ]
    (tmp_path / "schema").write_text("作者", "utf-8")
    result = run_command("check", write_rows(tmp_path / "data", rows).name, "--schema", "schema", cwd=tmp_path)
    assert result.returncode == 1
    for expected in (
        "3 texts, 5 triples, 1 predicates. The best F1 that these labels allow is 0.5714.",
        "data, line 2: it repeats data, line 1",
        "data, line 3: (澜川市图书馆, 作者, 岑望舒) is truncated to '澜川市': of nested mentions",
        "the decoder can reach only one",
        "data, line 4: the object '别人' is not in the text",
        "data, line 4: the predicate '编者' is not in the schema",
        "作者 has 2 usable labels",
    ):
        assert expected in result.stdout


def test_check_passes_clean_data():
    result = run_command("check", DISHES)
    assert (result.returncode, len(result.stdout.splitlines())) == (0, 1)


def test_rare_cross_sentence_labels_are_undecodable():
    across = make_row("雾港来信出版了。岑望舒写的。", SAMPLE_TRIPLE)
    assert (
        list_problems(
            [across, *(make_row(f"{SAMPLE_TEXT}{n}", SAMPLE_TRIPLE) for n in range(30))], ProblemKind.UNREACHABLE
        )
        != []
    )
    assert list_problems([across, make_row(SAMPLE_TEXT, SAMPLE_TRIPLE)], ProblemKind.UNREACHABLE) == []


@given(st.sets(st.tuples(st.integers(0, 8), st.integers(1, 4)).map(lambda x: (x[0], sum(x))), min_size=1, max_size=5))
def test_truncated_spans_match_decoder(spans):
    pointers = np.zeros((2, 1, 12, 1), np.float32)
    for start, end in spans:
        pointers[0, 0, start] = pointers[1, 0, end - 1] = 1
    found = pair_pointers(tuple(pointers), np.array([12]), Settings(), 64)
    assert spans - find_truncated_spans(spans).keys() == spans & set(zip(found.first, found.last + 1, strict=True))
