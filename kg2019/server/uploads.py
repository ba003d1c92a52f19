"""Predicts an uploaded file as `kg2019 predict` does, in a child process that can crash or be killed."""

import asyncio
import json
import logging
import os
import queue
import threading
from functools import partial
from logging.handlers import BufferingHandler
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from kg2019 import Extractor, UserError
from kg2019.parallel.processes import call_in_process
from kg2019.utils.resources import get_core_count

MAX_QUEUED_FILES, MAX_OUTPUT_BYTES, FILE_TIMEOUT_SECONDS = 8, 32 * 2**20, 120


class UploadQueue:
    """Runs one child process at a time."""

    def __init__(self, extractor: Extractor) -> None:
        self._extractor, self._lock, self._length = extractor, asyncio.Lock(), 0

    async def predict_file(self, name: str, content: bytearray) -> dict[str, Any]:
        """Return the file's output rows as "results", and the reader's "warnings". Cancelling kills the process."""
        if self._length >= MAX_QUEUED_FILES:
            raise queue.Full
        self._length += 1
        cancellation = threading.Event()
        try:
            async with self._lock, asyncio.timeout(FILE_TIMEOUT_SECONDS):
                return await asyncio.to_thread(self._run_process, name, content, cancellation)
        except TimeoutError:
            raise UserError(f"{name} takes over {FILE_TIMEOUT_SECONDS} s. Run `kg2019 predict` on it.") from None
        finally:
            cancellation.set()
            self._length -= 1

    def _run_process(self, name: str, content: bytearray, cancellation: threading.Event) -> dict[str, Any]:
        with TemporaryDirectory() as input_directory, TemporaryDirectory() as output_directory:
            path, output = Path(input_directory, os.path.basename(name)), Path(output_directory, "rows.jsonl")
            prefix = input_directory + os.sep  # removed from sources and messages
            try:
                path.write_bytes(content)  # the name selects the reader, and can be the document's topic
                call = partial(_predict_and_get_warnings, self._extractor, path, output)
                warnings = call_in_process("Upload", call, get_core_count(), cancellation.is_set)
            except (OSError, ValueError) as error:
                raise UserError(str(error).replace(prefix, "")) from None
            if output.stat().st_size > MAX_OUTPUT_BYTES:
                raise UserError(f"The rows of {name} exceed {MAX_OUTPUT_BYTES:,} bytes. Run `kg2019 predict` on it.")
            rows = list(map(json.loads, output.read_bytes().splitlines()))
        for row in rows:
            if isinstance(row.get("source"), str):
                row["source"] = row["source"].removeprefix(prefix)
        return {"results": rows, "warnings": [warning.replace(prefix, "") for warning in warnings]}


def _predict_and_get_warnings(extractor: Extractor, path: Path, output: Path) -> list[str]:
    logging.getLogger("kg2019").handlers = [handler := BufferingHandler(capacity=1000)]
    extractor.predict_files(path, output)
    return [record.getMessage() for record in handler.buffer if record.levelno >= logging.WARNING]
