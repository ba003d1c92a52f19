"""Data preparation shared by both systems: splitting, deduplication, the vocabulary and the run's fingerprints."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from random import Random
from typing import Any, NamedTuple

from kg2019.config.base import MAX_WINDOW, CommonSettings
from kg2019.errors import UserError
from kg2019.io.word2vec import read_word2vec
from kg2019.storage.fingerprints import compute_fingerprint
from kg2019.storage.model_directory import load_bundled_vectors
from kg2019.text.normalization import make_deduplication_key
from kg2019.text.vocabulary import Vocabulary, select_frequent_characters
from kg2019.training.fine_tuning import PretrainedCheckpoint
from kg2019.training.schedule import resolve_schedule
from kg2019.training.task import HasText, Task
from kg2019.types import PathLike

log = logging.getLogger(__name__)
_MAX_VALIDATION_ROWS = 1000
_MIN_TEXTS_FOR_VALIDATION = 50
_MIN_DEFAULT_WINDOW = 128
_MIN_WORD_COVERAGE = 0.7


class Split[R](NamedTuple):
    training: list[R]
    validation: list[R]
    is_held_out: bool  # False if most validation rows are also training rows


def assign_group_indices(records: Iterable[HasText], seed: int) -> list[int]:
    """Return each record's index in a seeded shuffle of the distinct deduplication keys.

    Near-duplicates share an index, so no split or fold separates them.
    """
    keys = [make_deduplication_key(record.text) for record in records]
    order = sorted(set(keys))
    Random(seed).shuffle(order)
    indices = {key: index for index, key in enumerate(order)}
    return [indices[key] for key in keys]


def split_records[R: HasText](
    records: list[R], dev: list[R] | None, seed: int, has_labels: Callable[[R], bool] = bool
) -> Split[R]:
    """Validate on `dev`, or else hold out some of `records`, stratified by `has_labels`.

    Near-duplicates of validation rows are removed from training. If there are too few records to hold any out, or if
    `dev` mostly repeats them, the result is marked as not held out.
    """
    validation = dev or []
    if dev is None:
        groups = assign_group_indices(records, seed)
        labelled = {group for group, record in zip(groups, records, strict=True) if has_labels(record)}
        if len(labelled) < _MIN_TEXTS_FOR_VALIDATION:
            log.warning("Too few rows to hold any out: scores below are on the training rows. Give --dev to validate.")
            return Split(records, sorted(records, key=has_labels, reverse=True)[:_MAX_VALIDATION_ROWS], False)
        strata = sorted(labelled), sorted(set(groups) - labelled)
        held_out = {group for stratum in strata for group in stratum[: _choose_validation_size(len(stratum))]}
        validation = [record for group, record in zip(groups, records, strict=True) if group in held_out]
        return Split([x for group, x in zip(groups, records, strict=True) if group not in held_out], validation, True)
    validation_keys = get_deduplication_keys(validation)
    training = [record for record in records if make_deduplication_key(record.text) not in validation_keys]
    overlap = len(records) - len(training)
    if overlap and 2 * overlap >= min(len(validation), sum(map(has_labels, records))):
        log.warning("%d training rows are also in --dev: scores below are not validation scores.", overlap)
        return Split(records, validation, False)
    if overlap:
        log.warning("%d training rows are also in --dev, and are not trained on.", overlap)
    return Split(training, validation, True)


def _choose_validation_size(text_count: int) -> int:
    """Return 10% of `text_count`, but up to 20% to reach 20 texts, and at most `_MAX_VALIDATION_ROWS`."""
    return min(max(text_count // 10, min(text_count // 5, 20)), _MAX_VALIDATION_ROWS)


def get_deduplication_keys(records: Iterable[HasText]) -> set[str]:
    return {make_deduplication_key(record.text) for record in records}


def drop_duplicates[R: HasText](records: Iterable[R], excluded_keys: Iterable[str]) -> Iterator[R]:
    """Yield the first record of each deduplication key that is not in `excluded_keys`."""
    seen = set(excluded_keys)
    for record in records:
        if (key := make_deduplication_key(record.text)) not in seen:
            seen.add(key)
            yield record


def choose_window_size(texts: Iterable[str]) -> int:
    """Return the longest text's length plus 1, for an appended full stop, within the supported range."""
    return min(max(_MIN_DEFAULT_WINDOW, max(map(len, texts)) + 1), MAX_WINDOW)


def build_vocabulary(
    texts: Iterable[str],
    settings: CommonSettings,
    vectors_path: PathLike | None,
    pretrained: PretrainedCheckpoint | None,
) -> Vocabulary:
    """Build the vocabulary of `texts`, extending that of `pretrained`.

    Word vectors come from `vectors_path`, or else from `pretrained`, or else from the package.
    """
    if vectors_path and not settings.word_vectors:
        raise UserError("--vectors was given, but word_vectors is off. Omit --vectors, or set word_vectors=true.")
    vectors = None
    if settings.word_vectors:
        vectors = (
            read_word2vec(vectors_path)
            if vectors_path
            else (pretrained and pretrained.vectors) or load_bundled_vectors()
        )
    characters = select_frequent_characters(texts, settings.min_char_count)
    return Vocabulary(
        pretrained.extend_characters(characters) if pretrained else characters, vectors, settings.segmenter
    )


def log_word_coverage(vocabulary: Vocabulary, examples: Sequence[HasText]) -> None:
    """Log the fraction of words that have a vector, measured on at most 5,000 of `examples`."""
    if vocabulary.vectors:
        coverage = vocabulary.measure_word_coverage(example.text for example in examples[:: len(examples) // 5000 + 1])
        message = f"The word vectors cover {coverage:.0%} of the training words."
        if coverage >= _MIN_WORD_COVERAGE:
            log.info("%s", message)
        else:
            log.warning("%s They were probably built with a segmenter other than %s.", message, vocabulary.segmenter)


def compute_run_fingerprints(
    settings: Any, data: Any, vocabulary: Vocabulary, pretrained: PretrainedCheckpoint | None
) -> dict[str, str]:
    """Return the fingerprints that a resumed run must match, causes before their effects."""
    parts = {
        "starting model": pretrained.weights if pretrained else b"",
        "settings": settings,
        "data": data,
        "word vectors": vocabulary.vectors.stored if vocabulary.vectors else b"",
    }
    return {name: compute_fingerprint(value) for name, value in parts.items()}


def schedule_task[T: Task[Any, Any]](task: T, extra_examples: Iterable[Any] = ()) -> T:
    """Append `extra_examples`, and fill the settings that depend on the example count."""
    examples = [*task.examples, *extra_examples]
    return replace(task, examples=examples, settings=resolve_schedule(task.settings, len(examples)))
