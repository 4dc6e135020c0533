"""`upcurve update`, `add-arm`, `retire-arm`, `copy`, `erase` and `delete`."""

import sys
from typing import Annotated, Any, cast

import typer

from upcurve._cli.output import note
from upcurve._cli.parsing import parse_policy
from upcurve._cli.store import settings as s
from upcurve._cli.store.options import Name, Store, named_value, opened
from upcurve._errors import InputError

_Yes = Annotated[bool, typer.Option("--yes", help="Do not ask first.")]


def update(
    store: Store,
    name: Name = None,
    floors: s.FloorShares = None,
    caps: s.CapShares = None,
    horizon: Annotated[str | None, s.setting("--horizon", "N", "The decisions expected.")] = None,
    policy: s.PolicyText = None,
    family: s.Family = None,
    matures: s.Matures = None,
    default_outcome: s.DefaultOutcome = None,
    holdout: s.Holdout = None,
    control: s.Control = None,
) -> None:
    """Change a running bandit's settings. History and experience stay.

    What you do not name is kept. `none` removes all floors, all caps, or another setting.
    """
    from upcurve._fairness import Caps, Floors
    from upcurve._service import settings

    changes = s.typed_settings(matures=matures, default_outcome=default_outcome, horizon=horizon)
    with opened(store, name) as bandit:
        spec, names = bandit.spec, bandit.arm_names
        changes |= s.typed_holdout(holdout, control, names)
        if floors:
            changes["floors"] = s.typed_shares(spec.floors or Floors(), floors, "--floor", names)
        if caps:
            changes["caps"] = s.typed_shares(spec.caps or Caps(), caps, "--cap", names)
        if policy is not None or family is not None:
            chosen = spec.policy if policy is None else parse_policy(policy)
            changes["policy"] = settings.with_family(chosen, family)
        if not changes:
            raise InputError(
                "Give at least one of --floor, --cap, --horizon, --policy, --family, --matures, "
                "--default-outcome, --holdout and --control."
            )
        settings.update(bandit, changes, is_served=False)
        values = ((key, getattr(bandit, key)) for key in changes)
        now = "; ".join(f"{key}: {'none' if it is None else it}" for key, it in values)
        note(f"Updated {bandit.label}. Now {now.replace(', 0:00:00', '')}.")


def add_arm(
    arm: Annotated[str, typer.Argument(metavar="ARM", help="Its name.")],
    store: Store,
    name: Name = None,
    features: Annotated[
        list[str] | None,
        typer.Option("--feature", metavar="NAME=VALUE", help="One of its features. Repeatable."),
    ] = None,
    experience: Annotated[float, typer.Option(help="The cases that it has already had.")] = 0,
) -> None:
    """Add an arm, or bring a retired one back."""
    from upcurve._arms import Arm
    from upcurve._live.names import meant

    with opened(store, name) as bandit:
        kinds = bandit.spec.arm_features or {}
        pairs = (
            named_value(each, "--feature", "NAME=VALUE", list(kinds)) for each in features or ()
        )
        values = bandit.features_called(dict(pairs), kinds) or None
        bandit.add_arm(Arm(meant(arm, bandit.arm_names), None, experience, features=values))
        note(f"Added {arm!r} to {bandit.label}.")


def retire_arm(
    arm: Annotated[str, typer.Argument(metavar="ARM", help="Its name.")],
    store: Store,
    name: Name = None,
) -> None:
    """Give an arm no more cases. Its history stays, and its late outcomes still count."""
    from upcurve._live.names import meant

    with opened(store, name) as bandit:
        bandit.retire_arm(meant(arm, bandit.arm_names))
        note(f"Retired {arm!r} from {bandit.label}.")


def copy(
    store: Store,
    name: Name = None,
    to_name: Annotated[
        str | None, typer.Option(metavar="NAME", help="The copy's name. Default: the same.")
    ] = None,
    to_store: Annotated[
        str | None, typer.Option(metavar="PATH|URL", help="The copy's store. Default: the same.")
    ] = None,
) -> None:
    """Copy a bandit with all its cases, to another name or another store."""
    if to_name is None and to_store is None:
        raise InputError("Say where the copy goes, with --to-name, --to-store or both.")
    with opened(store, name) as bandit:
        place = store if to_store is None else to_store, bandit.name if to_name is None else to_name
        with bandit.copy(*place) as copied:
            note(f"Copied {bandit.label} to {copied.label}.")


def erase(
    store: Store,
    name: Name = None,
    id: Annotated[str | None, typer.Option("--id", metavar="ID", help="One case.")] = None,
    segment: Annotated[str | None, typer.Option(metavar="NAME", help="All its cases.")] = None,
    person: Annotated[str | None, typer.Option(metavar="ID", help="All their cases.")] = None,
    yes: _Yes = False,
) -> None:
    """Remove a case, a segment or a person for good, as if they had never been."""
    from upcurve._descriptions import counted

    given = {"id": id, "segment": segment, "person": person}
    named = [(kind, text) for kind, text in given.items() if text is not None]
    if len(named) != 1:
        raise InputError("Give exactly one of --id, --segment and --person.")
    with opened(store, name) as bandit:
        kind, target = named[0][0], cast(Any, bandit.called(*named[0]))
        # With nothing to erase there is nothing to ask; the call then says why.
        if found := bandit.count_erasable(kind, target):
            what = f"the {kind} {target!r} ({counted(found, 'case')})"
            _confirm(f"Erase {what} from {bandit.label}?", yes)
        count = bandit.erase(**{kind: target})
    note(f"Erased {counted(count, 'case')}.")


def delete(store: Store, name: Name = None, yes: _Yes = False) -> None:
    """Remove a bandit and all its cases from its store for good."""
    with opened(store, name) as bandit:
        label = bandit.label
        _confirm(f"Delete {label}, with all its cases?", yes)
        bandit.delete()
    note(f"Deleted {label}.")


def _confirm(question: str, yes: bool) -> None:
    if yes:
        return
    note(f"{question} This cannot be undone. [y/N]")
    answer = "" if sys.stdin is None else sys.stdin.readline()
    if answer.strip().lower() not in ("y", "yes"):
        raise InputError("Nothing was changed. To go ahead without being asked, give --yes.")
