"""The forms that have been sent, so that any worker can answer a repeat without acting again.

An answer may name a customer, and an erasure must leave no name in the store. So each answer is
enciphered with its form's secret, which only the sender's page holds.
"""

import hashlib
import time

import sqlalchemy as sa

from upcurve._errors import ConflictError
from upcurve._storage.connection import Connection
from upcurve._storage.schema import forms
from upcurve._storage.store import Store

# Taken in place of a bandit's number.
_FORMS = -4
_KEPT_SECONDS, _PAUSE_SECONDS = 90 * 86_400, 0.1
_is_it = forms.c.form == sa.bindparam("key", type_=sa.Text)
_FIND, _DROP = sa.select(forms.c.answer).where(_is_it), forms.delete().where(_is_it)
_ADD = forms.insert().inline()
_DROP_OLD = forms.delete().where(forms.c.written < sa.bindparam("before", type_=sa.Double))


def claim(store: Store, secret: bytes) -> bytes | None:
    """None if the caller is to act, and then to call `finish`. Otherwise the first answer."""
    key, deadline = _key(secret), store.deadline()

    def look(connection: Connection) -> list[bytes | None]:
        if not (found := [answer for (answer,) in connection.run(_FIND, key=key)]):
            connection.run(_DROP_OLD, before=time.time() - _KEPT_SECONDS)
            connection.run(_ADD, form=key, written=time.time(), answer=None)
        return found

    while (found := store.transact(look, _FORMS)) == [None]:
        if time.monotonic() > deadline - _PAUSE_SECONDS:
            raise ConflictError(
                "this form was sent before, and is not known to have finished; open its page "
                "again to see how things stand"
            )
        time.sleep(_PAUSE_SECONDS)
    return next((_ciphered(secret, bytes(answer or b"")) for answer in found), None)


def finish(store: Store, secret: bytes, answer: bytes | None) -> None:
    """With no answer the form was refused, and may be sent again."""

    def write(connection: Connection) -> None:
        connection.run(_DROP, key=_key(secret))
        if answer is not None:
            hidden = _ciphered(secret, answer)
            connection.run(_ADD, form=_key(secret), written=time.time(), answer=hidden)

    store.transact(write, _FORMS)


def was_sent(store: Store, secret: bytes) -> bool:
    return bool(store.transact(lambda connection: connection.run(_FIND, key=_key(secret))))


def _key(secret: bytes) -> str:
    return hashlib.sha256(b"key:" + secret).hexdigest()


def _ciphered(secret: bytes, text: bytes) -> bytes:
    """Its own inverse. A secret is used for one text only."""
    stream = hashlib.shake_256(b"answer:" + secret).digest(len(text))
    return bytes(a ^ b for a, b in zip(text, stream, strict=True))
