"""The competition's score: micro precision, recall and F1 over each text's set of triples."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from kg2019.text.entities import normalize_newlines, trim_label
from kg2019.triples.types import Label, Record, Triple, TripleKey, get_triple_key

type TriplesByText[T = Label] = dict[str, dict[TripleKey, T]]


@dataclass(frozen=True)
class Score:
    """Micro precision, recall and F1, with the counts of correct, predicted and gold triples."""

    precision: float
    recall: float
    f1: float
    correct: int
    predicted: int
    gold: int


@dataclass(frozen=True)
class Evaluation(Score):
    """The result of `evaluate`: the overall score and one score per predicate."""

    by_predicate: dict[str, Score]
    unanswered_texts: int  # in the gold only: their triples are false negatives
    unknown_texts: int  # in the predictions only: they are not scored


def group_by_text[T: Label | Triple](rows: Iterable[tuple[str, Iterable[T]]]) -> TriplesByText[T]:
    """Group triples by text, ignoring its padding and line endings, which editors and annotation tools change."""
    groups: TriplesByText[T] = {}
    for text, triples in rows:
        group = groups.setdefault(normalize_newlines(trim_label(text)), {})
        group.update((get_triple_key(triple), triple) for triple in triples)
    return groups


def group_records(records: Iterable[Record]) -> TriplesByText:
    return group_by_text((record.text, record.labels) for record in records)


def compare_triples(expected: TriplesByText, predictions: TriplesByText | TriplesByText[Triple]) -> Evaluation:
    correct, predicted, gold = Counter[str](), Counter[str](), Counter[str]()
    for text, triples in expected.items():
        actual = predictions.get(text, {})
        for counter, keys in (correct, triples.keys() & actual), (predicted, actual), (gold, triples):
            counter.update(predicate for _, predicate, _ in keys)
    predicates = sorted(gold | predicted, key=lambda predicate: (-gold[predicate], predicate))
    return Evaluation(
        **vars(_compute_score(correct.total(), predicted.total(), gold.total())),
        by_predicate={name: _compute_score(correct[name], predicted[name], gold[name]) for name in predicates},
        unanswered_texts=len(expected.keys() - predictions.keys()),
        unknown_texts=len(predictions.keys() - expected.keys()),
    )


def score_records(records: Sequence[Record], predictions: Iterable[Iterable[Triple]]) -> dict[str, float]:
    """Return the overall score as a dict. `predictions` has the predicted triples of each record, in order."""
    texts = [record.text for record in records]
    result = compare_triples(group_records(records), group_by_text(zip(texts, predictions, strict=True)))
    return vars(_compute_score(result.correct, result.predicted, result.gold))


def pool_scores(scores: Iterable[Mapping[str, int]]) -> dict[str, float]:
    counts = zip(*((score["correct"], score["predicted"], score["gold"]) for score in scores), strict=True)
    return vars(_compute_score(*map(sum, counts)))


def _compute_score(correct: int, predicted: int, gold: int) -> Score:
    precision, recall, f1 = correct / max(predicted, 1), correct / max(gold, 1), 2 * correct / max(predicted + gold, 1)
    return Score(precision, recall, f1, correct, predicted, gold)
