"""`kg2019 serve`."""

import signal
import sys
from argparse import Namespace
from typing import Any

import kg2019
from kg2019.cli.arguments import add_command, parse_positive_int, select_options
from kg2019.utils.dependencies import require_module


def register_command(subparsers: Any) -> None:
    add_option = add_command(subparsers, "serve", run_serve)
    add_option("--model", action="append", metavar="MODEL", help="as in `predict`; default: the bundled model")
    add_option("--core-model", metavar="DIR", help="the model of /core-entity; default: the bundled model")
    add_option("--host", default="127.0.0.1", help="the address to bind; default: %(default)s")
    add_option("--port", type=int, default=8000, help="0 selects a free port; default: %(default)s")
    add_option("--threshold", type=float, metavar="P", help="the minimum score of a triple")
    add_option("--context", choices=("document", "sentence"), help="as in `predict`; default: the model's setting")
    add_option("--exact", action="store_true", help="compute in float32, not int8")
    add_option("--threads", type=parse_positive_int, metavar="N", help="threads per batch; default: available cores")


def run_serve(options: Namespace) -> None:
    """Serve predictions over HTTP, with a page that displays them."""
    for module in "starlette", "uvicorn", "zttp":
        require_module(module, "kg2019 serve", extra="server")
    from kg2019.server.app import create_app
    from kg2019.server.runner import run_server

    extractor = kg2019.Extractor.load(
        options.model, **select_options(options, "exact", "threads", "threshold", "context")
    )
    recognizer = kg2019.CoreEntityRecognizer.load(options.core_model, options.exact, options.threads)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # uvicorn re-raises the signal after its graceful shutdown
    run_server(create_app(extractor, recognizer), options.host, options.port)
