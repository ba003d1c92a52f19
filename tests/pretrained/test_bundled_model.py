"""The bundled models, with their stored settings. All texts are model-written and model-labelled."""

from dataclasses import replace
from pathlib import Path

import pytest
from support import ROOT, get_triple_strings, parse_rows

from kg2019 import CoreEntityRecognizer, Extractor, UserError, evaluate

CASES = parse_rows(Path(__file__).with_name("texts.jsonl").read_text("utf-8"))
BIOGRAPHY = {
    "岑望舒 国籍 中国",
    "岑望舒 祖籍 江苏吴江",
    "岑望舒 出生地 陕西西安",
    "岑望舒 毕业院校 云杉电影学院",
    "岑望舒 妻子 陆晚晴",
    "陆晚晴 丈夫 岑望舒",
}


@pytest.fixture(scope="module")
def extractor():
    return Extractor.load()


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["kind"])
def test_text_gives_expected_triples(extractor, case, request):
    if case.get("model_error"):
        request.applymarker(pytest.mark.xfail(reason="a model error", strict=True))
    expected = {(label["subject"], label["predicate"], label["object"]) for label in case["spo_list"]}
    assert set(get_triple_strings(extractor.extract(case["text"]))) == expected


@pytest.mark.parametrize(
    ("filename", "expected"),
    [
        ("01-control.txt", BIOGRAPHY),
        ("01-topic-heading.md", BIOGRAPHY),
        (
            "02-key-value.txt",
            {
                "青禾科技有限公司 注册资本 11,340万元人民币",
                "青禾科技有限公司 成立日期 1997年11月5日",
                "青禾科技有限公司 董事长 林远舟",
            },
        ),
        (
            "04-table.md",
            {"北岸灯火 导演 林远舟", "北岸灯火 上映时间 2014年", "雾港来信 导演 岑望舒", "雾港来信 上映时间 2018年"},
        ),
        ("05-list.md", {"北岸灯火 主演 陆晚晴", "北岸灯火 主演 林远舟"}),
    ],
)
def test_document_gives_expected_triples(extractor, tmp_path, filename, expected):
    extractor.predict_files(ROOT / "tests/io/samples" / filename, tmp_path / "out")
    rows = parse_rows((tmp_path / "out").read_text("utf-8"))
    assert {"{subject} {predicate} {object}".format_map(spo) for row in rows for spo in row["spo_list"]} == expected


@pytest.mark.parametrize(("model", "min_f1"), [("bundled", 0.9), ("tiny", 0.85)])
def test_extractor_meets_its_bounds(model, min_f1):
    extractor, texts = Extractor.load(model), [case["text"] for case in CASES]
    predictions = [{"text": x, "spo_list": y} for x, y in zip(texts, extractor.extract_many(texts), strict=True)]
    assert evaluate(CASES, predictions).f1 >= min_f1
    negative_texts = (ROOT / "benchmarks/no_facts.txt").read_text("utf-8").splitlines()
    assert sum(map(bool, extractor.extract_many(negative_texts))) <= 0.01 * len(negative_texts)


def test_recognizer_meets_its_bound():
    rows = parse_rows((ROOT / "benchmarks/reviews.jsonl").read_text("utf-8"))
    entities = CoreEntityRecognizer.load().recognize_many(row["content"] for row in rows)
    assert sum(x.entity in row["core_entity"] for x, row in zip(entities, rows, strict=True)) >= 0.6 * len(rows)


def test_document_result_is_independent_of_batch(extractor):
    texts = [case["text"] for case in CASES]
    for text, triples in zip(texts, extractor.extract_many(texts), strict=True):
        assert extractor.extract(text) == [replace(x, score=pytest.approx(x.score, abs=0.01)) for x in triples]


def test_context_argument_overrides_stored_setting():
    text = "《北岸灯火》是一部电影。该片由林远舟执导。"
    for context in "document", "sentence":
        triples = get_triple_strings(Extractor.load(context=context).extract(text))
        assert (("北岸灯火", "导演", "林远舟") in triples) is (context == "document")
    with pytest.raises(UserError, match="document or sentence; got 'page'"):
        Extractor.load(context="page")


def test_core_entity_span_slices_the_original_text():
    entity = CoreEntityRecognizer.load().recognize("<p><b>頤和園</b>的風景很美，值得一去。</p>")
    assert (entity.entity, entity.span) == ("頤和園", (6, 9))
