"""Options, argument parsers and output handling that several commands share."""

import argparse
import atexit
import gc
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable
from typing import Any, get_args

from kg2019.config.parsing import apply_overrides
from kg2019.errors import UserError
from kg2019.io.sources import Source
from kg2019.types import SplitMode

type Option = Callable[..., object]
SCHEDULER_HELP = "a Dask scheduler's address, to run on its workers"


def add_command(group: Any, name: str, run: Callable[[argparse.Namespace], None]) -> Option:
    """Register the subcommand `name`, with the docstring of `run` as its help, and return its `add_argument`."""
    parser: argparse.ArgumentParser = group.add_parser(
        name, help=run.__doc__, description=run.__doc__, suggest_on_error=True
    )
    parser.set_defaults(run=run)
    return parser.add_argument


def add_prediction_options(option: Option) -> Option:
    option("inputs", nargs="*", metavar="INPUT", help="input files or directories; - is standard input")
    option("--text", action="append", type=parse_utf8, help="a text to use instead of INPUT")
    option("-o", "--out", default="-", metavar="OUT", help="a file, which makes the run resumable; default: -")
    option("--column", type=parse_utf8, metavar="NAME", help="the column or field that holds the text")
    option("--split", choices=get_args(SplitMode), help="what one row of plain text is; default: lines")
    option("--skip-bad", action="store_true", help="write an error row for each invalid row, and continue")
    option("--exact", action="store_true", help="compute in float32, not int8")
    option("--threads", type=parse_positive_int, metavar="N", help="default: the cores that this process may use")
    option("--scheduler", metavar="ADDRESS", help=SCHEDULER_HELP)
    return option


def add_training_options(option: Option, presets: Iterable[str]) -> Option:
    option("data", nargs="*", metavar="TRAIN", help="labelled rows")
    option("--out", required=True, metavar="DIR", help="the model directory to create")
    option("--export-best", metavar="DIR", help="do not train: save the unfinished run's best epoch so far to DIR")
    option("--dev", metavar="FILE", help="validation rows; default: held out from TRAIN")
    option("--unlabelled", metavar="FILE", help="unlabelled text to pseudo-label and train on")
    option("--vectors", metavar="FILE", help="word2vec text or binary; default: the bundled vectors")
    option("--preset", choices=presets)
    option("--epochs", type=parse_positive_int, metavar="N")
    option("--seed", type=int, metavar="N")
    option("--set", action="append", type=_parse_assignment, default=[], metavar="KEY=VALUE", help="override a setting")
    return option


def add_evaluation_options(option: Option) -> Option:
    option("gold", metavar="GOLD")
    option("predictions", metavar="PREDICTIONS")
    option("--json", action="store_true")
    return option


def parse_positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive integer")
    return int(text)


def parse_utf8(text: str) -> str:
    """Decode an argument as UTF-8. Under an ASCII locale, Python surrogate-escapes its non-ASCII bytes."""
    try:
        return text.encode("utf-8", "surrogateescape").decode()
    except UnicodeError:
        raise argparse.ArgumentTypeError("the argument is not valid UTF-8; put the text in a file") from None


def _parse_assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"write {text!r} as KEY=VALUE")
    return name.strip(), value


def select_options(options: Namespace, *names: str) -> dict[str, Any]:
    """Return the options among `names` that are not None, as keyword arguments."""
    return {name: value for name in names if (value := getattr(options, name, None)) is not None}


def get_inputs(options: Namespace, text_field: str) -> Source:
    if bool(options.inputs) == bool(options.text):
        raise UserError("Give either files to read (- for standard input) or --text.")
    inputs: Source = options.inputs or [{options.column or text_field: text} for text in options.text]
    return inputs


def get_setting_overrides(options: Namespace, defaults: object) -> dict[str, Any]:
    settings = dict(options.set) | select_options(options, "epochs", "seed", "segmenter")
    apply_overrides(defaults, settings)  # rejects unknown keys, such as `out`, that would collide with a keyword
    return settings


def discard_stdout() -> None:
    """Redirect stdout to the null device, so that the flush at exit does not raise BrokenPipeError again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def tune_interpreter() -> None:
    """Shorten the GIL's switch interval, and run the garbage collector less often, for the rest of the process.

    An inference thread takes the GIL about 15 times per batch. By default it would wait 5 ms each time while the main
    thread reads or writes. The collector would traverse the thousands of pending rows repeatedly.
    """
    sys.setswitchinterval(2e-4)
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)  # skips the final collections, which would traverse every object
