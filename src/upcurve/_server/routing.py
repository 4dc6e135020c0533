"""How routes read a request: names in the path, JSON in the body, and the worker's resources."""

import codecs
import inspect
from collections.abc import Callable, Coroutine
from typing import Annotated, Any, TypeVar
from urllib.parse import quote, unquote

import pydantic_core
from fastapi import APIRouter, Path, Request, Response
from fastapi.routing import APIRoute
from pydantic import AfterValidator, BaseModel
from starlette.convertors import PathConvertor, register_url_convertor

from upcurve._arms import checked_name
from upcurve._server.access import Access, is_page
from upcurve._server.metrics import Metrics
from upcurve._server.queues import Queues
from upcurve._server.refusals import DOCUMENTED, RefusedError
from upcurve._service.bandit import ManagedBandit
from upcurve._service.catalog import Catalog

_Answer = TypeVar("_Answer")
_Endpoint = TypeVar("_Endpoint", bound=Callable[..., Any])
_Handler = Callable[[Request], Coroutine[Any, Any, Response]]
_BUSY: dict[Callable[..., Any], type[BaseModel]] = {}
_LENGTHY: set[Callable[..., Any]] = set()


def _unescaped(part: str) -> str | int:
    """The gate leaves / and % escaped, so that a name stays one part of the path."""
    return checked_name(unquote(part), "it")


_UNESCAPED = AfterValidator(_unescaped)
NameInPath = Annotated[str, Path(description="The bandit's name, percent-encoded."), _UNESCAPED]
IdInPath = Annotated[str, Path(description="The decision's id, percent-encoded."), _UNESCAPED]


class _AnyText(PathConvertor):
    """A proxy may decode the / in an id."""

    regex = "(?s:.+)"


register_url_convertor("any", _AnyText())


class Call(Request):
    """A request to this service."""

    @property
    def catalog(self) -> Catalog:
        catalog: Catalog = self.app.state.catalog
        return catalog

    @property
    def metrics(self) -> Metrics:
        metrics: Metrics = self.app.state.metrics
        return metrics

    @property
    def access(self) -> Access:
        access: Access = self.app.state.access
        return access

    def relative(self, address: str) -> str:
        """From this request's, so that it holds behind a proxy that adds a prefix to paths."""
        return ("../" * (self.scope["raw_path"].count(b"/") - 1) or "./") + address[1:]

    @property
    def wants_page(self) -> bool:
        return is_page(self.scope["path"]) and "text/html" in self.headers.get("accept", "")

    async def write(
        self, name: str, act: Callable[[ManagedBandit], _Answer], *segments: str | int | None
    ) -> _Answer:
        """`segments` are those that `act` adds cases to."""
        queues: Queues = self.app.state.queues
        return await queues.write(name, act, *segments)

    async def json(self) -> Any:
        # Unlike the standard parser, this one bounds nesting and refuses broken Unicode.
        try:
            return pydantic_core.from_json((await self.body()).removeprefix(codecs.BOM_UTF8))
        except ValueError as error:
            raise RefusedError("malformed_request", f"the body is not JSON: {error}") from None


def lengthy(endpoint: _Endpoint) -> _Endpoint:
    """Marks a route that lets the bandit's other calls through while it works."""
    _LENGTHY.add(endpoint)
    return endpoint


def busy(body: type[BaseModel]) -> Callable[[_Endpoint], _Endpoint]:
    """Marks a route that takes only the path's names and this body, and returns a model."""

    def marked(endpoint: _Endpoint) -> _Endpoint:
        _BUSY[endpoint] = body
        return endpoint

    return marked


def _directly(endpoint: Callable[..., Any], body: type[BaseModel], handle: _Handler) -> _Handler:
    """FastAPI takes longer to find a route's arguments than the bandit takes to decide.

    So it is left only the requests that are not plainly sound, whose errors it words.
    """

    async def handle_directly(call: Any) -> Response:
        try:
            names = {key: _unescaped(part) for key, part in call.path_params.items()}
            given = body.model_validate(pydantic_core.from_json(await call.body() or b"{}"))
        except ValueError:
            return await handle(call)
        answer = await endpoint(call, body=given, **names)
        return Response(answer.model_dump_json(), media_type="application/json")

    return handle_directly


class _Route(APIRoute):
    def get_route_handler(self) -> _Handler:
        handle = super().get_route_handler()
        # Such a route holds no thread while it waits.
        queues_itself = inspect.iscoroutinefunction(self.endpoint)

        if self.endpoint in _BUSY:
            handle = _directly(self.endpoint, _BUSY[self.endpoint], handle)

        async def handle_call(request: Request) -> Response:
            call, name = Call(request.scope, request.receive), request.path_params.get("name")
            if queues_itself:
                return await handle(call)
            is_short = name is not None and self.endpoint not in _LENGTHY
            async with request.app.state.queues.alone(name if is_short else (self.endpoint, name)):
                return await handle(call)

        return handle_call


def new_router(tag: str, prefix: str = "") -> APIRouter:
    return APIRouter(
        prefix=prefix,
        tags=[tag],
        route_class=_Route,
        responses=DOCUMENTED,
        generate_unique_id_function=lambda route: route.name,
    )


def path_of(name: str) -> str:
    return f"/v1/bandits/{quote(name, safe='')}"
