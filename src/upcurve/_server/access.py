"""Who may use the service: holders of a token or, where there is none, programs on this machine."""

import asyncio
import base64
import functools
import hmac
import ipaddress
import re
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from upcurve._descriptions import brief
from upcurve._errors import InputError, StoreError
from upcurve._server.refusals import RefusedError
from upcurve._server.sessions import cookie_name, has_ended, session_key
from upcurve._service import tokens
from upcurve._service.tokens import FULL, READING, Token, digest
from upcurve._storage.store import WAITED, Store

_HOST_AND_PORT = re.compile(r"(?:\[(?P<bracketed>[^\]]+)\]|(?P<plain>[^:\[\]]+))(?::[0-9]{1,5})?")
_FOR_PROGRAMS = re.compile(r"/((v1|ofrep)(/.*)?|healthz|metrics|openapi\.json)", re.DOTALL)
# A load balancer's probe has no token, and learns nothing.
_OPEN_TO_ALL = re.compile(r"/(healthz|sign-in|sign-out|static/[^/]+)")
_POSTS_THAT_READ = re.compile(r"/v1/bandits/[^/]+/(beliefs|predict|probabilities)")
# While there is no token, the store is asked this often for a first one, and waited for this long.
_LOOK_SECONDS, _LOOK_WAIT_SECONDS = 0.1, 1


class Visitor(NamedTuple):
    may_read: bool = True
    may_write: bool = False
    session: str | None = None
    """The key that this browser's forms must repeat."""
    name: str | None = None


class Access:
    """One worker's. Use it only from the event loop."""

    def __init__(self, store: Store, given: Sequence[Token]) -> None:
        self._store, self._given, self._stored = store, list(given), tokens.read(store)
        self._lock, self._read_at = asyncio.Lock(), time.monotonic()
        self.needs_token = bool(given or self._stored)

    async def admit(self, method: str, path: str, headers: Mapping[str, str]) -> Visitor:
        """Raise unless the request may go on."""
        if not self.needs_token and path != "/healthz":
            try:  # noqa: SIM105
                await self._stored_tokens(_LOOK_SECONDS, _LOOK_WAIT_SECONDS)
            except StoreError:
                pass  # Nor can anyone add a token just now.
        if not self.needs_token:
            _require_local(headers)
            return Visitor(may_write=True)
        visitor = _identified(self._given, method, path, headers)
        has_any = (
            "authorization" in headers
            or "x-api-key" in headers
            or cookie_name(headers) in headers.get("cookie", "")
        )
        if not visitor.may_read and has_any and path != "/healthz":
            visitor = _identified(await self._stored_tokens(), method, path, headers)
        if key := visitor.session:
            is_over = await asyncio.to_thread(has_ended, self._store, key)
            visitor = Visitor(False) if is_over else visitor
        if _OPEN_TO_ALL.fullmatch(path):
            return visitor
        if not visitor.may_read:
            raise _unauthorized(path)
        if not (visitor.may_write or method in ("GET", "HEAD") or _POSTS_THAT_READ.fullmatch(path)):
            raise RefusedError("forbidden", "this token may only read, so nothing was changed")
        return visitor

    def matching(self, offered: str) -> Token | None:
        """For a thread."""
        return _matching(self._given, offered) or _matching(tokens.read(self._store), offered)

    async def _stored_tokens(self, age: float = 0, patience: float | None = None) -> list[Token]:
        """As they were after this request came. Requests that come together share one read."""
        asked = time.monotonic()
        if self._read_at < asked - age:
            try:
                async with (
                    asyncio.timeout(patience or self._store.backend.wait_seconds),
                    self._lock,
                ):
                    if self._read_at < asked - age:
                        started = time.monotonic()
                        self._stored = await asyncio.to_thread(tokens.read, self._store)
                        self._read_at = started
                        self.needs_token |= bool(self._stored)
            except TimeoutError:
                raise self._store.failure("its tokens could not be read in time", False) from None
            finally:
                WAITED.set(WAITED.get() + time.monotonic() - asked)
        return self._stored


def checked_tokens(full: str | None, reading: str | None) -> list[Token]:
    """The environment's. An empty token is no token, and no message shows one."""
    full, reading = _checked(full, FULL), _checked(reading, READING)
    if reading and full in (None, reading):
        raise InputError(
            f"{READING} would not keep anyone from writing; set {FULL} as well, to another secret"
        )
    given = (FULL, full), (READING, reading)
    return [Token(name, digest(digest(it)), it, name == FULL) for name, it in given if it]


def is_page(path: str) -> bool:
    return not _FOR_PROGRAMS.fullmatch(path)


def address_to_bind(host: str, has_token: bool) -> str:
    """Decided from the text alone: a name that is looked up could lead anywhere."""
    address = host.removeprefix("[").removesuffix("]")
    if not address.strip():
        raise InputError("--host is empty; give an address, such as 127.0.0.1")
    if not has_token and not is_loopback(address):
        raise InputError(
            f"--host {brief(host)} is not a loopback address, so other machines could reach the "
            "service; run `upcurve token add NAME` or set UPCURVE_TOKEN, or use 127.0.0.1"
        )
    return "127.0.0.1" if address.lower() == "localhost" else address


@functools.lru_cache(maxsize=64)
def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _checked(token: str | None, variable: str) -> str | None:
    token = (token or "").strip()
    if token and not re.fullmatch(r"[!-~]+", token):
        raise InputError(
            f"{variable} must fit in an HTTP header: use ASCII letters, digits and "
            "punctuation, without spaces"
        )
    return token or None


def _require_local(headers: Mapping[str, str]) -> None:
    # Any web page can make a browser call 127.0.0.1: directly, which shows in Origin, or by
    # pointing its own name there, which shows in Host.
    host = headers.get("host", "")
    parts = _HOST_AND_PORT.fullmatch(host)
    if parts is None or not is_loopback(parts["bracketed"] or parts["plain"]):
        raise RefusedError(
            "forbidden",
            f"the Host {brief(host)} is not a loopback address; call 127.0.0.1 or localhost, "
            "or start the service with UPCURVE_TOKEN",
        )
    origin = headers.get("origin")
    if origin is not None and origin.lower() != f"http://{host.lower()}":
        raise RefusedError(
            "forbidden",
            f"the Origin {brief(origin)} is not this service; other sites' pages may not call it",
        )


def _matching(known: Sequence[Token], offered: str) -> Token | None:
    hashed = digest(digest(offered))
    return next((it for it in known if hmac.compare_digest(hashed, it.hash or "")), None)


def _identified(
    known: Sequence[Token], method: str, path: str, headers: Mapping[str, str]
) -> Visitor:
    scheme, _, given = headers.get("authorization", "").partition(" ")
    if not scheme and path.startswith("/ofrep/"):
        scheme, given = "bearer", headers.get("x-api-key", "")
    if scheme.lower() == "bearer":
        token = _matching(known, given.strip())
        return Visitor(True, token.may_write, None, token.name) if token else Visitor(False)
    # A browser repeats a cookie or a password whichever site asks. So a password may only read,
    # and a cookie writes only through the pages' forms, which prove where they come from.
    reads = method in ("GET", "HEAD")
    for token in known if reads or is_page(path) else ():
        if key := session_key(token, headers):
            return Visitor(True, token.may_write, key, token.name)
    is_basic = reads and scheme.lower() == "basic"
    return Visitor(may_read=is_basic and _matching(known, _password(given)) is not None)


def _unauthorized(path: str) -> RefusedError:
    if is_page(path):
        message, challenge = "sign in with any user name, and the token as password", "Basic"
    else:
        message, challenge = "send the header 'Authorization: Bearer TOKEN'", "Bearer"
    return RefusedError(
        "unauthorized",
        f"the token is missing or wrong; {message}",
        headers={"WWW-Authenticate": f'{challenge} realm="upcurve"'},
    )


def _password(credentials: str) -> str:
    try:
        return base64.b64decode(credentials).partition(b":")[2].decode()
    except ValueError:
        return ""
