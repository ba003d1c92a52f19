"""Topics: the rows that the network reads, and the mapping of their spans."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import SAMPLE_TEXT, SAMPLE_TRIPLE, StubScorer, get_triple_strings, predict_with_stub

from kg2019.text.normalization import prepare_text
from kg2019.text.topic_marks import MENTION, OWN_SUBJECT
from kg2019.text.windows import split_into_windows
from kg2019.triples.inference.context import PASS_COUNT, Document
from kg2019.triples.types import SpanTriple

PERSON, ACTOR, FILM, IMPLICIT = "林远舟是作家。", "苏晚晴是演员。", "《北岸》改编自小说《雾港》。", "生于杭州。"
MARKS = {"林远舟是": (OWN_SUBJECT, "林远舟"), "苏晚晴是": (OWN_SUBJECT, "苏晚晴"), "《北岸》改": (OWN_SUBJECT, "北岸")}
MARKS["小说《雾港》。"] = MENTION, "小说《雾港"


def decode_row(row):
    """Mark the subjects of MARKS, and give the birthplace 杭州 to the last topic."""
    prefix, _, body = row.rpartition("|")
    for cue, (predicate, name) in MARKS.items():
        if cue in body:
            start = row.index(name, len(prefix))
            yield SpanTriple((start, start + len(name)), predicate, (start, start + len(name)))
    if prefix and "杭州" in body:
        start = row.index("杭州", len(prefix))
        yield SpanTriple((prefix.rfind("|") + 1, len(prefix)), "出生地", (start, start + 2))


def read_document(text):
    """Return the document, and the rows of each pass."""
    document = Document(prepare_text(text, False), split_into_windows(text, 128, False), True, True)
    passes = []
    for index in range(PASS_COUNT):
        passes.append(document.create_request(is_first_pass=not index)[1])
        document.store_results([list(decode_row(row)) for row in passes[-1]])
    return document, passes


@pytest.mark.parametrize(
    ("text", "expected_prefix"),
    [
        (PERSON, "林远舟|"),
        ("天晴。", ""),
        (PERSON + "天晴。", "林远舟|"),
        (PERSON + ACTOR, "林远舟|苏晚晴|"),
        (PERSON + ACTOR + PERSON, "林远舟|"),
        (PERSON + "\n", "林远舟|"),
        (PERSON + "\n" + ACTOR, "苏晚晴|"),
        (FILM, "《北岸》|小说《雾港》|"),
        (FILM + "天晴。", "《北岸》|"),
        ("岑望舒|天晴。", "岑望舒|"),
        ("岑望舒|" + ACTOR, "岑望舒|苏晚晴|"),
        ("岑望舒|陆青|天晴。", "岑望舒|陆青|"),
        ("岑望舒|陆青|天晴。\n" + ACTOR, "陆青|苏晚晴|"),
    ],
)
def test_sentence_is_last_read_with_its_topics(text, expected_prefix):
    _, passes = read_document(text + IMPLICIT)
    assert [row for rows in passes for row in rows if row.endswith(IMPLICIT)][-1] == expected_prefix + IMPLICIT


def test_sentence_is_read_once_unless_its_topics_change():
    assert read_document(PERSON + IMPLICIT + ACTOR)[1] == [[PERSON], ["林远舟|" + IMPLICIT, "林远舟|" + ACTOR], []]


@settings(derandomize=True)
@given(st.lists(st.sampled_from([PERSON, ACTOR, IMPLICIT, "天晴。", "\n", " "]), max_size=10).map("".join))
def test_spans_slice_the_text_to_the_latest_subject(text):
    document, _ = read_document(text)
    for triple in document.get_triples():
        latest_subject = max(("林远舟", "苏晚晴"), key=text[: triple.object[0]].rfind)
        assert triple.get_strings(text) == (latest_subject, "出生地", "杭州")


def test_model_without_topic_marks_takes_the_first_extracted_subject():
    second_triple = "雾港来信", "译者", "陆青"
    scorer, text = StubScorer(SAMPLE_TRIPLE, second_triple), SAMPLE_TEXT + "译者为陆青。"
    for context, expected in ("document", [SAMPLE_TRIPLE, second_triple]), ("sentence", [SAMPLE_TRIPLE]):
        (triples,) = predict_with_stub([text], scorer, context=context)
        assert get_triple_strings(triples) == expected
