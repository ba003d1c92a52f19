"""End-to-end tests of `kg2019 serve` on the loopback interface."""

import json
import shutil
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection

import pytest
from support import SAMPLE_TEXT, SAMPLE_TRIPLE, SENTENCES, parse_rows, run_command, skip_unless, write_rows

from kg2019.server.requests import MAX_BODY_BYTES, MAX_TEXT_COUNT

TEXTS = [*SENTENCES, "", " ", f"😀\r\n{SAMPLE_TEXT}\ud83d\0", "\n".join(SENTENCES * 12)]
SAMPLE_BODY = json.dumps({"texts": [SAMPLE_TEXT]}).encode()


@contextmanager
def start_server():
    command = [sys.executable, "-m", "kg2019", "serve", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8") as process:
        try:
            message, _, port = process.stderr.readline().rpartition(":")
            assert message == "Listening on http://127.0.0.1"
            yield process, int(port)
        finally:
            process.kill()


@pytest.fixture(scope="module")
def port():
    with start_server() as (process, port):
        yield port
        process.terminate()
        assert "Traceback" not in process.stderr.read()


def send_request(port, path, body=None, headers=None):
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("GET" if body is None else "POST", path, body, headers or {})
        response = connection.getresponse()
        return response.status, json.loads(response.read().decode())


def post_texts(port, texts, path="/extract"):
    status, payload = send_request(port, path, json.dumps({"texts": texts}))
    assert status == 200
    return payload["results"]


def start_upload(port, content_length, headers=b""):
    connection = socket.create_connection(("127.0.0.1", port), timeout=60)
    connection.sendall(
        b"POST /extract HTTP/1.1\r\nHost: localhost\r\n%bContent-Length: %d\r\n\r\n" % (headers, content_length)
    )
    return connection


@pytest.mark.parametrize(
    ("path", "command", "field"), [("/extract", [], "text"), ("/core-entity", ["core"], "content")]
)
def test_results_equal_predict_output(port, tmp_path, path, command, field):
    inputs = write_rows(tmp_path / "in.jsonl", [{field: text} for text in TEXTS])
    expected = parse_rows(run_command(*command, "predict", inputs).stdout)
    assert post_texts(port, TEXTS, path) == expected
    for row in expected:  # another batch size may round differently
        for prediction in row.get("spo_list", [row]):
            prediction["score"] = pytest.approx(prediction["score"], abs=1e-5)
    with ThreadPoolExecutor(16) as executor:
        assert list(executor.map(lambda text: post_texts(port, [text], path)[0], TEXTS * 4)) == expected * 4
    assert post_texts(port, [], path) == []


def test_health_and_schema(port):
    assert send_request(port, "/health")[1]["status"] == "ok"
    assert send_request(port, "/schema")[1]["作者"] == {"subject_type": "图书作品", "object_type": "人物"}
    assert send_request(port, "/missing") == (404, {"detail": "Not Found"})


@pytest.mark.parametrize(
    ("body", "expected_status", "expected_message"),
    [
        (b"", 422, "not valid"),
        (b"{oops", 422, "not valid"),
        (b"[" * 1_000_000, 422, "not valid"),
        ('{"texts": ["作者"]}'.encode("gbk"), 422, "UTF-8"),
        (b'["a"]', 422, 'list under "texts"'),
        (b'{"texts": "a"}', 422, 'list under "texts"'),
        (b'{"texts": ["a", null]}', 422, "texts[1]"),
        (rb'{"texts": [], "thresh\ud83d": 1}', 422, "Unknown key 'thresh"),
        (json.dumps({"texts": [""] * (MAX_TEXT_COUNT + 1)}), 422, "limit is 10,000"),
        (b" " * (MAX_BODY_BYTES + 1), 413, "8,388,608 bytes"),
        ([b" " * 2**20] * 9, 413, "8,388,608 bytes"),  # chunked encoding
    ],
    ids=lambda value: str(value)[:20],
)
def test_invalid_request_gets_error_and_next_request_succeeds(port, body, expected_status, expected_message):
    status, payload = send_request(port, "/extract", body)
    assert (status, expected_message in payload["detail"]) == (expected_status, True)
    assert post_texts(port, [SAMPLE_TEXT])[0]["spo_list"]


def test_oversized_content_length_is_rejected_before_upload(port):
    with start_upload(port, 10**12) as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_stalled_abandoned_and_non_http_requests_do_not_affect_others(port):
    expected = post_texts(port, [SAMPLE_TEXT])
    with start_upload(port, 100), socket.create_connection(("127.0.0.1", port)) as non_http:
        non_http.sendall(b"\xff\0 not HTTP\r\n\r\n")
        for body in [SAMPLE_BODY, SAMPLE_BODY[:10]] * 10:
            with start_upload(port, len(SAMPLE_BODY)) as abandoned:
                abandoned.sendall(body)
            assert post_texts(port, [SAMPLE_TEXT]) == expected


@pytest.mark.parametrize(("host", "expected_status"), [("localhost:80", 200), ("[::1]:80", 200), ("a.example", 400)])
def test_loopback_server_rejects_public_host_header(port, host, expected_status):
    assert send_request(port, "/health", headers={"Host": host})[0] == expected_status


def test_port_in_use_exits_with_message(port):
    result = run_command("serve", "--port", port)
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 1)
    assert "--port" in result.stderr


def test_sigterm_finishes_accepted_request():
    with start_server() as (process, port), start_upload(port, len(SAMPLE_BODY), b"Expect: 100-continue\r\n") as upload:
        assert upload.recv(100).startswith(b"HTTP/1.1 100")
        process.terminate()
        with pytest.raises(ConnectionError):
            for _ in range(600):
                socket.create_connection(("127.0.0.1", port)).close()
                time.sleep(0.1)
        upload.sendall(SAMPLE_BODY)
        with upload.makefile(encoding="utf-8") as stream:
            response = stream.read()
        assert response.startswith("HTTP/1.1 200")
        assert f'"object": "{SAMPLE_TRIPLE[2]}"' in response
        assert (process.communicate(timeout=60), process.returncode) == (("", ""), 0)


@pytest.mark.slow
@skip_unless(shutil.which("chromium"), "chromium is not installed")
def test_page_shows_triples_and_escapes_markup(port):
    from playwright.sync_api import sync_playwright

    text = f"\n{SAMPLE_TEXT}</textarea><b>x</b> &amp; 1+1"
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        requested_urls = set()
        page.on("request", lambda request: requested_urls.add(request.url))
        page.goto(f"http://127.0.0.1:{port}/")
        page.fill("textarea", text)
        page.click("button")
        assert page.text_content("#result p") == page.input_value("textarea") == text
        assert page.locator("b").count() == 0
        assert set(page.locator("#result p mark").all_text_contents()) >= {SAMPLE_TRIPLE[0], SAMPLE_TRIPLE[2]}
        assert set(page.locator("svg text").all_text_contents()) >= set(SAMPLE_TRIPLE)
        assert requested_urls == {page.url}
