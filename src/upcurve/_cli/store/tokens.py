"""`upcurve token` and `upcurve backup`, which are about a whole store."""

import contextlib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from upcurve._cli.output import note, print_table
from upcurve._cli.store.options import Store

if TYPE_CHECKING:
    from upcurve._storage import store as storage

token = typer.Typer(no_args_is_help=True, help="A token of the service for each person or program.")
_Name = Annotated[
    str, typer.Argument(metavar="NAME", help="What the audit trail calls its holder.")
]


def _opened(store: str, create: bool = False) -> "contextlib.closing[storage.Store]":
    from upcurve._storage import store as storage

    return contextlib.closing(storage.Store(store, create=create))


@token.command()
def add(
    name: _Name,
    store: Store,
    read_only: Annotated[bool, typer.Option("--read-only", help="It changes nothing.")] = False,
) -> None:
    """Print a new token. Only its hash is kept, so it cannot be shown again."""
    from upcurve._service import tokens
    from upcurve._storage import directory

    with _opened(store, create=True) as opened:
        print(tokens.add(opened, name, not read_only))
        if not directory.names(opened):
            note(f"warning: {opened.label} has no bandits. Check that it is the store you meant.")
    note(f"That is the token of {name!r}. The service asks everyone for a token from now on.")


@token.command("list")
def list_(store: Store) -> None:
    """Show the tokens' names, and what each may do."""
    from upcurve._live.values import as_utc
    from upcurve._service import tokens

    with _opened(store) as opened:
        rows = [
            (it.name, "write" if it.may_write else "read-only", f"{as_utc(it.written):%Y-%m-%d}")
            for it in tokens.read(opened)
            if it.hash
        ]
    print_table(["name", "access", "added"], rows)


@token.command()
def remove(name: _Name, store: Store) -> None:
    """End a token and its sessions, at once and on every worker."""
    from upcurve._service import tokens

    with _opened(store) as opened:
        tokens.remove(opened, name)
    note(f"Removed the token of {name!r}.")


def backup(file: Annotated[Path, typer.Argument(help="A new file.")], store: Store) -> None:
    """Write a consistent copy of a SQLite store, which may be in use."""
    with _opened(store) as opened:
        opened.backend.back_up(file)
    note(f"Backed up {opened.label} to {file}.")
