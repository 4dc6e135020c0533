"""Who may use the service: holders of a token or, without one, programs on this machine."""

import base64
import hmac
import ipaddress
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from upcurve._descriptions import brief
from upcurve._errors import InputError
from upcurve._server.refusals import RefusedError
from upcurve._server.sessions import session_key

_HOST_AND_PORT = re.compile(r"(?:\[(?P<bracketed>[^\]]+)\]|(?P<plain>[^:\[\]]+))(?::[0-9]{1,5})?")
_FOR_PROGRAMS = re.compile(r"/(v1(/.*)?|healthz|metrics|openapi\.json)", re.DOTALL)
# A load balancer's probe has no token, and learns nothing.
_OPEN_TO_ALL = re.compile(r"/(healthz|sign-in|static/[^/]+)")
_POSTS_THAT_READ = re.compile(r"/sign-out|/v1/bandits/[^/]+/(beliefs|predict|probabilities)")


@dataclass(frozen=True)
class Tokens:
    full: str | None = field(default=None, repr=False)
    reading: str | None = field(default=None, repr=False)

    def matching(self, offered: bytes) -> str | None:
        return next((it for it in self.given if hmac.compare_digest(offered, it.encode())), None)

    @property
    def given(self) -> list[str]:
        return [token for token in (self.full, self.reading) if token]


class Visitor(NamedTuple):
    may_read: bool = True
    may_write: bool = False
    session: str | None = None
    """The key that this browser's forms must repeat."""


def checked_tokens(full: str | None, reading: str | None) -> Tokens:
    """An empty token is no token. No message shows one."""
    tokens = Tokens(_checked(full, "UPCURVE_TOKEN"), _checked(reading, "UPCURVE_READ_TOKEN"))
    if tokens.reading and tokens.full in (None, tokens.reading):
        raise InputError(
            "UPCURVE_READ_TOKEN would not keep anyone from writing; "
            "set UPCURVE_TOKEN as well, to another secret"
        )
    return tokens


def is_page(path: str) -> bool:
    return not _FOR_PROGRAMS.fullmatch(path)


def address_to_bind(host: str, token: str | None) -> str:
    """Decided from the text alone: a name that is looked up could lead anywhere."""
    address = host.removeprefix("[").removesuffix("]")
    if not address.strip():
        raise InputError("--host is empty; give an address, such as 127.0.0.1")
    if token is None and not _is_loopback(address):
        raise InputError(
            f"--host {brief(host)} is not a loopback address, so other machines could reach the "
            "service; set UPCURVE_TOKEN to a secret that clients must send, or use 127.0.0.1"
        )
    return "127.0.0.1" if address.lower() == "localhost" else address


def admit(tokens: Tokens, method: str, path: str, headers: Mapping[str, str]) -> Visitor:
    """Raise unless the request may go on."""
    if tokens.full is None:
        _require_local(headers)
        return Visitor(may_write=True)
    visitor = _identified(tokens, method, path, headers)
    if _OPEN_TO_ALL.fullmatch(path):
        return visitor
    if not visitor.may_read:
        raise _unauthorized(path)
    if not (visitor.may_write or method in ("GET", "HEAD") or _POSTS_THAT_READ.fullmatch(path)):
        raise RefusedError("forbidden", "this token may only read, so nothing was changed")
    return visitor


def _checked(token: str | None, variable: str) -> str | None:
    token = (token or "").strip()
    if token and not re.fullmatch(r"[!-~]+", token):
        raise InputError(
            f"{variable} must fit in an HTTP header: use ASCII letters, digits and "
            "punctuation, without spaces"
        )
    return token or None


def _is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _require_local(headers: Mapping[str, str]) -> None:
    # Any web page can make a browser call 127.0.0.1: directly, which shows in Origin, or by
    # pointing its own name there, which shows in Host.
    host = headers.get("host", "")
    parts = _HOST_AND_PORT.fullmatch(host)
    if parts is None or not _is_loopback(parts["bracketed"] or parts["plain"]):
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


def _identified(tokens: Tokens, method: str, path: str, headers: Mapping[str, str]) -> Visitor:
    scheme, _, given = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        token = tokens.matching(given.strip().encode())
        return Visitor(may_read=token is not None, may_write=token == tokens.full)
    # A browser repeats a cookie or a password whichever site asks. So a password may only read,
    # and a cookie writes only through the pages' forms, which prove where they come from.
    reads = method in ("GET", "HEAD")
    for token in tokens.given if reads or is_page(path) else ():
        if key := session_key(token, headers):
            return Visitor(may_write=token == tokens.full, session=key)
    is_basic = reads and scheme.lower() == "basic"
    return Visitor(may_read=is_basic and tokens.matching(_password(given)) is not None)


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


def _password(credentials: str) -> bytes:
    try:
        return base64.b64decode(credentials).partition(b":")[2]
    except ValueError:
        return b""
