"""`upcurve evaluate`."""

from typing import Annotated, Any

import typer

from upcurve._cli.output import note, print_json, print_table, say
from upcurve._cli.parsing import parse_policy, parse_share
from upcurve._cli.table_options import (
    DayFirst,
    Decimal,
    Encoding,
    Sheet,
    Success,
    Where,
    parse_where,
)
from upcurve._errors import InputError


def _target(metavar: str | None, help: str, *names: str) -> Any:
    panel = "The target (equal shares unless one is given)"
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel=panel)


def _column(help: str) -> Any:
    return typer.Option(metavar="COL", help=help, rich_help_panel="The log's columns")


def evaluate(
    log: Annotated[str, typer.Argument(metavar="LOG", help="A table, or - for standard input.")],
    always: Annotated[str | None, _target("ARM", "One arm for every case.")] = None,
    share: Annotated[list[str] | None, _target("ARM=SHARE", "An arm's share. Repeatable.")] = None,
    target_arm: Annotated[str | None, _target("COL", "Column with the target's arm.")] = None,
    target_probability: Annotated[
        str | None, _target("COL", "Column with the target's probability of the logged arm.")
    ] = None,
    policy: Annotated[
        str | None, _target("NAME", "A policy to replay: its name, or its description as JSON.")
    ] = None,
    floor: Annotated[str, _target("SHARE", "With --policy: each arm's least probability.")] = "0",
    lower_is_better: Annotated[
        bool, _target(None, "With --policy: seek low outcomes.", "--lower-is-better")
    ] = False,
    arm: Annotated[str, _column("The arm chosen.")] = "arm",
    outcome: Annotated[str, _column("Its outcome; blank if pending.")] = "outcome",
    probability: Annotated[str, _column("The chance that this arm had.")] = "probability",
    least_probability: Annotated[
        str | None, _column("The least chance of any eligible arm; least_probability if present.")
    ] = None,
    order: Annotated[str | None, _column("Dates or numbers, if rows are not oldest first.")] = None,
    adjust_for: Annotated[
        list[str] | None, _column("Predicts outcomes for the doubly robust estimate. Repeatable.")
    ] = None,
    segment: Annotated[
        str | None, _column("With --policy: one copy for each value; segment if present.")
    ] = None,
    where: Where = None,
    success: Success = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    day_first: DayFirst = None,
    seed: Annotated[int, typer.Option(metavar="N", help="For the replay's draws.")] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Estimate what another policy would have earned on a log with probabilities."""
    from upcurve._analysis.evaluate.evaluate import evaluate

    if (
        sum(given is not None for given in (always, share, target_arm, target_probability, policy))
        > 1
    ):
        raise InputError(
            "Give only one of --always, --share, --target-arm, --target-probability and --policy."
        )
    result = evaluate(
        log,
        parse_policy(policy) if policy is not None else _shares(share) if share else always,
        target_arm=target_arm,
        target_probability=target_probability,
        arm=arm,
        outcome=outcome,
        probability=probability,
        least_probability=least_probability,
        order=order,
        adjust_for=adjust_for or (),
        where=parse_where(where),
        success=success,
        floors=_floors(parse_share(floor, "--floor")),
        lower_is_better=lower_is_better,
        segment=segment,
        seed=seed,
        sheet=sheet,
        encoding=encoding,
        decimal=decimal,
        day_first=day_first,
    )
    if as_json:
        print_json(
            {
                "target": result.target,
                "estimates": result.estimates.to_dict("index"),
                "effective_sample_size": result.effective_sample_size,
                "cases": result.cases,
                "replayed_cases": result.replayed_cases,
                "warnings": result.warnings,
                "notes": result.notes,
            }
        )
        return
    learning_note, *reading = result.notes
    note(" ".join(reading))
    say(result._heading() + "\n")
    print_table(
        ["mean outcome", "estimate", "90% from", "to"],
        [[name, *(f"{x:.5g}" for x in row)] for name, row in result.estimates.iterrows()],
    )
    say("\n" + learning_note)


def _shares(given: list[str]) -> dict[str, float]:
    shares: dict[str, float] = {}
    for text in given:
        name, _, share = text.rpartition("=")
        if not name or name in shares:
            raise InputError(
                f"--share takes ARM=SHARE once for each arm, such as north=0.25, not {text!r}."
            )
        shares[name] = parse_share(share, "--share")
    return shares


def _floors(each: float) -> Any:
    if not each:
        return None
    from upcurve._fairness import Floors

    return Floors(each=each)
