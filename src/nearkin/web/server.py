"""Serve the page on the loopback interface, to clients that present its token."""

import html
import os
import secrets
import socket
import sys
import tempfile
import threading
import webbrowser
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Self

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from nearkin.errors import FileError, InputError
from nearkin.validation import is_integer
from nearkin.web.assets import MEDIA_TYPES, read_assets
from nearkin.web.dispatcher import MessageDispatcher
from nearkin.web.task import Session

# Browsers keep the page's preferences per origin, so the same port is tried first.
DEFAULT_PORT = 8642
# Accepted with any port, because an SSH tunnel may listen on another one than the server.
ALLOWED_HOSTS = ("127.0.0.1", "localhost")
# A selection of a million rows takes less than half of this.
MAX_REQUEST_BYTES = 16 * 2**20

SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
FOREIGN_ORIGIN_MESSAGE = "nearkin answers only its own page, on this machine."
INVALID_TOKEN_MESSAGE = (
    "This address is incomplete or from an earlier run. Open the one that nearkin printed."
)


def create_app(
    dispatcher: MessageDispatcher, token: str, on_request: Callable[[], None]
) -> Starlette:
    """Return the ASGI application. Static files hold no user data; messages require `token`.

    `on_request` is called for each authorised message.
    """
    assets = read_assets()

    async def get_asset(request: Request) -> Response:
        _validate_origin(request)
        name = request.path_params["name"] or "index.html"
        if name not in assets:
            raise HTTPException(404, "There is no such file.")
        return Response(assets[name], media_type=MEDIA_TYPES[Path(name).suffix])

    async def post_message(request: Request) -> Response:
        _validate_origin(request)
        authorization = request.headers.get("authorization", "")
        if not secrets.compare_digest(authorization.encode(), f"Bearer {token}".encode()):
            raise HTTPException(403, INVALID_TOKEN_MESSAGE)
        on_request()
        try:
            body = await request.body()
        except ClientDisconnect:
            return PlainTextResponse("The request body is incomplete.", 400)
        reply = await run_in_threadpool(dispatcher.handle_message, body)
        return Response(reply, media_type="application/octet-stream")

    routes = [Route("/message", post_message, methods=["POST"]), Route("/{name:path}", get_asset)]
    return Starlette(routes=routes, max_body_size=MAX_REQUEST_BYTES)


def _validate_origin(request: Request) -> None:
    """Reject DNS rebinding (a foreign Host) and cross-site requests (a foreign Origin)."""
    host = request.headers.get("host", "")
    origin = request.headers.get("origin", f"http://{host}")
    if host.rsplit(":", 1)[0] not in ALLOWED_HOSTS or origin != f"http://{host}":
        raise HTTPException(403, FOREIGN_ORIGIN_MESSAGE)


class Server:
    """A page served from a background thread, until `close` is called.

    Parameters
    ----------
    session : Lesson or Matcher
    port : int, optional
        Defaults to 8642. If it is 0 or in use, a free port is chosen.
    title : str, optional
        Defaults to the stem of the session's file.

    Attributes
    ----------
    port : int
    url : str
        The page's address. It contains the token, so it is a secret.
    """

    def __init__(self, session: Session, port: int | None = None, title: str | None = None) -> None:
        token = secrets.token_urlsafe(24)
        app = create_app(MessageDispatcher(session, title), token, self._remove_redirect_file)
        self._redirect_path: Path | None = None
        listener = _create_listener(DEFAULT_PORT if port is None else port)
        self.port: int = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}/?token={token}"
        self._uvicorn = uvicorn.Server(
            uvicorn.Config(
                app,
                headers=list(SECURITY_HEADERS.items()),
                log_config=None,
                access_log=False,
                lifespan="off",
                ws="none",
                timeout_keep_alive=120,
                timeout_graceful_shutdown=5,
            )
        )
        self._thread = threading.Thread(target=self._uvicorn.run, args=([listener],), daemon=True)
        self._thread.start()

    def open_browser(self) -> None:
        """Open the page through a redirect file that only this user can read.

        Command lines are visible to every user, so `url` must not be the browser's argument.
        """
        # A browser packaged as a snap cannot read the temporary directory.
        directory = Path.home() if (Path.home() / "snap").is_dir() else None
        with suppress(OSError):  # `serve` has already printed the URL.
            descriptor, name = tempfile.mkstemp(".html", "nearkin-", directory)
            self._redirect_path = Path(name)
            with os.fdopen(descriptor, "w", encoding="utf-8") as file:
                file.write(f'<meta http-equiv="refresh" content="0;url={html.escape(self.url)}">')
            # A text-mode browser, or one named in $BROWSER, does not return until it is closed.
            file_url = self._redirect_path.as_uri()
            threading.Thread(target=webbrowser.open, args=(file_url,), daemon=True).start()

    def _remove_redirect_file(self) -> None:
        path, self._redirect_path = self._redirect_path, None
        if path:
            path.unlink(missing_ok=True)

    def wait(self) -> None:
        """Serve until Ctrl-C, then close."""
        with self, suppress(KeyboardInterrupt):
            while self._thread.is_alive():
                self._thread.join(0.5)  # On Windows, a join without timeout is uninterruptible.

    def close(self) -> None:
        """Stop the server and release its port."""
        self._remove_redirect_file()
        self._uvicorn.should_exit = True
        self._thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<nearkin page on port {self.port}>"


def _create_listener(port: int) -> socket.socket:
    if not is_integer(port) or not 0 <= port <= 65535:
        raise InputError(f"port must be an integer from 0 to 65535, not {port!r}")
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        if port == 0:
            raise FileError(f"cannot listen on 127.0.0.1: {error.strerror}") from error
        return _create_listener(0)
    # Connections inherit this; without it, a small reply waits 40 ms for a delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _is_interactive() -> bool:
    """Return whether this is a Python prompt, IPython or a marimo notebook, and not a script."""
    marimo = sys.modules.get("marimo")
    return hasattr(sys, "ps1") or bool(marimo and marimo.running_in_notebook())


def serve(
    session: Session,
    *,
    port: int | None = None,
    browser: bool = True,
    block: bool | None = None,
    title: str | None = None,
) -> Server:
    """Serve the page and print its URL.

    Parameters
    ----------
    session : Lesson or Matcher
    port : int, optional
        Defaults to 8642. If it is 0 or in use, a free port is chosen.
    browser : bool
        Whether to open the page in the default browser.
    block : bool, optional
        Whether to wait for Ctrl-C. Defaults to True in a script, and to False at an interactive
        prompt or in a notebook, where the page is served in the background until `close`.
    title : str, optional
        Defaults to the stem of the session's file.

    Returns
    -------
    Server
    """
    server = Server(session, port, title)
    if port and server.port != port:
        print(f"Port {port} is not free, so the page is on {server.port}.", file=sys.stderr)
    print(f"The page is at {server.url}", flush=True)
    if browser:
        server.open_browser()
    if block or (block is None and not _is_interactive()):
        print("Press Ctrl-C to stop.", file=sys.stderr)
        server.wait()
    return server
