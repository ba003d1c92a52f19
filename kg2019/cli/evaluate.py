"""`kg2019 evaluate`."""

import json
import logging
from argparse import Namespace
from dataclasses import asdict
from typing import Any

import kg2019
from kg2019.cli.arguments import add_command, add_evaluation_options

log = logging.getLogger(__name__)


def register_command(group: Any) -> None:
    option = add_evaluation_options(add_command(group, "evaluate", run_evaluate))
    option("--report", metavar="FILE.html", help="also write an HTML report of the scores and errors")


def run_evaluate(options: Namespace) -> None:
    """Score predictions as the competition did, overall and by predicate."""
    result = kg2019.evaluate(options.gold, options.predictions, options.report)
    if result.unanswered_texts or result.unknown_texts:
        log.warning(
            "Rows are paired by their text. %d gold texts have no prediction, and count as false negatives. "
            "%d predicted texts are not in the gold, and are not scored.",
            *(result.unanswered_texts, result.unknown_texts),
        )
    if options.json:
        print(json.dumps(asdict(result), ensure_ascii=False))
        return
    print("precision  recall      F1  correct  predicted     gold")
    for name, score in [("(all)", result), *result.by_predicate.items()]:
        ratios = f"{score.precision:9.4f} {score.recall:7.4f} {score.f1:7.4f}"
        print(f"{ratios} {score.correct:8} {score.predicted:10} {score.gold:8}  {name}")
