"""`upcurve update`, `copy`, `erase` and `delete`."""

import sys
from typing import Annotated, Any

import typer

from upcurve._cli.output import note
from upcurve._cli.parsing import parse_policy
from upcurve._cli.store.options import Name, Store, opened, segment_meant
from upcurve._cli.store.settings import (
    CapShares,
    DefaultOutcome,
    Family,
    FloorShares,
    Matures,
    PolicyText,
    late_settings,
    setting,
    with_family,
    with_shares,
)
from upcurve._errors import InputError

_Yes = Annotated[bool, typer.Option("--yes", help="Do not ask first.")]


def update(
    store: Store,
    name: Name = None,
    floors: FloorShares = None,
    caps: CapShares = None,
    horizon: Annotated[str | None, setting("--horizon", "N", "The decisions expected.")] = None,
    policy: PolicyText = None,
    family: Family = None,
    matures: Matures = None,
    default_outcome: DefaultOutcome = None,
) -> None:
    """Change a running bandit's settings. History and experience stay.

    What you do not name is kept. `none` removes all floors, all caps, or another setting.
    """
    from upcurve._fairness import Caps, Floors
    from upcurve._live.typed import number_in

    changes = late_settings(matures, default_outcome)
    if horizon is not None:
        changes["horizon"] = None if horizon.lower() == "none" else number_in(horizon, "--horizon")
    with opened(store, name) as bandit:
        spec, names = bandit.spec, bandit.arm_names
        for key, texts, before in (
            ("floor", floors, spec.floors or Floors()),
            ("cap", caps, spec.caps or Caps()),
        ):
            if texts:
                after = with_shares(before.to_dict(), texts, f"--{key}", names)
                changes[f"{key}s"] = before.from_dict(after) or None
        if policy is not None or family is not None:
            chosen = spec.policy if policy is None else parse_policy(policy)
            changes["policy"] = with_family(chosen, family)
        if not changes:
            raise InputError(
                "Give at least one of --floor, --cap, --horizon, --policy, --family, --matures "
                "and --default-outcome."
            )
        bandit.update(**changes)
        now = "; ".join(
            f"{key}: {'none' if value is None else value}" for key, value in changes.items()
        ).replace(", 0:00:00", "")
        note(f"Updated {bandit.label}. Now {now}.")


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
    from upcurve._tables import counted

    if sum(each is not None for each in (id, segment, person)) != 1:
        raise InputError("Give exactly one of --id, --segment and --person.")
    with opened(store, name) as bandit:
        kinds: dict[str, Any] = {
            "id": id,
            "segment": segment_meant(segment, bandit),
            "person": None if person is None else bandit.view.person_called(person),
        }
        kind, target = next((key, it) for key, it in kinds.items() if it is not None)
        # With nothing to erase there is nothing to ask; the call then says why.
        if found := bandit.survey.count_erasable(kind, target):
            what = f"the {kind} {target!r} ({counted(found, 'case')})"
            _confirm(f"Erase {what} from {bandit.label}?", yes)
        count = bandit.erase(**kinds)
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
