"""A browser's session: a random key in a signed cookie, which any worker can check.

Each token has its own signature, so removing a token ends its sessions. The cookie also holds the
token's proof, which the store does not, so a copy of the store cannot make one. Forms repeat the
key, which other sites cannot read.
"""

import hashlib
import secrets
from collections.abc import Mapping

from itsdangerous import BadData, TimestampSigner
from starlette.requests import cookie_parser

from upcurve._limits import MAX_SESSION_SECONDS
from upcurve._service import forms
from upcurve._service.tokens import Token, digest
from upcurve._storage.store import Store


def cookie_name(headers: Mapping[str, str], purpose: str = "session") -> str:
    """Browsers share cookies between ports, and two services on one host must not."""
    port = headers.get("host", "").rpartition(":")[2]
    return f"upcurve_{purpose}" + (f"_{port}" if port.isascii() and port.isdigit() else "")


def new_cookie(token: Token, secret: str) -> str:
    return _signer(token).sign(f"{secrets.token_hex(16)}:{digest(secret)}").decode()


def session_key(token: Token, headers: Mapping[str, str]) -> str | None:
    """The key of the session that this token began, if the request has one that is still good."""
    cookie = cookie_parser(headers.get("cookie", "")).get(cookie_name(headers), "")
    try:
        key, _, proof = _signer(token).unsign(cookie, MAX_SESSION_SECONDS).partition(b":")
    except BadData:
        return None
    return (
        key.decode(errors="replace")
        if digest(proof.decode(errors="replace")) == token.hash
        else None
    )


def end(store: Store, key: str) -> None:
    """Someone may have a copy of the cookie, so the store notes that its key is used up."""
    forms.finish(store, f"sign out {key}".encode(), b"")


def has_ended(store: Store, key: str) -> bool:
    return forms.was_sent(store, f"sign out {key}".encode())


def _signer(token: Token) -> TimestampSigner:
    return TimestampSigner(token.salt, salt="upcurve.session", digest_method=hashlib.sha256)
