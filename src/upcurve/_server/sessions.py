"""A browser's session: a random key in a signed cookie, which any worker can check.

The token that was used to sign in signs it. So a new token ends its sessions, and a reader's cookie
is no help in guessing the token that writes. Forms repeat the key, which other sites cannot read.
"""

import hashlib
import secrets
from collections.abc import Mapping

from itsdangerous import BadData, TimestampSigner
from starlette.requests import cookie_parser

from upcurve._limits import MAX_SESSION_SECONDS


def cookie_name(headers: Mapping[str, str], purpose: str = "session") -> str:
    """Browsers share cookies between ports, and two services on one host must not."""
    port = headers.get("host", "").rpartition(":")[2]
    return f"upcurve_{purpose}" + (f"_{port}" if port.isascii() and port.isdigit() else "")


def new_cookie(token: str) -> str:
    return _signer(token).sign(secrets.token_hex(16)).decode()


def session_key(token: str, headers: Mapping[str, str]) -> str | None:
    """The key of the session that this token began, if the request has one that is still good."""
    cookie = cookie_parser(headers.get("cookie", "")).get(cookie_name(headers), "")
    try:
        return _signer(token).unsign(cookie, max_age=MAX_SESSION_SECONDS).decode()
    except BadData:
        return None


def _signer(token: str) -> TimestampSigner:
    return TimestampSigner(token, salt="upcurve.session", digest_method=hashlib.sha256)
