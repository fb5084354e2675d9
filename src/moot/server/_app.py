"""The app: its guard, its routes and the viewer's files."""

import asyncio
import os
import re
import secrets
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from moot import Budget, InputError, MootError, __version__
from moot.core._errors import missing_extra
from moot.core._secrets import add_keys
from moot.journal._store import Location, Missing, Owned
from moot.members._member import Options, check_keywords, temporal_in
from moot.server import _api as api, _completions as completions, _sessions as sessions
from moot.server._guard import Guard, refusal
from moot.server._report import VIEWER
from moot.server._service import Refused, Service
from moot.teamfile import load_all
from moot.tools._functions import MemberLike

PAGE_HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-cache",
}


def create_app(
    *teams: MemberLike | Location,
    model: Any = None,
    budget: Budget | None = None,
    deps: Any = None,
    journal: Location | None = None,
    temporal: str | None = None,
    token: str | None = None,
    hosts: Collection[str] = (),
    max_runs: int = 1000,
    max_bytes: int = 10 * 1024 * 1024,
) -> FastAPI:
    """Return a FastAPI app that serves `teams` over HTTP, with the viewer.

    Each team is a member, the path of a team file, or `module.py:name`. `model`, `budget`, `deps`, `journal` and
    `temporal` apply to the runs that the app starts.

    Clients send `token` as a bearer token. By default it is `MOOT_TOKEN`, or else a random token, which
    `app.state.token` holds. `hosts` lists the host names to accept besides localhost. `max_runs` is the most runs at
    the same time, and `max_bytes` is the largest request body. `app.state.service` is the object that manages the runs.
    """
    token = token or os.environ.get("MOOT_TOKEN") or secrets.token_urlsafe(24)
    if not re.fullmatch(r"[!-~]+", token):
        raise InputError("the token goes in a header, so it must be ASCII with no spaces")
    options: Options = {"model": model, "budget": budget, "deps": deps, "journal": journal, "temporal": temporal}
    check_keywords(options)
    service = Service(load_all(teams, offline=bool(temporal_in(options))), options, max_runs)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with service:
            yield

    # FastAPI's own pages of documentation load scripts from a CDN.
    app = FastAPI(
        title="moot",
        version=__version__,
        lifespan=lifespan,
        openapi_url="/api/openapi.json",
        docs_url=None,
        redoc_url=None,
        exception_handlers=dict.fromkeys((MootError, HTTPException, RequestValidationError), _refuse),
    )
    add_keys(service, token)
    app.state.token, app.state.service = token, service
    for module in (completions, api, sessions):
        app.include_router(module.routes(service))
    app.add_route("/mcp", _protocol("mcp", service), ["POST"], include_in_schema=False)
    app.add_route("/a2a/{team:path}", _protocol("a2a", service), ["GET", "POST"], include_in_schema=False)

    files = {f"/{path.relative_to(VIEWER).as_posix()}": path for path in VIEWER.rglob("*") if path.is_file()}
    for url, path in (files | {"/": VIEWER / "index.html"}).items():
        app.add_route(url, _page(path), include_in_schema=False)
    hosts = [hosts] if isinstance(hosts, str) else hosts
    app.add_middleware(Guard, service, token, hosts, {"/", *files}, max_bytes)
    return app


def _protocol(extra: str, service: Service) -> Any:
    """Return the MCP or A2A endpoint. Each SDK takes seconds to import, so its first request loads it on a thread."""

    async def endpoint(request: Request) -> Any:
        try:
            module = await asyncio.to_thread(import_module, f"moot.server._{extra}")
        except ImportError as error:
            raise Refused(501, missing_extra("this server", extra)) from error
        return await module.respond(service, request)

    return endpoint


def _page(path: Path) -> Any:
    """Return an endpoint that serves a file from memory, since all threads may be waiting for the journal."""
    kind = {".js": "text/javascript", ".css": "text/css", ".html": "text/html"}.get(path.suffix)
    content = path.read_bytes()

    async def endpoint(_: Request) -> Response:
        return Response(content, headers=PAGE_HEADERS, media_type=kind)

    return endpoint


async def _refuse(_: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        faults = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:5])
        return refusal(422, "; ".join(faults))
    if isinstance(error, HTTPException):
        response = refusal(error.status_code, error.detail)
        response.headers.update(error.headers or {})
        return response
    if isinstance(error, Missing):
        return refusal(404, f"there is no run {error.asked!r}")
    if isinstance(error, Refused):
        return refusal(error.status, str(error))
    return refusal(409 if isinstance(error, Owned) else 422 if isinstance(error, InputError) else 500, str(error))
