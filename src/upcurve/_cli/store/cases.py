"""`upcurve decide` and `upcurve observe`."""

from typing import Annotated, Any

import typer

from upcurve._cli.output import print_json, printable
from upcurve._cli.store.options import (
    AsJson,
    At,
    CaseType,
    Context,
    Features,
    Name,
    Segment,
    Store,
    context_meant,
    name_meant,
    of_case,
    opened,
    segment_meant,
)


def decide(
    store: Store,
    name: Name = None,
    segment: Segment = None,
    id: Annotated[
        str | None, of_case("--id", "ID", "Your own id. Repeating it gives the same decision.")
    ] = None,
    eligible: Annotated[
        list[str] | None, of_case("--eligible", "ARM", "Only these arms can have it. Repeatable.")
    ] = None,
    case_type: CaseType = None,
    features: Features = None,
    context: Context = None,
    threshold: Annotated[
        float | None, of_case("--threshold", "X", "The outcome at which this person leaves.")
    ] = None,
    person: Annotated[str | None, of_case("--person", "ID", "Ties their rounds together.")] = None,
    at: At = None,
    slate: Annotated[
        int | None,
        typer.Option(metavar="K", help="Choose K different arms, best first: a line for each."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Give the next case to an arm, or to a slate of them.

    Prints the id, the arm and its probability, between tabs.
    """
    from upcurve._live.values import time_in_text

    with opened(store, name) as bandit:
        names = bandit.arm_names
        case: dict[str, Any] = {
            "id": id,
            "eligible": [name_meant(arm, names) for arm in eligible] if eligible else None,
            "segment": segment_meant(segment, bandit),
            "case_type": case_type and name_meant(case_type, bandit.spec.case_types),
            "context": context_meant(context, features, bandit),
            "threshold": threshold,
            "person": person,
            "at": time_in_text(at),
        }
        decisions = [bandit.decide(**case)] if slate is None else bandit.slate(slate, **case)
    if as_json:
        shown = [decision._asdict() for decision in decisions]
        print_json(shown[0] if slate is None else shown)
        return
    for decision in decisions:
        cells = ("" if cell is None else printable(cell) for cell in decision)
        print("\t".join(cells).replace("\n", "\\n"))


def observe(
    id: Annotated[str, typer.Argument(metavar="ID", help="The decision's id.")],
    outcome: Annotated[float, typer.Argument(metavar="OUTCOME", help="A number.")],
    store: Store,
    name: Name = None,
    provisional: Annotated[
        bool, typer.Option("--provisional", help="An estimate that the final outcome replaces.")
    ] = False,
    replace: Annotated[bool, typer.Option("--replace", help="Correct a final outcome.")] = False,
    left: Annotated[
        bool, typer.Option("--left", help="The segment or the person left after this case.")
    ] = False,
    at: At = None,
) -> None:
    """Report a decision's outcome, and when it happened. The same value twice counts once."""
    from upcurve._live.values import time_in_text

    with opened(store, name) as bandit:
        bandit.observe(
            id, outcome, provisional=provisional, replace=replace, left=left, at=time_in_text(at)
        )
