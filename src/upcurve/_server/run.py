"""Starting the workers, and stopping them cleanly."""

import contextlib
import copy
import functools
import multiprocessing
import os
import signal
import socket
import tempfile
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import uvicorn
from uvicorn.config import LOGGING_CONFIG
from uvicorn.supervisors import Multiprocess

from upcurve._descriptions import brief
from upcurve._errors import InputError, StoreError
from upcurve._limits import MAX_SHUTDOWN_SECONDS
from upcurve._server.access import Tokens, address_to_bind, checked_tokens

if TYPE_CHECKING:
    from fastapi import FastAPI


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
    tokens = checked_tokens(token, read_token)
    address = address_to_bind(host, tokens.full)
    with _ending_quietly(), _listener(address, port) as listener, _shared_metrics(workers):
        from upcurve._live.catalog import Catalog

        # A store that cannot be used is reported once, before any worker starts.
        with contextlib.closing(Catalog(store, create=True)) as catalog:
            label = catalog.label
        config = uvicorn.Config(
            functools.partial(_worker_app, store, tokens),
            factory=True,
            workers=workers,
            lifespan="on",
            ws="none",
            log_config=_log_config(),
            access_log=access_log,
            proxy_headers=False,
            server_header=False,
            # Longer than the minute for which proxies commonly keep an idle connection.
            timeout_keep_alive=75,
            timeout_graceful_shutdown=MAX_SHUTDOWN_SECONDS,
            # Compiling a policy can keep a worker busy for longer than the default allows.
            timeout_worker_healthcheck=120,
        )
        shown = f"[{address}]" if ":" in address else address
        announce(label, f"http://{shown}:{listener.getsockname()[1]}")
        if workers == 1:
            uvicorn.Server(config).run([listener])
            return
        supervisor = _Supervisor(config, sockets=[listener])
        supervisor.run()
        if any(
            process.exitcode == uvicorn.config.STARTUP_FAILURE for process in supervisor.processes
        ):
            raise StoreError("a worker could not start; the log above says why")


class _Supervisor(Multiprocess):
    def keep_subprocess_alive(self) -> None:
        # While we hold a worker's end of its pipe, its death during a check looks like slowness,
        # and we would neither replace it nor heed a signal until the check timed out.
        for process in self.processes:
            process.child_conn.close()
        super().keep_subprocess_alive()


def _worker_app(store: str, tokens: Tokens) -> "FastAPI":
    from upcurve._server.worker import build_app

    if (parent := multiprocessing.parent_process()) is not None:
        threading.Thread(target=_stop_after, args=[parent], daemon=True).start()
    return build_app(store, tokens.full, tokens.reading)


def _stop_after(parent: multiprocessing.process.BaseProcess) -> None:
    """Workers that outlived a killed supervisor would hold the port for ever."""
    parent.join()
    signal.raise_signal(signal.SIGTERM)


def _listener(address: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    try:
        listener = socket.create_server((address, port), family=family)
    except (OSError, TypeError, ValueError) as error:
        reason = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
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
    return config
