"""One bandit's rows, within one transaction."""

import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from upcurve._storage import directory, queries, schema
from upcurve._storage.connection import Connection
from upcurve._storage.directory import StoredBandit
from upcurve._storage.store import Store

_COLUMNS = schema.events.c.keys()[3:]
_MOST_WAITING = 5_000


class Journal:
    """Rows are sent in bulk, before the next read or at `flush`."""

    def __init__(
        self, store: Store, connection: Connection, bandit: StoredBandit, writing: bool
    ) -> None:
        self._store, self.connection, self._writing = store, connection, writing
        self._stored, self._bandit = bandit, bandit.number
        self._events: list[tuple[Any, ...]] = []
        self._opened: dict[int, float] = {}
        self._closed: dict[int, float] = {}

    def read(self, query: sa.ClauseElement, **values: object) -> Sequence[Any]:
        """The rows that a query gives, this transaction's own events included."""
        self.flush()
        try:
            return self.connection.run(query, bandit=self._bandit, **values)
        except self._store.backend.driver_error as error:
            raise self._failure(error) from None

    def append(self, seq: int, fields: Mapping[str, Any]) -> float:
        """Add an event, and return the time that it is stamped with."""
        if len(self._events) >= _MOST_WAITING:
            self.flush()
        written = time.time()
        self._events.append((self._bandit, seq, written, *map(fields.get, _COLUMNS)))
        return written

    def open_case(self, at: float, seq: int) -> None:
        self._opened[seq] = at

    def close_case(self, at: float, seq: int) -> None:
        if self._opened.pop(seq, None) is None:
            self._closed[seq] = at

    def drop_cases(self, ids: Iterable[str]) -> None:
        self.flush()
        self._write(queries.DROP_CASE, [(self._bandit, id) for id in ids])

    def drop_snapshot(self, key: str) -> None:
        self.read(queries.DROP_SNAPSHOT, segment=key)

    def save_snapshot(self, key: str, seq: int, state: bytes) -> None:
        self.drop_snapshot(key)
        self._write(queries.ADD_SNAPSHOT, [(self._bandit, key, seq, state)])

    def hide(self) -> None:
        directory.hide(self.connection, self._stored)

    def flush(self) -> None:
        if self._events or self._closed:
            events, opened, closed = self._events, self._opened, self._closed
            self._events, self._opened, self._closed = [], {}, {}
            self._write(queries.ADD_EVENT, events)
            for statement, cases in (queries.ADD_PENDING, opened), (queries.DROP_PENDING, closed):
                self._write(statement, [(self._bandit, at, seq) for seq, at in cases.items()])

    def _write(self, statement: sa.ClauseElement, rows: Sequence[Sequence[object]]) -> None:
        try:
            if rows:
                self.connection.run_many(statement, rows)
        except self._store.backend.driver_error as error:
            raise self._failure(error) from None

    def _failure(self, error: Exception) -> Exception:
        return self._store.failure(self._store.backend.reason(error), self._writing)
