"""The app's analyses: a row for each, and its files.

A file is written, read and deleted a part at a time, so that decisions get their turns.
"""

import functools
import itertools
import secrets
from collections.abc import Callable, Iterable, Iterator
from typing import IO, NamedTuple, TypeVar

import sqlalchemy as sa

from upcurve._errors import ConflictError
from upcurve._storage.connection import Connection
from upcurve._storage.schema import analyses, files
from upcurve._storage.store import Store

_Result = TypeVar("_Result")
# Taken in place of a bandit's number, to change any analysis.
_ANALYSES = -1
# The last part of a file is shorter, which marks its end.
_PART_BYTES = 500_000

_key, _file = (sa.bindparam(name, type_=sa.Text) for name in ("key", "wanted"))
_part = sa.bindparam("number", type_=sa.Integer)
_ALL = sa.select(analyses)
_ONE = _ALL.where(analyses.c.analysis == _key)
_STATES = sa.select(*analyses.c["analysis", "state", "since"])
_ADD = analyses.insert().inline()
_CHANGE = (
    analyses.update()
    .where(analyses.c.analysis == _key)
    .values({name: sa.bindparam(f"new_{name}") for name in ("state", "since", "detail")})
)
_DROP = analyses.delete().where(analyses.c.analysis == _key)

_this_part = (files.c.analysis == _key) & (files.c.file == _file) & (files.c.part == _part)
_ADD_PART = files.insert().inline()
_PART = sa.select(files.c.content).where(_this_part)
_DROP_PART = files.delete().where(_this_part)
_parts = sa.select(*files.primary_key)
_PARTS_OF = _parts.where(files.c.analysis == _key)
_STRAY_PARTS = _parts.where(~sa.exists().where(analyses.c.analysis == files.c.analysis))


class Row(NamedTuple):
    key: str
    name: str
    written: float
    state: str
    since: float
    detail: str


class Standing(NamedTuple):
    key: str
    state: str
    since: float


class PartKey(NamedTuple):
    key: str
    file: str
    number: int


class Rows:
    """The analyses, within one transaction."""

    def __init__(self, connection: Connection) -> None:
        self._run = connection.run

    def all(self) -> list[Row]:
        return [Row(*row) for row in self._run(_ALL)]

    def standings(self) -> list[Standing]:
        return [Standing(*row) for row in self._run(_STATES)]

    def find(self, key: str) -> Row | None:
        return next((Row(*row) for row in self._run(_ONE, key=key)), None)

    def add(self, row: Row) -> None:
        self._run(_ADD, **dict(zip(analyses.c.keys(), row, strict=True)))

    def change(self, row: Row) -> None:
        self._run(
            _CHANGE, key=row.key, new_state=row.state, new_since=row.since, new_detail=row.detail
        )

    def drop(self, key: str) -> None:
        self._run(_DROP, key=key)

    def parts_of(self, key: str) -> list[PartKey]:
        return [PartKey(*row) for row in self._run(_PARTS_OF, key=key)]

    def stray_parts(self) -> list[PartKey]:
        """Those of analyses that were dropped."""
        return [PartKey(*row) for row in self._run(_STRAY_PARTS)]


def read(store: Store, act: Callable[[Rows], _Result]) -> _Result:
    return store.transact(lambda connection: act(Rows(connection)))


def write(store: Store, act: Callable[[Rows], _Result]) -> _Result:
    return store.transact(lambda connection: act(Rows(connection)), _ANALYSES)


def add_file(store: Store, key: str, content: IO[bytes]) -> str:
    """Returns the name under which it is kept. A file is never changed."""
    file = secrets.token_hex(8)

    def add(connection: Connection, number: int, part: bytes) -> None:
        if not connection.run(_ONE, key=key):
            raise _gone()
        connection.run(_ADD_PART, analysis=key, file=file, part=number, content=part)

    for number in itertools.count():
        part = content.read(_PART_BYTES)
        store.transact(functools.partial(add, number=number, part=part), _ANALYSES)
        if len(part) < _PART_BYTES:
            break
        store.give_way()
    return file


def file_parts(store: Store, key: str, file: str) -> Iterator[bytes]:
    for number in itertools.count():
        found = store.transact(_running(_PART, PartKey(key, file, number)))
        if not found:
            raise _gone()
        yield found[0][0]
        if len(found[0][0]) < _PART_BYTES:
            return


def drop_parts(store: Store, parts: Iterable[PartKey]) -> None:
    for part in parts:
        store.transact(_running(_DROP_PART, part), _ANALYSES)
        store.give_way()


def _running(
    statement: sa.ClauseElement, part: PartKey
) -> Callable[[Connection], list[tuple[bytes]]]:
    values = {"key": part.key, "wanted": part.file, "number": part.number}
    return lambda connection: list(connection.run(statement, **values))


def _gone() -> ConflictError:
    return ConflictError("the analysis was changed or deleted meanwhile; open it again")
