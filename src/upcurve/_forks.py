"""Making a fork wait for a moment at which no other thread is inside upcurve.

A child has only the thread that forked. A lock that another thread held would stay locked there for
good, over state that is half changed. Nor may a database connection cross a fork: SQLite's locks
belong to a process, so the child would believe that it held the parent's.
"""

from __future__ import annotations

import os
import threading
import weakref
from typing import Protocol


class Connected(Protocol):
    def disconnect(self) -> None:
        """Close the idle connections. New ones are made when they are needed."""


# Threads take locks in any order, so the fork lets go of all it has when one is slow to come.
_PATIENCE_SECONDS = 0.1
_FORKING, _REGISTRY = threading.Lock(), threading.RLock()
_locks: weakref.WeakSet[threading.RLock] = weakref.WeakSet()
_connected: weakref.WeakSet[Connected] = weakref.WeakSet()
_held: list[threading.RLock] = []


def new_lock() -> threading.RLock:
    """A reentrant lock that no other thread holds across a fork."""
    lock = threading.RLock()
    with _REGISTRY:
        _locks.add(lock)
    return lock


def disconnect_before_fork(owner: Connected) -> None:
    with _REGISTRY:
        _connected.add(owner)


def _before() -> None:
    _FORKING.acquire()
    slow = _REGISTRY
    while True:
        with _REGISTRY:
            others = [*_locks, _REGISTRY]
        slow.acquire()
        _held.append(slow)
        for slow in others:
            if not slow.acquire(timeout=_PATIENCE_SECONDS):
                break
            _held.append(slow)
        else:
            if set(_locks) <= set(_held):
                break
        _release()
    for owner in list(_connected):
        owner.disconnect()


def _release() -> None:
    while _held:
        _held.pop().release()


def _after() -> None:
    _release()
    _FORKING.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_after, after_in_child=_after)
