"""Examples from unlabelled text, and their pseudo-labels from an ensemble of teachers."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from kg2019.config.base import MAX_WINDOW
from kg2019.errors import UserError
from kg2019.io.sources import Source
from kg2019.text.normalization import prepare_text
from kg2019.text.windows import split_into_windows
from kg2019.training.preparation import drop_duplicates, get_deduplication_keys
from kg2019.triples.data.dataset import Dataset
from kg2019.triples.data.formats import read_records
from kg2019.triples.data.soft_labels import NO_SOURCE_ROW
from kg2019.triples.inference.extractor import Extractor
from kg2019.triples.types import Example, Record, Schema, SpanTriple

_MIN_PSEUDO_LABEL_SCORE = 0.3  # below the decoding threshold, so that uncertain triples become soft labels


def read_unlabelled_examples(source: Source, dataset: Dataset) -> list[Example]:
    """Read the windows of `source` that are not training or validation texts. Labels are kept as partial labels."""
    known_keys = get_deduplication_keys(chain(dataset.records.values(), dataset.soft_examples, dataset.validation))
    records = drop_duplicates(read_records(source, needs_labels=False), known_keys)
    return list(drop_duplicates((example for row in records for example in _build_windows(row, dataset)), known_keys))


def _build_windows(record: Record, dataset: Dataset) -> list[Example]:
    if record.labels and (examples := dataset.build_examples(record)):
        return examples
    settings = dataset.settings
    text = prepare_text(record.text, settings.normalize).text
    windows = split_into_windows(text, settings.window or MAX_WINDOW, bool(settings.across_sentences))
    return [Example(text[window.start : window.end], [], (NO_SOURCE_ROW,)) for window in windows]


def check_teachers(teacher_paths: Sequence[Path], schema: Schema) -> None:
    """Require the teachers' predicates to equal `schema`'s: pseudo-labels are negatives for any that they lack."""
    if differing := Extractor.load(teacher_paths).schema.keys() ^ schema.keys():
        raise UserError(
            f"The teachers' predicates differ from the data's: only one side has {min(differing)!r}. "
            "Give teachers that were trained on this schema, or omit --teacher."
        )


def add_pseudo_labels(teacher_paths: Sequence[Path], examples: Sequence[Example]) -> list[Example]:
    extractor = Extractor.load(teacher_paths, threshold=_MIN_PSEUDO_LABEL_SCORE)
    result = []
    for example, triples in zip(examples, extractor.extract_many([x.text for x in examples]), strict=True):
        gold = {triple.get_strings(example.text) for triple in example.triples}
        # A triple's score is the geometric mean of its subject's and object's probabilities.
        predicted = (SpanTriple(x.subject_span, x.predicate, x.object_span, x.score**2) for x in triples)
        added = [triple for triple in predicted if triple.get_strings(example.text) not in gold]
        result.append(example._replace(triples=example.triples + added))
    return result
