"""Label alignment, augmentation and collation."""

from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import SAMPLE_TEXT, SAMPLE_TRIPLE, SCHEMA, make_row, write_rows

from kg2019 import UserError, evaluate
from kg2019.text.vocabulary import Vocabulary
from kg2019.triples.data.alignment import apply_ske_label_rules, build_examples
from kg2019.triples.data.augmentation import Augmenter, replace_final_punctuation, swap_entities
from kg2019.triples.data.collation import collate_examples, sample_subjects
from kg2019.triples.data.dataset import prepare_dataset
from kg2019.triples.data.formats import read_records
from kg2019.triples.settings import Settings
from kg2019.triples.types import Example, SpanTriple

SPAN_TRIPLE = SpanTriple((1, 5), "作者", (10, 13))


def align_rows(*rows, window=512, ske_rules=False):
    problems = []
    found = (build_examples(record, 0, SCHEMA, window, problems) for record in read_records(rows))
    examples = [example._replace(sources=()) for own in found for example in own]
    return list(map(apply_ske_label_rules, examples)) if ske_rules else examples, list(map(str, problems))


@pytest.mark.parametrize(
    "label", [SAMPLE_TRIPLE, ("雾港来信", " 作者", "岑望舒 "), ("《雾港来信》", "作者", "\u3000岑望舒")]
)
def test_labels_are_trimmed(label):
    assert align_rows(make_row(SAMPLE_TEXT, label)) == ([Example(SAMPLE_TEXT, [SPAN_TRIPLE])], [])


def test_alignment_ignores_case():
    (example,), _ = align_rows(make_row("İΣ《A》by ANNA", ("a", "作者", "Anna")))
    assert example.triples == [SpanTriple((3, 4), "作者", (8, 12))]


def test_missing_label_is_reported_and_lowers_recall(tmp_path, caplog):
    path = write_rows(
        tmp_path / "train.jsonl",
        [
            make_row(SAMPLE_TEXT, SAMPLE_TRIPLE),
            make_row(SAMPLE_TEXT + "好", SAMPLE_TRIPLE, ("雾港来信", "作者", "别人")),
        ],
    )
    dataset = prepare_dataset(path, None, None, Settings())
    assert [example.triples for example in dataset.examples] == [[SPAN_TRIPLE], [SPAN_TRIPLE]]
    assert "train.jsonl, line 2: the object '别人' is not in the text" in caplog.text
    assert sum(len(record.labels) for record in dataset.validation) == 3
    assert evaluate(
        path, [make_row(SAMPLE_TEXT, SAMPLE_TRIPLE), make_row(SAMPLE_TEXT + "好", SAMPLE_TRIPLE)]
    ).recall == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    "rows",
    [
        [],
        [make_row(SAMPLE_TEXT)],
        [make_row(SAMPLE_TEXT, ("雾港来信", "作者", "别人"))],
        [make_row(SAMPLE_TEXT, ("雾港来信", "", "岑望舒"))],
    ],
)
def test_no_usable_label_raises_error(rows):
    with pytest.raises(UserError, match=r"(?i)no label"):
        prepare_dataset(rows, None, None, Settings())


def test_row_with_only_skipped_labels_is_not_a_negative():
    examples, problems = align_rows(make_row("天晴。"), make_row(SAMPLE_TEXT, ("雾港来信", "编者", "岑望舒")))
    assert examples == [Example("天晴。", [])]
    assert problems == ["row 2: the predicate '编者' is not in the schema."]


@pytest.mark.parametrize(
    ("span", "start", "reports"), [(None, 0, 0), ([16, 19], 16, 0), ([17, 20], 0, 1), ([90, 93], 0, 1)]
)
def test_valid_offset_selects_mention(span, start, reports):
    (example,), problems = align_rows(make_row("岑望舒来了。" + SAMPLE_TEXT, SAMPLE_TRIPLE, object_span=span))
    assert (example.triples[0].object, len(problems)) == ((start, start + 3), reports)


def test_label_exceeding_window_is_reported():
    examples, problems = align_rows(make_row("啊" * 600 + SAMPLE_TEXT, SAMPLE_TRIPLE, ("雾港来信", "作者", "啊" * 600)))
    assert [triple.get_strings(text) for text, triples, _ in examples for triple in triples] == [SAMPLE_TRIPLE]
    assert max(len(example.text) for example in examples) <= 512
    assert ["does not fit in a window of 512" in problem for problem in problems] == [True]


@pytest.mark.parametrize(("ske_rules", "subject"), [(True, (1, 5)), (False, (1, 3))])
def test_subject_expands_to_title_only_with_ske_rules(ske_rules, subject):
    (example,), _ = align_rows(make_row(SAMPLE_TEXT, ("雾港", "作者", "岑望舒")), ske_rules=ske_rules)
    assert example.triples[0].subject == subject


def test_settings_are_inferred_from_data():
    ske = prepare_dataset([make_row(SAMPLE_TEXT, SAMPLE_TRIPLE)], None, None, Settings()).settings
    own = prepare_dataset(
        [make_row("雾港来信出版了。岑望舒写的。", ("雾港来信", "写作者", "岑望舒"))], None, None, Settings()
    ).settings
    assert (ske.ske_rules, ske.across_sentences, own.ske_rules, own.across_sentences) == (True, False, False, True)


def test_validation_and_training_texts_are_disjoint():
    dataset = prepare_dataset(
        [make_row(f"{SAMPLE_TEXT}{number}", SAMPLE_TRIPLE) for number in range(300)] * 2, None, None, Settings()
    )
    held_out = {record.text for record in dataset.validation}
    assert (len(held_out), len(dataset.examples), dataset.is_held_out) == (30, 270, True)
    assert held_out.isdisjoint(example.text for example in dataset.examples)


def test_entity_swap_replaces_all_mentions_and_shifts_spans():
    text = "《鲁迅自传》是鲁迅写的，鲁迅生于绍兴"
    triples = [SpanTriple((1, 5), "作者", (7, 9)), SpanTriple((7, 9), "出生地", (16, 18))]
    swapped = swap_entities(Example(text, triples), triples[1], "岑望舒", "杭")
    assert swapped.text == "《岑望舒自传》是岑望舒写的，岑望舒生于杭"
    assert [triple.get_strings(swapped.text) for triple in swapped.triples] == [
        ("岑望舒自传", "作者", "岑望舒"),
        ("岑望舒", "出生地", "杭"),
    ]


@given(
    st.lists(st.text("甲乙。", min_size=1), min_size=4, max_size=4),
    st.text("丁戊", min_size=1),
    st.text("己", min_size=1),
)
def test_augmentation_preserves_spans(fillers, subject, object_):
    text = "{}子丑{}寅{}卯{}".format(*fillers)
    first, second, third = ((text.index(name), text.index(name) + len(name)) for name in ("子丑", "寅", "卯"))
    triples = [SpanTriple(first, "作者", second), SpanTriple(third, "导演", first)]
    swapped = swap_entities(Example(text, triples), triples[0], subject, object_)
    assert swapped.text == text.replace("子丑", subject).replace("寅", object_)
    expected = [(subject, "作者", object_), ("卯", "导演", subject)]
    assert [triple.get_strings(swapped.text) for triple in swapped.triples] == expected
    ended = replace_final_punctuation(swapped, "！")
    assert [triple.get_strings(ended.text) for triple in ended.triples] == [
        triple.get_strings(swapped.text) for triple in swapped.triples
    ]


def test_augmentation_varies_final_punctuation():
    example, random = Example(SAMPLE_TEXT[:-1], [SPAN_TRIPLE]), Random(0)
    augment = Augmenter([example], Settings(window=128))
    assert {augment(example, random).text[-1] for _ in range(200)} >= {"舒", "。", "！"}


def test_subject_sampling_includes_negative_spans():
    triples, random = [SpanTriple((0, 2), "作者", (8, 9)), SpanTriple((4, 6), "作者", (8, 9))], Random(0)
    assert {next(sample_subjects(triples, 1, random)) for _ in range(50)} == {(0, 2), (0, 6), (4, 6)}


def test_collation_sets_targets_and_masks_negative_object_loss():
    examples = [Example(SAMPLE_TEXT, [SPAN_TRIPLE]), Example("天晴。", [])]
    inputs, labels, weights = collate_examples(examples, Vocabulary("", None, "jieba"), {"作者": 0}, None, Random(0))
    assert (inputs["k1"][0, 0], inputs["k2"][0, 0]) == (1, 4)
    marks = {name: np.argwhere(array).tolist() for name, array in labels.items()}
    assert list(marks.values()) == [[[0, 1, 0]], [[0, 4, 0]], [[0, 10, 0]], [[0, 12, 0]]]
    np.testing.assert_allclose(weights["subject_end"].sum(axis=1), [14 / 17, 3 / 17], rtol=1e-6)
    np.testing.assert_allclose(weights["object_end"].sum(axis=1), [14 / 17, 0], rtol=1e-6)


def test_scores_are_soft_labels():
    triples = [SPAN_TRIPLE._replace(score=0.6), SpanTriple((1, 5), "作者", (7, 8), 0.3)]
    _, labels, _ = collate_examples(
        [Example(SAMPLE_TEXT, triples)], Vocabulary("", None, "jieba"), {"作者": 0}, None, Random(0)
    )
    assert labels["subject_start"][0, 1, 0] == pytest.approx(0.6)
    assert labels["object_start"][0, [10, 7], 0] == pytest.approx([0.6, 0.3])


def test_validation_split_is_stratified():
    negatives = [{"text": f"天晴{number}"} for number in range(5000)]
    dataset = prepare_dataset(
        [make_row(f"{SAMPLE_TEXT}{number}", SAMPLE_TRIPLE) for number in range(200)], None, None, Settings(), negatives
    )
    assert [bool(record.labels) for record in dataset.validation].count(True) == 20
    assert (len(dataset.validation), len(dataset.examples)) == (520, 4680)


def test_labelled_negative_is_rejected():
    with pytest.raises(UserError, match="row 2: a negative has a triple"):
        prepare_dataset(
            [make_row(SAMPLE_TEXT, SAMPLE_TRIPLE)],
            None,
            None,
            Settings(),
            [make_row("天晴"), make_row(SAMPLE_TEXT + "好", SAMPLE_TRIPLE)],
        )
