import gzip
import json
import zlib

import pytest

from kg2019 import Triple
from tools import mined_negatives
from tools.mined_negatives import (
    IS_HELD_OUT,
    LABEL_PATH,
    Sentence,
    hash_text,
    read_labelled_rows,
    sample_sentences,
    select_candidates,
)
from tools.training_sets.counterfactuals import generate_counterfactuals

TEXT = "林远舟毕业于复旦大学，在南京演讲。"


def write_corpus(data_directory, corpus, lines):
    (data_directory / "corpus").mkdir(exist_ok=True)
    (data_directory / "corpus" / f"{corpus}.txt.gz").write_bytes(gzip.compress("\n".join(lines).encode()))


def make_candidate(text, predicate, score):
    triple = Triple(text[0], predicate, text[1], "人物", "地点", (0, 1), (1, 2), score)
    return Sentence("news", 1, 0, len(text), text), [triple]


@pytest.fixture
def label_path(tmp_path):
    label = {"corpus": "news", "length": len(TEXT), "hash": hash_text(TEXT)}
    label |= {"predicates": ["出生地", "毕业院校"], "triples": [[[0, 3], "毕业院校", [6, 10]]]}
    label["rejected"] = [[[0, 3], "出生地", [12, 14]]]
    path = tmp_path / "labels.jsonl"
    path.write_text(f'{{"description": "Model-labelled"}}\n{json.dumps(label)}\n', encoding="utf-8")
    return path


def test_reader_finds_each_sentence_by_its_hash(tmp_path, label_path):
    write_corpus(tmp_path, "news", ["第一\u2028行", f"前文。{TEXT}后文。"])
    spo_list = [{"subject": "林远舟", "predicate": "毕业院校", "object": "复旦大学"}]
    expected = {"text": TEXT, "spo_list": spo_list, "source": "mined", "predicates": ["出生地", "毕业院校"]}
    expected["rejected"] = [{"subject": "林远舟", "predicate": "出生地", "object": "南京"}]
    assert read_labelled_rows(tmp_path, label_path) == [expected]


def test_reader_warns_of_missing_sentences(tmp_path, label_path, caplog):
    write_corpus(tmp_path, "news", ["第一行"])
    assert read_labelled_rows(tmp_path, label_path) == []
    assert "1 of 1 mined sentences" in caplog.text


def test_committed_labels_have_valid_spans_and_no_text():
    header, *labels = map(json.loads, LABEL_PATH.read_text(encoding="utf-8").splitlines())
    assert header["description"].startswith("Model-labelled")
    assert len({label["hash"] for label in labels}) == len(labels) > 0
    for label in labels:
        assert label.keys() == {"corpus", "length", "hash", "predicates", "triples", "rejected"}
        for subject_span, predicate, object_span in label["triples"]:
            assert predicate in label["predicates"]
            assert all(0 <= start < end <= label["length"] for start, end in (subject_span, object_span))


@pytest.mark.parametrize(("corpus", "modulus"), [("news", 10), ("zhwiki", 50)])
def test_sample_excludes_every_sentence_of_a_held_out_line(corpus, modulus):
    lines = [f"这个句子的编号是{index}。 这个句子每行都有。太短。" for index in range(300)]
    expected = {number for number, line in enumerate(lines, 1) if zlib.crc32(line.encode()) % modulus}
    sentences = sample_sentences(corpus, lines)
    assert len(sentences) == len(expected) < len(lines)
    assert {sentence.line for sentence in sentences} == expected
    assert all(lines[sentence.line - 1][sentence.start : sentence.end] == sentence.text for sentence in sentences)


def test_selection_prefers_a_missing_cue_and_caps_each_predicate():
    with_cue = make_candidate("甲生于乙", "出生地", 0.99)
    without_cue = make_candidate("甲访问乙", "出生地", 0.9)
    other_predicate = make_candidate("甲祖籍乙", "祖籍", 0.6)
    candidates = [other_predicate, with_cue, (with_cue[0], []), without_cue]
    assert select_candidates(candidates, {"出生地": "生于"}, limit=3, predicate_limit=1) == [
        without_cue,
        other_predicate,
    ]
    assert select_candidates(candidates, {"出生地": "生于"}, limit=1, predicate_limit=1) == [without_cue]


def test_command_writes_candidates_from_both_corpora(tmp_path, monkeypatch):
    class StubExtractor:
        def extract_many(self, texts):
            return (make_candidate(text, "出生地", 0.9)[1] for text in texts)

    monkeypatch.setattr(mined_negatives.Extractor, "load", lambda path: StubExtractor())
    for corpus in IS_HELD_OUT:
        write_corpus(tmp_path, corpus, [TEXT])
    output_path = tmp_path / "candidates.jsonl"
    mined_negatives.main([str(tmp_path), "model", str(output_path)])
    rows = map(json.loads, output_path.read_text(encoding="utf-8").splitlines())
    assert [(row["corpus"], row["text"], row["hash"], row["spo_list"][0]["predicate"]) for row in rows] == [
        (corpus, TEXT, hash_text(TEXT), "出生地") for corpus in IS_HELD_OUT
    ]


def test_counterfactuals_replace_entities_but_no_other_rejected_span():
    def make_spo(subject, predicate, object_):
        return {
            "subject": subject,
            "predicate": predicate,
            "object": object_,
            "subject_type": "人",
            "object_type": "人",
        }

    ske_rows = [{"spo_list": [make_spo("王甲", "妻子", "李乙"), make_spo("赵丙", "父亲", "孙丁")]}]
    row = {
        "text": "孙丁为儿子庆生，周戊的妻子是吴己",
        "spo_list": [make_spo("周戊", "妻子", "吴己")],
        "rejected": [make_spo("庆生", "妻子", "孙丁")],
        "source": "mined",
        "predicates": ["妻子"],
    }
    (copy,) = generate_counterfactuals([row], ske_rows, 1)
    assert copy["text"] == "李乙为儿子庆生，王甲的妻子是李乙"
    assert copy["spo_list"] == [make_spo("王甲", "妻子", "李乙")]
