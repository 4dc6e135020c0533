"""What every request passes through: admission, the size limit, errors and metrics."""

import asyncio
import json
import re
import time
from urllib.parse import parse_qsl, unquote_to_bytes, urlencode

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from upcurve._descriptions import brief
from upcurve._errors import worded
from upcurve._limits import MAX_BODY_BYTES, MAX_BODY_SECONDS, MAX_UPLOAD_BYTES, MAX_UPLOAD_SECONDS
from upcurve._live.ledger.events import ACTOR
from upcurve._server.access import is_page
from upcurve._server.app.pages import error_response
from upcurve._server.app.wording import as_label
from upcurve._server.metrics import Metrics
from upcurve._server.refusals import RefusedError, refusal_for
from upcurve._storage.store import WAITED

_UPLOAD = "multipart/form-data"
_FORMS = "application/x-www-form-urlencoded", _UPLOAD
_TABLES = re.compile(r"/v1/bandits/[^/]+/tables/\w+")
_ALWAYS = [(b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff")]


class Gate:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started, status = time.perf_counter(), 0

        async def answer(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], *_ALWAYS]
            await send(message)

        try:
            headers = Headers(scope=scope)
            scope["path"] = path = _routable_path(scope)
            WAITED.set(0)
            access = scope["app"].state.access
            visitor = scope["visitor"] = await access.admit(scope["method"], path, headers)
            ACTOR.set(visitor.name)
            body = await _whole_body(headers, receive, scope["path"], visitor.may_write)
            with worded(as_label, percent=True) if is_page(path) else worded(_as_key):
                await self._app(scope, _replaying(body, receive), answer)
        except ClientDisconnect:
            return
        except Exception as error:
            if status:
                raise
            await error_response(Request(scope), refusal_for(error))(scope, receive, answer)
        route = getattr(scope.get("route"), "path_format", "none")
        self._metrics.count_request(scope["method"], route, status, time.perf_counter() - started)


def _routable_path(scope: Scope) -> str:
    """The decoded path, except that a / or % inside a name stays escaped until after routing.

    Proxies decode a path and tidy it. So a program may write - for a name there, and give the name
    in the query.
    """
    if (
        b"%" not in scope["raw_path"]
        and b"/-" not in scope["raw_path"]
        and scope["raw_path"].isascii()
    ):
        return str(scope["path"])
    try:
        parts = [unquote_to_bytes(part).decode() for part in scope["raw_path"].split(b"/")]
        if parts[1:3] == ["v1", "bandits"] and "-" in parts:
            query = dict(parse_qsl(scope["query_string"].decode(), True, errors="strict"))
            for place, key in (3, "bandit"), (5, "id"):
                if parts[place : place + 1] == ["-"]:
                    parts[place] = query.pop(key, "-")
            scope["query_string"] = urlencode(query).encode()
    except UnicodeDecodeError:
        raise RefusedError("malformed_request", "the path is not percent-encoded UTF-8") from None
    return "/".join(part.replace("%", "%25").replace("/", "%2F") for part in parts)


def _as_key(field: str, value: object) -> str:
    return f'"{field}"' if value is None else f'"{field}": {json.dumps(value)}'


async def _whole_body(headers: Headers, receive: Receive, path: str, may_write: bool) -> bytes:
    given, of_page = headers.get("content-type", ""), is_page(path)
    kind = given.partition(";")[0].strip().lower()
    most, seconds = MAX_BODY_BYTES, MAX_BODY_SECONDS
    too_large = f"the body is over the limit of {most:,} bytes"
    if may_write and (kind == _UPLOAD if of_page else _TABLES.fullmatch(path)):
        # A file grows by a third in Base64.
        most, seconds = MAX_UPLOAD_BYTES * 4 // 3 + MAX_BODY_BYTES, MAX_UPLOAD_SECONDS
        too_large = f"the body is over the limit of {most:,} bytes; send the table in parts"
        too_large = f"a file may have {MAX_UPLOAD_BYTES:,} bytes at most" if of_page else too_large
    if int(headers.get("content-length", 0)) > most:
        raise RefusedError("too_large", too_large)
    body, more = bytearray(), True
    try:
        async with asyncio.timeout(seconds):
            while more:
                message = await receive()
                if message["type"] == "http.disconnect":
                    raise ClientDisconnect
                body += message.get("body", b"")
                more = message.get("more_body", False)
                if len(body) > most:
                    raise RefusedError("too_large", too_large)
    except TimeoutError:
        raise RefusedError(
            "request_timeout",
            f"the body did not arrive within {seconds} seconds",
            headers={"Connection": "close"},
        ) from None
    if body and kind != "application/json" and not (of_page and kind in _FORMS):
        raise RefusedError(
            "unsupported_media_type",
            f"the Content-Type is {brief(given)}; send JSON, with 'Content-Type: application/json'",
        )
    return bytes(body)


def _replaying(body: bytes, receive: Receive) -> Receive:
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay
