"""One connection to a database.

SQLAlchemy writes the statements and the driver runs them. SQLAlchemy's own connections keep state
that a Ctrl-C can leave half changed, with the database locked until the next garbage collection.
"""

import contextlib
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from upcurve._forks import new_lock
from upcurve._storage.backend import Backend

_MANY_ROWS = 20


class Connection:
    """Use it only while holding `lock`. It connects when it is needed."""

    def __init__(self, backend: Backend) -> None:
        self.lock, self._backend = new_lock(), backend
        self._driver: Any = None
        # With one cursor, closing it ends every statement that could hold a lock.
        self.cursor: Any = None

    def open(self, deadline: float) -> None:
        if self.cursor is None:
            self._driver = self._backend.connect(deadline)
            self.cursor = self._driver.cursor()

    def begin(self, writing: int | None, deadline: float) -> None:
        was_open = self.cursor is not None
        self.open(deadline)
        try:
            self._backend.begin(self.cursor, writing, deadline)
        except self._backend.driver_error:
            # The server restarted while the connection lay idle. Nothing was done yet.
            if not (was_open and self._backend.is_lost(self.cursor)):
                raise
            self.close()
            self.begin(writing, deadline)

    def commit(self) -> None:
        self.cursor.execute("COMMIT")

    def rollback(self) -> None:
        self.cursor.execute("ROLLBACK")

    def close(self) -> None:
        """Whatever state it is in, this undoes its work and frees its locks."""
        parts, self.cursor, self._driver = (self.cursor, self._driver), None, None
        for part in filter(None, parts):
            with contextlib.suppress(self._backend.driver_error):
                part.close()

    def run(self, statement: sa.ClauseElement, **values: object) -> Sequence[Any]:
        text, names, constants = _compiled(statement, self._backend.dialect)
        values = constants | values
        cursor = self.cursor.execute(text, [values[name] for name in names])
        return cursor.fetchall() if cursor.description else ()

    def run_many(self, statement: Any, columns: Sequence[Sequence[object]]) -> None:
        """There is a column for each of the statement's parameters, in the order of its text."""
        text, names, _ = _compiled(statement, self._backend.dialect)
        count = len(columns[0])
        if count >= _MANY_ROWS and statement.is_insert:
            named = zip(names, columns, strict=True)
            filled = {name: it for name, it in named if it[0] is not None or it.count(None) < count}
            self._backend.insert_in_bulk(self.cursor, statement.table.name, filled)
        elif count >= _MANY_ROWS and statement.get_execution_options().get("by_key"):
            keys = dict(zip(names, columns, strict=True))
            self._backend.delete_in_bulk(self.cursor, statement.table, keys)
        else:
            self.cursor.executemany(text, list(zip(*columns, strict=True)))


class _Compiled(NamedTuple):
    text: str
    names: list[str]
    constants: dict[str, object]


@functools.cache
def _compiled(statement: sa.ClauseElement, dialect: sa.Dialect) -> _Compiled:
    compiled: Any = statement.compile(dialect=dialect)
    constants = {
        name: bind.value for bind, name in compiled.bind_names.items() if not bind.required
    }
    return _Compiled(str(compiled), compiled.positiontup, constants)
