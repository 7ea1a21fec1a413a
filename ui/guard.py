"""Who may reach a server: one ASGI middleware for the service and the dashboard."""

import hmac
import ipaddress
import os
import re
import socket
from importlib import resources
from urllib.parse import parse_qs

import uvicorn
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from nextshot.data_pipeline.errors import InputError

MEGABYTE = 2**20
LARGEST_BODY = MEGABYTE
LARGEST_UPLOAD = 100 * MEGABYTE
READING = ("GET", "HEAD")
SIGN_IN = "/sign-in"
COOKIE = "nextshot_session"
SAFETY_HEADERS = {
    "content-security-policy": "frame-ancestors 'self'",
    "x-content-type-options": "nosniff",
}


def read_token() -> str | None:
    """The token in NEXTSHOT_TOKEN, if there is one."""
    token = os.environ.get("NEXTSHOT_TOKEN", "").strip()
    if not re.fullmatch(r"[!-~]*", token):
        raise InputError("NEXTSHOT_TOKEN must fit in a header: use printable ASCII and no spaces.")
    return token or None


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


def reserve(host: str, port: int, token: str | None) -> socket.socket:
    """Take the address now, so that a refusal comes before the models are loaded."""
    if token is None and not is_loopback(host):
        raise InputError(
            f"Other machines could reach '{host}', and there is no token. Set NEXTSHOT_TOKEN to a "
            "long random secret (`openssl rand -hex 32`), or leave --host out."
        )
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host.strip("[]"), port), family=family)
    except OSError as error:
        raise InputError(
            f"Can't listen on {host}, port {port}: {error.strerror}. Choose another --port."
        ) from error


def run(app: ASGIApp, listener: socket.socket) -> None:
    """Print the address, and serve until interrupted."""
    host, port = listener.getsockname()[:2]
    print(f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}", flush=True)
    config = uvicorn.Config(
        app, log_level="warning", ws_max_size=LARGEST_BODY, timeout_graceful_shutdown=5
    )
    uvicorn.Server(config).run([listener])


class Guard:
    """Checks each request's host, origin, token and size before the application sees it.

    Args:
        health: The paths that answer without the token.
        uploads: The prefix of the paths that take `LARGEST_UPLOAD` rather than `LARGEST_BODY`.
        writing: The endings of the paths at which even a GET is logged.
        sign_in: Let a browser trade the token for a cookie, since it can't send a bearer token.
    """

    def __init__(
        self,
        app: ASGIApp,
        *,
        token: str | None,
        health: tuple[str, ...],
        uploads: str,
        writing: tuple[str, ...] = (),
        sign_in: bool = False,
    ) -> None:
        self.app, self.token, self.health, self.uploads = app, token, health, uploads
        self.writing, self.cookie = writing, None
        if token and sign_in:
            self.cookie = hmac.new(token.encode(), COOKIE.encode(), "sha256").hexdigest()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        request = HTTPConnection(scope)
        refusal = self._refusal(request)
        if scope["type"] == "websocket":
            closed = {"type": "websocket.close", "code": 1008}
            return await (send(closed) if refusal else self.app(scope, receive, send))
        answer: ASGIApp | None = refusal
        if answer is None:
            limit = LARGEST_UPLOAD if scope["path"].startswith(self.uploads) else LARGEST_BODY
            body = await _read_body(request.headers, receive, limit)
            if body is None:
                answer = _refuse(413, f"The body is over the limit of {limit // MEGABYTE} MB.")
            else:
                answer = self._sign_in(request, body) if self._signs_in(request) else self.app
                receive = _replay(body, receive)
        await answer(scope, receive, _with_safety_headers(send))

    def _refusal(self, request: HTTPConnection) -> Response | None:
        headers, scope = request.headers, request.scope
        reads = scope.get("method") in READING and not scope["path"].endswith(self.writing)
        host = headers.get("host", "")
        # A page can point its own name at 127.0.0.1, and would then count as the same origin.
        if self.token is None and not is_loopback(re.sub(r":\d+$", "", host)):
            return _refuse(403, "Without NEXTSHOT_TOKEN, this server answers only as localhost.")
        if not reads and _is_foreign(headers, host):
            return _refuse(403, "A web page from another origin may not write here.")
        if (reads and request.scope["path"] in self.health) or self._signs_in(request):
            return None
        if self._is_trusted(request):
            return None
        if self.cookie and "text/html" in headers.get("accept", ""):
            return _sign_in_page("")
        return _refuse(401, "Send the server's NEXTSHOT_TOKEN as `Authorization: Bearer TOKEN`.")

    def _is_trusted(self, request: HTTPConnection) -> bool:
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        return (
            self.token is None
            or (scheme.lower() == "bearer" and _same(bearer.strip(), self.token))
            or _same(request.cookies.get(COOKIE, ""), self.cookie)
        )

    def _signs_in(self, request: HTTPConnection) -> bool:
        route = (request.scope.get("method"), request.scope["path"])
        return self.cookie is not None and route == ("POST", SIGN_IN)

    def _sign_in(self, request: HTTPConnection, body: bytes) -> Response:
        typed = parse_qs(body.decode(errors="replace")).get("token", [""])[0]
        if not (self.cookie and _same(typed.strip(), self.token)):
            return _sign_in_page("That is not this server's token.")
        response = RedirectResponse("/", 303)
        secure = request.headers.get("origin", "").startswith("https:")
        response.set_cookie(COOKIE, self.cookie, httponly=True, samesite="lax", secure=secure)
        return response


def _is_foreign(headers: Headers, host: str) -> bool:
    """Browsers say where a request comes from. Other clients say nothing, and are let through."""
    if "origin" in headers:
        return headers["origin"].partition("://")[2].lower() != host.lower()
    return headers.get("sec-fetch-site", "none") not in ("none", "same-origin")


def _same(given: str, secret: str | None) -> bool:
    return secret is not None and hmac.compare_digest(given.encode(), secret.encode())


def _refuse(status: int, why: str) -> Response:
    challenge = {"www-authenticate": "Bearer"} if status == 401 else None
    return JSONResponse({"detail": why}, status, challenge)


def _sign_in_page(problem: str) -> Response:
    page = resources.files("nextshot.ui").joinpath("sign_in.html").read_text("utf-8")
    return HTMLResponse(page.replace("{problem}", problem), 401, {"www-authenticate": "Bearer"})


async def _read_body(headers: Headers, receive: Receive, limit: int) -> bytes | None:
    """The whole body, or None as soon as it is known to be too long or broken off."""
    if int(headers.get("content-length", 0)) > limit:
        return None
    body = bytearray()
    while True:
        message = await receive()
        body += message.get("body", b"")
        if len(body) > limit or message["type"] == "http.disconnect":
            return None
        if not message.get("more_body"):
            return bytes(body)


def _replay(body: bytes, receive: Receive) -> Receive:
    unread = [{"type": "http.request", "body": body}]

    async def again() -> Message:
        return unread.pop() if unread else await receive()

    return again


def _with_safety_headers(send: Send) -> Send:
    async def wrapped(message: Message) -> None:
        if message["type"] == "http.response.start":
            headers = MutableHeaders(scope=message)
            for name, value in SAFETY_HEADERS.items():
                headers.setdefault(name, value)
        await send(message)

    return wrapped
