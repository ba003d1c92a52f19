"""`kg2019 predict`."""

from argparse import Namespace
from typing import Any

import kg2019
from kg2019.cli.arguments import add_command, add_prediction_options, get_inputs, select_options, tune_interpreter
from kg2019.triples.data.formats.output import OUTPUT_FORMATS


def register_command(group: Any) -> None:
    option = add_prediction_options(add_command(group, "predict", run_predict))
    option(
        "--model",
        action="append",
        metavar="MODEL",
        help="bundled (default), tiny or a directory; repeat it to average",
    )
    option("--threshold", type=float, metavar="P", help="the minimum score: higher for precision, lower for recall")
    option("--format", choices=OUTPUT_FORMATS, default="jsonl", help="submission is the SKE competition's zip")
    option(
        "--context",
        choices=("document", "sentence"),
        help="document resolves implicit subjects to the paragraph's topic; default: the model's setting",
    )
    option("--device", choices=("cpu", "gpu"), default="cpu")


def run_predict(options: Namespace) -> None:
    """Extract triples, and write one JSON line for each row."""
    inputs = get_inputs(options, "text")
    tune_interpreter()
    extractor = kg2019.Extractor.load(
        options.model, **select_options(options, "exact", "threads", "device", "threshold", "context")
    )
    extractor.predict_files(
        inputs, options.out, **select_options(options, "format", "column", "split", "skip_bad", "scheduler")
    )
