"""PostgreSQL: writers on many machines."""

import functools
import math
import re
import time
import traceback
from collections.abc import Generator
from typing import Any
from urllib.parse import unquote

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg

from upcurve._errors import InputError
from upcurve._storage.backend import Columns, timeout_in

# Advisory locks are shared by all who use a database, so ours carry a tag.
_LOCK_TAG = int.from_bytes(b"UPCV")
# The server gives up on a lock at the deadline, and gets this long to say so.
_GRACE_SECONDS = 0.25
_STALLED = "the server did not answer in time"
# They end with the transaction, so a pooler passes none on to its other clients.
_SETTINGS = """
    SET LOCAL tcp_keepalives_idle = 10; SET LOCAL tcp_keepalives_interval = 5;
    SET LOCAL tcp_keepalives_count = 2; SET LOCAL extra_float_digits = 3;
    -- Plans are kept, and one made while a table was small must still suit it when it is large.
    SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL enable_sort = off;
    SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off; SET LOCAL jit = off;
    SET LOCAL enable_material = off;
"""
_DURABLY = """
    SELECT set_config('synchronous_commit', 'on', true)
    WHERE current_setting('synchronous_commit') = 'off';
"""


class Postgres:
    dialect: sa.Dialect = PGDialect_psycopg(paramstyle="format")  # type: ignore[no-untyped-call]
    table_names = (
        "SELECT relname::text FROM pg_class "
        "WHERE relname >= 'upcurve_' AND relname < 'upcurvf' AND pg_table_is_visible(oid)"
    )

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
        self.wait_seconds = timeout_in(options.pop("timeout", None))
        self._hosts = str(options.get("host", "")).count(",") + 1
        defaults = {"application_name": "upcurve"}
        if self._hosts > 1:
            defaults["target_session_attrs"] = "read-write"
        self._options = defaults | options | {"client_encoding": "utf8"}

    def connect(self, deadline: float) -> Any:
        # libpq counts whole seconds, from 2, for each host.
        seconds = min((deadline - time.monotonic()) / self._hosts, 10)
        options = {"connect_timeout": max(math.floor(seconds), 2)} | self._options
        driver = _connection_class().connect(autocommit=True, **options)
        driver.patience = max(deadline - time.monotonic(), 1)
        # Behind a pooler, the next transaction may go to a session that has prepared nothing.
        if driver.execute("SELECT pg_backend_pid()").fetchone() != (driver.info.backend_pid,):
            driver.prepare_threshold = None
        return driver

    def begin(self, cursor: Any, writing: int | None, deadline: float) -> None:
        left = max(deadline - time.monotonic(), 0.001)
        start = "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY"
        if writing is not None:
            start = "BEGIN ISOLATION LEVEL READ COMMITTED"
        statement = f"{start}; SET LOCAL lock_timeout = {math.ceil(1000 * left)}; {_SETTINGS}"
        if writing is not None:
            statement += f"{_DURABLY} SELECT pg_advisory_xact_lock({_LOCK_TAG}, {writing:d})"
        cursor.connection.patience = left + _GRACE_SECONDS
        cursor.execute(statement, prepare=False)
        cursor.connection.patience = max(deadline - time.monotonic(), 1)

    def insert_in_bulk(self, cursor: Any, table: str, columns: Columns) -> None:
        with cursor.copy(f"COPY {table} ({', '.join(columns)}) FROM STDIN") as copy:
            for row in zip(*columns.values(), strict=True):
                copy.write_row(row)

    def delete_in_bulk(self, cursor: Any, table: sa.Table, keys: Columns) -> None:
        arrays = (f"%b::{table.c[name].type.compile(self.dialect)}[]" for name in keys)
        gone = f"unnest({', '.join(arrays)}) AS gone ({', '.join(keys)})"
        same = " AND ".join(f"{table.name}.{name} = gone.{name}" for name in keys)
        text = f"DELETE FROM {table.name} USING {gone} WHERE {same}"
        cursor.execute(text, list(map(list, keys.values())))

    def allow_any_time(self, cursor: Any) -> None:
        cursor.connection.patience = math.inf

    def is_lost(self, cursor: Any) -> bool:
        return bool(cursor.connection.closed)

    def reason(self, error: BaseException) -> str:
        # In a pipeline, the driver's tidying up fails too, and hides the cause.
        is_stalled = _STALLED in "".join(traceback.format_exception(error, limit=0))
        return _STALLED if is_stalled else " ".join(str(error).split())

    def before_upgrade(self, is_new: bool) -> None:
        """The migration's own transaction is enough."""

    def claim(self, cursor: Any) -> None:
        """Our tables live beside any others."""

    def tune(self, cursor: Any, is_new: bool) -> None:
        """The server's lasting settings are its owner's."""

    def scrub(self) -> None:
        """Dead rows, the log and backups are the server's."""

    def back_up(self, file: Any) -> None:
        raise InputError("this store is in PostgreSQL; back it up with pg_dump", field="store")


@functools.cache
def _connection_class() -> Any:
    import psycopg

    class Impatient(psycopg.Connection[Any]):
        """The server's own timeouts are no help when it is the server that has stalled."""

        patience = math.inf

        def wait(self, gen: Any, *more: Any, **named: Any) -> Any:
            return super().wait(self._until(gen, time.monotonic() + self.patience), *more, **named)

        def _until(self, steps: Any, deadline: float) -> Generator[Any, Any, Any]:
            """psycopg resumes this ten times a second while it waits."""
            try:
                wanted = next(steps)
                while (ready := (yield wanted)) or time.monotonic() < deadline:
                    wanted = steps.send(ready)
            except StopIteration as end:
                return end.value
            self.patience = 0  # Tidying up must not wait as long again.
            raise psycopg.OperationalError(_STALLED)

    return Impatient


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
    if not {key for key, _, _ in pairs} <= known | {"timeout"}:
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
