"""One worker's application."""

import contextlib
import logging
import threading
from collections.abc import AsyncIterator
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.routing import Match

from upcurve import __version__
from upcurve._errors import UpcurveError
from upcurve._limits import MAX_SERVED_BANDITS
from upcurve._server.access import Access, checked_tokens
from upcurve._server.api import bandits, decisions, flags, operations, tables
from upcurve._server.app import sign_in
from upcurve._server.app.analysis import listing, months, steps
from upcurve._server.app.analysis.runner import Runner
from upcurve._server.app.bandits import (
    cases,
    downloads,
    lists,
    outcomes,
    overview,
    results,
    settings,
    suiting,
    undoing,
)
from upcurve._server.app.pages import error_response
from upcurve._server.gate import Gate
from upcurve._server.metrics import Metrics
from upcurve._server.queues import Queues
from upcurve._server.refusals import refusal_for
from upcurve._service.catalog import Catalog

_ROUTERS = (
    decisions.router,
    bandits.router,
    tables.router,
    flags.router,
    operations.router,
    *(pages.router for pages in (overview, results, suiting, cases, outcomes, downloads, settings)),
    lists.router,
    undoing.router,
    listing.router,
    steps.router,
    months.router,
    sign_in.router,
)


def build_app(
    store: str, token: str | None = None, read_token: str | None = None, is_exposed: bool = False
) -> FastAPI:
    """One that `is_exposed` to other machines asks for a token, whatever becomes of the store's."""

    @contextlib.asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        with (
            contextlib.closing(Catalog(store, create=True)) as app.state.catalog,
            contextlib.closing(Runner(app.state.catalog, store)) as app.state.runner,
        ):
            catalog, app.state.loaded = app.state.catalog, threading.Event()
            app.state.queues = Queues(catalog)
            app.state.access = Access(catalog.store, checked_tokens(token, read_token))
            app.state.access.needs_token |= is_exposed
            given = catalog, app.state.loaded
            threading.Thread(target=_load_bandits, args=given, daemon=True).start()
            yield

    app = FastAPI(
        title="upcurve",
        summary="Decide who or what gets the next case, and report what came of it.",
        version=__version__,
        lifespan=lifespan,
        # FastAPI's own pages load scripts from other sites.
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        exception_handlers={RequestValidationError: _refuse, HTTPException: _refuse},
    )
    app.state.metrics, app.state.store = Metrics(), store
    app.add_middleware(Gate, metrics=app.state.metrics)
    for router in _ROUTERS:
        app.router.routes.extend(router.routes)

    def described() -> dict[str, Any]:
        schema = FastAPI.openapi(app)
        schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        schema["security"] = [{"token": []}] if token else [{}, {"token": []}]
        return schema

    app.openapi = described  # type: ignore[method-assign]
    return app


def _load_bandits(catalog: Catalog, loaded: threading.Event) -> None:
    """The worker is not ready before this, so that no request waits for a compiler or a replay."""
    try:
        for name in catalog.names()[:MAX_SERVED_BANDITS]:
            try:
                catalog.load(name)
            except UpcurveError as error:
                if catalog.is_closed:
                    return
                logging.getLogger("upcurve.server").error("%s", error)
    finally:
        loaded.set()


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException) and error.status_code == 405:
        # Starlette names the methods of only the first route that has this path.
        routes = [r for r in request.app.routes if r.matches(request.scope)[0] != Match.NONE]
        error.headers = {"Allow": ", ".join(sorted({m for r in routes for m in r.methods}))}
    return error_response(request, refusal_for(error))
