"""Queueing and batching, with a stub predictor that the test blocks and releases."""

import asyncio
import json
import threading

import pytest
from support import SAMPLE_TEXT, StubScorer, predict_with_stub

from kg2019 import UserError
from kg2019.server import batching, requests
from kg2019.server.app import create_app
from kg2019.server.batching import BatchQueue

LARGE_TEXT = "x" * batching.MAX_SMALL_REQUEST_SIZE


class StubPredictor:
    """Blocks on a text that starts with "block", and fails on the text "invalid"."""

    text_field = "text"

    def __init__(self):
        self.batches, self.blocked, self.released = [], threading.Event(), threading.Event()

    def predict_chunks(self, chunks):
        self.batches.append(texts := [text for chunk in chunks for text in chunk])
        if texts[0].startswith("block"):
            self.blocked.set()
            assert self.released.wait(30)
        if "invalid" in texts:
            raise UserError("invalid text")
        return ({"length": len(text)} for text in texts)


async def call_app(app, texts, *, disconnect=False, more_body=False):
    """POST `texts` to /extract through ASGI. Return the status and the headers."""
    messages, sent = asyncio.Queue(), asyncio.Queue()
    messages.put_nowait({"type": "http.request", "body": json.dumps({"texts": texts}).encode(), "more_body": more_body})
    if disconnect:
        messages.put_nowait({"type": "http.disconnect"})
    scope = {"type": "http", "method": "POST", "path": "/extract", "query_string": b"", "headers": []}
    await app(scope, messages.get, sent.put)
    start = sent.get_nowait()
    return start["status"], dict(start["headers"])


def run_pending_requests(predictor, text_lists):
    """Submit `text_lists` while the only worker is busy, and return their results."""

    async def submit_requests():
        batch_queue = BatchQueue(predictor, max_length=10, worker_count=1)
        batch_queue.submit(["block"])
        assert predictor.blocked.wait(30)
        futures = list(map(batch_queue.submit, text_lists))
        predictor.released.set()
        return await asyncio.gather(*futures, return_exceptions=True)

    return asyncio.run(submit_requests())


def test_pending_requests_share_one_batch_and_get_their_own_rows():
    predictor = StubPredictor()
    results = run_pending_requests(predictor, [["a", "bb"], [], ["ccc"]])
    assert predictor.batches == [["block"], ["a", "bb", "ccc"]]
    assert results == [[{"text": "a", "length": 1}, {"text": "bb", "length": 2}], [], [{"text": "ccc", "length": 3}]]


def test_failure_affects_only_its_own_request():
    first, error, last = run_pending_requests(StubPredictor(), [["a"], ["invalid"], ["bb"]])
    assert (first[0]["length"], str(error), last[0]["length"]) == (1, "invalid text", 2)


def test_cancelled_request_stops_within_its_text_and_spares_its_batch():
    class BlockingScorer(StubScorer):
        def encode(self, *arguments):
            if len(self.batch_shapes) == 1:
                blocked.set()
                assert released.wait(30)
            return super().encode(*arguments)

    class Predictor(StubPredictor):
        def predict_chunks(self, chunks):
            texts = [text for chunk in chunks for text in chunk]
            if texts == ["block"]:
                return super().predict_chunks([texts])
            return ({"count": len(triples)} for triples in predict_with_stub(texts, scorer, threads=1))

    async def submit_requests():
        batch_queue = BatchQueue(predictor := Predictor(), max_length=10, worker_count=1)
        batch_queue.submit(["block"])
        assert predictor.blocked.wait(30)
        kept, abandoned = batch_queue.submit([SAMPLE_TEXT]), batch_queue.submit([SAMPLE_TEXT * 5000])
        predictor.released.set()
        assert blocked.wait(30)
        abandoned.cancel()
        released.set()
        return await kept

    blocked, released, scorer = threading.Event(), threading.Event(), BlockingScorer()
    assert asyncio.run(submit_requests()) == [{"text": SAMPLE_TEXT, "count": 1}]
    assert sum(window_count for window_count, _ in scorer.batch_shapes) < 500  # of 5,000


def test_full_queue_returns_503_and_disconnection_releases_slot(monkeypatch):
    monkeypatch.setattr(batching, "MAX_QUEUED_LARGE_REQUESTS", 1)
    predictor = StubPredictor()
    app = create_app(predictor, predictor)

    async def send_requests():
        running = asyncio.create_task(call_app(app, ["block", LARGE_TEXT]))
        assert await asyncio.to_thread(predictor.blocked.wait, 30)
        await call_app(app, ["abandoned", LARGE_TEXT], disconnect=True)
        queued = asyncio.create_task(call_app(app, ["queued", LARGE_TEXT]))
        assert (await call_app(app, ["small"]))[0] == 200  # not delayed by the large requests
        status, headers = await call_app(app, ["rejected", LARGE_TEXT])
        assert (status, headers[b"retry-after"]) == (503, b"1")
        predictor.released.set()
        assert [status for status, _ in await asyncio.gather(running, queued)] == [200, 200]

    asyncio.run(send_requests())
    assert [batch[0] for batch in predictor.batches] == ["block", "small", "queued"]


@pytest.mark.parametrize(("text", "more_body", "expected_status"), [("a", True, 408), ("invalid", False, 422)])
def test_incomplete_body_and_rejected_text_return_client_errors(monkeypatch, text, more_body, expected_status):
    monkeypatch.setattr(requests, "BODY_TIMEOUT_SECONDS", 0)
    app = create_app(StubPredictor(), StubPredictor())
    assert asyncio.run(call_app(app, [text], more_body=more_body))[0] == expected_status
