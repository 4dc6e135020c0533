"""Every way in which a request fails, and the one form that the answer takes."""

import logging
import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from upcurve._descriptions import brief
from upcurve._errors import (
    ConflictError,
    InputError,
    StoreError,
    UnknownDecisionError,
    UpcurveError,
)
from upcurve._service.catalog import UnknownBanditError
from upcurve._service.sizes import TooLargeError

Code = Literal[
    "malformed_request",
    "unauthorized",
    "forbidden",
    "unknown_route",
    "unknown_bandit",
    "unknown_decision",
    "method_not_allowed",
    "request_timeout",
    "conflict",
    "too_large",
    "unsupported_media_type",
    "invalid_input",
    "internal_error",
    "store_unavailable",
]
_STATUSES: dict[Code, int] = {
    "malformed_request": 400,
    "unauthorized": 401,
    "forbidden": 403,
    "unknown_route": 404,
    "unknown_bandit": 404,
    "unknown_decision": 404,
    "method_not_allowed": 405,
    "request_timeout": 408,
    "conflict": 409,
    "too_large": 413,
    "unsupported_media_type": 415,
    "invalid_input": 422,
    "internal_error": 500,
    "store_unavailable": 503,
}
# What a bandit raises when the request is at fault.
BAD_CALLS = InputError, ConflictError, UnknownDecisionError
_log = logging.getLogger("upcurve.server")


class Refusal(BaseModel):
    """Why a request failed."""

    code: Code
    detail: str = Field(description="The cause, for people. Its wording may change.")
    item: int | None = Field(None, description="In a batch, the position at fault, from 0.")
    field: str | None = Field(None, description="The key at fault, where there is one.")


DOCUMENTED: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Refusal, "description": "Refused; nothing has changed."},
    503: {"model": Refusal, "description": "The database cannot be used; try again."},
}


class RefusedError(Exception):
    def __init__(
        self,
        code: Code,
        detail: str,
        *,
        item: int | None = None,
        field: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(detail)
        self.code, self.detail, self.item, self.headers = code, detail, item, headers
        self.status, self.field = _STATUSES[code], field

    def response(self) -> JSONResponse:
        body = {"code": self.code, "detail": self.detail, "item": self.item, "field": self.field}
        return JSONResponse(body, self.status, self.headers)


def refusal_for(error: Exception) -> RefusedError:
    """What to tell the client. A fault of the server's is logged, and only there in full."""
    match error:
        case RefusedError():
            return error
        case RequestValidationError():
            return _invalid(error.errors())
        case HTTPException():
            return _unrouted(error)
        case UnknownBanditError():
            return RefusedError("unknown_bandit", str(error))
        case UnknownDecisionError():
            return RefusedError("unknown_decision", str(error), field=error.field)
        case ConflictError():
            return RefusedError("conflict", str(error), field=error.field)
        case TooLargeError():
            return RefusedError("too_large", str(error))
        case StoreError():
            _log.error("%s", error)
            message = "the database cannot be used just now; the service's log says why"
            return RefusedError("store_unavailable", message, headers={"Retry-After": "1"})
        case InputError() | UpcurveError():
            return RefusedError("invalid_input", str(error), field=error.field)
    _log.error("a request failed", exc_info=error)
    return RefusedError("internal_error", "the service failed; its log says why")


def _unrouted(error: HTTPException) -> RefusedError:
    if isinstance(error.__cause__, RefusedError):  # FastAPI wraps what reading a body raises.
        return error.__cause__
    if error.status_code == 404:
        return RefusedError(
            "unknown_route",
            "there is no such route; /openapi.json lists them. In a name, write / as %2F",
        )
    if error.status_code == 405:
        message = f"this route takes only {(error.headers or {}).get('Allow')}"
        return RefusedError("method_not_allowed", message, headers=error.headers)
    return RefusedError("malformed_request", error.detail)


def _invalid(problems: Sequence[Mapping[str, Any]]) -> RefusedError:
    # A misspelt key explains the key that is missing.
    problem = min(problems, key=lambda problem: problem["type"] != "extra_forbidden")
    source, *steps = problem["loc"]
    item = steps[1] if len(steps) > 1 and isinstance(steps[1], int) and _in_batch(steps) else None
    if problem["type"] == "extra_forbidden":
        where = _place(source, steps[:-1])
        reason = f"has the unknown key {brief(steps[-1])}; /openapi.json lists the keys"
    else:
        where, reason = _place(source, steps), _reason(problem)
    code: Code = "too_large" if problem["type"] == "too_long" else "invalid_input"
    field = next(
        (step for step in steps[0 if item is None else 2 :] if isinstance(step, str)), None
    )
    detail = f"{where}{reason}" if reason[0] == ":" else f"{where} {reason}"
    return RefusedError(code, detail, item=item, field=field)


def _in_batch(steps: Sequence[str | int]) -> bool:
    return steps[0] in ("decisions", "outcomes", "records")


def _place(source: str, steps: Sequence[str | int]) -> str:
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)
    return path.removeprefix(".") or f"the {source}"


def _reason(problem: Mapping[str, Any]) -> str:
    given = brief(problem.get("input"))
    match problem["type"]:
        case "missing":
            return "is missing"
        case "value_error":
            return f": {problem['ctx']['error']}"
        case "too_long":
            limit, count = problem["ctx"]["max_length"], len(problem["input"])
            return f"has {count:,} items; the limit is {limit:,}"
        case "model_type" | "model_attributes_type":
            return f"must be a JSON object, not {given}"
    rule = re.sub(r"^\w+ should", "must", problem["msg"])
    return f"{re.sub(r', unable to parse .*| after validation.*', '', rule)}, not {given}"
