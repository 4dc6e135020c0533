"""The commands on one case: `decide`, `observe`, `reassign`, `explain` and `changes`."""

from typing import Annotated, Any

import typer

from upcurve._cli.output import print_frame, print_json
from upcurve._cli.store import options as o
from upcurve._cli.store.options import context_meant, of_case, opened, print_decisions


def decide(
    store: o.Store,
    name: o.Name = None,
    segment: o.Segment = None,
    id: Annotated[
        str | None, of_case("--id", "ID", "Your own id. Repeating it gives the same decision.")
    ] = None,
    eligible: o.Eligible = None,
    case_type: o.CaseType = None,
    features: o.Features = None,
    context: o.Context = None,
    threshold: Annotated[
        float | None, of_case("--threshold", "X", "The outcome at which this person leaves.")
    ] = None,
    person: Annotated[str | None, of_case("--person", "ID", "Ties their rounds together.")] = None,
    at: o.At = None,
    slate: Annotated[
        int | None,
        typer.Option(metavar="K", help="Choose K different arms: a line for each."),
    ] = None,
    as_json: o.AsJson = False,
) -> None:
    """Give the next case to an arm, or to a slate of them.

    Prints the id, the arm and its probability, between tabs.
    """
    from upcurve._live.values import time_in_text

    with opened(store, name) as bandit:
        case: dict[str, Any] = {
            "id": id,
            "eligible": bandit.arms_called(eligible),
            "segment": bandit.called("segment", segment),
            "case_type": bandit.case_type_called(case_type),
            "context": context_meant(context, features, bandit),
            "threshold": threshold,
            "person": bandit.called("person", person),
            "at": time_in_text(at),
        }
        decisions = [bandit.decide(**case)] if slate is None else bandit.slate(slate, **case)
    print_decisions(decisions, as_json, slate is None)


def observe(
    id: o.Id,
    outcome: Annotated[str, typer.Argument(metavar="OUTCOME", help="A number, yes or no.")],
    store: o.Store,
    name: o.Name = None,
    provisional: o.Provisional = False,
    replace: o.Replace = False,
    left: Annotated[
        bool | None,
        typer.Option("--left/--stayed", help="The segment or the person left after this case."),
    ] = None,
    at: o.At = None,
) -> None:
    """Report a decision's outcome, and when it happened. The same value twice counts once."""
    from upcurve._live.values import time_in_text
    from upcurve._service.typed import outcome_in

    value, when = outcome_in(outcome), time_in_text(at)
    with opened(store, name) as bandit:
        bandit.observe(id, value, provisional=provisional, replace=replace, left=left, at=when)


def reassign(
    id: o.Id,
    store: o.Store,
    arm: Annotated[
        str | None, typer.Argument(metavar="[ARM]", help="Default: the bandit's choice.")
    ] = None,
    name: o.Name = None,
    eligible: o.Eligible = None,
    reason: Annotated[str | None, of_case("--reason", "TEXT", "Why, for the audit trail.")] = None,
    context: o.Context = None,
    as_json: o.AsJson = False,
) -> None:
    """Move a case that has no final outcome to another arm. Prints as `decide` does."""
    with opened(store, name) as bandit:
        forced = None if arm is None else (bandit.arms_called([arm]) or [arm])[0]
        allowed, rows = bandit.arms_called(eligible), context_meant(context, None, bandit)
        moved = bandit.reassign(id, forced, eligible=allowed, reason=reason, context=rows)
    print_decisions([moved], as_json)


def explain(id: o.Id, store: o.Store, name: o.Name = None, as_json: o.AsJson = False) -> None:
    """Show how each arm stood when a case was decided."""
    with opened(store, name) as bandit:
        _show(bandit.explain(id).reset_index(), as_json)


def changes(
    store: o.Store,
    id: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="A case. Default: the bandit's settings.")
    ] = None,
    name: o.Name = None,
    as_json: o.AsJson = False,
) -> None:
    """Show who changed what, newest first. Times are in UTC."""
    with opened(store, name) as bandit:
        found = bandit.changes(id)
    _show(found.assign(at=[it.isoformat(timespec="seconds") for it in found["at"]]), as_json)


def _show(frame: Any, as_json: bool) -> None:
    if as_json:
        print_json(frame.to_dict("records"))
    else:
        print_frame(frame)
