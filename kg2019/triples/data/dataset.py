"""Builds a training dataset from labelled files: examples, validation rows, the schema and label diagnostics."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import batched, chain

from kg2019.config.base import MAX_WINDOW
from kg2019.errors import RowError, UserError
from kg2019.io.sources import Source, is_empty_source
from kg2019.storage.fingerprints import compute_fingerprint
from kg2019.text.normalization import make_deduplication_key
from kg2019.training.preparation import (
    assign_group_indices,
    choose_window_size,
    drop_duplicates,
    get_deduplication_keys,
    split_records,
)
from kg2019.triples.data.alignment import (
    Problem,
    ProblemKind,
    apply_ske_label_rules,
    build_examples,
    find_cross_sentence_triples,
    merge_duplicate_records,
)
from kg2019.triples.data.diagnostics import Diagnostics, diagnose_labels
from kg2019.triples.data.formats import read_records
from kg2019.triples.data.normalization import normalize_record
from kg2019.triples.data.schema import infer_schema, read_schema
from kg2019.triples.data.soft_labels import NO_SOURCE_ROW, convert_to_record, harden_labels, read_soft_labels
from kg2019.triples.rules import SKE_PREDICATES
from kg2019.triples.settings import Settings
from kg2019.triples.types import Example, Record, Schema
from kg2019.types import PathLike

log = logging.getLogger(__name__)
_MAX_PROBLEMS_LOGGED = 5
_MAX_SAMPLE_SIZE = 20_000
_MIN_NEGATIVE_FRACTION = 0.05  # of the examples; below it, negative_rate defaults to _DEFAULT_NEGATIVE_RATE
_DEFAULT_NEGATIVE_RATE = 0.2
_MAX_CROSS_SENTENCE_FRACTION = 0.05  # of the triples; above it, across_sentences defaults to true
_MIN_DENSE_SUBJECT_COUNT = 2  # the mean per labelled example; from it up, subjects_per_row defaults to 4


@dataclass(frozen=True)
class Dataset:
    records: dict[int, Record]  # training rows by row index
    group_indices: list[int]  # by row index; shared by near-duplicate rows, and stored in Example.sources
    examples: list[Example]
    soft_examples: list[Example]  # from --pseudo-labels
    validation: list[Record]
    is_held_out: bool
    diagnostics: Diagnostics
    schema: Schema
    settings: Settings

    @cached_property
    def fingerprint(self) -> str:
        validation = [(record.text, [label[:3] for label in record.labels]) for record in self.validation]
        chunks = batched(chain(self.examples, self.soft_examples), 10_000, strict=False)
        return compute_fingerprint([list(map(compute_fingerprint, chunks)), validation, list(self.schema.items())])

    def build_examples(self, record: Record, group_index: int = NO_SOURCE_ROW) -> list[Example]:
        examples = _align_record(record, group_index, self.schema, self.settings, [])
        return _apply_label_rules(examples, self.settings)


def check(data: Source, schema: PathLike | None = None, column: str | None = None) -> Diagnostics:
    """Diagnose labelled rows as training with the default settings would.

    Args:
        data: A file or directory of labelled rows, several of them, or the rows themselves.
        schema: A schema file. Defaults to the predicates of `data`.
        column: The field that holds the text. By default it is detected.

    Returns:
        Counts, the best attainable F1, and every label problem.
    """
    return _read_dataset(read_records(data, column=column), schema, Settings()).diagnostics


def prepare_dataset(
    data: Source,
    dev: Source | None,
    schema: PathLike | None,
    settings: Settings,
    negatives: Source | None = None,
    folds: int = 1,
    pseudo_labels: Source | None = None,
) -> Dataset:
    """Read, align and split `data`. With `folds` > 1 no row is held out here, since each fold holds out its own."""
    dev_records = None if dev is None else list(read_records(dev))
    if dev_records is not None and not any(record.labels for record in dev_records):
        raise UserError("The validation data has no labels. Add labelled rows, or omit --dev.")
    dataset = _read_dataset(read_records(data), schema, settings, negatives, pseudo_labels)
    diagnostics = dataset.diagnostics
    if diagnostics.triples:
        if not any(example.triples for example in dataset.examples):
            raise UserError(f"No label can be trained on. The first: {diagnostics.problems[0]} Correct the labels.")
        level = logging.WARNING if diagnostics.has_faults else logging.INFO
        log.log(level, "%s", diagnostics.summary(_MAX_PROBLEMS_LOGGED))
    elif not any(example.triples for example in dataset.soft_examples):
        raise UserError("--pseudo-labels holds no triple that can be trained on. Give labelled rows as TRAIN too.")
    return dataset if dev is None and folds > 1 else _hold_out_validation(dataset, dev_records)


def _hold_out_validation(dataset: Dataset, dev_records: list[Record] | None) -> Dataset:
    candidates = list(dataset.records.values())
    if dev_records is None and not dataset.diagnostics.triples:
        log.warning("There are no gold labels: scores below measure agreement with --pseudo-labels. Give --dev too.")
        sample = dataset.soft_examples[:: len(dataset.soft_examples) // _MAX_SAMPLE_SIZE + 1]
        candidates += drop_duplicates(map(convert_to_record, sample), ())
    split = split_records(candidates, dev_records, dataset.settings.seed, lambda record: bool(record.labels))
    training_texts = {record.text for record in split.training}
    records = {index: record for index, record in dataset.records.items() if record.text in training_texts}
    groups = {dataset.group_indices[index] for index in records}
    excluded = split.validation if split.is_held_out else []
    excluded_keys = get_deduplication_keys(chain(excluded, map(normalize_record, excluded)))
    return replace(
        dataset,
        records=records,
        examples=[example for example in dataset.examples if example.sources[0] in groups],
        soft_examples=[x for x in dataset.soft_examples if make_deduplication_key(x.text) not in excluded_keys],
        validation=split.validation,
        is_held_out=split.is_held_out,
    )


def _read_dataset(
    gold_records: Iterable[Record],
    schema_path: PathLike | None,
    settings: Settings,
    negatives: Source | None = None,
    pseudo_labels: Source | None = None,
) -> Dataset:
    problems: list[Problem] = []
    records = merge_duplicate_records(gold_records, problems)
    if pseudo_labels is None and not any(record.labels for record in records):
        raise UserError('The data has no labels. Give rows whose "spo_list" holds triples.')
    schema = infer_schema(records, read_schema(schema_path) if schema_path else None)
    soft_examples: list[Example] = []
    if pseudo_labels is not None:
        soft_examples, schema = read_soft_labels(pseudo_labels, schema, bool(schema_path), settings)
    texts = chain((record.text for record in records if record.labels), (example.text for example in soft_examples))
    settings = settings.fill_defaults(window=choose_window_size(texts))
    if negatives is not None and not is_empty_source(negatives):
        records = merge_duplicate_records(chain(records, _read_negatives(negatives)), [])
    groups = assign_group_indices(records, settings.seed)
    rows = [
        (record, _align_record(record, group, schema, settings, problems))
        for record, group in zip(records, groups, strict=True)
    ]

    examples = [example for _, row_examples in rows for example in row_examples]
    settings = _fill_data_defaults(settings, examples + soft_examples, schema)
    diagnostics = diagnose_labels(rows, schema, bool(settings.across_sentences), problems)
    if soft_examples:  # these also count towards a predicate's frequency
        diagnostics = replace(diagnostics, problems=[x for x in diagnostics.problems if x.kind is not ProblemKind.RARE])
    examples = _apply_label_rules(examples, settings)
    return Dataset(dict(enumerate(records)), groups, examples, soft_examples, [], False, diagnostics, schema, settings)


def _align_record(
    record: Record, group_index: int, schema: Schema, settings: Settings, problems: list[Problem]
) -> list[Example]:
    if any(label.score != 1 for label in record.labels):  # gold labels are hard labels, even in `predict`'s format
        record = record._replace(labels=[label._replace(score=1.0) for label in record.labels])
    record = normalize_record(record) if settings.normalize else record
    return build_examples(record, group_index, schema, settings.window or MAX_WINDOW, problems, settings.first_mention)


def _fill_data_defaults(settings: Settings, examples: list[Example], schema: Schema) -> Settings:
    sample = list(map(harden_labels, examples[:: len(examples) // _MAX_SAMPLE_SIZE + 1]))
    crossing_count = sum(len(find_cross_sentence_triples(example)) for example in sample if example.triples)
    across = crossing_count > _MAX_CROSS_SENTENCE_FRACTION * sum(len(example.triples) for example in sample)
    has_negatives = sum(not example.triples for example in sample) >= _MIN_NEGATIVE_FRACTION * len(sample)
    subject_counts = [len({triple.subject for triple in example.triples}) for example in sample if example.triples]
    is_dense = sum(subject_counts) >= _MIN_DENSE_SUBJECT_COUNT * len(subject_counts)
    return settings.fill_defaults(
        subjects_per_row=4 if is_dense else 1,
        ske_rules=schema.keys() <= SKE_PREDICATES,
        across_sentences=across,
        negative_rate=0.0 if has_negatives else _DEFAULT_NEGATIVE_RATE,
    )


def _read_negatives(source: Source) -> Iterator[Record]:
    for record in read_records(source, needs_labels=False):
        if record.labels:
            raise RowError(record.location, "a negative has a triple. Move the row to the training data.")
        yield record


def _apply_label_rules(examples: Iterable[Example], settings: Settings) -> list[Example]:
    has_rules = settings.ske_rules and settings.rule_set == "original"
    return list(map(apply_ske_label_rules, examples) if has_rules else examples)
