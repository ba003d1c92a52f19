"""`kg2019 train`."""

from argparse import Namespace
from typing import Any, get_args

import kg2019
from kg2019.cli.arguments import (
    SCHEDULER_HELP,
    add_command,
    add_training_options,
    get_setting_overrides,
    parse_positive_int,
    select_options,
)
from kg2019.text.segmenters import SegmenterName
from kg2019.triples.settings import PRESETS, Settings


def register_command(group: Any) -> None:
    option = add_training_options(add_command(group, "train", run_train), PRESETS)
    option("--schema", metavar="FILE", help="default: the predicates of TRAIN")
    option("--init", metavar="DIR", help="a model to fine-tune: a directory, `bundled` or `tiny`")
    option("--keep-predicates", action="store_true", help="also keep the --init model, and predict with both")
    option("--pseudo-labels", metavar="FILE", help="any teacher's predictions; each score is a soft label")
    option("--negatives", metavar="FILE", help="sentences that hold no triple")
    option("--teacher", action="append", metavar="DIR", help="a trained model to label --unlabelled; may be repeated")
    option("--segmenter", choices=get_args(SegmenterName))
    option("--folds", type=parse_positive_int, default=1, metavar="N", help="train an ensemble, one model per fold")
    option("--distant-supervision", choices=("off", "on", "both"), default="off")
    option("--vote", action="store_true", help="first let one model per fold vote on the labels")
    option("--threads", type=parse_positive_int, metavar="N", help="default: every available core")
    option("--scheduler", metavar="ADDRESS", help=SCHEDULER_HELP)


def run_train(options: Namespace) -> None:
    """Train a model on labelled rows. The same command resumes an interrupted run."""
    paths = select_options(options, "dev", "schema", "vectors", "init", "negatives", "pseudo_labels", "export_best")
    recipe = select_options(options, "folds", "distant_supervision", "vote", "unlabelled", "teacher", "keep_predicates")
    arguments = paths | recipe | select_options(options, "preset", "scheduler", "threads")
    kg2019.train(options.data, options.out, **arguments, **get_setting_overrides(options, Settings()))
