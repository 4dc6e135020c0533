"""One request and its retries, with no input or output: the two clients do those."""

import json
import random
import time
from collections.abc import Generator, Mapping
from typing import Any, NamedTuple, TypeVar

import httpx

from upcurve._client.encoding import as_json
from upcurve._descriptions import brief
from upcurve._errors import (
    ConflictError,
    InputError,
    StoreError,
    UnknownDecisionError,
    UpcurveError,
)

Result = TypeVar("Result")
# What a call asks its client to do: send a request, or pause for some seconds.
Step = httpx.Request | float
Reply = httpx.Response | httpx.RequestError | None
Steps = Generator[Step, Reply, Result]

_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 5.0
# A proxy gives the last three while the service restarts.
_PASSING = 408, 429, 502, 503, 504
_UNSENT = httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout
_ERRORS: dict[str, type[UpcurveError]] = {
    "conflict": ConflictError,
    "unknown_decision": UnknownDecisionError,
    "internal_error": StoreError,
}


class Answer(NamedTuple):
    body: Any
    status: int
    is_repeat: bool
    """Whether an earlier try may have been carried out."""


class Service:
    def __init__(self, url: str, token: str | None, timeout: float, retries: int) -> None:
        try:
            self._url = httpx.URL(url)
        except (httpx.InvalidURL, TypeError):
            self._url = httpx.URL()
        if self._url.scheme not in ("http", "https") or not self._url.host or self._url.userinfo:
            raise InputError(
                "the service's address must look like http://host:8000, with any token in token="
            )
        self._headers = {"Content-Type": "application/json", "Accept": "application/json"}
        if token is not None:
            if not (isinstance(token, str) and token.isascii() and token.strip().isprintable()):
                raise InputError("the token must be printable ASCII text")
            self._headers["Authorization"] = f"Bearer {token.strip()}"
        self._timeout, self._retries = timeout, retries
        self.address = str(self._url.copy_with(query=None, fragment=None)).rstrip("/")

    def ask(
        self,
        method: str,
        path: str,
        body: Mapping[str, Any] | None = None,
        query: Mapping[str, Any] | None = None,
        *,
        repeatable: bool = True,
    ) -> Steps[Answer]:
        """A request that is not `repeatable` is tried again only if it was never sent."""
        request = httpx.Request(
            method,
            self.address + path,
            params=query,
            content=None if body is None else as_json(body),
            headers=self._headers,
        )
        is_repeat, deadline = False, time.monotonic() + self._timeout
        for tries in range(self._retries + 1):
            if tries:
                pause = min(_FIRST_PAUSE * 2 ** min(tries - 1, 10), _LONGEST_PAUSE)
                if (left := deadline - time.monotonic()) < _FIRST_PAUSE:
                    break
                yield min(pause * random.uniform(1, 1.25), left / 2)
            left = max(deadline - time.monotonic(), 0.001)
            request.extensions["timeout"] = httpx.Timeout(left).as_dict()
            reply = yield request
            if isinstance(reply, httpx.Response) and reply.status_code not in _PASSING:
                return Answer(self._body_of(reply), reply.status_code, is_repeat)
            is_repeat |= not isinstance(reply, _UNSENT)
            if is_repeat and not repeatable:
                break
        cause = f"status {reply.status_code}" if isinstance(reply, httpx.Response) else repr(reply)
        doubt = ". The call may have been carried out" if is_repeat and method != "GET" else ""
        raise StoreError(f"cannot use the service at {self.address}: {cause}{doubt}")

    def _body_of(self, response: httpx.Response) -> Any:
        if response.is_success and "sqlite" in response.headers.get("content-type", ""):
            return response.content
        try:
            body = None if response.status_code == 204 else response.json()
            if response.is_success:
                return body
            error = _ERRORS.get(body["code"], InputError)(body["detail"], field=body.get("field"))  # type: ignore[index,union-attr]
        except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError):
            error = StoreError(
                f"{self.address} did not answer as upcurve's service does: "
                f"status {response.status_code}, {brief(response.text)}"
            )
        raise error
