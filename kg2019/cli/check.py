"""`kg2019 check`."""

import sys
from argparse import Namespace
from typing import Any

import kg2019
from kg2019.cli.arguments import add_command, discard_stdout, parse_utf8, select_options


def register_command(group: Any) -> None:
    option = add_command(group, "check", run_check)
    option("data", nargs="+", metavar="DATA", help="labelled rows")
    option("--schema", metavar="FILE", help="the allowed predicates")
    option("--column", type=parse_utf8, metavar="NAME", help="the column or field that holds the text")


def run_check(options: Namespace) -> None:
    """Validate labelled rows. Exits with 1 if any label is skipped or has invalid offsets."""
    diagnostics = kg2019.check(options.data, **select_options(options, "schema", "column"))
    try:
        print(diagnostics.summary(), flush=True)
    except BrokenPipeError:  # the downstream process (e.g. `head`) closed stdout; the exit status still applies
        discard_stdout()
    if diagnostics.has_faults:
        sys.exit(1)
