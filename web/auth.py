"""Who may ask: checks of host, origin, sign-in and role, before any route."""

import base64
import getpass
import hashlib
import ipaddress
import secrets
import threading
import time
from contextlib import suppress
from urllib.parse import quote, urlsplit

import sqlalchemy as sa
from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..config.settings import Settings
from ..tasks.store import accounts
from ..tasks.store.accounts import User
from .dependencies import Site, page

router = APIRouter()
_COOKIE = "soffit_session"
_MAX_BODY_BYTES = 200_000
_one_guess_at_a_time = threading.Lock()


def _is_loopback(host: str | None) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host or "").is_loopback
    return host == "localhost"


def needs_sign_in(settings: Settings) -> bool:
    """Tell whether others can reach the server. A public URL means a proxy that brings them."""
    return bool(settings.public_url) or not _is_loopback(settings.host)


def _token(engine: sa.Engine, name: str, password: str) -> str | None:
    with _one_guess_at_a_time:
        with engine.begin() as connection:
            token = accounts.sign_in(connection, name, password)
        time.sleep(0 if token else 0.5)
    return token


class Guard:
    """Refuses requests that are misaddressed or unauthorised, and adds security headers."""

    def __init__(self, app: ASGIApp, engine: sa.Engine, settings: Settings) -> None:
        self._app, self._engine, self._guarded = app, engine, needs_sign_in(settings)
        self._public = urlsplit(settings.public_url or "")
        self._local = User(getpass.getuser(), "reviewer")
        self._tokens: dict[bytes, str] = {}  # For a GIS, which sends its password every time.
        self._salt = secrets.token_bytes(16)
        base_map = urlsplit(settings.base_map_url)
        outside = f"{base_map.scheme}://{base_map.netloc}" if base_map.netloc else ""
        self._policy = (
            f"default-src 'self'; img-src 'self' data: blob:; connect-src 'self' {outside}; "
            "style-src 'self' 'unsafe-inline'; worker-src blob:; "
            "frame-ancestors 'none'; base-uri 'none'"
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers["Content-Security-Policy"] = self._policy
                headers["X-Content-Type-Options"] = "nosniff"
                headers["Cross-Origin-Resource-Policy"] = "same-origin"
                headers.setdefault("Cache-Control", "private, no-cache")
            await send(message)

        request = Request(scope)
        refusal = self._misaddressed(request) or await self._unauthorised(request)
        await (refusal or self._app)(scope, receive, with_headers)

    def _misaddressed(self, request: Request) -> Response | None:
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        name = host.rpartition(":")[0] if host.rpartition(":")[2].isdigit() else host
        # Another name that resolves here would let that site's pages read these.
        known = _is_loopback(name.strip("[]")) or name == self._public.hostname
        if not known and (self._public.netloc or not self._guarded):
            return _refused(400, "That is not this server's name: set public_url")
        if origin and origin.partition("://")[2] not in (host, self._public.netloc or host):
            return _refused(403, "Another site may not ask this")
        if request.method not in ("GET", "HEAD"):
            length = request.headers.get("content-length", "")
            if not request.headers.get("content-type", "").startswith("application/json"):
                return _refused(415, "Send JSON")
            if not length.isdigit() or int(length) > _MAX_BODY_BYTES:
                return _refused(
                    413, f"Send at most {_MAX_BODY_BYTES:,} bytes, with a Content-Length"
                )
        if "\0" in request.scope["path"] or "%00" in request.url.query:
            return _refused(400, "Text cannot hold a null character")
        return None

    async def _unauthorised(self, request: Request) -> Response | None:
        path = request.scope["path"]
        if path.startswith("/static/") or path in ("/sign-in", "/sign-out"):
            return None
        user = await run_in_threadpool(self._user, request) if self._guarded else self._local
        if user is None and "text/html" in request.headers.get("accept", ""):
            return RedirectResponse(f"/sign-in?next={quote(f'{path}?{request.url.query}')}", 303)
        if user is None:
            asking = {"WWW-Authenticate": 'Basic realm="Soffit"'} if path.startswith("/ogc") else {}
            return JSONResponse({"detail": "Sign in first"}, 401, asking)
        if request.method not in ("GET", "HEAD") and user.role != "reviewer":
            return _refused(403, "Only a reviewer may change records")
        request.state.user = user
        return None

    def _user(self, request: Request) -> User | None:
        scheme, _, encoded = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "basic":
            return self._signed_in(request.cookies.get(_COOKIE))
        key = hashlib.sha256(self._salt + encoded.encode()).digest()
        if user := self._signed_in(self._tokens.get(key)):
            return user
        with suppress(ValueError):
            name, _, password = base64.b64decode(encoded).decode().partition(":")
            if token := _token(self._engine, name, password):
                self._tokens[key] = token
                return self._signed_in(token)
        return None

    def _signed_in(self, token: str | None) -> User | None:
        with self._engine.connect() as connection:
            return accounts.signed_in(connection, token) if token else None


def _refused(status: int, why: str) -> Response:
    return JSONResponse({"detail": why}, status)


class Credentials(BaseModel):
    """What the sign-in form sends."""

    name: str = Field(max_length=80)
    password: str = Field(max_length=1000)


@router.get("/sign-in")
def sign_in_page(request: Request) -> HTMLResponse:
    """Show the sign-in form."""
    return page(request, "sign_in.html")


@router.post("/sign-in")
def sign_in(request: Request, given: Credentials, settings: Site) -> Response:
    """Start a session, and set its cookie."""
    if (token := _token(request.app.state.engine, given.name, given.password)) is None:
        return _refused(401, "Wrong name or password")
    response, secure = JSONResponse({}), (settings.public_url or "").startswith("https")
    age = int(accounts.SESSION.total_seconds())
    response.set_cookie(_COOKIE, token, age, secure=secure, httponly=True, samesite="lax")
    return response


@router.post("/sign-out")
def sign_out(request: Request) -> Response:
    """End the session, and clear its cookie."""
    with request.app.state.engine.begin() as connection:
        accounts.sign_out(connection, request.cookies.get(_COOKIE, ""))
    (response := JSONResponse({})).delete_cookie(_COOKIE)
    return response
