"""The HTTP routes over loaded predictors."""

import asyncio
import queue
from collections.abc import Awaitable
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from kg2019 import CoreEntityRecognizer, Extractor, UserError, __version__
from kg2019.io.serialization import encode_json_line
from kg2019.server.batching import RequestScheduler
from kg2019.server.page import render_page, render_results
from kg2019.server.requests import read_body, read_json_texts
from kg2019.server.uploads import UploadQueue


def create_app(extractor: Extractor, recognizer: CoreEntityRecognizer) -> Starlette:
    """Create the ASGI application of `kg2019 serve`.

    Args:
        extractor: The model behind `/extract`, `/schema` and the page.
        recognizer: The model behind `/core-entity`.

    Returns:
        An application to run with any ASGI server, or to mount in a Starlette or FastAPI application.
    """
    triple_scheduler, entity_scheduler = RequestScheduler(extractor), RequestScheduler(recognizer)
    upload_queue = UploadQueue(extractor)

    async def extract_triples(request: Request) -> Response:
        if request.method == "PUT":
            prediction = upload_queue.predict_file(request.path_params["name"], await read_body(request))
            payload = await _wait_for_result(prediction, request)
        else:
            payload = await _predict_texts(triple_scheduler, request)
        if request.scope["query_string"] == b"render":  # sent by the page
            payload |= await asyncio.to_thread(render_results, payload["results"])
        return _create_json_response(payload)

    async def recognize_entities(request: Request) -> Response:
        return _create_json_response(await _predict_texts(entity_scheduler, request))

    async def get_health(_: Request) -> Response:
        return _create_json_response({"status": "ok", "version": __version__})

    async def get_schema(_: Request) -> Response:
        return _create_json_response({predicate: types._asdict() for predicate, types in extractor.schema.items()})

    async def get_page(_: Request) -> Response:
        html, policy = render_page(extractor.schema)
        return HTMLResponse(html, headers={"Content-Security-Policy": policy})

    routes = [
        Route("/extract", extract_triples, methods=["POST"]),
        Route("/extract/{name}", extract_triples, methods=["PUT"]),  # a page of another origin cannot send a PUT
        Route("/core-entity", recognize_entities, methods=["POST"]),
        Route("/health", get_health),
        Route("/schema", get_schema),
        Route("/", get_page),
    ]
    error_types = HTTPException, UserError, queue.Full, ClientDisconnect
    return Starlette(routes=routes, exception_handlers=dict.fromkeys(error_types, _handle_error))


async def _handle_error(_: Request, error: Exception) -> Response:
    match error:
        case HTTPException():
            return JSONResponse({"detail": error.detail}, error.status_code, error.headers)
        case UserError():
            return JSONResponse({"detail": str(error)}, 422)
        case queue.Full():
            return JSONResponse({"detail": "The request queue is full. Retry later."}, 503, {"Retry-After": "1"})
    return Response(status_code=499)  # never sent: the client has disconnected


async def _predict_texts(scheduler: RequestScheduler, request: Request) -> dict[str, Any]:
    return {"results": await _wait_for_result(scheduler.submit(await read_json_texts(request)), request)}


async def _wait_for_result[T](prediction: Awaitable[T], request: Request) -> T:
    """Await `prediction`, and cancel it if the client disconnects."""
    future = asyncio.ensure_future(prediction)
    disconnection = asyncio.ensure_future(request.receive())  # after the body, the only message is http.disconnect
    disconnection.add_done_callback(lambda _: future.cancel())
    try:
        return await future
    except asyncio.CancelledError:
        if disconnection.done():
            raise ClientDisconnect from None
        raise
    finally:
        disconnection.cancel()


def _create_json_response(payload: Any) -> Response:
    return Response(encode_json_line(payload), media_type="application/json")
