"""Reads a teacher's predictions (`--pseudo-labels`) as examples whose scores are soft labels."""

import logging
from collections import Counter

from kg2019.config.base import MAX_WINDOW
from kg2019.errors import RowError, SourceLocation, UserError
from kg2019.io.sources import Row, Source, check_labelled_length, read_rows
from kg2019.text.normalization import prepare_text
from kg2019.triples.data.alignment import Problem, ProblemKind, build_examples
from kg2019.triples.data.formats import read_records
from kg2019.triples.data.normalization import normalize_record
from kg2019.triples.data.schema import infer_schema
from kg2019.triples.settings import Settings
from kg2019.triples.types import Example, Label, Record, Schema, SpanTriple

log = logging.getLogger(__name__)
NO_SOURCE_ROW = -1
_MIN_POSITIVE_SCORE = 0.5


def read_soft_labels(
    source: Source, schema: Schema, is_schema_fixed: bool, settings: Settings
) -> tuple[list[Example], Schema]:
    """Return the examples of `source`, and `schema` extended with their predicates unless `is_schema_fixed`.

    Repeated rows stay repeated, and no label rule applies. Only examples are kept, since there may be millions of rows.
    """
    examples: list[Example] = []
    problem_counts, first_problems = Counter[ProblemKind](), dict[ProblemKind, Problem]()
    seen_predicates: dict[str, str] = {}  # maps to one shared string per predicate
    window = settings.window or MAX_WINDOW
    for row in read_rows(source):
        if example := _convert_exact_row(row, seen_predicates, window, settings.normalize):
            examples.append(example)
            continue
        record, problems = _parse_row(row), list[Problem]()
        if not all(label.predicate in seen_predicates for label in record.labels):
            schema = infer_schema([record], schema if is_schema_fixed else schema | infer_schema([record]) | schema)
            seen_predicates |= {x.predicate: x.predicate for x in record.labels if x.predicate in schema}
        record = normalize_record(record) if settings.normalize else record
        examples += build_examples(record, NO_SOURCE_ROW, schema, window, problems, settings.first_mention)
        for problem in problems:
            problem_counts[problem.kind] += 1
            first_problems.setdefault(problem.kind, problem._replace(location=row.location))
    for kind, problem in first_problems.items():
        log.warning("--pseudo-labels: %s: %s. The first: %s", kind.value[0], f"{problem_counts[kind]:,}", problem)
    if not examples:
        raise UserError("--pseudo-labels holds no usable row. Give the output of `kg2019 predict`, or omit it.")
    return examples, schema


def _convert_exact_row(row: Row, predicates: dict[str, str], window: int, normalize: bool) -> Example | None:
    """The fast path, for a row that fits one window and whose spans need no alignment. Otherwise return None."""
    mapped = prepare_text(text := row.text, normalize)
    if not 0 < len(mapped.text.strip()) == len(mapped.text) <= window:
        return None
    triples = []
    try:
        for spo in row.fields["spo_list"]:
            (a, b), (c, d), score = spo["subject_span"], spo["object_span"], spo.get("score", 1.0)
            if text[a:b] != spo["subject"] or text[c:d] != spo["object"] or a < 0 or c < 0:
                return None
            if mapped.passes:
                (a, b), (c, d) = mapped.from_original((a, b)), mapped.from_original((c, d))
            if not (a < b <= len(mapped.text) and c < d <= len(mapped.text) and 0 <= score <= 1):
                return None
            triples.append(SpanTriple((a, b), predicates[spo["predicate"]], (c, d), score))
    except KeyError, TypeError, ValueError:
        return None
    return Example(mapped.text, triples, (NO_SOURCE_ROW,)) if isinstance(row.fields["spo_list"], list) else None


def _parse_row(row: Row) -> Record:
    check_labelled_length(row.location, row.text)
    if not isinstance(triples := row.fields.get("spo_list"), list | tuple):
        raise RowError(row.location, 'no list under "spo_list". Write --pseudo-labels as `kg2019 predict` does.')
    try:
        (record,) = read_records([{"text": row.text, "spo_list": triples}])
    except RowError as error:
        raise RowError(row.location, error.problem) from None
    if invalid_scores := [label.score for label in record.labels if not 0 <= label.score <= 1]:
        raise RowError(row.location, f'a triple\'s "score" is {invalid_scores[0]}. Write a probability in [0, 1].')
    return record


def harden_labels(example: Example) -> Example:
    """Keep the triples whose score is at least `_MIN_POSITIVE_SCORE`."""
    return example._replace(triples=[triple for triple in example.triples if triple.score >= _MIN_POSITIVE_SCORE])


def convert_to_record(example: Example) -> Record:
    labels = [Label(*triple.get_strings(example.text)) for triple in harden_labels(example).triples]
    return Record(SourceLocation("--pseudo-labels"), example.text, labels)
