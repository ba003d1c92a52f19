"""Builds recognizer examples from labelled rows, and reports each label that cannot be trained on."""

import logging
from collections.abc import Iterator, Sequence

from kg2019.core_entity.pipeline import Method
from kg2019.core_entity.types import Example, Record, read_records
from kg2019.errors import UserError
from kg2019.io.sources import Source, check_labelled_length
from kg2019.text.normalization import fold_case, normalize_mention, normalize_text
from kg2019.types import Span

log = logging.getLogger(__name__)
_MAX_PROBLEMS_LOGGED = 10


def read_usable_records(data: Source) -> tuple[list[Record], list[str]]:
    """Return the rows whose text contains one of their entities, and a message for each unusable label."""
    records, problems = [], []
    for record in read_records(data):
        check_labelled_length(record.location, record.text)
        present = [name for name in record.entities if fold_case(name) in fold_case(record.text)]
        problems += [f"{record.location}: {x[:60]!r} is not in the text." for x in record.entities if x not in present]
        if not record.entities:
            problems.append(f"{record.location}: the row has no core entity.")
        if present:
            records.append(record._replace(entities=present))
    if not records:
        first = f" The first: {problems[0]}" if problems else ""
        raise UserError(f"No label can be trained on.{first} Give rows whose entity occurs in their text.")
    if problems:
        listing = "".join(f"\n  {problem}" for problem in problems[:_MAX_PROBLEMS_LOGGED])
        log.warning("%d labels are skipped; the model's label-problems.txt will list them:%s", len(problems), listing)
    return records, problems


def build_examples(
    text: str, entities: Sequence[str], method: Method, weight: float = 1.0, normalize: bool = False
) -> Iterator[Example]:
    """Yield each window that mentions one of `entities`, labelled with the first of them that it contains."""
    if normalize:
        normalized = normalize_text(text)
        text, entities = normalized.text, [name for x in entities if (name := normalize_mention(normalized, x))]
    folded = fold_case(text)
    for window in method.split_text(folded):
        window_text = folded[window.start : window.end]
        if mentions := next(filter(None, (_find_mentions(window_text, fold_case(name)) for name in entities)), None):
            yield Example(window_text, mentions, weight)


def _find_mentions(text: str, name: str) -> list[Span]:
    spans, end = [], 0
    while (start := text.find(name, end)) >= 0:
        spans.append((start, end := start + len(name)))
    return spans
