"""End-to-end tests of `kg2019 serve` on the loopback interface."""

import json
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection, HTTPResponse
from urllib.parse import quote

import pytest
from support import ROOT, SAMPLE_TEXT, SAMPLE_TRIPLE, SENTENCES, parse_rows, run_command, start_server, write_rows

from kg2019.server.requests import MAX_BODY_BYTES, MAX_TEXT_COUNT

TEXTS = [*SENTENCES, "", " ", f"😀\r\n{SAMPLE_TEXT}\ud83d\0", "\n".join(SENTENCES * 12)]
SAMPLE_BODY = json.dumps({"texts": [SAMPLE_TEXT]}).encode()


@pytest.fixture(scope="module")
def port():
    with start_server() as (process, port):
        yield port
        process.terminate()
        assert "Traceback" not in process.stderr.read()


def send_request(port, path, body=None, headers=None, method="POST"):
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("GET" if body is None else method, path, body, headers or {})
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


def test_h2c_upgrade_request_is_answered_over_http_1(port):
    headers = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAMAAABk"}
    assert send_request(port, "/extract", SAMPLE_BODY, headers) == (200, {"results": post_texts(port, [SAMPLE_TEXT])})


@pytest.mark.parametrize("name", ["bio.docx", "bio-big5.txt"])
def test_uploaded_file_gives_predict_output(port, name):
    directory = ROOT / "tests/io/samples"
    expected = parse_rows(run_command("predict", name, cwd=directory).stdout)
    status, payload = send_request(port, f"/extract/{name}", (directory / name).read_bytes(), method="PUT")
    assert (status, payload["results"]) == (200, expected)
    assert any(row["spo_list"] for row in expected)


@pytest.mark.parametrize(
    ("name", "expected"), [("坏 a.docx", ": 坏 a.docx: "), ("..", "directory: '..'"), ("\0", "null")]
)
def test_invalid_upload_gets_message_without_server_path(port, name, expected):
    status, payload = send_request(port, f"/extract/{quote(name)}", b"PK\x03\x04", method="PUT")
    assert (status, expected in payload["detail"]) == (422, True)


def test_idle_connections_and_incomplete_headers_time_out():
    script = "from kg2019.server import runner; runner.HEADER_TIMEOUT_SECONDS = 1; from kg2019.cli import main; main()"
    request = b"GET /health HTTP/1.1\r\nHost: localhost\r\n"
    with start_server([sys.executable, "-c", script]) as (_, port), start_upload(port, len(SAMPLE_BODY)) as upload:
        idle, incomplete, reused = (socket.create_connection(("127.0.0.1", port), timeout=60) for _ in range(3))
        with idle, incomplete, reused:
            incomplete.sendall(request)
            reused.sendall(request + b"\r\n")
            response = HTTPResponse(reused)
            response.begin()
            assert b"ok" in response.read()
            reused.sendall(request)
            assert [connection.recv(1) for connection in (idle, incomplete, reused)] == [b""] * 3
        upload.sendall(SAMPLE_BODY)  # its headers were complete
        assert upload.recv(100).startswith(b"HTTP/1.1 200")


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
