"""`upcurve decide` and `upcurve observe`."""

import re
from typing import TYPE_CHECKING, Annotated, Any

import typer

from upcurve._cli.output import print_json, printable
from upcurve._cli.parsing import parse_json
from upcurve._cli.store.options import (
    AsJson,
    Name,
    Segment,
    Store,
    name_meant,
    opened,
    segment_meant,
)

if TYPE_CHECKING:
    from upcurve._live.managed import ManagedBandit as Bandit

# Eight digits are a date.
_UNIX_SECONDS = re.compile(r"[0-9]{9,}(\.[0-9]+)?")


def _case(name: str, metavar: str, help: str) -> Any:
    return typer.Option(name, metavar=metavar, help=help, rich_help_panel="The case")


def decide(
    store: Store,
    name: Name = None,
    segment: Segment = None,
    id: Annotated[
        str | None, _case("--id", "ID", "Your own id. Repeating it gives the same decision.")
    ] = None,
    eligible: Annotated[
        list[str] | None, _case("--eligible", "ARM", "Only these arms can have it. Repeatable.")
    ] = None,
    case_type: Annotated[str | None, _case("--case-type", "NAME", "Its kind.")] = None,
    context: Annotated[
        str | None, _case("--context", "JSON", "Features, as a list of rows or by name.")
    ] = None,
    threshold: Annotated[
        float | None, _case("--threshold", "X", "The outcome at which this person leaves.")
    ] = None,
    person: Annotated[str | None, _case("--person", "ID", "Ties their rounds together.")] = None,
    at: Annotated[
        str | None, _case("--at", "TIME", "ISO 8601, or Unix seconds. Default: now.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Give the next case to an arm. Prints the id, the arm and its probability, between tabs."""
    with opened(store, name) as bandit:
        decision = bandit.decide(
            id=id,
            eligible=[name_meant(arm, bandit.arm_names) for arm in eligible] if eligible else None,
            segment=segment_meant(segment, bandit),
            case_type=case_type and name_meant(case_type, bandit.spec.case_types),
            context=None if context is None else _context(context, bandit),
            threshold=threshold,
            person=person,
            at=float(at) if at and _UNIX_SECONDS.fullmatch(at) else at,
        )
    if as_json:
        print_json(decision._asdict())
    else:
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
) -> None:
    """Report a decision's outcome. The same value twice counts once."""
    with opened(store, name) as bandit:
        bandit.observe(id, outcome, provisional=provisional, replace=replace)


def _context(text: str, bandit: "Bandit") -> Any:
    context = parse_json(text, "--context")
    if isinstance(context, dict) and bandit.policy._needs_context():
        return {name_meant(arm, bandit.arm_names): row for arm, row in context.items()}
    return context
