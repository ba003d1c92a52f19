"""A self-contained HTML report: scores, the precision-recall curve, and each error in context."""

from collections.abc import Collection, Iterator
from heapq import nlargest
from importlib.resources import files
from itertools import groupby, islice
from operator import eq, itemgetter

from kg2019.triples.evaluation.metrics import Evaluation, TriplesByText
from kg2019.triples.rendering import highlight_spans, render_relation
from kg2019.triples.types import Label
from kg2019.utils.charts import Point, render_line_chart

MAX_ERRORS = 5000  # more rows make the page slow to render
_CONTEXT_LENGTH = 120  # characters on each side of a triple
_MAX_EXCERPT_LENGTH = 800
_MAX_CURVE_POINTS, _MAX_SIMILAR_TRIPLES = 60, 8


def render_report(expected: TriplesByText, predicted: TriplesByText, result: Evaluation) -> str:
    from jinja2 import Template

    curve = compute_precision_recall_curve(expected, predicted, result.gold)
    template: Template = Template(files(__package__).joinpath("report.html").read_text("utf-8"), autoescape=True)
    return template.render(
        result=result,
        curve=render_line_chart(curve, "recall", "precision", (1, 1)),
        errors=list(islice(_find_errors(expected, predicted), MAX_ERRORS)),
        render_relation=render_relation,
        select_similar=_select_similar,
        render_context=_render_context,
    )


def compute_precision_recall_curve(expected: TriplesByText, predicted: TriplesByText, gold_count: int) -> list[Point]:
    """Return (recall, precision) at decreasing score thresholds."""
    outcomes = [(x.score, key in expected[text]) for text in expected for key, x in predicted.get(text, {}).items()]
    points, correct_count, predicted_count = [], 0, 0
    for _, ties in groupby(sorted(outcomes, reverse=True), key=itemgetter(0)):
        is_correct = list(map(itemgetter(1), ties))
        correct_count, predicted_count = correct_count + sum(is_correct), predicted_count + len(is_correct)
        points.append((correct_count / max(gold_count, 1), correct_count / predicted_count))
    return points[:: -(len(points) // _MAX_CURVE_POINTS + 1)][::-1]


def _find_errors(
    expected: TriplesByText, predicted: TriplesByText
) -> Iterator[tuple[str, Label, str, Collection[Label]]]:
    """Yield each error's kind, triple and text, and that text's triples in the other file."""
    for text, gold in expected.items():
        actual = predicted.get(text, {})
        yield from (
            ("false negative", label, text, actual.values()) for key, label in gold.items() if key not in actual
        )
        yield from (("false positive", label, text, gold.values()) for key, label in actual.items() if key not in gold)


def _select_similar(label: Label, others: Collection[Label]) -> list[Label]:
    return nlargest(_MAX_SIMILAR_TRIPLES, others, key=lambda other: sum(map(eq, label[:3], other[:3], strict=True)))


def _render_context(text: str, label: Label) -> str:
    spans = label.find_spans(text)
    boundaries = [offset for span in spans if span for offset in span] or [0]
    start = max(min(boundaries) - _CONTEXT_LENGTH, 0)
    end = min(max(boundaries) + _CONTEXT_LENGTH, start + _MAX_EXCERPT_LENGTH, len(text))
    shifted = ([(x[0] - start, min(x[1], end) - start)] if x and x[0] < end else [] for x in spans)
    return "…" * (start > 0) + highlight_spans(text[start:end], *shifted) + "…" * (end < len(text))
