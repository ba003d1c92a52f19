"""The limits of uploaded files, and the end of their child process."""

import asyncio
import queue

import pytest
from support import SAMPLE_TEXT

from kg2019 import UserError
from kg2019.parallel import processes
from kg2019.server import uploads

CONTENT = f"{SAMPLE_TEXT}\n".encode()


@pytest.mark.parametrize(
    ("limit", "message"), [("MAX_OUTPUT_BYTES", "exceed 0 bytes"), ("FILE_TIMEOUT_SECONDS", "over 0 s")]
)
def test_exceeded_limit_raises_user_error(bundled, monkeypatch, limit, message):
    monkeypatch.setattr(uploads, limit, 0)
    with pytest.raises(UserError, match=message):
        asyncio.run(uploads.UploadQueue(bundled).predict_file("a.txt", CONTENT))


def test_cancellation_kills_the_process_and_releases_its_slot(bundled, monkeypatch):
    start_process, started = processes.start_process, queue.SimpleQueue()

    def record_process(*arguments, **options):
        started.put(process := start_process(*arguments, **options))
        return process

    async def send_files():
        upload_queue = uploads.UploadQueue(bundled)
        abandoned = asyncio.create_task(upload_queue.predict_file("a.txt", CONTENT * 100_000))
        process = await asyncio.to_thread(started.get, timeout=60)
        with pytest.raises(queue.Full):
            await upload_queue.predict_file("a.txt", CONTENT)
        abandoned.cancel()
        assert await asyncio.to_thread(process.wait, 60) < 0
        return await upload_queue.predict_file("empty.html", b"<p></p>")

    monkeypatch.setattr(processes, "start_process", record_process)
    monkeypatch.setattr(uploads, "MAX_QUEUED_FILES", 1)
    (warning,) = asyncio.run(send_files())["warnings"]
    assert warning.startswith("empty.html")
