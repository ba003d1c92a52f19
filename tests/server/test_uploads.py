"""The limits of uploaded files, and the end of their child process."""

import asyncio
import queue

import pytest
from support import SAMPLE_TEXT

from kg2019 import UserError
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
    create_process, processes = asyncio.create_subprocess_exec, asyncio.Queue()

    async def record_process(*arguments, **options):
        processes.put_nowait(process := await create_process(*arguments, **options))
        return process

    async def send_files():
        upload_queue = uploads.UploadQueue(bundled)
        abandoned = asyncio.create_task(upload_queue.predict_file("a.txt", CONTENT * 100_000))
        process = await processes.get()
        with pytest.raises(queue.Full):
            await upload_queue.predict_file("a.txt", CONTENT)
        abandoned.cancel()
        await asyncio.wait([abandoned])
        assert process.returncode < 0
        return await upload_queue.predict_file("a.txt", CONTENT)

    monkeypatch.setattr(asyncio, "create_subprocess_exec", record_process)
    monkeypatch.setattr(uploads, "MAX_QUEUED_FILES", 1)
    assert len(asyncio.run(send_files())["results"]) == 1
