"""Formats whose offsets are token indices: SpERT, and OpenNRE with `token`."""

from typing import Any

from kg2019.errors import SourceLocation
from kg2019.triples.data.formats.fields import parse_offset
from kg2019.triples.data.formats.standoff import Entity, build_relation
from kg2019.triples.types import Label
from kg2019.types import Span


def join_tokens(tokens: list[str]) -> tuple[str, list[Span]]:
    """Return the text and each token's span. Only Latin words, not single characters, are separated by spaces."""
    pieces, spans, end, previous = [], [], 0, ""
    for token in tokens:
        pair = previous[-1:] + token[:1]
        is_spaced = len(pair) == 2 and pair.isascii() and pair.isalnum() and len(previous + token) > 2
        start, previous = end + is_spaced, token
        pieces.append(" " * is_spaced + token)
        spans.append((start, end := start + len(token)))
    return "".join(pieces), spans


def convert_token_span(span: Span, token_spans: list[Span]) -> Span:
    """Convert token indices to character offsets. An invalid span becomes (-1, -1), which alignment reports."""
    start, end = span
    return (token_spans[start][0], token_spans[end - 1][1]) if 0 <= start < end <= len(token_spans) else (-1, -1)


def convert_label(label: Label, text: str, token_spans: list[Span]) -> Label:
    """Convert the token offsets of `label`, and its space-separated names, if the row has tokens."""
    changes: dict[str, Any] = {}
    for role, name, span in ("subject", label.subject, label.subject_span), ("object", label.object, label.object_span):
        if span and token_spans:
            start, end = changes[f"{role}_span"] = convert_token_span(span, token_spans)
            if text[start:end].replace(" ", "") == name.replace(" ", ""):
                changes[role] = text[start:end]
    return label._replace(**changes) if changes else label


def is_spert_relation(relation: dict[str, Any]) -> bool:
    """A SpERT relation has a `type`, and refers to its entities by their list indices."""
    return "type" in relation and all(str(relation.get(x)).removesuffix(".0").isdecimal() for x in ("head", "tail"))


def parse_spert_labels(
    location: SourceLocation, text: str, token_spans: list[Span], entities: list[Any], relations: list[Any]
) -> list[Label]:
    entities_by_index = {}
    for index, entity in enumerate(entities):
        indices = parse_offset(location, entity["start"]), parse_offset(location, entity["end"])
        start, end = convert_token_span(indices, token_spans)
        offset_error = f"the token indices {list(indices)} are out of range" if start < 0 else ""
        entities_by_index[index] = Entity(text[start:end], str(entity.get("type") or ""), (start, end), offset_error)
    triples = ((parse_offset(location, x["head"]), x["type"], parse_offset(location, x["tail"])) for x in relations)
    return [build_relation(location, entities_by_index, *triple) for triple in triples]
