import json

import numpy as np
import pytest

from tools import make_distillation_set
from tools.line_files import read_json_lines, write_json_lines
from tools.teacher.labels import Labels, compute_scores, make_offsets
from tools.teacher.targets import encode_lines

PREDICATES = ["毕业院校", "出生地", "国籍"]
TEXT = "张三在北大演讲，张三爱中国"
SCHOOL = {"subject": "张三", "predicate": "毕业院校", "object": "北大"}
NATIONALITY = {"subject": "张三", "predicate": "国籍", "object": "中国"}
# 毕业院校 at 0.8 and, for the second mention, at 0.5; 出生地 at 0.4.
TEACHER_TRIPLES = [[0, 2, 3, 5, 0, 160], [8, 10, 3, 5, 0, 100], [0, 2, 11, 13, 1, 80]]


def make_labels(row_count):
    return Labels(PREDICATES, make_offsets(np.full(row_count, 3)), np.array(TEACHER_TRIPLES * row_count, np.int16))


@pytest.fixture
def directory(tmp_path):
    gold_rows = [
        {"source": "ske", "spo_list": [SCHOOL, NATIONALITY]},
        {"source": "duie2", "spo_list": [], "predicates": ["毕业院校"]},
        {"source": "mined", "spo_list": [], "predicates": ["毕业院校"]},
        {"source": "generated", "spo_list": [NATIONALITY]},
    ]
    write_json_lines(tmp_path / "labelled.jsonl", (row | {"text": TEXT} for row in gold_rows))
    sources = {"augmented": ["core"], "corpus": ["baike", "news"], "core-corpus": ["core"], "core-train": ["core"]}
    for name, names in sources.items():
        write_json_lines(tmp_path / f"{name}.jsonl", ({"text": TEXT, "source": source} for source in names))
    for name, row_count in ("labelled", 4), ("augmented", 1), ("corpus", 2), ("core-corpus", 1):
        make_labels(row_count).write(tmp_path / f"{name}.labels")
    return tmp_path


def test_merged_scores_and_spans(directory):
    make_distillation_set.main([str(directory)])
    rows = list(read_json_lines(directory / "extractor.jsonl"))
    assert [{spo["predicate"]: spo["score"] for spo in row["spo_list"]} for row in rows] == [
        {"毕业院校": 0.9, "出生地": 0.2, "国籍": 0.5},
        {"毕业院校": 0.4, "出生地": 0.4},
        {"出生地": 0.4},
        {"国籍": 1.0},
        {"毕业院校": 0.8, "出生地": 0.4},
        {},
    ]
    assert [spo["subject_span"] for spo in rows[0]["spo_list"]] == [[0, 2]] * 3
    for spo in (spo for row in rows for spo in row["spo_list"]):
        assert (TEXT[slice(*spo["subject_span"])], TEXT[slice(*spo["object_span"])]) == (spo["subject"], spo["object"])


def test_without_a_teacher_gold_labels_are_certain_and_the_corpus_is_unused(directory):
    (directory / "labelled.labels").unlink()
    write_json_lines(directory / "augmented.jsonl", [{"text": TEXT, "source": "wikipedia", "predicates": []}])
    make_distillation_set.main([str(directory)])
    rows = read_json_lines(directory / "extractor.jsonl")
    assert [[spo["score"] for spo in row["spo_list"]] for row in rows] == [[1, 1], [], [], [1]]


def test_labels_of_other_texts_are_rejected(directory):
    write_json_lines(directory / "augmented.jsonl", [{"text": TEXT}] * 2)
    with pytest.raises(SystemExit, match="has 2 rows, but its labels have 1"):
        make_distillation_set.main([str(directory)])


def test_scores_apply_the_threshold():
    predicted_rows = list(make_labels(2).slice_rows(1, 2).iterate_rows([TEXT]))
    assert compute_scores([{"spo_list": [SCHOOL]}], predicted_rows, 0.5) == (1, 1, 1)
    assert compute_scores([{"spo_list": [SCHOOL]}], predicted_rows, 0.3) == (2 / 3, 0.5, 1)


def test_targets_have_every_mention_and_the_predicate_mask():
    row = {"text": TEXT + "。", "spo_list": [NATIONALITY], "source": "mined", "predicates": ["国籍"]}
    texts, targets = encode_lines([json.dumps(row)], PREDICATES)
    assert texts == [TEXT]
    assert targets["mentions"][0, :4].tolist() == [[1, 2, 1], [12, 13, 2], [9, 10, 1], [0, 0, 0]]
    assert targets["triples"][0, :2].tolist() == [[1, 2, 2], [0, 0, 0]]
    assert targets["predicate_mask"].tolist() == [[False, False, True]]
    assert not targets["has_span_negatives"][0]


@pytest.mark.parametrize(
    ("text", "is_kept"), [("甲和乙结婚", True), ("甲的妻子是乙", True), ("甲探班乙", False), ("甲和妻子乙离婚", False)]
)
def test_marriage_needs_a_cue_and_no_divorce(text, is_kept):
    assert make_distillation_set.is_stated("妻子", {"text": text, "source": "ske"}) is is_kept


@pytest.mark.parametrize(("text", "expected_span"), [("张三|张三生于北京", (3, 5)), ("张三|李四|他生于北京", (0, 2))])
def test_mention_after_the_topics_is_preferred(text, expected_span):
    row = {"text": text, "source": "generated", "spo_list": [SCHOOL | {"predicate": "出生地", "object": "北京"}]}
    (spo,) = make_distillation_set.merge_labels(row, [])
    assert spo["subject_span"] == expected_span
