"""The `kg2019` command: argument parsing, dispatch and error reporting."""

import argparse
import io
import sys
from collections.abc import Sequence

from kg2019.cli import check, core, evaluate, graph, info, predict, serve, train, vectors
from kg2019.cli.arguments import discard_stdout
from kg2019.errors import UserError
from kg2019.utils.logging import log_to_stderr
from kg2019.version import __version__


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="kg2019",
        description="Extract subject-predicate-object triples from Chinese text.",
        suggest_on_error=True,
        color=False,  # colors add 15 ms to start-up
    )
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in predict, serve, train, check, evaluate, graph, vectors, info, core:
        command.register_command(subparsers)
    return parser


def main(arguments: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    options = build_parser().parse_args(arguments)
    try:
        with log_to_stderr():
            options.run(options)
        sys.stdout.flush()
    except BrokenPipeError:  # the downstream process (e.g. `head`) closed stdout
        discard_stdout()
    except UserError as error:
        sys.exit(f"kg2019: {error}")
    except OSError as error:
        path_prefix = f"{error.filename}: " if error.filename else ""
        sys.exit(f"kg2019: {path_prefix}{error.strerror or error}. Fix the cause and rerun the command.")
    except KeyboardInterrupt:
        sys.exit(130)
