"""The indexed knowledge base against a plain loop over the training triples."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from kg2019.triples.knowledge_base import KnowledgeBase, Priors
from kg2019.triples.types import Example, SpanTriple

PREDICATES = ["作者", "译者"]
NAMES = st.text("甲乙", min_size=1, max_size=2)


@given(
    st.lists(st.tuples(NAMES, st.sampled_from(PREDICATES), NAMES), min_size=1, max_size=16),
    st.text("甲乙丙", min_size=1, max_size=6),
    st.sets(st.integers(0, 15), max_size=2),
    st.sampled_from([(0, 1), (0, 2), (2, 3)]),
)
def test_priors_equal_the_plain_loop(triples, text, excluded_rows, fold_and_count):
    fold, fold_count = fold_and_count
    examples = [
        Example(
            subject + object_,
            [SpanTriple((0, len(subject)), predicate, (len(subject), len(subject + object_)))],
            (row,),
        )
        for row, (subject, predicate, object_) in enumerate(triples)
    ]
    spans = [(start, end) for end in range(len(text) + 1) for start in range(end)]
    expected_subjects, expected_objects = np.zeros((1, len(text), 2)), np.zeros((len(spans), len(text), 4))
    for row, (subject, predicate, object_) in enumerate(triples):
        is_visible = row not in excluded_rows and (fold_count == 1 or row % fold_count != fold)
        if is_visible and subject in text and object_ in text:
            start, object_start, column = text.index(subject), text.index(object_), 2 * PREDICATES.index(predicate)
            expected_subjects[0, start, 0] = expected_subjects[0, start + len(subject) - 1, 1] = 1
            prior = expected_objects[spans.index((start, start + len(subject)))]
            prior[object_start, column] = prior[object_start + len(object_) - 1, column + 1] = 1

    stored = KnowledgeBase.from_examples(examples, dict.fromkeys(PREDICATES), fold_count).stored
    priors = Priors(KnowledgeBase.from_bytes(stored), len(PREDICATES), fold, fold_count)
    candidates = priors.group_candidates(priors.base.find_candidates([text])[0], excluded_rows)
    assert np.array_equal(priors.build_subject_prior([candidates], len(text)), expected_subjects)
    assert np.array_equal(priors.build_object_prior([candidates] * len(spans), spans, len(text)), expected_objects)
