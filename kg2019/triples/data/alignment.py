"""Aligns labels to spans of their text, and reports each label that cannot be trained on."""

import re
from bisect import bisect_right
from collections.abc import Hashable, Iterable, Iterator
from enum import Enum
from typing import NamedTuple

from kg2019.errors import SourceLocation
from kg2019.io.sources import check_labelled_length
from kg2019.text.entities import find_starts, normalize_entity
from kg2019.text.normalization import fold_case
from kg2019.text.windows import find_sentence_ends, split_into_windows
from kg2019.triples.rules import drop_albums_as_songs
from kg2019.triples.types import Example, Label, Record, Schema, SpanTriple
from kg2019.types import Span

_TITLE = re.compile("《([^《》]+)》")
# A position inside a number or a Latin word.
_INSIDE_TOKEN = re.compile(r"(?<=\d)[.,]?\d|(?<=\d[.,])\d|(?<=[a-z])[a-z]")


class ProblemKind(Enum):
    """A category of label problem. Its value is (heading, remedy)."""

    MISSING = "Labels that are not in their text", "They are skipped. Copy each entity exactly as the text has it."
    OFFSETS = "Invalid offsets", "Count in code points from 0, or omit the offsets."
    SCHEMA = "Predicates outside the schema", "They are skipped. Correct their spelling, or add them to the schema."
    EXCEEDS_WINDOW = "Labels that exceed the window", "They are skipped. Label a nearer mention, or a shorter entity."
    UNREACHABLE = "Labels that the decoder cannot reach", "Relabel them, or accept that they will be missed."
    DUPLICATE = "Duplicates", "Rows with one text are merged. Delete the copies, or check that they agree."
    RARE = "Predicates too rare to learn", "Label more of each, merge them, or drop them."


class Problem(NamedTuple):
    kind: ProblemKind
    location: SourceLocation | None
    detail: str

    def __str__(self) -> str:
        return f"{self.location}: {self.detail}." if self.location else f"{self.detail}."


class _Entity(NamedTuple):
    name: str  # case-folded and trimmed
    start: int | None  # the annotated offset, if any


def merge_duplicate_records(records: Iterable[Record], problems: list[Problem]) -> list[Record]:
    """Merge records by stripped text. Unmerged, each row's triples would be false negatives of the other rows."""
    by_text: dict[str, Record] = {}
    label_keys: dict[str, set[Hashable]] = {}  # only of repeated texts
    for record in records:
        check_labelled_length(record.location, record.text)
        if (first := by_text.get(text := fold_case(record.text.strip()))) is None:
            by_text[text] = record._replace(labels=list(record.labels))
            continue
        if text not in label_keys:
            label_keys[text] = {key for label in first.labels for key in (label[:3], _get_mention_key(label))}
        labels = _shift_labels(record.labels, _get_indent(first.text) - _get_indent(record.text))
        new_labels = [label for label in labels if _get_mention_key(label) not in label_keys[text]]
        if not (record.is_single_triple and (new_labels or not record.labels)):
            problems.append(Problem(ProblemKind.DUPLICATE, record.location, f"it repeats {first.location}"))
        first.labels.extend(new_labels)
        label_keys[text].update(key for label in new_labels for key in (label[:3], _get_mention_key(label)))
    return list(by_text.values())


def _get_indent(text: str) -> int:
    return len(text) - len(text.lstrip())


def _shift_labels(labels: list[Label], offset: int) -> list[Label]:
    def shift_span(span: Span | None) -> Span | None:
        return span and (span[0] + offset, span[1] + offset)

    return [x._replace(subject_span=shift_span(x.subject_span), object_span=shift_span(x.object_span)) for x in labels]


def _get_mention_key(label: Label) -> Hashable:
    """The same triple at other offsets is another label."""
    return (label[:3], label.subject_span, label.object_span) if label.subject_span or label.object_span else label[:3]


def build_examples(
    record: Record, row_index: int, schema: Schema, window: int, problems: list[Problem], first_mention: bool = False
) -> list[Example]:
    """Split `record` into windows and align its labels, appending to `problems` those that cannot be aligned.

    An entity with no offset takes its first standalone mention in a window, or with `first_mention` its first mention.
    """
    text = fold_case(record.text)
    labels = {key: label for label in record.labels if (key := _validate_label(text, label, schema, problems))}
    names = set() if first_mention else {entity.name for key in labels for entity in (key[0], key[2])}
    unaligned, examples = dict(labels), []
    for start, end, _, _ in split_into_windows(text, window, across_sentences=True):
        triples, window_text = list[SpanTriple](), text[start:end]
        for key, label in labels.items():
            if (subject := _find_span(key[0], window_text, start, names)) and (
                object_ := _find_span(key[2], window_text, start, names)
            ):
                triples.append(SpanTriple(subject, key[1], object_, min(max(label.score, 0.0), 1.0)))
                unaligned.pop(key, None)
        examples.append(Example(window_text, triples, (row_index,)))
    for label in unaligned.values():
        detail = f"{format_triple(*label[:3])} does not fit in a window of {window} characters"
        problems.append(Problem(ProblemKind.EXCEEDS_WINDOW, label.location, detail))
    # A row whose labels were all skipped must not become a negative example.
    return examples if not record.labels or any(example.triples for example in examples) else []


def format_triple(subject: str, predicate: str, object_: str) -> str:
    return f"({subject[:30]}, {predicate}, {object_[:30]})"


def find_cross_sentence_triples(example: Example) -> list[SpanTriple]:
    """Return the triples whose subject and object are in different sentences."""
    if not (ends := find_sentence_ends(example.text)):
        return []
    boundaries = ((triple, sorted(triple.subject + triple.object)) for triple in example.triples)
    return [
        triple for triple, (first, *_, end) in boundaries if bisect_right(ends, first) != bisect_right(ends, end - 1)
    ]


def apply_ske_label_rules(example: Example) -> Example:
    """Expand a unique subject inside a 《title》 to the whole title, and drop song triples of albums."""
    text, titles = example.text, [match.span(1) for match in _TITLE.finditer(example.text)]

    def expand_subject(subject: Span) -> Span:
        if text.count(text[subject[0] : subject[1]]) > 1:
            return subject
        return next((title for title in titles if title[0] <= subject[0] and subject[1] <= title[1]), subject)

    triples = [triple._replace(subject=expand_subject(triple.subject)) for triple in example.triples]
    return example._replace(triples=drop_albums_as_songs(text, triples))


def _validate_label(
    text: str, label: Label, schema: Schema, problems: list[Problem]
) -> tuple[_Entity, str, _Entity] | None:
    if label.offset_error:
        problems.append(Problem(ProblemKind.OFFSETS, label.location, f"{label.offset_error}; the label is skipped"))
    elif not label.predicate:
        detail = f"the relation from {label.subject[:30]!r} to {label.object[:30]!r} has no label (predicate)"
        problems.append(Problem(ProblemKind.SCHEMA, label.location, detail))
    elif label.predicate not in schema:
        detail = f"the predicate {label.predicate[:60]!r} is not in the schema"
        problems.append(Problem(ProblemKind.SCHEMA, label.location, detail))
    elif (subject := _validate_entity(text, "subject", label.subject, label.subject_span, label, problems)) and (
        object_ := _validate_entity(text, "object", label.object, label.object_span, label, problems)
    ):
        return subject, label.predicate, object_
    return None


def _validate_entity(
    text: str, role: str, label_text: str, span: Span | None, label: Label, problems: list[Problem]
) -> _Entity | None:
    name = normalize_entity(fold_case(label_text))
    if span and name and 0 <= span[0] <= span[1] <= len(text):
        start, end = span
        if 0 <= end - start - len(name) + 1 <= 1 and text.startswith(name, start):  # the end may be inclusive
            return _Entity(name, start)
        if normalize_entity(text[start:end]) == name:
            return _Entity(name, text.find(name, start, end))
    if not name or name not in text:
        detail = f"the {role} {label_text[:60]!r} is not in the text"
        problems.append(Problem(ProblemKind.MISSING, label.location, detail))
        return None
    if span:
        detail = f"the {role} {label_text[:60]!r} is not at {list(span)}; the offsets are ignored"
        problems.append(Problem(ProblemKind.OFFSETS, label.location, detail))
    return _Entity(name, None)


def _find_span(entity: _Entity, window_text: str, window_start: int, names: set[str]) -> Span | None:
    """Return the span of `entity` within a window. `names` are the row's entities; if empty, take the first mention."""
    name, start = entity
    if start is not None:
        start -= window_start
    elif (start := window_text.find(name)) >= 0 and names and window_text.find(name, start + 1) >= 0:
        start = next(_find_standalone_starts(name, window_text, names), start)
    return (start, start + len(name)) if 0 <= start <= len(window_text) - len(name) else None


def _find_standalone_starts(name: str, text: str, names: set[str]) -> Iterator[int]:
    """Yield the starts of the mentions that are not part of a longer entity, number or Latin word."""
    enclosing = [(x, offset) for x in names if name in x and x != name for offset in find_starts(name, x)]
    for start in find_starts(name, text):
        is_nested = any(offset <= start and text.startswith(other, start - offset) for other, offset in enclosing)
        if not (is_nested or _INSIDE_TOKEN.match(text, start) or _INSIDE_TOKEN.match(text, start + len(name))):
            yield start
