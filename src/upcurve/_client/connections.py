"""Each process's own connections to the service."""

import os
from collections.abc import Callable
from typing import Generic, TypeVar

_Client = TypeVar("_Client")


class Connections(Generic[_Client]):
    """A forked child that used its parent's sockets would read the answers to other calls."""

    def __init__(self, new_client: Callable[[], _Client]) -> None:
        self._new_client, self._clients = new_client, {os.getpid(): new_client()}
        self.is_closed = False

    def client(self) -> _Client:
        process = os.getpid()
        return self._clients.get(process) or self._clients.setdefault(process, self._new_client())
