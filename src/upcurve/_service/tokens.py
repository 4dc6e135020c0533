"""Named tokens. The store holds only their hashes."""

import hashlib
import secrets
import time
from typing import NamedTuple

import sqlalchemy as sa

from upcurve._arms import checked_name
from upcurve._descriptions import brief
from upcurve._errors import ConflictError, InputError
from upcurve._storage.connection import Connection
from upcurve._storage.schema import tokens
from upcurve._storage.store import Store

FULL, READING = "UPCURVE_TOKEN", "UPCURVE_READ_TOKEN"
# Taken in place of a bandit's number, to change any token.
_TOKENS = -3
_ALL, _ADD = sa.select(tokens).order_by(tokens.c.name), tokens.insert().inline()
_DROP = tokens.delete().where(tokens.c.name == sa.bindparam("called", type_=sa.Text))


class Token(NamedTuple):
    name: str
    hash: str | None
    """None once it is removed. The row stays, so that removing the last token opens nothing."""
    salt: str
    """It signs the token's sessions."""
    may_write: bool
    written: float = 0


def digest(text: str) -> str:
    """A token's digest is its proof, which a session holds. The proof's digest is its `hash`."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def read(store: Store) -> list[Token]:
    return store.transact(_all)


def add(store: Store, name: str, may_write: bool) -> str:
    """Returns the token, which is not kept."""
    name, secret = str(checked_name(name, "a token's name", "name")).strip(), secrets.token_hex(32)

    def insert(connection: Connection) -> None:
        taken = [FULL, READING, *(it.name for it in _all(connection) if it.hash)]
        if name.casefold() in map(str.casefold, taken):
            message = f"there is a token called {brief(name)} already; give another name"
            raise ConflictError(message, field="name")
        salt = secrets.token_hex(16)
        _put(connection, Token(name, digest(digest(secret)), salt, may_write, time.time()))

    store.transact(insert, _TOKENS)
    return secret


def remove(store: Store, name: str) -> None:
    def drop(connection: Connection) -> None:
        if not any(it.hash and it.name == name for it in _all(connection)):
            raise InputError(f"there is no token called {brief(name)}", field="name")
        _put(connection, Token(name, None, "", False, time.time()))

    store.transact(drop, _TOKENS)


def _all(connection: Connection) -> list[Token]:
    return [Token(*row[:3], bool(row[3]), row[4]) for row in connection.run(_ALL)]  # type: ignore[call-arg]


def _put(connection: Connection, token: Token) -> None:
    connection.run(_DROP, called=token.name)
    connection.run(_ADD, **token._asdict())
