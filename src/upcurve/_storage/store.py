"""A store: its connections, its transactions and its schema's version."""

import os
import re
import sys
import time
import weakref
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeVar

import sqlalchemy as sa

from upcurve._errors import InputError, StoreError, UpcurveError
from upcurve._forks import disconnect_before_fork
from upcurve._storage import schema
from upcurve._storage.backend import Backend, UnknownBanditError
from upcurve._storage.connection import Connection
from upcurve._storage.postgres import Postgres
from upcurve._storage.sqlite import SQLite

_Result = TypeVar("_Result")
# The seconds that the request in hand has spent in a queue, which count towards its timeout.
WAITED = ContextVar("waited", default=0.0)
_VERSION = sa.select(schema.version)
_TOUCH = schema.version.update().values(version_num=schema.version.c.version_num)
# Taken in place of a bandit's number.
_HEALTH, _HEALTH_SECONDS = -2, 5
_MOST_CONNECTIONS = 15
# Long enough for a writer that polls for the lock to find it free.
_PAUSE_SECONDS = 0.005


class Store:
    """Thread-safe, and usable on both sides of a fork."""

    def __init__(self, location: object, *, create: bool) -> None:
        self.backend = _backend_for(location, create)
        self.label = self.backend.label
        self._connections: weakref.WeakSet[Connection] = weakref.WeakSet()
        self._pool = self._new_pool()
        disconnect_before_fork(self)
        try:
            self._prepare(create)
        except BaseException:
            self.close()
            raise

    def transact(
        self,
        act: Callable[[Connection], _Result],
        writing: int | None = None,
        deadline: float | None = None,
    ) -> _Result:
        """Read, or write to the bandit with this number. Returning without an error commits.

        This takes a function because a `with` block can be interrupted on its way in or out.
        """
        until = deadline or self.deadline()

        def transaction(connection: Connection) -> _Result:
            connection.begin(writing, until)
            result = act(connection)
            connection.commit()
            return result

        return self._connected(transaction, writing is not None)

    def deadline(self) -> float:
        return time.monotonic() + self.backend.wait_seconds - WAITED.get()

    def give_way(self) -> None:
        """Let others write, between the transactions of a long job."""
        time.sleep(_PAUSE_SECONDS)

    def failure(self, reason: str, writing: bool) -> StoreError:
        return StoreError(f"cannot {'write to' if writing else 'read'} {self.label}: {reason}")

    def try_to_write(self) -> None:
        """Raise unless a write could succeed now. Nothing is changed."""
        deadline = self.deadline() - max(self.backend.wait_seconds - _HEALTH_SECONDS, 0)
        self.transact(lambda connection: connection.run(_TOUCH), _HEALTH, deadline)

    def disconnect(self) -> None:
        """Connections that are in use are waited for."""
        self._pool = self._new_pool()
        for connection in list(self._connections):
            with connection.lock:
                connection.close()

    close = disconnect

    def _new_pool(self) -> sa.QueuePool:
        backend, connections = self.backend, self._connections

        def new() -> Any:
            connections.add(connection := Connection(backend))
            return connection

        return sa.QueuePool(
            new, _MOST_CONNECTIONS, 0, backend.wait_seconds, use_lifo=True, reset_on_return=None
        )

    def _connected(self, act: Callable[[Connection], _Result], writing: bool) -> _Result:
        try:
            lent: Any = self._pool.connect()
        except sa.exc.TimeoutError:
            raise self.failure("all its connections are in use", writing) from None
        try:
            with lent.dbapi_connection.lock:
                return self._using(lent.dbapi_connection, act, writing)
        finally:
            lent.close()

    def _using(
        self, connection: Connection, act: Callable[[Connection], _Result], writing: bool
    ) -> _Result:
        is_sound, in_hand = False, sys.exception()
        try:
            try:
                result = act(connection)
            except Exception as error:
                _raise_any_interrupt(error, in_hand)
                if isinstance(error, UpcurveError) and not isinstance(error, StoreError):
                    connection.rollback()
                    is_sound = True
                raise
            is_sound = True
            return result
        except (self.backend.driver_error, sa.exc.SQLAlchemyError) as error:
            reason = self.backend.reason(getattr(error, "orig", None) or error)
            raise self.failure(reason, writing) from None
        finally:
            if not is_sound:
                connection.close()

    def _prepare(self, create: bool) -> None:
        found = self.transact(self._version)
        if found is None and not create:
            raise UnknownBanditError(f"{self.label} holds no bandits")
        is_new = found is None
        if found != schema.VERSIONS[-1]:
            self.disconnect()
            is_new = self._connected(lambda _: self._upgrade(is_new), True)

        def tune(connection: Connection) -> None:
            connection.open(self.deadline())
            self.backend.tune(connection.cursor, is_new)

        self._connected(tune, True)

    def _upgrade(self, is_new: bool) -> bool:
        from upcurve._storage import migrations

        self.backend.before_upgrade(is_new)
        return migrations.upgrade(self.backend, self.deadline())

    def _version(self, connection: Connection) -> str | None:
        names = {name for (name,) in connection.cursor.execute(self.backend.table_names).fetchall()}
        if not names & set(schema.metadata.tables):
            return None
        rows = connection.run(_VERSION) if schema.version.name in names else ()
        if not rows:
            raise StoreError(f"{self.label} is not an upcurve store; it was left as it is")
        if (found := rows[0][0]) in schema.VERSIONS:
            return str(found)
        raise StoreError(
            f"{self.label} has format version {found}, and this upcurve reads up to version "
            f"{schema.VERSIONS[-1]}; upgrade upcurve. The store was left as it is"
        )


def _backend_for(location: object, create: bool) -> Backend:
    """No message here repeats the location, which may hold a password."""
    wanted = "a store is a file's path, or a URL that starts with postgresql://"
    if isinstance(location, sa.URL):
        start, mark, query = location.render_as_string(hide_password=False).partition("?")
        location = start + mark + query.replace("+", "%20")
    text = os.fspath(location) if isinstance(location, os.PathLike) else location
    if not isinstance(text, str):
        raise InputError(f"{wanted}, not a {type(location).__name__}")
    options = ""
    if url := re.fullmatch(r"\s*(\w+)(?:\+\w+)?://(.*?)\s*", text, re.DOTALL):
        scheme, text = url[1].lower(), url[2]
        if scheme in ("postgresql", "postgres"):
            return Postgres(text)
        if scheme != "sqlite":
            raise InputError(f"{wanted}, not with {scheme}://")
        text = text.removeprefix("/")
        text, _, options = text.partition("?")
    if text.strip() in ("", ":memory:"):
        raise InputError(f"{wanted}; leave it out to keep the bandit in memory")
    if re.search(r"password\s*=|://|^postgres(ql)?:|^[^/\\]{2,}:.*@", text):
        raise InputError(f"{wanted}; this looks like a database's address in another form")
    return SQLite(text, options, create)


def _raise_any_interrupt(error: BaseException, earlier: BaseException | None) -> None:
    """A driver that is interrupted can fail as it cleans up, and its error would hide Ctrl-C."""
    cause = error.__context__
    while cause is not None and cause is not earlier:
        if isinstance(cause, KeyboardInterrupt | SystemExit):
            raise cause from None
        cause = cause.__context__
