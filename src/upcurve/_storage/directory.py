"""A store's list of bandits.

A long ledger is copied or deleted over many transactions, so that other writers get turns. Its
bandit is hidden meanwhile, which makes either look like one step.
"""

import functools
import secrets
import time
from typing import Any, NamedTuple

import sqlalchemy as sa

from upcurve._storage.backend import WHOLE_STORE
from upcurve._storage.connection import Connection
from upcurve._storage.schema import bandits, events, pending, snapshots
from upcurve._storage.store import Store

COPYING, DELETING = "copying", "deleting"
_ROWS_AT_ONCE = 5_000
# A copy that has been hidden for this long was cut off.
_ABANDONED_SECONDS = 86_400

_number = sa.bindparam("number", type_=sa.Integer)
_name, _hidden = (sa.bindparam(key, type_=sa.Text) for key in ("called", "state"))
_written = sa.bindparam("created", type_=sa.Double)
_all = sa.select(*bandits.c["bandit", "name", "description", "written", "hidden"])
_NAMES = sa.select(bandits.c.name).where(bandits.c.hidden.is_(None)).order_by(bandits.c.name)
_BY_NAME = _all.where(bandits.c.name == _name)
_HIDDEN = _all.where(bandits.c.hidden.is_not(None))
_ADD = (
    bandits.insert()
    .values(name=_name, description=sa.bindparam("text"), written=_written, hidden=_hidden)
    .inline()
)
# SQLite gives a deleted bandit's number to the next one, so the time of creation is checked too.
_this = (bandits.c.bandit == _number) & (bandits.c.written == _written)
_STILL_THERE = _all.where(_this)
_RENAME = bandits.update().where(_this).values(name=_name, hidden=_hidden)
_DROP = bandits.delete().where(_this)


def _first_rows(table: sa.Table) -> sa.Delete:
    key = list(table.primary_key)
    first = sa.select(*key).where(table.c.bandit == _number).order_by(*key).limit(_ROWS_AT_ONCE)
    return table.delete().where(sa.tuple_(*key).in_(first.correlate(None)))


_DROP_ROWS = [_first_rows(table) for table in (snapshots, pending, events)]


class StoredBandit(NamedTuple):
    number: int
    name: str
    description: str
    created: float
    hidden: str | None


def names(store: Store) -> list[str]:
    return [name for (name,) in store.transact(lambda connection: connection.run(_NAMES))]


def find(store: Store, name: str) -> StoredBandit | None:
    return store.transact(lambda connection: named(connection, name))


def add(store: Store, name: str, description: str) -> tuple[StoredBandit, bool]:
    """The bandit of this name, and whether this call created it."""
    return _add(store, name, description, None)


def add_hidden(store: Store, description: str) -> StoredBandit:
    return _add(store, _unusable_name(), description, COPYING)[0]


def reveal(store: Store, bandit: StoredBandit, name: str) -> bool:
    """Give a finished copy its name, unless that is taken."""

    def rename(connection: Connection) -> bool:
        is_free = named(connection, name) is None
        if is_free:
            connection.run(_RENAME, **_identity(bandit), called=name, state=None)
        return is_free

    return store.transact(rename, WHOLE_STORE)


def hide(connection: Connection, bandit: StoredBandit) -> None:
    """Delete the bandit as far as anyone can tell. `purge` removes its rows."""
    connection.run(_RENAME, **_identity(bandit), called=_unusable_name(), state=DELETING)


def purge(store: Store) -> None:
    """Remove the rows of deleted bandits, also where an earlier try was cut off."""
    for row in store.transact(lambda connection: connection.run(_HIDDEN)):
        bandit = StoredBandit(*row)
        if bandit.hidden == DELETING or bandit.created < time.time() - _ABANDONED_SECONDS:
            while store.transact(functools.partial(_drop_some, bandit), bandit.number):
                store.give_way()


def _drop_some(bandit: StoredBandit, connection: Connection) -> bool:
    """Whether there may be more."""
    if connection.run(_STILL_THERE, **_identity(bandit)):
        hide(connection, bandit)
        for statement in _DROP_ROWS:
            connection.run(statement, number=bandit.number)
            if connection.cursor.rowcount == _ROWS_AT_ONCE:
                return True
        connection.run(_DROP, **_identity(bandit))
    return False


def _add(store: Store, name: str, text: str, hidden: str | None) -> tuple[StoredBandit, bool]:
    def insert(connection: Connection) -> tuple[StoredBandit, bool]:
        is_new = named(connection, name) is None
        if is_new:
            connection.run(_ADD, called=name, text=text, created=time.time(), state=hidden)
        return StoredBandit(*connection.run(_BY_NAME, called=name)[0]), is_new

    return store.transact(insert, WHOLE_STORE)


def named(connection: Connection, name: str) -> StoredBandit | None:
    return next((StoredBandit(*row) for row in connection.run(_BY_NAME, called=name)), None)


def _identity(bandit: StoredBandit) -> dict[str, Any]:
    return {"number": bandit.number, "created": bandit.created}


def _unusable_name() -> str:
    """Longer than any that a user can give."""
    return secrets.token_hex(150)
