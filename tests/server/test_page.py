"""The page of `kg2019 serve`, in Chromium, at a desktop's and a phone's width."""

import csv
import json
import subprocess

import pytest
from playwright.sync_api import expect
from support import ROOT, SAMPLE_TEXT, SAMPLE_TRIPLE, needs_chromium, start_server

from kg2019.server.page import render_results

pytestmark = [pytest.mark.slow, needs_chromium]
expect.set_options(timeout=60_000)
DROP_FILE = """([name, bytes, size]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([new Uint8Array(bytes), new Uint8Array(size)], name));
    document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));
}"""


@pytest.fixture(scope="module")
def url():
    with start_server() as (_, port):
        yield f"http://127.0.0.1:{port}/"


@pytest.fixture
def page(browser_page, url):
    requested_urls = []
    browser_page.on("request", lambda request: requested_urls.append(request.url))
    browser_page.goto(url)
    yield browser_page
    assert all(requested.startswith(url) for requested in requested_urls)


def extract_text(page, text):
    page.locator("#text").evaluate("(input, text) => input.value = text", text)  # `fill` is quadratic in lines
    page.click("#extract")
    expect(page.locator("#status")).to_be_empty()


def download_text(page, selector):
    with page.expect_download() as download:
        page.click(selector)
    return download.value.path().read_text("utf-8-sig")


def run_curl_line(page, directory=None):
    command = ["bash", "-c", page.text_content("#curl")]
    return json.loads(subprocess.run(command, cwd=directory, capture_output=True, check=True).stdout)


def test_first_visit_and_each_example_give_triples(page):
    for button in page.locator("#extract, [data-example]").all():
        button.click()
        expect(page.locator("#status")).to_be_empty()
        assert page.text_content(".text") == page.input_value("#text")
        assert page.text_content("#count") == f"找到 {page.locator('#result li').count()} 个三元组"
        box = page.locator("svg:visible").bounding_box()
        assert box["x"] + box["width"] <= page.viewport_size["width"]


def test_user_text_stays_text_in_page_downloads_and_curl_line(page):
    text = f"\n{SAMPLE_TEXT}\n</textarea><b>x</b> &amp; it's $HOME\nhttps://example.com/{'a' * 200}"
    extract_text(page, text)
    assert (page.text_content(".text"), page.locator("b").count()) == (text, 0)
    assert set(page.locator("svg:visible text").all_text_contents()) >= set(SAMPLE_TRIPLE)
    payload = json.loads(download_text(page, "#json"))
    assert (payload["results"][0]["text"], run_curl_line(page)) == (text, payload)
    assert list(SAMPLE_TRIPLE) in [row[:3] for row in csv.reader(download_text(page, "#csv").splitlines())]
    page.click("#result summary")


def test_long_text_shows_count_first_and_links_to_each_mention(page):
    extract_text(page, " " * 10_000 + "今天下午雨停了。\n" * 100 + SAMPLE_TEXT)
    expect(page.locator("#count")).to_be_in_viewport()
    page.click("#result li a")
    expect(page.locator("mark:target")).to_have_text(SAMPLE_TRIPLE[2])
    expect(page.locator("mark:target")).to_be_in_viewport()
    assert run_curl_line(page) == json.loads(download_text(page, "#json"))
    extract_text(page, "今天下午雨停了。")
    expect(page.locator("#count")).to_have_text("未找到三元组")


def test_dropped_document_is_extracted(page, tmp_path):
    name, content = "<b>it's [1].docx", (ROOT / "tests/io/samples/bio.docx").read_bytes()
    page.evaluate(DROP_FILE, [name, list(content), 0])
    expect(page.locator("#result li").first).to_contain_text("林远舟")
    assert (name in page.text_content("#result"), page.locator("b").count()) == (True, 0)
    (tmp_path / name).write_bytes(content)
    assert run_curl_line(page, tmp_path)["results"] == json.loads(download_text(page, "#json"))["results"]


def test_errors_appear_in_place_and_keep_the_text(page):
    extract_text(page, " ")
    expect(page.locator("#error")).to_contain_text("请先输入文本")
    for handle_route, expected in (
        (lambda route: route.fulfill(status=503), "繁忙"),
        (lambda route: route.abort(), "无法连接"),
    ):
        with page.route("**/extract*", handle_route):
            extract_text(page, SAMPLE_TEXT)
        expect(page.locator("#error")).to_contain_text(expected)
    page.evaluate(DROP_FILE, ["a.txt", [], 9 * 2**20])
    expect(page.locator("#error")).to_contain_text("8 MiB")
    page.set_input_files("#file", {"name": "a.pdf", "mimeType": "application/pdf", "buffer": b"x"})
    expect(page.locator("#error")).to_contain_text("a.pdf: ")
    assert page.input_value("#text") == SAMPLE_TEXT


def test_markup_and_formulas_in_triples_are_escaped(browser_page):
    triple = {"subject": "=1+1", "predicate": "<b>p</b>", "object": "<b>x</b>", "subject_type": "", "object_type": ""}
    triple |= {"subject_span": (0, 4), "object_span": (4, 12), "score": 0.5}
    rendered = render_results([{"text": "=1+1<b>x</b>", "source": "@<b>", "spo_list": [triple]}])
    browser_page.set_content(rendered["html"])
    assert browser_page.locator("b").count() == 0
    assert rendered["csv"].splitlines()[1] == "'=1+1,<b>p</b>,<b>x</b>,,,0.5,'@<b>"
