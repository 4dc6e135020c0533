"""PostgreSQL: writers on many machines."""

import re
import time
from typing import Any
from urllib.parse import unquote

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg

from upcurve._errors import InputError
from upcurve._limits import MAX_LOCK_WAIT_SECONDS

# Advisory locks are shared by all who use a database, so ours carry a tag.
_LOCK_TAG = int.from_bytes(b"UPCV")
# A server that vanishes is noticed within a minute. The URL can set each of these.
_CONNECTION_DEFAULTS = {
    "application_name": "upcurve",
    "connect_timeout": "10",
    "keepalives_idle": "20",
    "keepalives_interval": "10",
    "keepalives_count": "3",
    "tcp_user_timeout": "60000",
}
_SESSION_SETTINGS = f"""
    SET lock_timeout = '{MAX_LOCK_WAIT_SECONDS}s';
    SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 2;
    SET extra_float_digits = 3;
    -- Plans are kept, and one made while a table was small must still suit it when it is large.
    SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_sort = off; SET jit = off;
    SET enable_hashjoin = off; SET enable_mergejoin = off; SET enable_material = off;
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off'
"""


class Postgres:
    dialect: sa.Dialect = PGDialect_psycopg(paramstyle="format")  # type: ignore[no-untyped-call]
    table_names = (
        "SELECT relname::text FROM pg_class "
        "WHERE relname >= 'upcurve_' AND relname < 'upcurvf' AND pg_table_is_visible(oid)"
    )
    wait_seconds: float = MAX_LOCK_WAIT_SECONDS

    def __init__(self, address: str) -> None:
        """`address` is what follows `postgresql://`."""
        try:
            import psycopg
        except ImportError:
            raise InputError(
                "PostgreSQL needs psycopg; in upcurve's clone, run pip install '.[postgres]'"
            ) from None
        self.driver_error: type[Exception] = psycopg.Error
        self.label, options = _parsed(address)
        self._options = _CONNECTION_DEFAULTS | options | {"client_encoding": "utf8"}

    def connect(self, deadline: float) -> Any:
        import psycopg

        driver = psycopg.connect(psycopg.conninfo.make_conninfo(**self._options), autocommit=True)
        driver.execute(_SESSION_SETTINGS)
        return driver

    def begin(self, cursor: Any, writing: int | None, deadline: float) -> None:
        if writing is None:
            cursor.execute("BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            return
        patience = max(round(1000 * (deadline - time.monotonic())), 1)
        cursor.execute(
            f"BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = {patience}; "
            f"SELECT pg_advisory_xact_lock({_LOCK_TAG}, {writing:d})",
            prepare=False,
        )

    def is_lost(self, cursor: Any) -> bool:
        return bool(cursor.connection.closed)

    def reason(self, error: BaseException) -> str:
        return " ".join(str(error).split())

    def before_upgrade(self, is_new: bool) -> None:
        """The migration's own transaction is enough."""

    def claim(self, cursor: Any) -> None:
        """Our tables live beside any others."""

    def tune(self, cursor: Any, is_new: bool) -> None:
        """The server's lasting settings are its owner's."""

    def scrub(self) -> None:
        """Dead rows, the log and backups are the server's."""


def _parsed(address: str) -> tuple[str, dict[str, Any]]:
    """A label with no password, and libpq's options.

    Any form is refused in which a part of the password could be taken for a host or a database. No
    message comes from the driver, which would repeat the URL.
    """
    import psycopg

    authority, rest = re.split(r"(?=[/?]|\Z)", address, maxsplit=1)
    credentials, _, hosts = authority.rpartition("@")
    user, _, password = credentials.partition(":")
    path, _, query = rest.partition("?")
    try:
        options = psycopg.conninfo.conninfo_to_dict(f"postgresql://{hosts}{path}")
    except (psycopg.Error, ValueError):
        raise _malformed() from None
    if "@" in rest or not re.fullmatch(r"[\d,]*", str(options.get("port", ""))):
        raise _malformed()
    options |= {key: unquote(it) for key, it in (("user", user), ("password", password)) if it}
    pairs = [pair.partition("=") for pair in query.split("&") if pair]
    known = {option.keyword.decode() for option in psycopg.pq.Conninfo.get_defaults()}
    if not {key for key, _, _ in pairs} <= known:
        raise InputError(
            "the store's URL has an option that PostgreSQL does not know; "
            "in a password, write & as %26"
        )
    for key, _, value in pairs:
        # To libpq a + is a +. Among the server's options it can only be an encoded space.
        options[key] = unquote(value.replace("+", " ") if key == "options" else value)
    # SQLAlchemy's way of naming several servers: host=one:5432&host=two:5432.
    servers = [unquote(value) for key, _, value in pairs if key == "host"]
    found = [re.fullmatch(r"([\w.-]+)(?::(\d+))?", server) for server in servers]
    if servers and all(found):
        options["host"] = ",".join(server[1] for server in found if server)
        if any(ports := [server[2] or "" for server in found if server]):
            options["port"] = ",".join(ports)
    return f"postgresql://{user and user + '@'}{hosts}{path}", options


def _malformed() -> InputError:
    return InputError(
        "the store's URL must look like postgresql://user:password@host:5432/database, with / "
        "written as %2F and ? as %3F in the password, and @ as %40 after the host"
    )
