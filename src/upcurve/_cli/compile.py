"""`upcurve compile`."""

import contextlib
import os
from typing import Annotated

import typer

from upcurve._cli.output import note


def compile_(
    policies: Annotated[
        list[str] | None,
        typer.Argument(metavar="[POLICY]...", help="Their names. Default: the default policy."),
    ] = None,
    store: Annotated[
        str | None,
        typer.Option(metavar="PATH|URL", help="Also compile what this store's bandits use."),
    ] = None,
) -> None:
    """Compile live bandits' code now, so that no later process waits for it."""
    from upcurve._compile.cache import folder
    from upcurve._compile.code_files import check_writable
    from upcurve._live.compiling import compile_for
    from upcurve._service.catalog import Catalog
    from upcurve.policies import Policy

    os.environ["UPCURVE_WAIT_FOR_COMPILER"] = "1"
    chosen = [Policy.from_dict(name) for name in policies or ()]
    check_writable(folder())
    if store is not None:
        with contextlib.closing(Catalog(store, create=False)) as catalog:
            for name in catalog.names():
                catalog.load(name)
    # The default policy also gives every bandit's beliefs.
    for policy in [*chosen, None]:
        compile_for(policy)
    note(f"The compiled code is in {folder()}.")
