"""`upcurve status` and `gain`."""

import math
from typing import TYPE_CHECKING, Annotated, Any

import typer

from upcurve._cli.output import note, print_json, print_table, say
from upcurve._cli.store import options as o
from upcurve._cli.store.options import context_meant, opened
from upcurve._errors import InputError

if TYPE_CHECKING:
    from upcurve._service.bandit import ManagedBandit


def status(
    store: o.Store,
    name: o.Name = None,
    segment: o.Segment = None,
    all_segments: Annotated[
        bool | None,
        typer.Option("--all-segments/--no-segment", help="All cases, or those that name none."),
    ] = None,
    case_type: o.CaseType = None,
    features: o.Features = None,
    context: o.Context = None,
    by: Annotated[
        str | None, typer.Option(metavar="FEATURE", help="Who suits whom: beliefs in each band.")
    ] = None,
    with_beliefs: Annotated[
        bool, typer.Option("--beliefs/--no-beliefs", help="Estimate how good each arm is.")
    ] = True,
    at: o.At = None,
    as_json: o.AsJson = False,
) -> None:
    """Show how good each arm is believed to be, and its cases and share beside its floor."""
    from upcurve._live.values import present, time_in_text

    now = present(time_in_text(at))
    with opened(store, name) as bandit:
        chosen = bandit.called("segment", segment, existing=True)
        arms = _records(bandit.summary(segment=chosen, all_segments=all_segments, at=now))
        beliefs = None
        if with_beliefs:
            case = bandit.case_type_called(case_type), context_meant(context, features, bandit)
            beliefs = _beliefs(bandit, chosen, *case, by, now)
        if as_json:
            print_json({"description": bandit.description(), "arms": arms, "beliefs": beliefs})
            return
        say(f"This is {bandit.label}.")
        say(_heading(bandit))
        is_capped = bool(bandit.spec.caps)
    if beliefs:
        say("\nBeliefs, with 90% ranges:")
        _print_beliefs(beliefs, by)
    say()
    _print_arms(arms, is_capped)
    if beliefs and any(arm["pending"] and arm["outcomes"] for arm in arms):
        say("The mean is of finished cases alone. `current` allows for the pending ones.")


def gain(store: o.Store, name: o.Name = None, at: o.At = None, as_json: o.AsJson = False) -> None:
    """Show what the bandit's own choices have gained over the holdout's."""
    from upcurve._live.values import present, time_in_text

    with opened(store, name) as bandit:
        found = bandit.gain(at=present(time_in_text(at)))
    if as_json:
        print_json(found._asdict())
    else:
        say(str(found))


def _records(by_arm: Any) -> list[Any]:
    return list(by_arm.reset_index().to_dict("records"))


def _beliefs(
    bandit: "ManagedBandit", segment: Any, kind: Any, context: Any, by: str | None, at: float
) -> list[Any] | None:
    try:
        found = bandit.beliefs(segment=segment, case_type=kind, context=context, by=by, at=at)
        return _records(found.rename_axis(["band", "arm"][-found.index.nlevels :]))
    except InputError as error:
        if (kind, context, by) != (None,) * 3:
            raise
        note(f"warning: no beliefs are shown: {error}")
        return None


def _heading(bandit: "ManagedBandit") -> str:
    spec = bandit.spec
    policy = repr(spec.policy)
    parts = [f"Policy: {policy if len(policy) < 100 else type(spec.policy).__name__}."]
    if spec.horizon:
        parts.append(f"Horizon: {spec.horizon:,}.")
    if spec.lower_is_better:
        parts.append("Lower outcomes are better.")
    if spec.floors and any(spec.floors.best):
        shares = ", ".join(f"{share:.1%}" for share in spec.floors.best)
        parts.append(f"Floors by rank, the best arm first: {shares}.")
    if spec.features:
        parts.append(f"Features: {', '.join(spec.features)}.")
    if spec.arm_features:
        parts.append(f"Arms' features: {', '.join(spec.arm_features)}.")
    if spec.holdout:
        gets = "an arm at random" if spec.control is None else spec.control
        parts.append(f"A holdout of {100 * spec.holdout:g}% gets {gets}.")
    if spec.pool_segments:
        parts.append("Segments are pooled.")
    if bandit.matures is not None:
        parts.append(
            f"Outcomes are complete after {str(bandit.matures).removesuffix(', 0:00:00')}."
        )
    if spec.default_outcome is not None:
        parts.append(f"A case that is never reported had the outcome {spec.default_outcome:g}.")
    return " ".join(parts)


def _cell(value: float, form: str) -> str:
    return "-" if math.isnan(value) else f"{value:{form}}"


def _print_beliefs(arms: list[Any], by: str | None) -> None:
    def level(row: Any, key: str) -> str:
        middle, low, high = (_cell(row[key + end], ".4g") for end in ("", "_low", "_high"))
        return f"{middle} ({low} to {high})"

    forms = {"p_best_now": ".0%", "p_best": ".0%", "expected_loss": ".3g"}
    forms |= {"leaving": ".1%"} if any(row["leaving"] for row in arms) else {}
    print_table(
        [*([by] if by else []), "arm", "current", "plateau", *forms],
        (
            [
                *([row["band"]] if by else []),
                *(row["arm"], level(row, "current"), level(row, "plateau")),
                *(_cell(row[key], form) for key, form in forms.items()),
            ]
            for row in arms
        ),
    )


def _print_arms(arms: list[Any], is_capped: bool) -> None:
    counts = "decisions", "outcomes", "pending", "provisional"
    forms = dict.fromkeys(counts, ",") | {"experience": ",.10g", "mean": ".4g"}
    forms |= {"share": ".1%", "floor": ".1%"} | ({"cap": ".1%"} if is_capped else {})
    print_table(
        ["arm", *forms],
        (
            [
                f"{row['arm']} (retired)" if row["retired"] else row["arm"],
                *(_cell(row[key], form) for key, form in forms.items()),
            ]
            for row in arms
        ),
    )
