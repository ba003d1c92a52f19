"""Topic rows and document rows: their labels follow their text."""

from itertools import islice
from random import Random

import pytest

from kg2019.text.topic_marks import MENTION, OWN_SUBJECT
from tools.training_sets.document_rows import DocumentRowGenerator
from tools.training_sets.topic_prefixes import PrefixSampler
from tools.training_sets.topic_rows import TopicRowGenerator, label_topics


def make_row(text, subject, subject_type, *facts):
    spo_list = [
        {"subject": subject, "predicate": predicate, "object": object_, "subject_type": subject_type}
        | {"object_type": "人物" if predicate in ("妻子", "父亲", "导演") else "Text"}
        for predicate, object_ in facts
    ]
    return {"text": text, "spo_list": spo_list, "source": "ske"}


BIOGRAPHY = make_row("林远舟出生于杭州，毕业于云杉大学", "林远舟", "人物", ("出生地", "杭州"), ("毕业院校", "云杉大学"))
FAMILY = make_row("陈刚是作家，妻子是苏丽娜，父亲是陈建军", "陈刚", "人物", ("妻子", "苏丽娜"), ("父亲", "陈建军"))
FILM = make_row("《北岸》由岑望舒执导，改编自小说《雾港》", "北岸", "影视作品", ("导演", "岑望舒"), ("改编自", "雾港"))
COMPANY = make_row("青禾公司成立于1997年，总部位于南京", "青禾公司", "企业", ("成立日期", "1997年"))


@pytest.fixture
def prefixes():
    return PrefixSampler([BIOGRAPHY, FAMILY, FILM, COMPANY], Random(0))


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        (BIOGRAPHY, [[OWN_SUBJECT, "林远舟"]]),
        (FAMILY, [[OWN_SUBJECT, "陈刚"], [MENTION, "妻子是苏丽娜"]]),
        (FILM, [[OWN_SUBJECT, "北岸"], [MENTION, "小说《雾港"]]),
        (FILM | {"text": "该片《北岸》"}, []),
        (FILM | {"text": "岑望舒的《北岸》很好看"}, None),
    ],
)
def test_topic_labels(row, expected):
    assert label_topics(row).get("topics") == expected


def test_fact_is_kept_only_if_the_row_names_its_subject(prefixes):
    rows = list(islice(TopicRowGenerator([BIOGRAPHY], prefixes).generate_rows(), 400))
    has_fact = {row["text"]: any(spo["object"] == "云杉大学" for spo in row["spo_list"]) for row in rows}
    assert has_fact["林远舟|毕业于云杉大学"]
    assert not any(value for text, value in has_fact.items() if "林远舟" not in text)
    assert {value for text, value in has_fact.items() if "云杉大学" in text and "父" in text} == {True, False}


def test_document_rows_contain_their_entities_and_no_template_syntax(prefixes):
    rows = list(islice(DocumentRowGenerator({}, prefixes).generate_rows(), 2000))
    for row in rows:
        assert not set(row["text"]) & set("{}<>()｜") and row["text"].count("|") <= 2
        assert all(spo[role] in row["text"] for spo in row["spo_list"] for role in ("subject", "object"))
    assert not any(
        row["spo_list"]
        for row in rows
        if row["text"].rpartition("|")[2].startswith("法定代表人：") and row["text"].count("：") == 1
    )
    assert len({spo["predicate"] for row in rows for spo in row["spo_list"]}) >= 45
