"""A store: its connections, its transactions, its schema's version and its list of bandits."""

import contextlib
import os
import re
import time
from collections.abc import Iterator
from typing import NamedTuple

import sqlalchemy as sa

from upcurve._errors import InputError, StoreError
from upcurve._forks import disconnect_before_fork, new_lock
from upcurve._storage import schema
from upcurve._storage.backend import WHOLE_STORE, Backend, UnknownBanditError
from upcurve._storage.postgres import Postgres
from upcurve._storage.sqlite import SQLite

_NAMES = sa.select(schema.bandits.c.name).order_by(schema.bandits.c.name)
_BY_NAME = sa.select(*schema.bandits.c["bandit", "name", "description"]).where(
    schema.bandits.c.name == sa.bindparam("name")
)


class StoredBandit(NamedTuple):
    number: int
    name: str
    description: str


class Store:
    """Thread-safe, and usable on both sides of a fork."""

    def __init__(self, location: object, *, create: bool) -> None:
        self._backend = _backend_for(location, create)
        self.label = self._backend.label
        self.errors = sa.exc.SQLAlchemyError, self._backend.driver_error
        disconnect_before_fork(self)
        try:
            with new_lock():
                self._prepare(create)
        except BaseException:
            self.close()
            raise

    @contextlib.contextmanager
    def transaction(self, writing: int | None = None) -> Iterator[sa.Connection]:
        """Read, or write to the bandit with this number. Leaving without an error commits."""
        try:
            with new_lock(), self._begin(writing) as connection:
                try:
                    yield connection
                    connection.commit()
                except BaseException as error:
                    if isinstance(error, self.errors) or not isinstance(error, Exception):
                        # Whatever state it is in, closing it undoes the work and frees its locks.
                        connection.invalidate()
                    raise
        except self.errors as error:
            raise self.failure(error, writing is not None) from None

    def failure(self, error: BaseException, writing: bool) -> StoreError:
        reason = " ".join(str(getattr(error, "orig", None) or error).split())
        return StoreError(f"cannot {'write to' if writing else 'read'} {self.label}: {reason}")

    def names(self) -> list[str]:
        with self.transaction() as connection:
            return list(connection.scalars(_NAMES))

    def find(self, name: str) -> StoredBandit | None:
        with self.transaction() as connection:
            row = connection.execute(_BY_NAME, {"name": name}).first()
        return None if row is None else StoredBandit(*row)

    def add(self, name: str, description: str) -> tuple[StoredBandit, bool]:
        """The bandit of this name, and whether this call created it."""
        with self.transaction(WHOLE_STORE) as connection:
            is_new = connection.execute(_BY_NAME, {"name": name}).first() is None
            if is_new:
                row = {"name": name, "description": description, "written": time.time()}
                connection.execute(schema.bandits.insert(), row)
            return StoredBandit(*connection.execute(_BY_NAME, {"name": name}).one()), is_new

    def ping(self) -> None:
        with self.transaction() as connection:
            connection.execute(sa.select(schema.version)).all()

    def close(self) -> None:
        self.disconnect()

    def disconnect(self) -> None:
        self._backend.engine.dispose()

    def _begin(self, writing: int | None, retry: bool = True) -> sa.Connection:
        connection = self._backend.engine.connect()
        try:
            connection.begin()
            if writing is None:
                self._backend.begin_reading(connection)
            else:
                self._backend.begin_writing(connection, writing)
        except BaseException as error:
            connection.invalidate()
            connection.close()
            # The server restarted while the connection lay in the pool. Nothing was done yet.
            if retry and getattr(error, "connection_invalidated", False):
                return self._begin(writing, retry=False)
            raise
        return connection

    def _prepare(self, create: bool) -> None:
        with self.transaction() as connection:
            found = self._version(connection)
        if found is None and not create:
            raise UnknownBanditError(f"{self.label} holds no bandits")
        if found != schema.VERSIONS[-1]:
            from upcurve._storage import migrations

            with self.transaction(WHOLE_STORE) as connection:
                found = self._version(connection)
                if found is None:
                    self._backend.claim(connection)
                migrations.upgrade(connection)
        try:
            with self._backend.engine.connect() as connection:
                self._backend.tune(connection, is_new=found is None)
        except self.errors as error:
            raise self.failure(error, writing=True) from None

    def _version(self, connection: sa.Connection) -> str | None:
        ours = set(sa.inspect(connection).get_table_names()) & set(schema.metadata.tables)
        if not ours:
            return None
        found = connection.scalar(sa.select(schema.version)) if schema.version.name in ours else ""
        if found in schema.VERSIONS:
            return str(found)
        if not found:
            raise StoreError(f"{self.label} is not an upcurve store; it was left as it is")
        raise StoreError(
            f"{self.label} has format version {found}, and this upcurve reads up to version "
            f"{schema.VERSIONS[-1]}; upgrade upcurve. The store was left as it is"
        )


def _backend_for(location: object, create: bool) -> Backend:
    """No message here repeats the location, which may hold a password."""
    wanted = "a store is a file's path, or a URL that starts with postgresql://"
    if isinstance(location, sa.URL):
        location = location.render_as_string(hide_password=False)
    text = os.fspath(location) if isinstance(location, os.PathLike) else location
    if not isinstance(text, str):
        raise InputError(f"{wanted}, not a {type(location).__name__}")
    if url := re.fullmatch(r"\s*(\w+)(?:\+\w+)?://(.*?)\s*", text, re.DOTALL):
        scheme, text = url[1].lower(), url[2]
        if scheme in ("postgresql", "postgres"):
            return Postgres(text)
        if scheme != "sqlite":
            raise InputError(f"{wanted}, not with {scheme}://")
        text = text.removeprefix("/")
    if text.strip() in ("", ":memory:"):
        raise InputError(f"{wanted}; leave it out to keep the bandit in memory")
    if re.search(r"password\s*=|://|^postgres(ql)?:|^[^/\\]{2,}:.*@", text):
        raise InputError(f"{wanted}; this looks like a database's address in another form")
    return SQLite(text, create)
