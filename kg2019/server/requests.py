"""Reads and validates HTTP requests."""

import asyncio
import json

from starlette.exceptions import HTTPException
from starlette.requests import Request

MAX_BODY_BYTES = 8 * 2**20
MAX_TEXT_COUNT = 10_000
BODY_TIMEOUT_SECONDS = 30


async def read_json_texts(request: Request) -> list[str]:
    """Return `texts` of the JSON body."""
    try:
        payload = json.loads(await read_body(request))
    except (ValueError, RecursionError) as error:
        raise HTTPException(422, f"The body is not valid UTF-8 JSON: {error}.") from None
    if not isinstance(payload, dict) or not isinstance(texts := payload.get("texts"), list):
        raise HTTPException(422, 'The body must be a JSON object with a list under "texts": {"texts": ["…"]}.')
    if len(payload) > 1:
        unknown_key = next(key for key in payload if key != "texts")
        raise HTTPException(422, f'Unknown key {unknown_key!r:.40}. The body may contain only "texts".')
    if len(texts) > MAX_TEXT_COUNT:
        raise HTTPException(422, f"texts has {len(texts):,} items; the limit is {MAX_TEXT_COUNT:,}. Split the request.")
    for index, text in enumerate(texts):
        if not isinstance(text, str):
            raise HTTPException(422, f"texts[{index}] must be a string; got {type(text).__name__}.")
    return texts


async def read_body(request: Request) -> bytearray:
    """Enforce MAX_BODY_BYTES. Starlette's max_body_size responds in plain text and does not state the limit."""
    declared_size, body = int(request.headers.get("content-length", 0)), bytearray()
    try:
        if declared_size <= MAX_BODY_BYTES:
            async with asyncio.timeout(BODY_TIMEOUT_SECONDS):
                async for chunk in request.stream():
                    body += chunk
                    if len(body) > MAX_BODY_BYTES:
                        break
                else:
                    return body
    except TimeoutError:
        raise HTTPException(
            408, f"The body did not arrive within {BODY_TIMEOUT_SECONDS} s.", {"Connection": "close"}
        ) from None
    raise HTTPException(413, f"The body exceeds the limit of {MAX_BODY_BYTES:,} bytes. Split the request.")
