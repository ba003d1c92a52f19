"""`kg2019 graph`."""

import logging
from argparse import Namespace
from typing import Any

import kg2019
from kg2019.cli.arguments import add_command, parse_positive_int, select_options

log = logging.getLogger(__name__)


def register_command(group: Any) -> None:
    option = add_command(group, "graph", run_graph)
    option("predictions", nargs="+", metavar="PREDICTIONS")
    option("--format", required=True, choices=("neo4j", "graphml", "csv"))
    option("-o", "--out", required=True, metavar="PATH", help="a directory for neo4j, otherwise a file")
    option("--min-score", type=float, metavar="P", help="skip triples with a lower score")
    option("--min-count", type=parse_positive_int, metavar="N", help="skip edges found in fewer documents")
    option("--single-valued", action="append", metavar="PREDICATE", help="report two values of it as a conflict")


def run_graph(options: Namespace) -> None:
    """Merge predictions into a graph, for Neo4j, as GraphML or for a spreadsheet."""
    arguments = select_options(options, "format", "min_score", "min_count", "single_valued")
    size = kg2019.write_graph(options.predictions, options.out, **arguments)
    log.info("Wrote %s nodes and %s edges to %s.", f"{size.nodes:,}", f"{size.edges:,}", options.out)
