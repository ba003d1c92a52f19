"""Runs where the dependency group `teacher` is installed."""

import json
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from tools import bert_teacher  # noqa: E402
from tools.line_files import write_json_lines, write_lines  # noqa: E402
from tools.teacher import network, targets, tokenization, training  # noqa: E402
from tools.teacher.labels import Labels, compute_scores  # noqa: E402

pytestmark = pytest.mark.slow
CPU = torch.device("cpu")
ROWS = [
    {"text": "张三生于北京", "spo_list": [{"subject": "张三", "predicate": "出生地", "object": "北京"}]},
    {"text": "毕业于 MIT 的李小四。", "spo_list": [{"subject": "李小四", "predicate": "毕业院校", "object": "MIT"}]},
    {"text": "张三在北京演讲", "spo_list": []},
]
TEXTS = [row["text"] for row in ROWS]


@pytest.fixture
def bert_directory(tmp_path):
    tokens = ["[PAD]", "[unused1]", "[UNK]", "[CLS]", "[SEP]", *sorted(set("".join(TEXTS).lower()) - {" "})]
    config = transformers.BertConfig(
        vocab_size=len(tokens), hidden_size=32, num_hidden_layers=2, num_attention_heads=2, intermediate_size=32
    )
    torch.manual_seed(0)
    transformers.BertModel(config).save_pretrained(tmp_path / "bert")
    write_lines(tmp_path / "bert/vocab.txt", tokens)
    return tmp_path / "bert"


@pytest.mark.parametrize("bfloat16_device_types", [set(), {"cpu", "cuda"}])
def test_trained_teacher_reproduces_its_rows(bert_directory, monkeypatch, bfloat16_device_types):
    monkeypatch.chdir(bert_directory.parent)
    monkeypatch.setattr(network, "BFLOAT16_DEVICE_TYPES", bfloat16_device_types)
    monkeypatch.setattr(training, "time", SimpleNamespace(monotonic=count().__next__))  # a second per step
    monkeypatch.setattr(training, "_LEARNING_RATE", 5e-3)
    monkeypatch.setattr(training, "_HEAD_LEARNING_RATE", 2e-3)
    for name in "labelled.jsonl", "validation.jsonl":
        write_json_lines(Path(name), ROWS)
    write_json_lines(Path("schema.jsonl"), (spo for row in ROWS for spo in row["spo_list"]))
    bert_teacher.main(["train", ".", "model", "--schema", "schema.jsonl", "--bert", "bert", "--seconds", "80"])
    bert_teacher.main(["label", "model", "labelled.jsonl"])
    assert compute_scores(ROWS, Labels.read(Path("labelled.labels")).iterate_rows(TEXTS), 0.5) == (1, 1, 1)


def test_uncovered_predicates_get_no_gradient(bert_directory):
    teacher = network.Teacher(network.load_bert(bert_directory), ["出生地", "毕业院校"])
    texts, arrays = targets.encode_lines([json.dumps(ROWS[2] | {"predicates": ["出生地"]})], teacher.predicates)
    batch = tokenization.TokenizedTexts(texts, tokenization.Vocabulary(bert_directory), CPU).gather_batch(
        torch.tensor([0]), 16
    )
    training.compute_losses(teacher, *batch, {k: torch.from_numpy(v) for k, v in arrays.items()}).sum().backward()
    assert (teacher.pair_classifier.bias.grad != 0).tolist() == [True, False]
