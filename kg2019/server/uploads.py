"""Predicts an uploaded file as `kg2019 predict` does, in a child process that can crash or be killed."""

import asyncio
import json
import os
import pickle
import queue
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any

from kg2019 import Extractor, UserError

MAX_QUEUED_FILES, MAX_OUTPUT_BYTES, FILE_TIMEOUT_SECONDS = 8, 32 * 2**20, 120
_MAX_MESSAGE_BYTES = 10_000
_REMEDY = "Run `kg2019 predict` on the file."


class UploadQueue:
    """Runs one child process at a time."""

    def __init__(self, extractor: Extractor) -> None:
        self._extractor, self._lock, self._length = extractor, asyncio.Lock(), 0

    async def predict_file(self, name: str, content: bytearray) -> dict[str, Any]:
        """Return the file's output rows as "results", and the reader's "warnings". Cancelling kills the process."""
        if self._length >= MAX_QUEUED_FILES:
            raise queue.Full
        self._length += 1
        try:
            async with self._lock, asyncio.timeout(FILE_TIMEOUT_SECONDS):
                with TemporaryDirectory(prefix="kg2019-") as directory:
                    return await self._run_process(_store_file(directory, name, content))
        except TimeoutError:
            raise UserError(f"{name} takes over {FILE_TIMEOUT_SECONDS} s. {_REMEDY}") from None
        finally:
            self._length -= 1

    async def _run_process(self, path: Path) -> dict[str, Any]:
        prefix = f"{path.parent}{os.sep}"
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONUTF8": "1"}
        with TemporaryFile() as stdin, TemporaryFile() as stderr:
            pickle.dump((self._extractor, path), stdin)
            stdin.seek(0)
            process = await asyncio.create_subprocess_exec(
                sys.executable,
                "-Pm",
                __name__,
                stdin=stdin,
                stdout=asyncio.subprocess.PIPE,
                stderr=stderr,
                env=environment,
            )
            try:
                assert process.stdout
                await process.stdout.readexactly(MAX_OUTPUT_BYTES + 1)
                raise UserError(f"The results of {path.name} exceed {MAX_OUTPUT_BYTES:,} bytes. {_REMEDY}")
            except asyncio.IncompleteReadError as end_of_file:
                output, status = end_of_file.partial, await process.wait()
            finally:
                with suppress(ProcessLookupError):
                    process.kill()
                await process.communicate()
            stderr.seek(0)
            messages = stderr.read(_MAX_MESSAGE_BYTES).decode(errors="replace").replace(prefix, "").splitlines()
        if status:
            raise UserError(messages[-1] if messages else f"Reading {path.name} failed with exit status {status}.")
        rows = await asyncio.to_thread(lambda: list(map(json.loads, output.splitlines())))
        for row in rows:
            if isinstance(row.get("source"), str):
                row["source"] = row["source"].removeprefix(prefix)
        return {"results": rows, "warnings": messages}


def _store_file(directory: str, name: str, content: bytearray) -> Path:
    """The name selects the reader, and can be the document's topic."""
    if (path := Path(directory, name)).name == name:
        with suppress(OSError, ValueError):
            path.write_bytes(content)
            return path
    raise UserError(f"Cannot store a file named {name[:100]!r}. Rename it.")


if __name__ == "__main__":
    extractor, input_path = pickle.load(sys.stdin.buffer)  # written by the parent process
    try:
        extractor.predict_files(input_path, "-")
    except UserError as error:
        sys.exit(str(error))
