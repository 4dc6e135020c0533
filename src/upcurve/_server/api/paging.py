"""Cursors: opaque to clients, safe in a URL, and true to the type of what they mark."""

import base64
import contextlib
import json
from typing import Any

import pydantic_core

from upcurve._arms import checked_name
from upcurve._descriptions import brief
from upcurve._errors import InputError


def cursor(last: str | int | None) -> str | None:
    if last is None:
        return None
    text = json.dumps(last, ensure_ascii=False)
    return base64.urlsafe_b64encode(text.encode()).decode().rstrip("=")


def position(after: str | None, *kinds: type) -> Any:
    """What a cursor marks, which must be of one of these kinds."""
    if after is None:
        return None
    with contextlib.suppress(ValueError):
        last = checked_name(pydantic_core.from_json(base64.urlsafe_b64decode(after + "==")))
        if isinstance(last, kinds):
            return last
    raise InputError(f"after must be the `next` of an earlier page, not {brief(after)}")


def first(names: list[Any], limit: int) -> tuple[list[Any], str | None]:
    """A page of names, and the cursor that follows it if there are more."""
    return names[:limit], cursor(names[limit - 1]) if len(names) > limit else None
