"""Runs the application on uvicorn."""

import asyncio
import logging
import re
import socket
from ipaddress import ip_address

import uvicorn
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.zttp_impl import ZttpProtocol

from kg2019.errors import UserError

SHUTDOWN_TIMEOUT_SECONDS, HEADER_TIMEOUT_SECONDS = 120, 10
# An IP address, a name without a dot, or a name under .localhost: public DNS resolves none of them.
_LOCAL_HOST_HEADER = re.compile(rb"([\d.]+|\[.+\]|[^.]*|.+\.localhost)(:\d+)?", re.IGNORECASE)

log = logging.getLogger(__name__)


def run_server(app: ASGIApp, host: str = "127.0.0.1", port: int = 8000) -> None:
    """Serve `app` until SIGTERM or SIGINT, then finish the accepted requests.

    Args:
        app: The result of `create_app`.
        host: The address to bind.
        port: The TCP port; 0 selects a free one.
    """
    is_ipv6 = ":" in host
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if is_ipv6 else socket.AF_INET)
    except (OSError, OverflowError, TypeError) as error:
        raise UserError(f"Cannot listen on host {host!r}, port {port}: {error}. Change --host or --port.") from None
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # headers and body are separate writes
        address, port = listener.getsockname()[:2]
        config = uvicorn.Config(
            _reject_public_hosts(app) if ip_address(address).is_loopback else app,
            http=_HttpProtocol,
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            ws="none",
            timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS,
        )
        log.info("Listening on http://%s:%d", f"[{address}]" if is_ipv6 else address, port)
        uvicorn.Server(config).run([listener])


class _HttpProtocol(ZttpProtocol):
    """Adds the header timeout that uvicorn lacks. Unlike httptools, zttp reads the body after `Upgrade: h2c`."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._header_timer = self.loop.call_later(HEADER_TIMEOUT_SECONDS, self._close_if_idle)

    def on_response_complete(self) -> None:
        self._header_timer.cancel()
        self._header_timer = self.loop.call_later(HEADER_TIMEOUT_SECONDS, self._close_if_idle)
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._header_timer.cancel()
        super().connection_lost(exc)

    def _close_if_idle(self) -> None:
        if self.cycle is None or self.cycle.response_complete:
            self.transport.close()

    def _unsupported_upgrade_warning(self) -> None:
        """Log nothing: Java's default client asks for the upgrade in every request."""


def _reject_public_hosts(app: ASGIApp) -> ASGIApp:
    """Prevent DNS rebinding, by which a web page could query a server on the loopback interface."""
    rejection = JSONResponse({"detail": "This server is bound to loopback. Send the header Host: localhost."}, 400)

    async def check_host(scope: Scope, receive: Receive, send: Send) -> None:
        host_header = dict(scope.get("headers", ())).get(b"host", b"")
        await (app if _LOCAL_HOST_HEADER.fullmatch(host_header) else rejection)(scope, receive, send)

    return check_host
