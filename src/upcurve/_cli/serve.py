"""`upcurve serve` and `upcurve app`."""

import importlib.util
import os
import threading
import webbrowser
from pathlib import Path
from typing import Annotated, Any

import typer

from upcurve._cli.output import note
from upcurve._errors import InputError
from upcurve._limits import MAX_SERVER_WORKERS

_PACKAGES = "fastapi", "itsdangerous", "prometheus_client", "psutil", "python_multipart", "uvicorn"

_Host = Annotated[
    str, typer.Option(help="The address to listen on. Any but loopback needs UPCURVE_TOKEN.")
]
_Port = Annotated[int, typer.Option(min=0, max=65_535, help="0 takes a free port.")]
_Workers = Annotated[
    int, typer.Option(min=1, max=MAX_SERVER_WORKERS, help="Processes that answer requests.")
]
_AccessLog = Annotated[bool, typer.Option("--access-log", help="Print a line for each request.")]


def _store(more: str = "") -> Any:
    help = f"A SQLite file, made if it is missing, or a postgresql:// URL.{more}"
    return typer.Option(metavar="PATH|URL", envvar="UPCURVE_STORE", help=help)


def serve(
    store: Annotated[str, _store()],
    host: _Host = "127.0.0.1",
    port: _Port = 8000,
    workers: _Workers = 1,
    access_log: _AccessLog = False,
) -> None:
    """Serve a store's bandits over HTTP, with the app at /."""
    _require_packages()
    _serve(store, host, port, workers, access_log, page="/", browser=False)


def open_app(
    file: Annotated[
        Path | None, typer.Argument(help="A log of cases to analyse.", show_default=False)
    ] = None,
    store: Annotated[str | None, _store(" Default: one in your user's folder for apps.")] = None,
    host: _Host = "127.0.0.1",
    port: _Port = 8000,
    workers: _Workers = 1,
    access_log: _AccessLog = False,
    browser: Annotated[bool, typer.Option(help="Open the first page in a browser.")] = True,
) -> None:
    """Do the whole job in a browser. It runs until Ctrl-C."""
    _require_packages()
    store, page = store or _default_store(), "/"
    if file is not None:
        from upcurve._server.app.analysis.own_file import add_own_file

        page = add_own_file(store, file)
    _serve(store, host, port, workers, access_log, page, browser)


def _default_store() -> str:
    folder = Path(typer.get_app_dir("upcurve"))
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make {folder}: {error.strerror}; give --store") from None
    return str(folder / "upcurve.db")


def _require_packages() -> None:
    if not all(map(importlib.util.find_spec, _PACKAGES)):
        raise InputError(
            "the service needs more packages; in upcurve's clone, run pip install '.[server]'"
        )


def _serve(
    store: str, host: str, port: int, workers: int, access_log: bool, page: str, browser: bool
) -> None:
    from upcurve._server import run

    def announce(label: str, address: str) -> None:
        note(f"Serving {label} at {address}")
        if page != "/":
            note(f"The analysis is at {address}{page}")
        if browser:
            # Some browsers do not return until they are closed.
            threading.Thread(target=webbrowser.open, args=[address + page], daemon=True).start()

    run.serve(
        store,
        host=host,
        port=port,
        workers=workers,
        token=os.environ.get("UPCURVE_TOKEN"),
        read_token=os.environ.get("UPCURVE_READ_TOKEN"),
        access_log=access_log,
        announce=announce,
    )
