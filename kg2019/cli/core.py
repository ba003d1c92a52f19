"""`kg2019 core` and its subcommands."""

import json
import logging
from argparse import Namespace
from dataclasses import asdict
from typing import Any

import kg2019
from kg2019.cli.arguments import (
    add_command,
    add_evaluation_options,
    add_prediction_options,
    add_training_options,
    get_inputs,
    get_setting_overrides,
    parse_positive_int,
    select_options,
    tune_interpreter,
)
from kg2019.core_entity.settings import PRESETS as CORE_PRESETS
from kg2019.core_entity.settings import CoreSettings

log = logging.getLogger(__name__)


def register_command(group: Any) -> None:
    description = "Find the one entity that a review or a description is about."
    core = group.add_parser("core", help=description, description=description, suggest_on_error=True)
    group = core.add_subparsers(title="commands", metavar="COMMAND", required=True)
    add_prediction_options(add_command(group, "predict", run_predict))(
        "--model", metavar="DIR", help="default: the bundled model"
    )
    option = add_training_options(add_command(group, "train", run_train), CORE_PRESETS)
    option("--init", metavar="DIR", help="a recognizer or an extractor to start from, or `bundled`")
    option("--threads", type=parse_positive_int, metavar="N", help="default: every available core")
    add_evaluation_options(add_command(group, "evaluate", run_evaluate))


def run_predict(options: Namespace) -> None:
    """Predict each row's core entity, and write one JSON line per row."""
    inputs = get_inputs(options, "content")
    tune_interpreter()
    recognizer = kg2019.CoreEntityRecognizer.load(options.model, options.exact, options.threads)
    recognizer.predict_files(inputs, options.out, **select_options(options, "column", "skip_bad", "scheduler", "split"))


def run_train(options: Namespace) -> None:
    """Train a recognizer on labelled rows. The same command resumes an interrupted run."""
    arguments = select_options(options, "dev", "unlabelled", "vectors", "init", "threads", "preset", "export_best")
    kg2019.train_core(options.data, options.out, **arguments, **get_setting_overrides(options, CoreSettings()))


def run_evaluate(options: Namespace) -> None:
    """Score predictions by exact match."""
    result = kg2019.evaluate_core(options.gold, options.predictions)
    if result.unanswered_rows:
        log.warning("Rows are paired by their text. %d have no prediction, and count as wrong.", result.unanswered_rows)
    print(
        json.dumps(asdict(result))
        if options.json
        else f"accuracy {result.accuracy:.4f}: {result.correct} of {result.rows}"
    )
