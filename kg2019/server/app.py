"""The HTTP routes over loaded predictors."""

import asyncio
import queue
from functools import partial
from importlib.resources import files
from typing import Any

from jinja2 import Template
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from kg2019 import CoreEntityRecognizer, Extractor, Triple, UserError, __version__
from kg2019.inference.predictor import Prediction
from kg2019.io.serialization import encode_json_line
from kg2019.server.batching import RequestScheduler
from kg2019.server.requests import read_form_text, read_json_texts
from kg2019.triples.rendering import Extraction

_PAGE_HEADERS = {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'"}


def create_app(extractor: Extractor, recognizer: CoreEntityRecognizer) -> Starlette:
    """Create the ASGI application of `kg2019 serve`.

    Args:
        extractor: The model behind `/extract`, `/schema` and the page.
        recognizer: The model behind `/core-entity`.

    Returns:
        An application to run with any ASGI server, or to mount in a Starlette or FastAPI application.
    """
    triple_scheduler, entity_scheduler = RequestScheduler(extractor), RequestScheduler(recognizer)
    template = Template(files(__package__).joinpath("page.html").read_text("utf-8"), autoescape=True)

    async def get_health(_: Request) -> Response:
        return _create_json_response({"status": "ok", "version": __version__})

    async def get_schema(_: Request) -> Response:
        return _create_json_response({predicate: types._asdict() for predicate, types in extractor.schema.items()})

    async def render_page(request: Request) -> Response:
        extraction = None
        if request.method == "POST":
            (row,) = await _predict_rows(triple_scheduler, [await read_form_text(request)], request)
            extraction = Extraction((Triple(**fields) for fields in row["spo_list"]), row["text"])
        page = await asyncio.to_thread(template.render, extraction=extraction, predicates=extractor.schema)
        return HTMLResponse(page, headers=_PAGE_HEADERS)

    routes = [
        Route("/extract", partial(_handle_prediction, triple_scheduler), methods=["POST"]),
        Route("/core-entity", partial(_handle_prediction, entity_scheduler), methods=["POST"]),
        Route("/health", get_health),
        Route("/schema", get_schema),
        Route("/", render_page, methods=["GET", "POST"]),
    ]
    return Starlette(routes=routes, exception_handlers={HTTPException: _handle_error, ClientDisconnect: _handle_error})


async def _handle_error(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return JSONResponse({"detail": error.detail}, error.status_code, error.headers)
    return Response(status_code=499)  # never sent: the client has disconnected


async def _handle_prediction(scheduler: RequestScheduler, request: Request) -> Response:
    return _create_json_response({"results": await _predict_rows(scheduler, await read_json_texts(request), request)})


async def _predict_rows(scheduler: RequestScheduler, texts: list[str], request: Request) -> list[Prediction]:
    """Queue `texts` and wait for their rows. A client that disconnects releases its queue slot."""
    try:
        future = scheduler.submit(texts)
    except queue.Full:
        raise HTTPException(503, "The request queue is full. Retry later.", {"Retry-After": "1"}) from None
    disconnection = asyncio.ensure_future(request.receive())  # after the body, the only message is http.disconnect
    disconnection.add_done_callback(lambda _: future.cancel())
    try:
        return await future
    except UserError as error:
        raise HTTPException(422, str(error)) from None
    except asyncio.CancelledError:
        if disconnection.done():
            raise ClientDisconnect from None
        raise
    finally:
        disconnection.cancel()


def _create_json_response(payload: Any) -> Response:
    return Response(encode_json_line(payload), media_type="application/json")
