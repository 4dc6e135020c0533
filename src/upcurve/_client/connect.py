"""`connect` and `connect_async`."""

import importlib.util
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from upcurve._arms import checked_name
from upcurve._descriptions import Positive, checked
from upcurve._errors import InputError

if TYPE_CHECKING:
    from upcurve._client.asynchronous import AsyncRemoteBandit
    from upcurve._client.blocking import RemoteBandit
    from upcurve._client.calls import Calls


def connect(
    url: str, name: str, *, token: str | None = None, timeout: float = 120, retries: int = 6
) -> "RemoteBandit":
    """A bandit of a running service, with `Bandit`'s methods and errors.

    Nothing is sent until the first call. A call that gets no answer is repeated where that is safe,
    and in the end raises `StoreError`.

    Parameters
    ----------
    url : str
        The service's address, such as `http://127.0.0.1:8000`.
    name : str
        The bandit.
    token : str, optional
        The service's token, or its token for reading.
    timeout : float, default 120
        The seconds that a call may take, with all its tries.
    retries : int, default 6
        The further tries. The pauses between them grow, and add up to over 6 seconds by default.
    """
    calls = _calls(url, name, token, timeout, retries)
    from upcurve._client.blocking import RemoteBandit

    return RemoteBandit(calls)


def connect_async(
    url: str, name: str, *, token: str | None = None, timeout: float = 120, retries: int = 6
) -> "AsyncRemoteBandit":
    """`connect` for asyncio: await each method and each setting, but not this function.

    Parameters
    ----------
    url, name, token, timeout, retries
        As for `connect`.
    """
    calls = _calls(url, name, token, timeout, retries)
    from upcurve._client.asynchronous import AsyncRemoteBandit

    return AsyncRemoteBandit(calls)


def _calls(url: str, name: str, token: str | None, timeout: float, retries: int) -> "Calls":
    if importlib.util.find_spec("httpx") is None:
        raise InputError("the client needs httpx; in upcurve's clone, run pip install '.[client]'")
    from upcurve._client.calls import Calls
    from upcurve._client.exchange import Service

    seconds = checked(timeout, Positive, "timeout")
    service = Service(url, token, seconds, checked(retries, Annotated[int, Field(ge=0)], "retries"))
    return Calls(service, str(checked_name(name, "a bandit's name")))
