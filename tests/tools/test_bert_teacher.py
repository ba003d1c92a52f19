"""Runs only where PyTorch and transformers are installed: they are no dependencies of the project."""

import json

import numpy as np
import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from tools import bert_teacher  # noqa: E402
from tools.line_files import read_json_lines, write_json_lines, write_lines  # noqa: E402
from tools.teacher import features, network, targets, tokenization, training  # noqa: E402
from tools.teacher.labels import compute_scores  # noqa: E402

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


def run_command(command):
    bert_teacher.main(command.split())


@pytest.mark.parametrize("bfloat16_device_types", [set(), {"cpu", "cuda"}])
def test_trained_teacher_reproduces_its_rows(bert_directory, monkeypatch, bfloat16_device_types):
    monkeypatch.chdir(bert_directory.parent)
    monkeypatch.setattr(network, "BFLOAT16_DEVICE_TYPES", bfloat16_device_types)
    rows_path = bert_directory.with_name("rows.jsonl")
    write_json_lines(rows_path, ROWS)
    write_json_lines(bert_directory.with_name("schema.jsonl"), (spo for row in ROWS for spo in row["spo_list"]))
    run_command(
        "train bert rows.jsonl model --schema schema.jsonl --validation rows.jsonl --steps 80 --learning-rate 5e-3"
        " --head-learning-rate 2e-3"
    )
    run_command("label model rows.jsonl predictions.jsonl")
    assert compute_scores(ROWS, read_json_lines(rows_path.with_name("predictions.jsonl")), 0.5) == (1, 1, 1)


def test_uncovered_predicates_get_no_gradient(bert_directory):
    teacher = network.Teacher(network.load_bert(bert_directory), ["出生地", "毕业院校"])
    texts, arrays = targets.encode_lines([json.dumps(ROWS[2] | {"predicates": ["出生地"]})], teacher.predicates)
    batch = tokenization.TokenizedTexts(texts, tokenization.Vocabulary(bert_directory), CPU).gather_batch(
        torch.tensor([0]), 16
    )
    training.compute_losses(teacher, *batch, {k: torch.from_numpy(v) for k, v in arrays.items()}).sum().backward()
    assert (teacher.pair_classifier.bias.grad != 0).tolist() == [True, False]


def test_batched_states_equal_those_of_each_line_alone(bert_directory):
    bert, vocabulary = network.load_bert(bert_directory), tokenization.Vocabulary(bert_directory)
    with torch.no_grad():
        states = features.compute_states(bert, tokenization.TokenizedTexts(TEXTS, vocabulary, CPU))
        expected = [bert(torch.tensor([[3, *vocabulary.encode_text(text), 4]]))[0][0, 1:-1] for text in TEXTS]
    torch.testing.assert_close(states, torch.cat(expected))


def test_features_are_whitened(bert_directory, monkeypatch):
    monkeypatch.chdir(bert_directory.parent)
    write_lines(bert_directory.with_name("texts.txt"), TEXTS * 10)
    run_command("features bert texts.txt features.npy --layer 1 --dimensions 4")
    array = np.load("features.npy")
    assert (array.dtype, array.shape) == (np.int8, (10 * len("".join(TEXTS)), 4))
    np.testing.assert_allclose(np.cov(array.T / features.FEATURE_SCALE), np.eye(4), atol=0.03)
