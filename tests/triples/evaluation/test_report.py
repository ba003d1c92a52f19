"""HTML and SVG output: extractions, the evaluation report and the training plot."""

from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from support import SAMPLE_TEXT, SAMPLE_TRIPLE, make_row, needs_chromium, run_command, write_rows

import kg2019
from kg2019.triples.data.formats import read_records
from kg2019.triples.evaluation import report
from kg2019.triples.evaluation.metrics import group_records
from kg2019.triples.rendering import Extraction

MARKUP = "<b>x</b>"
GOLD = [make_row(SAMPLE_TEXT, SAMPLE_TRIPLE), make_row(f"{MARKUP}译了$书</script>", ("$书", '译"者', MARKUP))]
PREDICTED = [
    make_row(SAMPLE_TEXT, SAMPLE_TRIPLE, score=0.9),
    make_row(SAMPLE_TEXT, ("雾港来信", "作者", "的"), score=0.6),
]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.marked = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        if self.get_starttag_text().startswith("<mark") and self.tags[-1] == "mark":
            self.marked.append(data)
            self.tags.append("read")


def test_extraction_renders_highlighted_text(bundled):
    predictions = bundled.extract(SAMPLE_TEXT)
    assert isinstance(predictions, list)
    assert Page(predictions._repr_html_()).marked == [SAMPLE_TRIPLE[0], SAMPLE_TRIPLE[2]] * 2
    page = Page(Extraction([kg2019.Triple(MARKUP, MARKUP, "x", "", "", (0, 8), (3, 4), 1)], MARKUP)._repr_html_())
    assert ("b" in page.tags, page.marked) == (False, ["<b>", "x", "</b>", MARKUP, "x"])


def test_curve_has_one_point_per_score():
    expected, predictions = (group_records(read_records(rows)) for rows in (GOLD, PREDICTED))
    assert report.compute_precision_recall_curve(expected, predictions, 2) == [(0.5, 1), (0.5, 0.5)]


def test_report_never_overwrites_input(tmp_path):
    gold = write_rows(tmp_path / "gold", GOLD)
    assert "also an input" in run_command("evaluate", gold, gold, "--report", gold).stderr


def test_training_plot_has_one_point_per_epoch(dishes_model):
    lines = ElementTree.parse(dishes_model / "training.svg").iter("{http://www.w3.org/2000/svg}polyline")
    assert [len(line.get("points").split()) for line in lines] == [10, 10]


@pytest.mark.slow
@needs_chromium
def test_report_shows_gold_triples_and_keeps_filters_after_back(browser_page, tmp_path):
    from playwright.sync_api import expect

    page, requested_urls = browser_page, set()
    long_row = make_row(
        "https://example.com/" + "a" * 200, *((f"甲{index}", f"关系{index}", "乙") for index in range(30))
    )
    kg2019.evaluate(
        [*GOLD, long_row],
        [*PREDICTED, long_row, make_row(long_row["text"], ("甲29", "作者", "乙"))],
        path := tmp_path / "report.html",
    )
    page.on("request", lambda request: requested_urls.add(request.url))
    page.goto(path.as_uri())
    rows = page.locator("#errors tbody tr:visible")
    kinds = rows.locator("td:first-child")
    expect(kinds).to_have_text(["false positive", "false negative", "false positive"])
    expect(rows.first.locator("li")).to_have_text(["雾港来信 ─作者→ 岑望舒"])
    expect(rows.last.locator("li").first).to_have_text("甲29 ─关系29→ 乙")
    expect(rows.last.locator("li").last).to_have_text("and 22 more")
    assert (page.locator("#errors th").count(), page.locator("b").count(), requested_urls) == (4, 0, {path.as_uri()})
    assert page.eval_on_selector_all("body *", "all => all.every(x => getComputedStyle(x).overflowY != 'auto')")

    page.fill("#search", MARKUP)
    expect(kinds).to_have_text(["false negative"])
    page.select_option("#kind", "false positive")
    expect(rows).to_have_count(0)
    page.select_option("#kind", "")
    page.fill("#search", "")
    page.select_option("#predicate", '译"者')
    page.goto("about:blank")
    page.go_back()
    expect(page.locator("#predicate")).to_have_value('译"者')
    expect(kinds).to_have_text(["false negative"])
    page.select_option("#predicate", "")
