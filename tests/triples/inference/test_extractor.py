"""The Extractor API, with trained models."""

import json
import multiprocessing
import re
import shutil
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace

import pytest
from support import DISHES_DEV, SAMPLE_TEXT, SAMPLE_TRIPLE, SENTENCES, get_triple_strings, parse_rows, run_command

import kg2019
from kg2019 import Extractor, UserError

MODEL_FILES = ["config.json", "weights.safetensors", "vectors.safetensors"]
MODEL_FILES += ["encoder.onnx", "objects.onnx", "encoder.int8.onnx", "objects.int8.onnx"]


def test_bundled_model_extracts_example_triples(bundled):
    results = [set(get_triple_strings(triples)) for triples in bundled.extract_many(SENTENCES)]
    assert results[0] == {("三体", "作者", "刘慈欣"), ("三体", "出版社", "重庆出版社")}
    assert results[4] == {("华为技术有限公司", "成立日期", "1987年"), ("华为技术有限公司", "总部地点", "深圳")}
    assert results[-1] == set()
    assert (len(bundled.schema), bundled.schema["成立日期"].subject_type) == (49, "机构")


@pytest.mark.parametrize("symbol", ["😋", "👍🏻", "\ue000"])
def test_emoji_are_excluded_from_entities(bundled, symbol):
    assert get_triple_strings(bundled.extract(f"{symbol}《三体》的作者是刘慈欣{symbol * 2}")) == [
        ("三体", "作者", "刘慈欣")
    ]


@pytest.mark.parametrize("prefix", ["", "İΣ", "\u200b\t😀\ud83d", "天晴。" * 200, "啊" * 505], ids=len)
def test_bundled_model_offsets_refer_to_full_text(bundled, prefix):
    (triple,) = bundled.extract(prefix + SAMPLE_TEXT)
    shift = len(prefix)
    assert (*get_triple_strings([triple]), triple.subject_span, triple.object_span) == (
        SAMPLE_TRIPLE,
        (shift + 1, shift + 5),
        (shift + 10, shift + 13),
    )


def test_trained_model_generalizes_to_dev_set(dishes_model):
    gold, extractor = parse_rows(DISHES_DEV.read_text("utf-8")), Extractor.load(dishes_model)
    assert kg2019.evaluate(gold, [row | {"spo_list": extractor.extract(row["text"])} for row in gold]).f1 > 0.6


@pytest.mark.parametrize(("exact", "tolerance"), [(True, 1e-5), (False, 0.01)])
def test_result_is_independent_of_batch(exact, tolerance):
    extractor = Extractor.load(exact=exact)
    texts = [
        SAMPLE_TEXT,
        "天晴。" * 60,
        *SENTENCES,
        SAMPLE_TEXT[:-1],
        "天晴" * 8,
        *(sentence[1:] for sentence in SENTENCES),
    ]
    batch_results = list(extractor.extract_many(texts))
    assert get_triple_strings(batch_results[0]) == [SAMPLE_TRIPLE]
    for text, triples in zip(texts, batch_results, strict=True):
        assert extractor.extract(text) == [replace(t, score=pytest.approx(t.score, abs=tolerance)) for t in triples]


def test_default_int8_scores_approximate_float32(bundled):
    (fast,), (exact,) = bundled.extract(SAMPLE_TEXT), Extractor.load(exact=True).extract(SAMPLE_TEXT)
    assert 0 < abs(fast.score - exact.score) < 0.02


def test_results_match_across_threads_and_processes(bundled, tmp_path):
    expected = [bundled.extract(sentence) for sentence in SENTENCES]
    with ThreadPoolExecutor(8) as threads:
        assert (
            list(
                threads.map(lambda texts: list(map(get_triple_strings, bundled.extract_many(texts))), [SENTENCES] * 32)
            )
            == [list(map(get_triple_strings, expected))] * 32
        )
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as processes:
        assert list(processes.map(bundled.extract, SENTENCES)) == expected

    script = f"import kg2019\nprint(sum(map(len, kg2019.Extractor.load().extract_many([{SAMPLE_TEXT!r}] * 500))))"
    (tmp_path / "unguarded.py").write_text(script, "utf-8")
    assert run_command(python=[tmp_path / "unguarded.py"]).stdout == "500\n"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda extractor: extractor.extract_many("a string"), "not str. For one text"),
        (lambda extractor: extractor.extract_many(None), "not NoneType"),
        (lambda extractor: extractor.extract_many({"text": SAMPLE_TEXT}), "not dict"),
        (lambda extractor: list(extractor.extract_many([SAMPLE_TEXT, float("nan")])), "index 1 is nan"),
        (lambda extractor: extractor.extract([SAMPLE_TEXT]), "add `_many`"),
        (lambda extractor: Extractor.load(threads=0), "must be a positive integer; got 0"),
        (lambda extractor: Extractor.load("nowhere"), "nowhere is not a model directory"),
    ],
)
def test_invalid_argument_raises_user_error(bundled, call, message):
    with pytest.raises(UserError, match=message):
        call(bundled)


@pytest.fixture
def model_copy(dishes_model, tmp_path):
    return shutil.copytree(dishes_model, tmp_path / "moved")


def test_model_directory_is_relocatable(dishes_model, model_copy):
    assert sorted(path.name for path in model_copy.iterdir()) == sorted([*MODEL_FILES, "training.svg"])
    text = "水煮牛肉是一道川菜。"
    assert Extractor.load(model_copy).extract(text) == Extractor.load(dishes_model).extract(text) != []


@pytest.mark.parametrize("name", MODEL_FILES)
@pytest.mark.parametrize("corruption", ["missing", "truncated", "changed"])
def test_corrupt_file_error_names_file(model_copy, name, corruption):
    content = (model_copy / name).read_bytes()
    (model_copy / name).unlink()
    if corruption != "missing":
        (model_copy / name).write_bytes(content[:-9] + (b"" if corruption == "truncated" else b"123456789"))
    with pytest.raises(UserError, match=re.escape(str(model_copy / name))):
        Extractor.load(model_copy, exact="int8" not in name)


@pytest.mark.parametrize(
    ("edit", "message"),
    [(lambda config: config["schema"].pop(), "was edited"), (lambda config: config.update(format_version=99), "newer")],
)
def test_modified_or_newer_config_error_names_file(model_copy, edit, message):
    config = json.loads((model_copy / "config.json").read_bytes())
    edit(config)
    (model_copy / "config.json").write_text(json.dumps(config))
    with pytest.raises(UserError, match=f"config.json .*{message}"):
        Extractor.load(model_copy)
