"""`upcurve plan`: from a log of cases to who gets the next ones."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from upcurve._cli.output import note, print_json
from upcurve._cli.parsing import parse_share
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

if TYPE_CHECKING:
    from upcurve._fairness import Caps


def _log(name: str, help: str, metavar: str | None = "COL") -> Any:
    return typer.Option(name, help=help, metavar=metavar, rich_help_panel="The log")


def _plan(name: str, metavar: str, help: str) -> Any:
    return typer.Option(name, help=help, metavar=metavar, rich_help_panel="The plan")


def plan(
    file: Annotated[
        str,
        typer.Argument(metavar="FILE", help="A row for each case; - reads standard input."),
    ],
    outcome: Annotated[
        list[str] | None, _log("--outcome", "How it went; blank while pending.")
    ] = None,
    arm: Annotated[
        str | None, _log("--arm", "Who or what had the case. Leave out for one learner's logbook.")
    ] = None,
    order: Annotated[
        list[str] | None,
        _log("--order", "A date or number that sorts the cases; repeat for ties. Default: rows."),
    ] = None,
    adjust_for: Annotated[
        list[str] | None, _log("--adjust-for", "What makes a case easy or hard. Repeatable.")
    ] = None,
    category: Annotated[
        list[str] | None, _log("--category", "Adjust for numeric codes as categories. Repeatable.")
    ] = None,
    case_type: Annotated[
        str | None, _log("--case-type", "The kind of case, for skill and shares by kind.")
    ] = None,
    group: Annotated[str | None, _log("--group", "A second learner, such as the hospital.")] = None,
    header_row: Annotated[
        int | None, _log("--header-row", "The row with the column names. Default: found.", "N")
    ] = None,
    segment: Annotated[
        str | None, _log("--segment", "The customer, within whom experience is counted.")
    ] = None,
    matures: Annotated[
        float | None,
        _log("--matures", "An outcome is complete only this long after its case.", "DAYS"),
    ] = None,
    follow_up: Annotated[
        str | None, _log("--follow-up", "Days to the event or the last contact, or its date.")
    ] = None,
    outcome_at: Annotated[
        str | None, _log("--outcome-at", "When a yes came; blank until then.")
    ] = None,
    out_of: Annotated[str | None, _log("--out-of", "For rows of totals: how many cases.")] = None,
    exposure: Annotated[
        str | None, _log("--exposure", "For counts of events: in how much time.")
    ] = None,
    grades: Annotated[
        str | None, _log("--grades", "An ordered outcome's words, worst first.", "A,B,C")
    ] = None,
    failure: Annotated[
        list[str] | None,
        _log("--failure", "A word that counts as 0, or * for all others. Repeatable.", "WORD"),
    ] = None,
    pending: Annotated[
        list[str] | None, _log("--pending", "A word that means no result yet. Repeatable.", "WORD")
    ] = None,
    arm_column: Annotated[
        list[str] | None,
        _log("--arm-column", "One arm's outcomes, if each has a column. Repeatable."),
    ] = None,
    guardrail: Annotated[
        list[str] | None,
        _log("--guardrail", "A second outcome, and the limit to keep.", "'COL<=VALUE'"),
    ] = None,
    lower_is_better: Annotated[
        bool, _log("--lower-is-better", "For durations, costs and complications.", None)
    ] = False,
    experience: Annotated[
        str | None, _log("--experience", "The arm's number of earlier cases, at each case.")
    ] = None,
    prior_experience: Annotated[
        str | None, _log("--prior-experience", "The arm's number of cases before the log began.")
    ] = None,
    family: Annotated[
        str | None,
        _log(
            "--family",
            "bernoulli, gaussian, exponential or poisson. Default: told from the outcomes.",
            "NAME",
        ),
    ] = None,
    next_cases: Annotated[int, _plan("--next", "N", "How many cases to share out.")] = 100,
    horizon: Annotated[
        int | None,
        _plan("--horizon", "N", "Cases to come, the next included. Default: the log's length."),
    ] = None,
    floor: Annotated[
        str | None, _plan("--floor", "SHARE", "Every arm's least share, such as 0.05 or 5%.")
    ] = None,
    cap: Annotated[
        list[str] | None,
        _plan(
            "--cap",
            "[NAME=]SHARE",
            "The largest share of any arm (or none), or of one. Repeatable. "
            "Default: twice its recent share, or an even share if larger.",
        ),
    ] = None,
    eligible: Annotated[
        list[str] | None, _plan("--eligible", "NAME", "Only these arms get cases. Repeatable.")
    ] = None,
    exclude: Annotated[
        list[str] | None, _plan("--exclude", "NAME", "This arm gets no cases. Repeatable.")
    ] = None,
    roster: Annotated[
        str | None,
        _plan(
            "--roster",
            "FILE",
            "A row for each name, new hires too. Optional columns: available, least, most, "
            "experience.",
        ),
    ] = None,
    compare: Annotated[
        list[str] | None, _plan("--compare", "NAME=N", "Your own split, to be valued. Repeatable.")
    ] = None,
    target: Annotated[
        str | None, _plan("--target", "VALUE", "The level that is competent, such as 90% or 45.")
    ] = None,
    since: Annotated[
        Path | None, _plan("--since", "FILE", "An earlier plan's --json, to say what has changed.")
    ] = None,
    report: Annotated[
        list[Path] | None,
        typer.Option("--report", metavar="FILE", help="Write .html, .xlsx or .csv. Repeatable."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    where: Where = None,
    success: Success = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    day_first: DayFirst = None,
) -> None:
    """Find who is improving in a log of cases, and who should get the next ones."""
    import upcurve as uc
    from upcurve._analysis.plan import export
    from upcurve._cli.plan_text import print_plan

    floors = None if floor is None else uc.Floors(each=parse_share(floor, "--floor"))
    largest, own_split = _caps(cap or []), _own_split(compare or [])
    level = None if target is None else _number(target, "--target", "a level such as 90% or 45")
    for path in report or []:
        export.report_suffix(path)
        for what, source in (("log", file), ("roster", roster)):
            if source is not None and _same_file(path, Path(source)):
                raise InputError(
                    f"--report {path} would overwrite the {what}; choose another name."
                )
    fit = uc.fit(
        file,
        arm=arm,
        outcome=_only(outcome),
        follow_up=follow_up,
        outcome_at=outcome_at,
        out_of=out_of,
        exposure=exposure,
        grades=grades,
        failure=failure or None,
        pending=pending or None,
        arm_column=arm_column,
        guardrail=_only(guardrail),
        group=group,
        header_row=header_row,
        order=order or None,
        adjust_for=adjust_for,
        category=category,
        case_type=case_type,
        segment=segment,
        matures=matures,
        lower_is_better=lower_is_better,
        experience=experience,
        prior_experience=prior_experience,
        where=parse_where(where),
        success=success or None,
        family=family,
        sheet=sheet,
        encoding=encoding,
        decimal=decimal,
        day_first=day_first,
    )
    if target is not None and "%" in target and fit.family != "bernoulli":
        raise InputError(
            f"--target {target} is a rate, but the outcome is not yes or no. Give the level as a "
            "plain number, on the scale of the report's levels."
        )
    made = fit.plan(
        next_cases,
        horizon=horizon,
        floors=floors,
        cap=largest,
        eligible=eligible or None,
        exclude=exclude,
        roster=roster,
        target=level,
        compare=own_split,
        since=since,
    )
    for path in report or []:
        made.save(path)
    if as_json:
        print_json(export.as_json(made))
    else:
        print_plan(made)
    for path in report or []:
        note(f"Wrote {path}")


def _only(given: list[str] | None) -> Any:
    """Several are passed on to be refused, lest the last be used in silence."""
    return given[0] if given and len(given) == 1 else given or None


def _same_file(first: Path, second: Path) -> bool:
    try:
        return first.expanduser().samefile(second.expanduser())
    except (OSError, ValueError):
        return False  # Whichever is missing or unusable is reported when it is opened.


def _caps(given: list[str]) -> "float | Literal['auto'] | dict[str, float] | Caps | None":
    named = _by_name([text for text in given if "=" in text], "--cap")
    shares = {name: parse_share(text, f"--cap {name}=") for name, text in named.items()}
    general = [text for text in given if "=" not in text]
    if not general:
        return shares or "auto"
    each = None if general[-1].strip().lower() == "none" else parse_share(general[-1], "--cap")
    if not shares or each == 0:
        return each
    from upcurve._fairness import Caps

    return Caps(each=each or 1, arms=shares)


def _own_split(given: list[str]) -> dict[str, float] | None:
    named = _by_name(given, "--compare")
    if len({"%" in text for text in named.values()}) > 1:
        raise InputError("--compare takes numbers of cases or percentages, but not some of each.")
    return {name: _number(n, "--compare", "a number of cases") for name, n in named.items()} or None


def _by_name(given: list[str], option: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for text in given:
        name, _, value = (part.strip() for part in text.rpartition("="))
        if not name:
            raise InputError(f"{option} takes a name and a figure, such as Ada=30, not {text!r}.")
        if name in found:
            raise InputError(f"{option} names {name!r} twice.")
        found[name] = value
    return found


def _number(text: str, option: str, what: str) -> float:
    number = text.strip()
    try:
        return float(number[:-1]) / 100 if number.endswith("%") else float(number)
    except ValueError:
        raise InputError(
            f"{option} takes {what}, with . as the decimal mark and no commas, not {text!r}."
        ) from None
