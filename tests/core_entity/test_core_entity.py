"""The core-entity recognizer: its three methods, its bundled model and its commands."""

import json
import math
import subprocess
import sys
import zipfile
from itertools import pairwise, product
from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, needs_gensim, parse_rows, run_command, write_rows

import kg2019
from kg2019 import CoreEntityRecognizer, UserError
from kg2019.core_entity.augmentation import replace_entity, rotate_clauses
from kg2019.core_entity.dataset import build_examples, read_usable_records
from kg2019.core_entity.methods.pointers import Pointers
from kg2019.core_entity.methods.viterbi import TRANSITIONS, find_best_paths
from kg2019.core_entity.network import build_network
from kg2019.core_entity.pipeline import create_method, predict_entities
from kg2019.core_entity.settings import PRESETS
from kg2019.core_entity.training.self_training import select_agreed_labels
from kg2019.core_entity.types import Example
from kg2019.core_entity.words import MAX_WORDS, cut
from kg2019.engine.backend.tensorflow import compile_runner
from kg2019.export.conversion import convert_to_onnx
from kg2019.inference.onnx_session import OnnxSession
from kg2019.storage.model_directory import load_bundled_vectors
from kg2019.text.bucketing import Batch
from kg2019.text.normalization import fold_case
from kg2019.text.vocabulary import Vocabulary

REVIEWS = ROOT / "examples/reviews"
TEXTS = ["周末去了趟黄山，云海太美了。", "İΣ 《Anna Berg》是一本小说", "好", "\u200b😀\ud83d 海底捞\t的服务很好！" * 2]
VOCABULARY = Vocabulary("黄山是的，", load_bundled_vectors(), "jieba")
ANY_TEXT = st.text(st.sampled_from("黄山很美的，。《》“” aB1.İ😀\n\ud83d"), max_size=300)


@pytest.fixture(scope="module")
def recognizer():
    return CoreEntityRecognizer.load()


@pytest.fixture(scope="module", params=PRESETS)
def untrained(request):
    """A method, with a random network in Keras and as exported."""
    settings = PRESETS[request.param].fill_defaults(window=64)
    network = build_network(settings, VOCABULARY.size, VOCABULARY.word_width)
    return (
        create_method(settings, VOCABULARY),
        compile_runner(network),
        OnnxSession(convert_to_onnx(network).SerializeToString()),
    )


def test_segmentation_follows_published_rules():
    text = "看《三体 2，黑暗森林》，“很好看”“这一句引语的长度超过了十个字”iphone 6.1，杭研！"
    keys = [word.key for word in cut(text)]
    assert keys[:9] == ["看", "《", "三体_2_黑暗森林", "》", "_", "“", "很好看", "”", "“"]
    assert keys[-5:] == ["”", "iphone_6.1", "杭", "研", "_"]  # jieba's HMM would make one word of 杭研
    assert "长度" in keys
    assert [word.key for word in cut("黄山 a", "characters")] == ["黄", "山", "_", "a"]


@given(st.lists(st.integers(1, 5), min_size=1, max_size=3), st.integers(0, 10**6))
def test_viterbi_equals_brute_force_over_all_legal_paths(lengths, seed):
    batch = np.log(np.random.default_rng(seed).dirichlet([0.5] * 5, (len(lengths), max(lengths))))

    def compute_path_score(emissions, path):
        return sum(emissions[range(len(path)), path]) + sum(math.log(TRANSITIONS[step]) for step in pairwise(path))

    for emissions, length, prediction in zip(batch, lengths, find_best_paths(batch, np.array(lengths)), strict=True):
        paths = (path for path in product(range(5), repeat=length) if set(pairwise(path)) <= TRANSITIONS.keys())
        legal = [path for path in paths if path[0] in (0, 1, 2) and path[-1] in (0, 1, 4) and any(path)]
        assert tuple(prediction) == max(legal, key=lambda path: compute_path_score(emissions, path))


def test_only_entity_mentions_are_tagged():
    tagger = create_method(PRESETS["competition"], VOCABULARY)
    examples = list(build_examples("公园在北京，我爱北京的小公园", ["北京的小公园"], tagger))
    assert tagger.collate(examples)[1]["tags"][0].argmax(axis=1).tolist() == [0, 0, 0, 0, 0, 0, 2, 3, 3, 4]


def test_predictions_are_invariant_to_padding_batch_and_export(untrained):
    method, keras_runner, onnx_runner = untrained
    texts = [fold_case(text) for text in TEXTS]
    for text, batched in zip(texts, method.predict_spans(Batch(texts, 48), onnx_runner), strict=True):
        (unbatched,) = method.predict_spans(Batch([text], len(text)), keras_runner)
        best, expected = (max(spans, key=lambda span: span.score) for spans in (batched, unbatched))
        assert best == (expected.span, pytest.approx(expected.score, abs=1e-5))


@given(text=ANY_TEXT)
def test_predicted_span_slices_the_text(untrained, text):
    method, _, exported = untrained
    (prediction,) = predict_entities([[text]], method, exported, 1)
    if prediction:
        assert (text[slice(*prediction.span)], 0 <= prediction.score <= 1) == (prediction.entity.strip(), True)
    else:
        assert not any(character.isalnum() for character in text)


def test_windows_of_80_words_cover_long_text():
    text = "天气，" * 200 + "黄山"
    windows = list(create_method(PRESETS["competition"], VOCABULARY).split_text(text))
    assert max(len(cut(text[start:end])) for start, end, _, _ in windows) == MAX_WORDS
    assert (windows[0].start, windows[-1].end) == (0, len(text))
    assert all(after.start < before.end for before, after in pairwise(windows))


def test_mention_scores_are_summed_and_spans_may_split_words():
    text, starts, ends = "北京人说上海好，北京人", {0: 0.3, 4: 0.4, 8: 0.3}, {1: 0.3, 5: 0.4, 9: 0.3}

    def run_stub(inputs):
        return {
            name: np.log([[[scores.get(index, 1e-9)] for index in range(inputs["char_ids"].shape[1])]])
            for name, scores in (("start", starts), ("end", ends))
        }

    (prediction,) = predict_entities([[text]], Pointers(VOCABULARY, 64), run_stub, 1)
    assert (prediction.entity, prediction.score) == ("北京", pytest.approx(0.6))


@given(
    st.lists(st.sampled_from(["黄山", "很美", "，", "。", "黄"]), max_size=12),
    st.text("甲，", min_size=1),
    st.integers(),
)
def test_augmentation_preserves_mentions(pieces, name, seed):
    (example,) = build_examples("".join(["去", *pieces, "黄山"]), ["黄山"], Pointers(VOCABULARY, 64))
    text, mentions, _ = rotate_clauses(replace_entity(example, name), Random(seed))
    assert [text[start:end] for start, end in mentions] == [name] * len(example.mentions)
    assert rotate_clauses(Example("黄山，很美", [(0, 2)]), Random(seed)) == Example("很美，黄山，", [(3, 5)])


def test_self_training_selects_unanimous_labels():
    assert select_agreed_labels(["a", "b", "c"], []) == []
    assert select_agreed_labels(["a", "b", "c"], [["甲", "乙", ""]]) == [("a", "甲"), ("b", "乙")]
    assert select_agreed_labels(["a", "b", "c"], [["甲", "乙", ""], ["甲", "丙", ""]]) == [("a", "甲")]


def test_missing_label_is_reported_with_its_line(tmp_path, caplog):
    rows = [{"content": TEXTS[0], "core_entity": ["黄山 "]}, {"content": TEXTS[0], "core_entity": ["泰山"]}]
    (tmp_path / "train.json").write_text(json.dumps(rows, indent=1))
    assert [record.entities for record in read_usable_records(tmp_path / "train.json")[0]] == [["黄山"]]
    assert "train.json, line 8, item 2: '泰山' is not in the text" in caplog.text
    with pytest.raises(UserError, match="No label can be trained on"):
        kg2019.train_core(rows[1:], tmp_path / "model")


def test_bundled_model_is_invariant_to_batch_and_length(recognizer):
    batched = list(recognizer.recognize_many([*TEXTS, "天晴。" * 60, ""]))
    assert [prediction.entity for prediction in batched[:4]] == ["黄山", "Anna Berg", "好", "海底捞"]
    assert [recognizer.recognize(text).span for text in TEXTS] == [prediction.span for prediction in batched[:4]]
    assert batched[-1] is None
    assert recognizer.recognize("\n" * 1200 + TEXTS[0]).span == (1205, 1207)
    assert recognizer.recognize("很好，" * 400 + TEXTS[0] * 2).span == (1205, 1207)  # in the last of several windows


@pytest.mark.xfail(reason="a window without an entity still gives its likeliest word a high score", strict=True)
def test_bundled_model_ignores_windows_without_an_entity(recognizer):
    assert recognizer.recognize("很好，" * 400 + TEXTS[0]).span == (1205, 1207)


def test_bundled_model_is_at_most_8_mb():
    assert sum(path.stat().st_size for path in (ROOT / "kg2019/pretrained/core_entity").iterdir()) <= 8e6


@pytest.mark.parametrize(
    "text", ["{0}海底捞的服务真好{0}", "今天去了海底捞{0}服务真好", "{0}{0}{0}今天去了海底捞，服务真好"]
)
def test_emoji_are_not_predicted_as_entities(recognizer, text):
    assert {recognizer.recognize(text.format(symbol)).entity for symbol in ("😋", "👍🏻", "\ue000")} == {"海底捞"}


def test_predict_and_evaluate_as_commands_and_without_tensorflow(tmp_path):
    gold = write_rows(
        tmp_path / "gold", [{"content": TEXTS[0], "core_entity": ["黄山"]}, {"text": "", "core_entity": ["无"]}]
    )
    result = run_command("core", "predict", gold, "-o", tmp_path / "out", python=["-X", "importtime", "-m", "kg2019"])
    assert "onnxruntime" in result.stderr and "tensorflow" not in result.stderr
    first, empty = parse_rows((tmp_path / "out").read_text("utf-8"))
    score = CoreEntityRecognizer.load().recognize(TEXTS[0]).score
    assert first.pop("input_core_entity") == ["黄山"]
    assert first == {"content": TEXTS[0], "core_entity": ["黄山"], "span": [5, 7], "score": score}
    assert (empty["content"], empty["core_entity"], empty["span"]) == ("", [], None)
    assert json.loads(run_command("core", "evaluate", gold, tmp_path / "out", "--json").stdout)["accuracy"] == 0.5


def compute_accuracy(model, path, tmp_path):
    model.predict_files(path, tmp_path / "predictions")
    return kg2019.evaluate_core(path, tmp_path / "predictions").accuracy


@pytest.mark.slow
def test_default_method_trains_on_labelled_and_unlabelled_rows(tmp_path):
    options = {"unlabelled": REVIEWS / "unlabelled.txt", "teachers": 2, "epochs": 8, "dilations": "1,2,4"}
    model = kg2019.train_core(REVIEWS / "train.jsonl", tmp_path / "model", **options)
    assert compute_accuracy(model, REVIEWS / "dev.jsonl", tmp_path) >= 0.6
    assert model.open_directory(tmp_path / "model").config["training"]["examples"] > 80


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["ranker", "competition"])
def test_2016_methods_find_entities_in_unseen_sentences(tmp_path, preset):
    rows = [
        {"content": f"{when}去了{name}，很好玩", "core_entity": [name]}
        for name in ("黄山", "故宫", "西湖")
        for when in ("昨天", "周末", "去年")
    ]
    held_out_rows = rows[::4]
    rows = [row for row in rows if row not in held_out_rows]
    model = kg2019.train_core(rows, tmp_path / "model", preset=preset, own_vectors=False, epochs=40, learning_rate=0.01)
    assert compute_accuracy(model, write_rows(tmp_path / "rows", held_out_rows), tmp_path) == 1


@pytest.mark.slow
@needs_gensim
def test_competition_preset_writes_five_results_and_resumes_after_kill(tmp_path):
    arguments = [
        "core",
        "train",
        REVIEWS / "train.jsonl",
        "--unlabelled",
        REVIEWS / "unlabelled.txt",
        "--out",
        tmp_path / "m",
    ]
    arguments += ["--preset", "competition", "--epochs", "5", "--set=round_epochs=2"]
    with subprocess.Popen([sys.executable, "-m", "kg2019", *arguments], stderr=subprocess.PIPE) as process:
        next(line for line in process.stderr if line.startswith(b"Model 2 of 5"))
        process.kill()
    assert (tmp_path / "m.partial/result1.zip").exists()
    resumed = run_command(*arguments)
    assert (resumed.returncode, "Model 1 of" in resumed.stderr, "Warning" in resumed.stderr) == (0, False, False)
    for number in range(1, 6):
        lines = zipfile.ZipFile(tmp_path / f"m/result{number}.zip").read(f"result{number}.txt")
        assert lines == (tmp_path / f"m/result{number}.txt").read_bytes()
        assert [list(row) for (row,) in parse_rows(lines.decode())] == [["content", "core_entity"]] * 40
    assert compute_accuracy(CoreEntityRecognizer.load(tmp_path / "m/model3"), tmp_path / "m/result3.txt", tmp_path) == 1
