"""A model that is trained on topic rows, from its export to the rows of a document."""

from itertools import product

import pytest
from support import get_triple_strings, make_row, parse_rows, write_rows

import kg2019
from kg2019.text.topic_marks import OWN_SUBJECT, TOPIC_PREDICATES

pytestmark = pytest.mark.slow
NAMES = ["".join(name) for name in product("王李张陈", ("建国", "小雨", "明", "海涛"))]
CITIES = "北京", "上海", "广州", "成都"


def make_training_rows():
    for index, (name, city) in enumerate(product(NAMES, CITIES)):
        yield make_row(f"{name}|出生地：{city}", (name, "出生地", city))
        yield make_row(f"{name}|现居地：{city}")
        yield make_row(f"姓名：{name}", (name, OWN_SUBJECT, name))
        yield make_row(f"{'出生地' if index % 2 else '现居地'}：{city}")


def test_name_field_is_the_topic_of_the_later_fields(tmp_path):
    schema = write_rows(tmp_path / "schema.jsonl", [{"predicate": x} for x in ("出生地", *TOPIC_PREDICATES)])
    settings = {"epochs": 4, "context": "document", "negative_rate": 0, "int8": False}
    model = kg2019.train(list(make_training_rows()), tmp_path / "model", schema=schema, init="tiny", **settings)
    assert list(model.schema) == kg2019.info(tmp_path / "model")["predicates"] == ["出生地"]
    assert model.keras_model().output["object_start"].shape[-1] == 1 + len(TOPIC_PREDICATES)
    assert model.find_topics(["姓名：林远舟", "出生地：杭州", ""]) == [(3, 6), None, None]
    assert get_triple_strings(model.extract("姓名：林远舟\n出生地：杭州")) == [("林远舟", "出生地", "杭州")]

    (tmp_path / "form.txt").write_text("姓名：林远舟\n现居地：南京\n出生地：杭州\n", "utf-8")
    model.predict_files(tmp_path / "form.txt", tmp_path / "out.jsonl")
    rows = parse_rows((tmp_path / "out.jsonl").read_text("utf-8"))
    assert [row["text"] for row in rows] == ["姓名：林远舟", "林远舟|现居地：南京", "林远舟|出生地：杭州"]
    assert [[spo["subject_span"] for spo in row["spo_list"]] for row in rows] == [[], [], [[0, 3]]]
