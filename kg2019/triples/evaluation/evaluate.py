"""Scores a file of predictions against a file of labels."""

import logging

from kg2019.errors import UserError
from kg2019.io.atomic import write_file
from kg2019.io.serialization import encode_utf8
from kg2019.io.sources import Source, expand_sources
from kg2019.triples.data.formats import read_records
from kg2019.triples.evaluation.metrics import Evaluation, compare_triples, group_records
from kg2019.triples.evaluation.report import render_report
from kg2019.types import PathLike

log = logging.getLogger(__name__)


def evaluate(gold: Source, predictions: Source, report: PathLike | None = None) -> Evaluation:
    """Compute micro precision, recall and F1, pairing rows by text.

    Args:
        gold: Labelled rows: a path, several paths, or mappings with "text" and "spo_list".
        predictions: Predicted rows, in any of the same forms.
        report: The path of an HTML report to write.

    Returns:
        The overall score and the score of each predicate.
    """
    gold, predictions = expand_sources(gold, report), expand_sources(predictions, report)
    if not (expected := group_records(read_records(gold))):
        raise UserError("The gold data has no rows. Check the first argument.")
    predicted = group_records(read_records(predictions))
    labels = (label for groups in (expected, predicted) for group in groups.values() for label in group.values())
    if invalid := next((label for label in labels if label.offset_error or not label.predicate), None):
        log.warning("%s: a triple is invalid and counts as an error. `kg2019 check` lists all.", invalid.location)
    result = compare_triples(expected, predicted)
    if report:
        write_file(report, encode_utf8(render_report(expected, predicted, result)))
    return result
