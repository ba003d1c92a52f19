"""Data types for predicted triples, labels, training examples and schemas."""

from dataclasses import dataclass
from typing import NamedTuple

from kg2019.errors import SourceLocation
from kg2019.text.entities import normalize_entity, normalize_newlines
from kg2019.text.normalization import fold_case
from kg2019.types import Span


@dataclass(frozen=True)
class Triple:
    """An extracted triple. Spans are `(start, end)` code point offsets into the input text; `score` is in [0, 1]."""

    subject: str
    predicate: str
    object: str
    subject_type: str
    object_type: str
    subject_span: Span
    object_span: Span
    score: float


class SpanTriple(NamedTuple):
    """A triple as spans of one text: the training target and the decoder output."""

    subject: Span
    predicate: str
    object: Span
    score: float = 1.0

    def get_strings(self, text: str) -> tuple[str, str, str]:
        return text[self.subject[0] : self.subject[1]], self.predicate, text[self.object[0] : self.object[1]]


class Example(NamedTuple):
    """One window of case-folded text, with its triples."""

    text: str
    triples: list[SpanTriple]
    sources: tuple[int, ...] = ()  # indices of its source row and of any row that supplied replacement entities


class Label(NamedTuple):
    """A triple read from a labelled file."""

    subject: str
    predicate: str
    object: str
    subject_type: str = ""
    object_type: str = ""
    subject_span: Span | None = None
    object_span: Span | None = None
    score: float = 1.0
    location: SourceLocation = SourceLocation("")
    offset_error: str = ""  # why the offsets are invalid, in formats that store offsets without strings

    def find_spans(self, text: str) -> list[Span | None]:
        """Return the subject and object spans: the stored offsets if they match, otherwise the first mentions."""
        spans: list[Span | None] = []
        for name, span in (self.subject, self.subject_span), (self.object, self.object_span):
            is_valid = span and span[0] >= 0 and text.startswith(name, span[0])
            start = span[0] if span and is_valid else fold_case(text).find(fold_case(name))
            spans.append((start, start + len(name)) if start >= 0 else None)
        return spans


class Record(NamedTuple):
    location: SourceLocation
    text: str
    labels: list[Label]
    is_single_triple: bool = False  # one triple per row: other rows may repeat the text
    source: str = ""  # the `source` field that `predict` writes


class EntityTypes(NamedTuple):
    subject_type: str
    object_type: str


type Schema = dict[str, EntityTypes]
type TripleKey = tuple[str, str, str]


def get_triple_key(triple: Label | Triple) -> TripleKey:
    """Return the key under which evaluation compares triples."""
    return _get_entity_key(triple.subject), triple.predicate, _get_entity_key(triple.object)


def _get_entity_key(name: str) -> str:
    return normalize_newlines(normalize_entity(name, is_key=True)).lower()
