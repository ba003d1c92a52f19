"""`kg2019 info`."""

import json
import textwrap
from argparse import Namespace
from typing import Any

import kg2019
from kg2019.cli.arguments import add_command


def register_command(group: Any) -> None:
    option = add_command(group, "info", run_info)
    option("--model", metavar="DIR", help="a model directory of either kind, tiny, or bundled (the default)")
    option("--json", action="store_true")


def run_info(options: Namespace) -> None:
    """Show a model's predicates, settings and scores."""
    description = kg2019.info(options.model)
    if options.json:
        print(json.dumps(description, ensure_ascii=False))
        return
    print(f"model\n  {description['path']}")
    for member in description["members"]:
        supervision = "with" if member["distant_supervision"] else "without"
        network = f"network {supervision} distant supervision" if description["predicates"] else "core-entity network"
        print(f"  a {network}, in {'int8' if member['int8'] else 'float32'}")
    if description["predicates"]:
        print(f"\n{len(description['predicates'])} predicates")
        print(textwrap.fill(" ".join(description["predicates"]), 50, initial_indent="  ", subsequent_indent="  "))
    for heading in "scores", "training", "settings":
        print(f"\n{heading}")
        for name, value in description[heading].items():
            print(f"  {name:19} {json.dumps(value, ensure_ascii=False)}")
