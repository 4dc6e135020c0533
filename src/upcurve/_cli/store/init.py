"""`upcurve init`."""

from pathlib import Path
from typing import Annotated

import typer

from upcurve._cli.output import note
from upcurve._cli.parsing import parse_policy
from upcurve._cli.store import settings as s
from upcurve._cli.store.options import Name, Store, named_value
from upcurve._cli.store.settings import setting
from upcurve._errors import InputError


def init(
    store: Store,
    file: Annotated[
        Path | None,
        typer.Argument(
            metavar="[FILE.toml]",
            help="The arms and settings, as Bandit names them. Options replace them.",
        ),
    ] = None,
    name: Name = None,
    arms: Annotated[list[str] | None, setting("--arm", "NAME", "An arm. Repeatable.")] = None,
    policy: s.PolicyText = None,
    family: s.Family = None,
    horizon: Annotated[int | None, setting("--horizon", "N", "The decisions expected.")] = None,
    floors: s.FloorShares = None,
    caps: s.CapShares = None,
    lower_is_better: Annotated[
        bool, setting("--lower-is-better", None, "For durations, costs and complications.")
    ] = False,
    case_types: Annotated[
        list[str] | None, setting("--case-type", "NAME", "A kind of case. Repeatable.")
    ] = None,
    features: Annotated[
        list[str] | None,
        setting(
            "--feature",
            "NAME=KIND",
            "A fact about each case: number, category or vector. Repeatable.",
        ),
    ] = None,
    arm_features: Annotated[
        list[str] | None,
        setting("--arm-feature", "NAME=KIND", "A fact about each arm in the file. Repeatable."),
    ] = None,
    pool_segments: Annotated[
        bool, setting("--pool-segments", None, "Segments learn from one another.")
    ] = False,
    matures: s.Matures = None,
    default_outcome: s.DefaultOutcome = None,
    holdout: s.Holdout = None,
    control: s.Control = None,
    seed: Annotated[int | None, setting("--seed", "N", "Default: drawn once and stored.")] = None,
) -> None:
    """Create a bandit in a store. One that is there already must have the same description."""
    from upcurve._arms import checked_arms
    from upcurve._descriptions import brief, listing
    from upcurve._fairness import Caps, Floors
    from upcurve._live.spec import default_policy
    from upcurve._service.bandit import ManagedBandit
    from upcurve._service.settings import with_family
    from upcurve._toml_files import read_toml
    from upcurve.policies import Policy

    if file is None and not arms:
        raise InputError("Name the arms with --arm, once for each, or give a TOML file.")
    kinds, of_arms = (
        dict(named_value(each, option, "NAME=number, category or vector") for each in texts or ())
        for option, texts in (("--feature", features), ("--arm-feature", arm_features))
    )
    given = {
        "arms": arms or None,
        "policy": None if policy is None else parse_policy(policy).to_dict(),
        "horizon": horizon,
        "lower_is_better": lower_is_better or None,
        "case_types": case_types or None,
        "features": kinds or None,
        "arm_features": of_arms or None,
        "pool_segments": pool_segments or None,
        "seed": seed,
    }
    description = {} if file is None else read_toml(file)
    description |= {key: value for key, value in given.items() if value is not None}
    if matures is None and "matures" in description:
        matures = str(description["matures"])
    description |= s.typed_settings(matures=matures, default_outcome=default_outcome)
    names = [arm.name for arm in checked_arms(description["arms"])] if "arms" in description else []
    description |= s.typed_holdout(holdout, control, names)
    for key, texts, none in ("floor", floors, Floors()), ("cap", caps, Caps()):
        if texts:
            description[f"{key}s"] = s.typed_shares(none, texts, f"--{key}", names)
    if family is not None:
        chosen = description.get("policy")
        chosen = default_policy() if chosen is None else Policy.from_dict(chosen)
        description["policy"] = with_family(chosen, family)
    bandit, is_new = ManagedBandit.described(store, name, description)
    with bandit:
        note(
            f"{'Created' if is_new else 'Found'} {bandit.label}, with the policy "
            f"{brief(bandit.policy)} and the arms {listing(bandit.arm_names)}."
        )
