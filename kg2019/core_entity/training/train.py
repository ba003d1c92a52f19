"""The entry point of recognizer training: from labelled files to a model directory."""

import logging
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from kg2019.core_entity.dataset import build_examples, read_usable_records
from kg2019.core_entity.pipeline import Method, create_method
from kg2019.core_entity.recognizer import CoreEntityRecognizer
from kg2019.core_entity.settings import PRESETS, CoreSettings
from kg2019.core_entity.training.self_training import train_rounds
from kg2019.core_entity.training.task import CoreTask
from kg2019.core_entity.types import Example, read_records
from kg2019.core_entity.words import cut
from kg2019.errors import UserError
from kg2019.io.serialization import encode_utf8
from kg2019.io.sources import Source, is_empty_source, read_rows
from kg2019.storage.fingerprints import compute_fingerprint
from kg2019.storage.run_directory import RunDirectory, open_run_directory
from kg2019.text.normalization import prepare_text
from kg2019.training.distillation import train_student
from kg2019.training.driver import train_task
from kg2019.training.fine_tuning import PretrainedCheckpoint, load_settings
from kg2019.training.preparation import (
    build_vocabulary,
    choose_window_size,
    compute_run_fingerprints,
    drop_duplicates,
    get_deduplication_keys,
    schedule_task,
    split_records,
)
from kg2019.training.word2vec import write_skip_gram
from kg2019.types import PathLike
from kg2019.utils.dependencies import require_module
from kg2019.utils.logging import log_to_stderr
from kg2019.utils.resources import limit_core_count

log = logging.getLogger(__name__)
_MIN_PSEUDO_LABEL_SCORE = 0.5


def train_core(
    data: Source,
    out: PathLike,
    *,
    dev: Source | None = None,
    unlabelled: Source | None = None,
    vectors: PathLike | None = None,
    init: PathLike | None = None,
    threads: int | None = None,
    export_best: PathLike | None = None,
    preset: str | None = None,
    **settings: Any,
) -> CoreEntityRecognizer:
    """Train a core-entity recognizer. Repeating the call resumes an interrupted run.

    Args:
        data: Labelled rows: a file or directory, several of them, or a list of rows.
        out: The model directory to create.
        dev: Validation rows. Defaults to rows held out from `data`.
        unlabelled: Texts to pseudo-label and train on.
        vectors: A word2vec file. Defaults to the vectors of `init`, or else the bundled vectors.
        init: A model directory to start from, "bundled" or "tiny". An extractor contributes its backbone.
        threads: The maximum number of CPU cores to use. Defaults to all.
        export_best: A directory to create from the best epoch so far of the unfinished `out`, without training.
        preset: The name of the settings to start from. By default, the architecture is that of `init`.
        **settings: Overrides of individual settings.

    Returns:
        The trained model, loaded from `out` or `export_best`.
    """
    require_module("keras", "Training")
    if is_empty_source(data):
        raise UserError("There is nothing to train on. Give labelled rows as TRAIN.")
    pretrained = None if init is None else PretrainedCheckpoint.load(init, CoreEntityRecognizer.kind)

    with log_to_stderr(), limit_core_count(threads), open_run_directory(out, export_best) as run:
        requested = load_settings(PRESETS, preset, settings, pretrained)
        _check_method_settings(requested, bool(pretrained))
        records, problems = read_usable_records(data)
        if (dev_records := None if dev is None else list(read_records(dev))) == []:
            raise UserError("The validation data has no rows. Add labelled rows, or omit --dev.")
        records, validation, is_held_out = split_records(records, dev_records, requested.seed)
        texts = [row.text for row in read_rows(() if unlabelled is None else unlabelled)]
        if not is_empty_source(unlabelled) and not texts:
            raise UserError("--unlabelled holds no text. Give one text per line, or omit it.")
        unlabelled_examples = []
        if texts and requested.method == "pointers":
            known_keys = get_deduplication_keys(records + validation)
            if not (unlabelled_examples := list(drop_duplicates((Example(text, []) for text in texts), known_keys))):
                log.warning("--unlabelled holds no text that is new, so no teacher is trained.")
        resolved = requested.fill_defaults(window=choose_window_size(record.text for record in records))
        corpus = [prepare_text(text, resolved.normalize).text for text in chain((x.text for x in records), texts)]
        if resolved.own_vectors and not vectors:
            # The 2016 methods have no vector for a word outside this corpus, so it includes the validation texts.
            validation_texts = [prepare_text(record.text, resolved.normalize).text for record in validation]
            vectors = _train_word_vectors(run, corpus + validation_texts, resolved)
        vocabulary = build_vocabulary(corpus, resolved, vectors, pretrained)
        method = create_method(resolved, vocabulary)
        examples = [
            example
            for record in records
            for example in build_examples(record.text, record.entities, method, normalize=resolved.normalize)
        ]
        if not examples:
            raise UserError("No label can be trained on: each is longer than a window. Label shorter entities.")

        data_digest = compute_fingerprint([examples, [record[1:] for record in validation], texts])
        run.verify_fingerprints(compute_run_fingerprints(asdict(requested), data_digest, vocabulary, pretrained))
        training_metadata = {"data_sha256": data_digest, "unlabelled_rows": len(texts), "fine_tuned": bool(pretrained)}
        pretrained = pretrained and pretrained.with_vectors(vocabulary.vectors)
        task = CoreTask(
            resolved, vocabulary, examples, validation, is_held_out, training_metadata, pretrained=pretrained
        )
        report_files = {"label-problems.txt": encode_utf8("\n".join([*problems, ""]))} if problems else {}
        if texts and resolved.method == "tagger":
            train_rounds(run, task, texts, report_files)
        elif unlabelled_examples:
            train_student(
                run,
                task,
                unlabelled_examples,
                partial(_add_pseudo_labels, unlabelled_examples, method),
                report_files,
                None,
            )
        else:
            train_task(run, schedule_task(task), report_files)
    return CoreEntityRecognizer.load(run.output_directory)


def _check_method_settings(settings: CoreSettings, has_init: bool) -> None:
    if settings.method != "pointers" and has_init:
        raise UserError(f"method={settings.method} has no backbone to initialize. Omit --init.")
    if settings.method != "pointers" and not settings.word_vectors:
        raise UserError(f"method={settings.method} has no input but word vectors. Set word_vectors=true.")
    if settings.method != "pointers" and settings.adversarial:
        raise UserError(f"method={settings.method} has no character embedding for FGM to perturb. Set adversarial=0.")
    if settings.method == "pointers" and settings.own_vectors:
        raise UserError("own_vectors needs method=tagger or ranker. Run `kg2019 vectors`, and give --vectors instead.")


def _train_word_vectors(run: RunDirectory, corpus: list[str], settings: CoreSettings) -> Path:
    """Train word2vec as published. It is nondeterministic across threads, so a resumed run reuses the file."""
    path = run.path / f"words-{compute_fingerprint([corpus, settings.unit])[:16]}.bin"
    if not path.exists():
        sentences = ([word.key for word in cut(text, settings.unit)] for text in corpus)
        write_skip_gram(
            sentences, path, vector_size=128, window=8, negative=8, min_count=1, epochs=20, seed=settings.seed
        )
    return path


def _add_pseudo_labels(examples: Sequence[Example], method: Method, teacher_paths: Sequence[Path]) -> list[Example]:
    """Label `examples` with the teachers' average. Each label's loss weight is its score."""
    recognizer = CoreEntityRecognizer(list(map(CoreEntityRecognizer.open_directory, teacher_paths)), None, exact=False)
    texts = [example.text for example in examples]
    return [
        example
        for text, result in zip(texts, recognizer.recognize_many(texts), strict=True)
        if result and result.score >= _MIN_PSEUDO_LABEL_SCORE
        for example in build_examples(text, [result.entity], method, result.score, recognizer.settings.normalize)
    ]
