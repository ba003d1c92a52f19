"""HTML and SVG output: extractions, the evaluation report and the training plot."""

import shutil
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from support import SAMPLE_TEXT, SAMPLE_TRIPLE, make_row, run_command, skip_unless, write_rows

import kg2019
from kg2019.triples.data.formats import read_records
from kg2019.triples.evaluation import report
from kg2019.triples.evaluation.metrics import group_records
from kg2019.triples.rendering import Extraction

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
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
    found = bundled.extract(SAMPLE_TEXT)
    assert isinstance(found, list)
    assert Page(found._repr_html_()).marked == [SAMPLE_TRIPLE[0], SAMPLE_TRIPLE[2]] * 2
    page = Page(Extraction([kg2019.Triple(MARKUP, MARKUP, "x", "", "", (0, 8), (3, 4), 1)], MARKUP)._repr_html_())
    assert ("b" in page.tags, page.marked) == (False, ["<b>", "x", "</b>", MARKUP, "x"])


def test_curve_has_one_point_per_score():
    expected, found = (group_records(read_records(rows)) for rows in (GOLD, PREDICTED))
    assert report.compute_precision_recall_curve(expected, found, 2) == [(0.5, 1), (0.5, 0.5)]


def test_report_never_overwrites_input(tmp_path):
    gold = write_rows(tmp_path / "gold", GOLD)
    assert "also an input" in run_command("evaluate", gold, gold, "--report", gold).stderr


def test_training_plot_has_one_point_per_epoch(dishes_model):
    lines = ElementTree.parse(dishes_model / "training.svg").iter("{http://www.w3.org/2000/svg}polyline")
    assert [len(line.get("points").split()) for line in lines] == [10, 10]


@pytest.mark.slow
@skip_unless(CHROMIUM, "Chromium is not on the PATH")
def test_report_filters_work_offline(tmp_path):
    from playwright.sync_api import sync_playwright

    files = write_rows(tmp_path / "gold", GOLD), write_rows(tmp_path / "predicted", PREDICTED)
    assert run_command("evaluate", *files, "--report", tmp_path / "report.html").returncode == 0
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=CHROMIUM) as browser:
        page, events = browser.new_page(offline=True), []
        page.on("request", lambda request: events.append(request.url))
        page.on("pageerror", events.append)
        page.goto(address := (tmp_path / "report.html").as_uri())

        def list_visible_kinds():
            return page.locator("#errors tr:visible td:first-child").all_inner_texts()

        assert (page.title(), list_visible_kinds(), page.locator("b").count()) == (
            "kg2019: F1 0.500",
            ["false positive", "false negative"],
            0,
        )
        page.fill("#search", MARKUP)
        assert list_visible_kinds() == ["false negative"]
        page.fill("#search", "")
        page.select_option("#predicate", '译"者')
        assert list_visible_kinds() == ["false negative"]
        page.select_option("#kind", "false positive")
        assert (list_visible_kinds(), events) == ([], [address])
