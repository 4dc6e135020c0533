"""Starting the workers, and stopping them cleanly."""

import contextlib
import copy
import functools
import logging
import multiprocessing
import multiprocessing.connection
import os
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, cast

import uvicorn
from uvicorn.config import LOGGING_CONFIG

from upcurve._descriptions import brief
from upcurve._errors import InputError, StoreError
from upcurve._limits import MAX_SHUTDOWN_SECONDS
from upcurve._server.access import address_to_bind, checked_tokens, is_loopback
from upcurve._service import tokens
from upcurve._storage.backend import UnknownBanditError
from upcurve._storage.store import Store

_COULD_NOT_START = 3


def serve(
    store: str,
    *,
    host: str,
    port: int,
    workers: int,
    token: str | None,
    access_log: bool,
    announce: Callable[[str, str], None],
    read_token: str | None = None,
) -> None:
    """Answer requests until SIGINT or SIGTERM, then finish those under way.

    `announce` is told the store's name and the service's address.
    """
    has_token = bool(checked_tokens(token, read_token))
    address = address_to_bind(host, has_token or (not is_loopback(host) and _has_tokens(store)))
    with _ending_quietly(), _bound(address, port) as listener, _shared_metrics(workers):
        # A store that cannot be used is reported once, and an old one is upgraded, before any
        # connection is taken.
        with contextlib.closing(Store(store, create=True)) as opened:
            label = opened.label
        listener.listen()
        shown = f"[{address}]" if ":" in address else address
        announce(label, f"http://{shown}:{listener.getsockname()[1]}")
        app = store, token, read_token, not is_loopback(address)
        work = functools.partial(_work, listener, app, access_log)
        if not (work() if workers == 1 else _supervise(work, workers, listener)):
            raise StoreError("a worker could not start; the log above says why")


class _Server(uvicorn.Server):
    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Whatever was acknowledged is durable, so work that will not end can be abandoned."""
        super().handle_exit(sig, frame)
        timer = threading.Timer(MAX_SHUTDOWN_SECONDS + 2, os._exit, [0])
        timer.daemon = True
        timer.start()


def _work(listener: socket.socket, settings: tuple[Any, ...], access_log: bool) -> bool:
    """Whether it started."""
    from upcurve._server.worker import build_app

    config = uvicorn.Config(
        app := build_app(*settings),
        lifespan="on",
        ws="none",
        log_config=_log_config(),
        access_log=access_log,
        proxy_headers=False,
        server_header=False,
        # Longer than the minute for which proxies commonly keep an idle connection.
        timeout_keep_alive=75,
        timeout_graceful_shutdown=MAX_SHUTDOWN_SECONDS,
    )
    server = _Server(config)
    with _ending_quietly(), contextlib.suppress(SystemExit):
        server.run([listener])
    if server.started and not app.state.loaded.wait(0.2):
        # The compiler cannot be stopped, and Python cannot end in order while it runs.
        sys.stderr.flush()
        os._exit(0)
    return server.started


def _supervise(work: Callable[[], bool], count: int, listener: socket.socket) -> bool:
    """uvicorn's own supervisor would keep the port open while its workers stop."""

    def started() -> Any:
        worker = multiprocessing.get_context("spawn").Process(target=_as_child, args=[work])
        worker.start()
        return worker

    workers: list[Any] = []
    try:
        while not any(worker.exitcode == _COULD_NOT_START for worker in workers):
            workers = [worker for worker in workers if worker.exitcode in (None, _COULD_NOT_START)]
            while len(workers) < count:
                workers.append(started())
            ended = multiprocessing.connection.wait([worker.sentinel for worker in workers])
            for worker in workers:
                worker.join(None if worker.sentinel in ended else 0)
        return False
    finally:
        listener.close()
        for worker in workers:
            worker.terminate()
        for worker in workers:
            worker.join()


def _as_child(work: Callable[[], bool]) -> None:
    threading.Thread(
        target=_stop_after, args=[multiprocessing.parent_process()], daemon=True
    ).start()
    with contextlib.suppress(KeyboardInterrupt):
        sys.exit(0 if work() else _COULD_NOT_START)


def _has_tokens(location: str) -> bool:
    with (
        contextlib.suppress(UnknownBanditError),
        contextlib.closing(Store(location, create=False)) as store,
    ):
        return any(token.hash for token in tokens.read(store))
    return False


def _stop_after(parent: multiprocessing.process.BaseProcess) -> None:
    """Workers that outlived a killed supervisor would hold the port for ever."""
    parent.join()
    signal.raise_signal(signal.SIGTERM)


def _bound(address: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    listener = socket.socket(family)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name == "posix")
        listener.bind((address, port))
    except (OSError, TypeError, ValueError) as error:
        listener.close()
        reason = getattr(error, "strerror", None) or error
        raise InputError(
            f"cannot listen on {brief(address)}, port {port}: {reason}; "
            "choose another --host or --port"
        ) from None
    # Connections inherit this. Without it, each answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@contextlib.contextmanager
def _ending_quietly() -> Iterator[None]:
    """Uvicorn raises its signal again once it has stopped; by then that is a normal end."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with contextlib.suppress(KeyboardInterrupt):
            yield
    finally:
        signal.signal(signal.SIGTERM, before)


@contextlib.contextmanager
def _shared_metrics(workers: int) -> Iterator[None]:
    """Prometheus's client reads this variable on import, and adds up any files that it finds."""
    os.environ.pop("PROMETHEUS_MULTIPROC_DIR", None)
    if workers == 1:
        yield
        return
    with tempfile.TemporaryDirectory(prefix="upcurve-metrics-") as folder:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        yield


def _log_config() -> dict[str, Any]:
    config = copy.deepcopy(LOGGING_CONFIG)
    config["loggers"]["upcurve"] = {"handlers": ["default"], "level": "INFO", "propagate": False}
    config["loggers"]["uvicorn.error"]["level"] = "WARNING"
    config["filters"] = {"no_query": {"()": lambda: _without_query}}
    config["handlers"]["access"]["filters"] = ["no_query"]
    return config


def _without_query(record: logging.LogRecord) -> bool:
    """A query may hold the name of someone who is being erased."""
    client, method, path, *rest = cast(tuple[Any, ...], record.args)
    record.args = client, method, path.partition("?")[0], *rest
    return True
