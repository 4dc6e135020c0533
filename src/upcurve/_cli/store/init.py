"""`upcurve init`."""

import dataclasses
from pathlib import Path
from typing import Annotated, Any

import typer

from upcurve._cli.output import note
from upcurve._cli.parsing import parse_policy, parse_share
from upcurve._cli.store.options import Name, Store
from upcurve._errors import InputError


def _setting(name: str, metavar: str | None, help: str) -> Any:
    panel = "The bandit (these replace the file's settings)"
    return typer.Option(name, metavar=metavar, help=help, rich_help_panel=panel)


def init(
    store: Store,
    file: Annotated[
        Path | None,
        typer.Argument(metavar="[FILE.toml]", help="The arms and settings, as Bandit names them."),
    ] = None,
    name: Name = None,
    arms: Annotated[list[str] | None, _setting("--arm", "NAME", "An arm. Repeatable.")] = None,
    policy: Annotated[
        str | None, _setting("--policy", "NAME", "A policy's name, or its description as JSON.")
    ] = None,
    family: Annotated[
        str | None, _setting("--family", "NAME", "bernoulli, gaussian, exponential or poisson.")
    ] = None,
    horizon: Annotated[int | None, _setting("--horizon", "N", "The decisions expected.")] = None,
    floor: Annotated[
        str | None, _setting("--floor", "SHARE", "Every arm's least share, such as 0.05 or 5%.")
    ] = None,
    lower_is_better: Annotated[
        bool, _setting("--lower-is-better", None, "For durations, costs and complications.")
    ] = False,
    case_types: Annotated[
        list[str] | None, _setting("--case-type", "NAME", "A kind of case. Repeatable.")
    ] = None,
    seed: Annotated[int | None, _setting("--seed", "N", "Default: drawn once and stored.")] = None,
) -> None:
    """Create a bandit in a store. One that is there already must have the same description."""
    from upcurve._descriptions import brief, listing
    from upcurve._limits import DEFAULT_CACHE_BYTES
    from upcurve._live import opening
    from upcurve._live.spec import spec_in
    from upcurve._toml_files import read_toml

    if file is None and not arms:
        raise InputError("Name the arms with --arm, once for each, or give a TOML file.")
    given = {
        "arms": arms or None,
        "policy": None if policy is None else parse_policy(policy),
        "horizon": horizon,
        "floors": None if floor is None else {"each": parse_share(floor, "--floor")},
        "lower_is_better": lower_is_better or None,
        "case_types": case_types or None,
        "seed": seed,
    }
    description = {} if file is None else read_toml(file)
    spec, unset = spec_in(description | {key: it for key, it in given.items() if it is not None})
    if family is not None:
        chosen = spec.policy.from_dict({**spec.policy.to_dict(), "family": family})
        spec = dataclasses.replace(spec, policy=chosen)
    ledger, is_new = opening.matching(store, name, spec, unset, DEFAULT_CACHE_BYTES)
    ledger.close()
    note(
        f"{'Created' if is_new else 'Found'} {ledger.label}, with the policy "
        f"{brief(ledger.roster.spec.policy)} and the arms {listing(ledger.roster.names)}."
    )
