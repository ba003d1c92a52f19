"""Diagnostics for labelled data: its problems, and the upper bound on F1."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from kg2019.triples.data.alignment import Problem, ProblemKind, find_cross_sentence_triples, format_triple
from kg2019.triples.spans import find_nearest_ends
from kg2019.triples.types import Example, Record, Schema, SpanTriple, get_triple_key
from kg2019.types import Span

_MIN_LABELS_PER_PREDICATE = 10
_FAULTS = ProblemKind.MISSING, ProblemKind.OFFSETS, ProblemKind.SCHEMA, ProblemKind.EXCEEDS_WINDOW


@dataclass(frozen=True)
class Diagnostics:
    """The result of `check`: counts of texts, triples and predicates, the upper bound on F1, and the problems."""

    texts: int
    triples: int
    predicates: int
    best_f1: float
    problems: list[Problem]

    @property
    def has_faults(self) -> bool:
        """Whether any label is skipped or has invalid offsets."""
        return any(problem.kind in _FAULTS for problem in self.problems)

    def summary(self, max_problems: int | None = None) -> str:
        """Format the diagnostics.

        Args:
            max_problems: The number of problems listed per kind; None lists all.

        Returns:
            The text that `kg2019 check` prints.
        """
        lines = [
            f"{self.texts:,} texts, {self.triples:,} triples, {self.predicates} predicates. "
            f"The best F1 that these labels allow is {self.best_f1:.4f}."
        ]
        for kind in ProblemKind:
            if problems := [problem for problem in self.problems if problem.kind is kind]:
                lines.append(f"{kind.value[0]}: {len(problems):,}. {kind.value[1]}")
                lines += [f"  {problem}" for problem in problems[:max_problems]]
                if omitted_count := len(problems) - len(problems[:max_problems]):
                    lines.append(f"  and {omitted_count:,} more, which `kg2019 check` lists.")
        return "\n".join(lines)


def diagnose_labels(
    rows: Sequence[tuple[Record, list[Example]]], schema: Schema, across_sentences: bool, problems: list[Problem]
) -> Diagnostics:
    """Extend the alignment `problems` with undecodable labels and rare predicates."""
    problems, gold_count, decodable_count, counts = list(problems), 0, 0, Counter[str]()
    for record, examples in rows:
        decodable, undecodable = set(), dict[tuple[str, str, str], str]()
        for example in examples:
            reasons = dict(_find_undecodable_triples(example, across_sentences))
            undecodable |= {triple.get_strings(example.text): reason for triple, reason in reasons.items()}
            decodable |= {triple.get_strings(example.text) for triple in example.triples if triple not in reasons}
        for strings in sorted(undecodable.keys() - decodable):
            problems.append(
                Problem(ProblemKind.UNREACHABLE, record.location, f"{format_triple(*strings)} {undecodable[strings]}")
            )
        label_count = len(set(map(get_triple_key, record.labels)))
        gold_count, decodable_count = gold_count + label_count, decodable_count + min(len(decodable), label_count)
        counts.update(predicate for _, predicate, _ in decodable)
    for predicate in schema:
        if counts[predicate] < _MIN_LABELS_PER_PREDICATE:
            detail = (
                f"{predicate} has {counts[predicate]} usable labels, and needs at least {_MIN_LABELS_PER_PREDICATE}"
            )
            problems.append(Problem(ProblemKind.RARE, None, detail))
    return Diagnostics(
        len(rows), gold_count, len(schema), 2 * decodable_count / max(gold_count + decodable_count, 1), problems
    )


def _find_undecodable_triples(example: Example, across_sentences: bool) -> Iterator[tuple[SpanTriple, str]]:
    if not across_sentences:
        for triple in find_cross_sentence_triples(example):
            yield triple, "crosses a sentence end, and too few labels do for the model to read across them"
    objects = defaultdict(list)
    for triple in example.triples:
        objects[triple.subject, triple.predicate].append(triple.object)
    subjects = find_truncated_spans(triple.subject for triple in example.triples)
    for triple in example.triples:
        for span, truncated in (
            (triple.subject, subjects),
            (triple.object, find_truncated_spans(objects[triple.subject, triple.predicate])),
        ):
            if span in truncated:
                inner = example.text[span[0] : truncated[span]]
                yield triple, f"is truncated to {inner[:30]!r}: of nested mentions, the decoder can reach only one"


def find_truncated_spans(spans: Iterable[Span]) -> dict[Span, int]:
    """Map each span that the nearest-end rule truncates to its decoded end."""
    ordered = sorted(set(spans))
    if all(left[1] <= right[0] for left, right in pairwise(ordered)):  # no overlap, the common case
        return {}
    starts, ends = np.array(ordered).T
    decoded_ends = find_nearest_ends(starts, np.sort(ends - 1), 0) + 1
    return {span: end for span, end in zip(ordered, decoded_ends.tolist(), strict=True) if end != span[1]}
