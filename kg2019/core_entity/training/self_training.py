"""The 2016 self-training: each of five models fine-tunes the last, adding the rows on which all earlier ones agree."""

import io
import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from kg2019.core_entity.dataset import build_examples
from kg2019.core_entity.recognizer import CoreEntityRecognizer
from kg2019.core_entity.training.task import CoreTask
from kg2019.io.atomic import write_file
from kg2019.io.serialization import encode_json_line, write_zip
from kg2019.storage.model_directory import WEIGHTS, read_directory_files
from kg2019.storage.run_directory import RunDirectory
from kg2019.text.normalization import make_deduplication_key
from kg2019.training.driver import train_member
from kg2019.training.jobs import get_shared_files, write_shared_files
from kg2019.training.preparation import get_deduplication_keys, schedule_task

log = logging.getLogger(__name__)
_PSEUDO_LABEL_WEIGHTS = 0, 1 / 10, 1 / 5, 1, 1  # the loss weight in each round; a gold label's is 1


def train_rounds(run: RunDirectory, base_task: CoreTask, texts: Sequence[str], report_files: dict[str, bytes]) -> None:
    """Publish the last round's model, with round N's predictions for `texts` in resultN.txt and resultN.zip."""
    write_shared_files(run, base_task)
    validation_keys = get_deduplication_keys(base_task.validation)
    predictions: list[list[str]] = []
    names = [f"model{number}" for number in range(1, base_task.settings.rounds + 2)]
    task, round_settings = base_task, replace(base_task.settings, epochs=base_task.settings.round_epochs)
    for number, (name, weight) in enumerate(zip(names, _PSEUDO_LABEL_WEIGHTS, strict=False), 1):
        directory = run.members_directory / name
        if not directory.exists():
            pseudo_labelled = [
                example
                for text, entity in select_agreed_labels(texts, predictions)
                if make_deduplication_key(text) not in validation_keys
                for example in build_examples(text, [entity], base_task.method, weight, base_task.settings.normalize)
            ]
            log.info("Model %d of %d, with %d pseudo-labelled rows.", number, len(names), len(pseudo_labelled))
            train_member(schedule_task(task, pseudo_labelled), directory)
        predictions.append(run.load_or_compute(name, partial(_predict_entities, directory, texts)))
        result_files = _build_result_files(f"result{number}", texts, predictions[-1])
        for filename, content in result_files.items():
            write_file(run.path / filename, content)  # available for submission before the last round ends
        report_files = report_files | result_files
        weights = CoreEntityRecognizer.open_directory(directory).read(WEIGHTS)
        task = replace(base_task, settings=round_settings, starting_weights=weights)
    model_files = read_directory_files(run.members_directory / names[-1]) | get_shared_files(base_task)
    run.publish(model_files | report_files, names)


def select_agreed_labels(texts: Sequence[str], predictions: Sequence[Sequence[str]]) -> list[tuple[str, str]]:
    """Return (text, entity) for each text on which every model in `predictions` gave the same non-empty entity."""
    rows = zip(texts, *predictions, strict=True)
    return [(text, entities[0]) for text, *entities in rows if len(set(entities)) == 1 and entities[0]]


def _predict_entities(directory: Path, texts: Sequence[str]) -> list[str]:
    return [result.entity if result else "" for result in CoreEntityRecognizer.load(directory).recognize_many(texts)]


def _build_result_files(name: str, texts: Sequence[str], entities: Sequence[str]) -> dict[str, bytes]:
    lines = b"".join(
        encode_json_line([{"content": text, "core_entity": [entity] * bool(entity)}])
        for text, entity in zip(texts, entities, strict=True)
    )
    write_zip(archive := io.BytesIO(), f"{name}.txt", io.BytesIO(lines))
    return {f"{name}.txt": lines, f"{name}.zip": archive.getvalue()}
