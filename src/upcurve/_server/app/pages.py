"""What all pages share: the request, templates, forms and their protection, and errors."""

import base64
import contextlib
import functools
import hashlib
import hmac
import io
import json
import math
import re
import secrets
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass
from datetime import UTC, tzinfo
from typing import IO, Any, Generic, ParamSpec, TypeVar
from urllib.parse import quote, unquote, urlencode
from zoneinfo import ZoneInfo, available_timezones

import jinja2
from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData, UploadFile

from upcurve import __version__
from upcurve._errors import InputError, StoreError, UpcurveError
from upcurve._limits import MAX_BODY_BYTES, MAX_FORM_FIELDS, MAX_UPLOAD_BYTES
from upcurve._reports.labels import shortened
from upcurve._server.access import Visitor
from upcurve._server.api.flags import flag_failure
from upcurve._server.app import wording
from upcurve._server.refusals import RefusedError, refusal_for
from upcurve._server.routing import Call
from upcurve._server.sessions import cookie_name
from upcurve._service import forms

_Arguments = ParamSpec("_Arguments")
_Item = TypeVar("_Item")
CONTENT_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; script-src 'self'; "
    "connect-src 'self'; frame-src 'self'; form-action 'self'; base-uri 'none'"
)
_HEADERS = {
    "Content-Security-Policy": f"{CONTENT_POLICY}; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
}
# Users' text cannot match, since its quotes are escaped.
_OWN_ADDRESS = re.compile(r'( (?:href|action|src|data-from)=")/')
_LONGEST_NOTICE = 300  # Percent-encoded, it must fit in a cookie.


class Visit(Call):
    """A request for a page, or a form that one sent."""

    fields = FormData()
    problem: RefusedError | None = None
    is_stale = False
    """Whether the form was made before someone else changed what it is about."""
    previewed = ""
    answer: tuple[str, str] | None = None
    """The address and the notice of a form that worked."""

    @property
    def visitor(self) -> Visitor:
        visitor: Visitor = self.scope.get("visitor", Visitor(may_read=False))
        return visitor

    @property
    def address(self) -> str:
        """The path and the query."""
        path, query = self.scope["raw_path"], self.scope["query_string"]
        return quote(path + b"?" * bool(query) + query, safe="/?&=%+")

    @functools.cached_property
    def zone(self) -> tzinfo:
        """The reader's, as the pages' script has told it."""
        name = unquote(self.cookies.get("upcurve_zone", ""))
        return ZoneInfo(name) if name in _zones() else UTC

    def require_unchanged(self, *things: object) -> None:
        """Refuse a form whose page showed other `things`, as it would undo someone's change."""
        if self.field("seen") not in ("", fingerprint(*things)):
            self.is_stale = True
            raise RefusedError(
                "conflict",
                "this was changed after you opened the page, so nothing was saved; it now stands "
                "as below",
            )

    def confirms(self, *things: object) -> bool:
        """Whether the form is from a preview that showed these `things`. If not, show one."""
        self.previewed = fingerprint(*things)
        if self.field("previewed") not in ("", self.previewed):
            detail = "something was changed after you opened the page, so look again"
            self.problem = RefusedError("conflict", detail)
        return self.field("previewed") == self.previewed

    def carried(self) -> list[tuple[str, str]]:
        """The fields that send this form again. A file goes in them, so the server keeps none."""
        fields = []
        for name, value in self.fields.multi_items():
            if isinstance(value, UploadFile):
                file = self.file(name)
                fields.append((f"{name}:name", quote(file.name)))
                while part := file.read(MAX_BODY_BYTES // 2):
                    fields.append((f"{name}:part", base64.b64encode(part).decode()))
            elif name not in ("once", "key", "previewed"):
                fields.append((name, value))
        return [*fields, ("previewed", self.previewed)]

    def file(self, name: str) -> io.BytesIO:
        """A file that was chosen, or carried from a preview."""
        if label := unquote(self.field(f"{name}:name")):
            try:
                parts = [base64.b64decode(str(it)) for it in self.fields.getlist(f"{name}:part")]
            except ValueError:
                raise InputError("the file did not arrive whole; choose it again") from None
        else:
            label, chosen = self.upload(name)
            chosen.seek(0)
            parts = [chosen.read()]
        file = io.BytesIO(b"".join(parts))
        file.name = label
        return file

    def field(self, name: str) -> str:
        """A form's text without outer spaces; empty if it was not sent."""
        value = self.fields.get(name, "")
        return value.strip() if isinstance(value, str) else ""

    def typed(self, name: str, default: object = "", action: str = "") -> str:
        """What a field should show: after its form was refused, what was sent in it."""
        if self.problem and not self.is_stale and self.field("action") == action:
            return self.field(name)
        return "" if default is None else str(default)

    def upload(self, name: str) -> tuple[str, IO[bytes]]:
        """A chosen file's name and content, which lasts until the answer is made."""
        file = self.fields.get(name)
        if not isinstance(file, UploadFile) or not file.filename:
            raise InputError("choose a file first", field=name)
        if (file.size or 0) > MAX_UPLOAD_BYTES:
            raise RefusedError("too_large", f"a file may have {MAX_UPLOAD_BYTES:,} bytes at most")
        return file.filename, file.file

    def page(self, template: str, /, **values: object) -> HTMLResponse:
        """Fill in a template. Every value is escaped, except `Markup`."""
        cookie = cookie_name(self.headers, "notice")
        notice = unquote(self.cookies.get(cookie, ""))
        html = _templates().get_template(template).render(values, visit=self, notice=notice)
        html = _OWN_ADDRESS.sub(lambda start: start[1] + self.relative("/"), html)
        status = self.problem.status if self.problem else 200
        response = HTMLResponse(html.encode(errors="replace"), status, _HEADERS)
        if notice:
            response.delete_cookie(cookie)
        return response

    def redirect(self, address: str, notice: str = "") -> RedirectResponse:
        """End a form that worked. The next page shows the notice, once."""
        response, self.answer = RedirectResponse(self.relative(address), 303), (address, notice)
        if notice:
            text = quote(shortened(notice, _LONGEST_NOTICE), safe="", errors="replace")
            response.set_cookie(cookie_name(self.headers, "notice"), text, 60, httponly=True)
        return response


def fingerprint(*things: object) -> str:
    return hashlib.sha256(ascii(things).encode()).hexdigest()[:16]


def with_query(path: str, /, **query: object) -> str:
    """An address, without the keys that are None."""
    given = urlencode({key: value for key, value in query.items() if value is not None})
    return path + ("&" if "?" in path else "?") * bool(given) + given


def refused_on(
    page: Callable[_Arguments, Response],
) -> Callable[[Callable[_Arguments, Response]], Callable[_Arguments, Response]]:
    """If a form is refused, show its page again, with the cause and what was typed.

    The two routes take the same arguments, of which one is called `visit`.
    """

    def decorate(handle: Callable[_Arguments, Response]) -> Callable[_Arguments, Response]:
        @functools.wraps(handle)
        def handle_form(*none: _Arguments.args, **given: _Arguments.kwargs) -> Response:
            try:
                return handle(*none, **given)
            except StoreError:
                raise
            except (UpcurveError, RefusedError) as error:
                visit = given["visit"]
                assert isinstance(visit, Visit)
                visit.problem = refusal_for(error)
                return page(*none, **given)

        return handle_form

    return decorate


@dataclass(frozen=True)
class Part(Generic[_Item]):
    """One page of a list, with the addresses of its neighbours."""

    items: Sequence[_Item]
    number: int
    first: int
    count: int
    before: str | None
    after: str | None


def paged(visit: Visit, items: Sequence[_Item], size: int, key: str = "page") -> Part[_Item]:
    asked, last = visit.query_params.get(key, ""), max(math.ceil(len(items) / size), 1)
    number = min(max(int(asked), 1), last) if asked.isdecimal() and len(asked) < 10 else 1
    start, path = (number - 1) * size, visit.address.partition("?")[0]
    before, after = (
        with_query(path, **{**visit.query_params, key: other}) if 1 <= other <= last else None
        for other in (number - 1, number + 1)
    )
    return Part(items[start : start + size], number, start + 1, len(items), before, after)


def error_response(request: Request, refusal: RefusedError) -> Response:
    """A page for a browser that asked for one, and JSON for all else."""
    visit = Visit(request.scope)
    if visit.scope["path"].startswith("/ofrep/"):
        return flag_failure(visit.scope["path"], refusal)
    if not visit.wants_page:
        return refusal.response()
    if refusal.code == "unauthorized" and "password" not in visit.query_params:
        back = visit.address if visit.address != "/" else None
        return visit.redirect(with_query("/sign-in", next=back))
    visit.problem = refusal
    response = visit.page("error.html")
    response.headers.update(refusal.headers or {})
    return response


def page_router(prefix: str = "") -> APIRouter:
    return APIRouter(prefix=prefix, route_class=_PageRoute, include_in_schema=False)


class _PageRoute(APIRoute):
    """Every form is read and checked here, so that no route can forget to."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_visit(request: Request) -> Response:
            visit = Visit(request.scope, request.receive)
            async with visit.form(max_fields=MAX_FORM_FIELDS, max_part_size=MAX_BODY_BYTES) as sent:
                visit.fields = sent
                if visit.method == "POST":
                    _require_own_form(visit)
                is_once = visit.method == "POST" and visit.visitor.may_write and visit.field("once")
                # Not in the bandit's queue: a page must not keep a decision waiting.
                async with visit.app.state.queues.alone(
                    (self.endpoint, *visit.path_params.values())
                ):
                    return await (_once(visit, handle) if is_once else handle(visit))

        return handle_visit


async def _once(
    visit: Visit, handle: Callable[[Request], Coroutine[Any, Any, Response]]
) -> Response:
    """A form that is sent again with the same entries gets its first answer."""
    sent = [
        (name, value if isinstance(value, str) else (value.filename, value.size))
        for name, value in visit.fields.multi_items()
    ]
    store, secret = visit.catalog.store, json.dumps([visit.address, sent]).encode()
    if earlier := await run_in_threadpool(forms.claim, store, secret):
        return visit.redirect(*json.loads(earlier))
    try:
        return await handle(visit)
    finally:
        answer = visit.answer and json.dumps(visit.answer).encode()
        # What was done is done, so the reader must hear of it even if this fails.
        with contextlib.suppress(StoreError):
            await run_in_threadpool(forms.finish, store, secret, answer)


def _require_own_form(visit: Visit) -> None:
    # Someone may have signed in from another tab since this one's form was made.
    key = None if visit.scope["path"] == "/sign-in" else visit.visitor.session
    is_ours = visit.headers.get("sec-fetch-site", "none") in ("same-origin", "none")
    if not is_ours or (key and not hmac.compare_digest(visit.field("key").encode(), key.encode())):
        raise RefusedError(
            "forbidden",
            "this form is from another site or an earlier session, and nothing was changed; "
            "open its page again",
        )


_zones = functools.cache(available_timezones)


@jinja2.pass_context
def _when(context: jinja2.runtime.Context, seconds: float) -> str:
    return wording.when(seconds, context["visit"].zone)


@functools.cache
def _templates() -> jinja2.Environment:
    folders = map(jinja2.PackageLoader, ("upcurve._server.app", "upcurve._reports"))
    templates = jinja2.Environment(
        loader=jinja2.ChoiceLoader(list(folders)),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(wording.FILTERS, when=_when)
    templates.globals.update(
        version=__version__,
        content_policy=CONTENT_POLICY,
        upload_limit=MAX_UPLOAD_BYTES,
        with_query=with_query,
        fingerprint=fingerprint,
        new_secret=lambda: secrets.token_hex(16),
    )
    return templates
