"""Text normalization of labelled records."""

from kg2019.text.normalization import normalize_mention, normalize_text
from kg2019.text.offsets import MappedText
from kg2019.triples.types import Label, Record
from kg2019.types import Span


def normalize_record(record: Record) -> Record:
    """Return `record` with its text, label strings and label offsets as a model with `normalize` reads them."""
    text = normalize_text(record.text)
    if text.text == record.text:
        return record
    return record._replace(text=text.text, labels=[_normalize_label(text, label) for label in record.labels])


def _normalize_label(text: MappedText, label: Label) -> Label:
    subject, subject_span = _normalize_entity(text, label.subject, label.subject_span)
    object_, object_span = _normalize_entity(text, label.object, label.object_span)
    return label._replace(subject=subject, object=object_, subject_span=subject_span, object_span=object_span)


def _normalize_entity(text: MappedText, name: str, span: Span | None) -> tuple[str, Span | None]:
    """A `span` that does not match `name` is returned unchanged, so that alignment reports it."""
    if span is None or span[0] < 0 or text.original[span[0] : span[1]].strip().lower() != name.strip().lower():
        return normalize_mention(text, name), span
    start, end = text.from_original(span)
    return text.text[start:end], (start, end)
