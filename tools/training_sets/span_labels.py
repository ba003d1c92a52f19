"""Converts a row's triples and topic marks to spans, in the format of `kg2019 train --pseudo-labels`."""

import math
import re
from collections import Counter
from collections.abc import Iterable

from kg2019.text.topic_marks import TOPIC_PREDICATES
from kg2019.types import Span
from tools.line_files import Row

# SKE also labels couples that a sentence only names, or that it divorces. Those teach a model to marry any two people.
_MARRIAGE = re.compile(
    "妻|夫|婚|嫁|娶|老婆|老公|太太|配偶|[皇王太]后|妃|爱人|伉俪|[继正侧]室|[伴侣妾媳婿氏]|驸马|先生|遗孀|领证|两口|父|母"
)
_DIVORCE = re.compile("离婚|离异|前妻|前夫")
_CONTEXT_OFFSETS = range(4)  # of the character bigrams on each side of an object
_PRIOR_COUNT = 20


def is_stated(predicate: str, row: Row) -> bool:
    """Whether the text of `row` has the wording that a triple of `predicate` needs."""
    if predicate not in ("妻子", "丈夫") or row["source"] == "generated":
        return True
    return bool(_MARRIAGE.search(row["text"])) and not _DIVORCE.search(row["text"])


def list_triples(row: Row) -> list[tuple[str, str, str]]:
    triples = [(x["subject"], x["predicate"], x["object"]) for x in row["spo_list"] if is_stated(x["predicate"], row)]
    return triples + [(name, predicate, name) for predicate, name in row.get("topics", ())]


def find_mentions(text: str, names: set[str]) -> dict[str, list[Span]]:
    """Map each name to its spans after the topics, or else its last one among them.

    A span inside a longer name counts only if there is no other.
    """
    mentions, body_start = {name: list[Span]() for name in names}, text.rfind("|") + 1
    for name, spans in mentions.items():
        start = text.find(name)
        while start >= 0:
            spans.append((start, start + len(name)))
            start = text.find(name, start + len(name))
    all_spans = [span for spans in mentions.values() for span in spans]
    for name, spans in mentions.items():
        spans = [x for x in spans if not any(y != x and y[0] <= x[0] and x[1] <= y[1] for y in all_spans)] or spans
        mentions[name] = [span for span in spans if span[0] >= body_start] or spans[-1:]
    return mentions


def list_context_features(text: str, span: Span) -> list[tuple[int, str]]:
    before, after = text[: span[0]][::-1], text[span[1] :]
    return [(side * (x + 1), part[x : x + 2]) for side, part in ((-1, before), (1, after)) for x in _CONTEXT_OFFSETS]


class SpanLabeller:
    """A subject is its first mention. An object is the mention whose context is most typical of the predicate.

    In `由甲演唱，甲作词`, the first mention has no evidence for 作词, and a convolution cannot detect a repetition.
    """

    def __init__(self, rows: Iterable[Row]) -> None:
        """Count the contexts of the objects that occur once in `rows`."""
        self._counts, self._totals = Counter[tuple[str, tuple[int, str]]](), Counter[tuple[int, str]]()
        self._predicate_counts = Counter[str]()
        for text, spo in ((row["text"], spo) for row in rows for spo in row["spo_list"]):
            if text.count(spo["object"]) == 1:
                start = text.find(spo["object"])
                features = list_context_features(text, (start, start + len(spo["object"])))
                self._totals.update(features)
                self._counts.update((spo["predicate"], feature) for feature in features)
                self._predicate_counts[spo["predicate"]] += 1

    def label_row(self, row: Row) -> Row:
        text, triples, spo_list = row["text"], dict.fromkeys(list_triples(row)), []
        mentions = find_mentions(text, {name for triple in triples for name in triple[::2]})
        for subject, predicate, object_ in triples:
            if mentions[subject] and mentions[object_]:
                subject_span = mentions[subject][0]
                spans = [subject_span] if predicate in TOPIC_PREDICATES else mentions[object_]
                spo = {"subject": subject, "predicate": predicate, "object": object_, "subject_span": subject_span}
                spo_list.append(spo | {"object_span": self.select_mention(text, predicate, spans)})
        return {"text": text, "spo_list": spo_list}

    def select_mention(self, text: str, predicate: str, spans: list[Span]) -> Span:
        """Return the span with the highest naive Bayes score, or the first of equal ones."""
        if len(spans) == 1:
            return spans[0]
        prior = _PRIOR_COUNT * (self._predicate_counts[predicate] + 1) / (self._predicate_counts.total() + 1)

        def compute_score(span: Span) -> float:
            features = list_context_features(text, span)
            return sum(
                math.log((self._counts[predicate, x] + prior) / (self._totals[x] + _PRIOR_COUNT)) for x in features
            )

        return max(spans, key=compute_score)
