"""The `upcurve` program: its commands, and how errors reach the terminal."""

import atexit
import gc
import io
import sys
import warnings
from typing import Annotated

import typer

from upcurve import __version__
from upcurve._cli.compile import compile_
from upcurve._cli.evaluate import evaluate
from upcurve._cli.output import as_option, note
from upcurve._cli.plan import plan
from upcurve._cli.serve import open_app, serve
from upcurve._cli.simulate import simulate
from upcurve._cli.store.cases import changes, decide, explain, observe, reassign
from upcurve._cli.store.changes import add_arm, copy, delete, erase, retire_arm, update
from upcurve._cli.store.files import decide_table, export, import_, observe_table
from upcurve._cli.store.init import init
from upcurve._cli.store.status import gain, status
from upcurve._cli.store.tokens import backup, token
from upcurve._errors import StoreError, UpcurveError, worded

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
app.command("app")(open_app)
app.command()(plan)
app.command()(simulate)
app.command()(serve)
app.command()(evaluate)
app.command("compile")(compile_)
_STORED = "A stored bandit"
app.command(rich_help_panel=_STORED)(init)
app.command(rich_help_panel=_STORED)(decide)
app.command(rich_help_panel=_STORED)(decide_table)
# An outcome may be negative, and so look like an option.
app.command(rich_help_panel=_STORED, context_settings={"ignore_unknown_options": True})(observe)
app.command("import", rich_help_panel=_STORED)(import_)
_READERS = status, gain, explain, changes, export
for _command in (
    observe_table,
    reassign,
    *_READERS,
    update,
    add_arm,
    retire_arm,
    copy,
    erase,
    delete,
):
    app.command(rich_help_panel=_STORED)(_command)
app.command(rich_help_panel="A whole store")(backup)
app.add_typer(token, name="token", rich_help_panel="A whole store")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"upcurve {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Decide who or what gets the next case when the options get better with practice."""


def main() -> None:
    # Most objects here are the libraries' own. Searching them for cycles takes a second in all.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the terminal cannot show is no reason to lose the result.
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings(), worded(as_option):
        warnings.showwarning = lambda message, *_, **__: note(f"warning: {message}")
        try:
            app(prog_name="upcurve")
        except UpcurveError as error:
            note(f"error: {error}")
            sys.exit(1 if isinstance(error, StoreError) else 2)
