"""Where a bandit's pages are, and requests that do the same from a program."""

import json
import re
import shlex
from typing import Annotated
from urllib.parse import quote, unquote

from fastapi import Path
from pydantic import AfterValidator

from upcurve._arms import checked_name
from upcurve._live.ledger.events import EVERY, Scope
from upcurve._server.app.pages import Visit, with_query

# A browser drops the parts . and .. from a path, and a proxy decodes %2F. So such names get a ~
# before them, and are escaped twice.
_AWKWARD = re.compile(r"\.\.?|~.*|.*/.*", re.DOTALL)


def _name_in(part: str) -> object:
    name = unquote(part)
    return checked_name(unquote(name[1:]) if name[0] == "~" else name, "it")


NameInPage = Annotated[str, Path(), AfterValidator(_name_in)]


def page_of(name: str, /, tab: str = "", scope: Scope = EVERY, **query: object) -> str:
    """An empty `segment` stands for the cases that have none."""
    part = f"~{quote(name, safe='')}" if _AWKWARD.fullmatch(name) else name
    path = f"/bandits/{quote(part, safe='')}"
    if scope is not EVERY:
        key = "segment_number" if isinstance(scope, int) else "segment"
        query = {key: "" if scope is None else scope, **query}
    return with_query(f"{path}/{tab}" if tab else path, **query)


def request_to_copy(visit: Visit, method: str, path: str, body: object) -> str:
    scheme = "https" if visit.headers.get("x-forwarded-proto") == "https" else "http"
    host, prefix = (visit.headers.get(it, "") for it in ("host", "x-forwarded-prefix"))
    address = f"{scheme}://{host}{prefix.rstrip('/')}{path}"
    lines = [f"curl -X {method} {shlex.quote(address)}", "-H 'Content-Type: application/json'"]
    if visit.access.needs_token:
        lines.append('-H "Authorization: Bearer $UPCURVE_TOKEN"')
    return " \\\n  ".join([*lines, f"-d {shlex.quote(json.dumps(body))}"])
