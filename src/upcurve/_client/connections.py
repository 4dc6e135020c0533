"""Each process's own connections to the service, and each event loop's."""

import os
import weakref
from collections.abc import Callable
from typing import Any, Generic, TypeVar

_Client = TypeVar("_Client")


class Connections(Generic[_Client]):
    """A forked child that used its parent's sockets would read the answers to other calls."""

    def __init__(self, new_client: Callable[[], _Client]) -> None:
        self._new_client, self.is_closed = new_client, False
        self._clients: dict[int, weakref.WeakKeyDictionary[Any, _Client]] = {}

    def client(self, loop: Any = None) -> _Client:
        own = self._clients.setdefault(os.getpid(), weakref.WeakKeyDictionary())
        if (client := own.get(loop or self)) is None:
            # A loop's open sockets refer to it, and would keep it for ever.
            for ended in [it for it in own if it is not self and it.is_closed()]:
                own.pop(ended, None)
            client = own.setdefault(loop or self, self._new_client())
        return client
