"""`upcurve plan`: from a log of cases to who gets the next ones."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from upcurve._cli.output import note, print_json, print_table, say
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
    from upcurve._analysis.plan.plan import Plan


def _log(name: str, help: str, metavar: str | None = "COL") -> Any:
    return typer.Option(name, help=help, metavar=metavar, rich_help_panel="The log")


def _plan(name: str, metavar: str, help: str) -> Any:
    return typer.Option(name, help=help, metavar=metavar, rich_help_panel="The plan")


def plan(
    file: Annotated[
        str,
        typer.Argument(metavar="FILE", help="A row for each case; - reads standard input."),
    ],
    arm: Annotated[str, _log("--arm", "Who or what had the case.")],
    outcome: Annotated[str, _log("--outcome", "How it went; blank while pending.")],
    order: Annotated[
        str | None, _log("--order", "A date or number that sorts the cases. Default: row order.")
    ] = None,
    adjust_for: Annotated[
        list[str] | None, _log("--adjust-for", "What makes a case easy or hard. Repeatable.")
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
        str | None,
        _plan(
            "--cap",
            "SHARE|none",
            "Any arm's largest share. Default: twice its recent share, or an even share if larger.",
        ),
    ] = None,
    eligible: Annotated[
        list[str] | None, _plan("--eligible", "NAME", "Only these arms get cases. Repeatable.")
    ] = None,
    report: Annotated[
        Path | None, typer.Option("--report", metavar="FILE.html", help="Write the report.")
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

    floors = None if floor is None else uc.Floors(each=parse_share(floor, "--floor"))
    largest = _cap(cap)
    if report is not None and _same_file(report, Path(file)):
        raise InputError(f"--report {report} would overwrite the log; choose another name.")
    fit = uc.fit(
        file,
        arm=arm,
        outcome=outcome,
        order=order,
        adjust_for=adjust_for,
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
    made = fit.plan(
        next_cases, horizon=horizon, floors=floors, cap=largest, eligible=eligible or None
    )
    if report is not None:
        made.save(report)
    if as_json:
        print_json(
            {
                "learning_probability": fit.learning_probability,
                "price_of_fairness": made.price_of_fairness,
                "horizon": made.horizon,
                "gains": made.gains.reset_index().to_dict("records"),
                "arms": made.arms.reset_index().to_dict("records"),
            }
        )
    else:
        _print(made)
    if report is not None:
        note(f"Wrote {report}")


def _same_file(first: Path, second: Path) -> bool:
    try:
        return first.expanduser().samefile(second.expanduser())
    except (OSError, ValueError):
        return False  # Whichever is missing or unusable is reported when it is opened.


def _cap(text: str | None) -> float | Literal["auto"] | None:
    if text is None:
        return "auto"
    return None if text.strip().lower() == "none" else parse_share(text, "--cap")


def _print(made: "Plan") -> None:
    import textwrap

    from upcurve._analysis.plan.wording import Wording, chance

    def paragraph(*sentences: str) -> None:
        say(textwrap.fill(" ".join(sentences), 100, break_on_hyphens=False))

    words = Wording(made._proposal)
    learning, *others = words.summary()
    paragraph(words.headline(), learning)
    for sentence in others:
        paragraph(sentence)
    say()
    headers = ["cases", "observed", "now (90%)", "plateau (90%)", "trend", "best", "next"]
    print_table(
        [words.log.roles.arm, *headers],
        (
            [
                words.log.names[arm],
                f"{row['cases']:,}",
                words.level(row["observed"]),
                "{} ({})".format(*words.level_range(arm, "current")),
                "{} ({})".format(*words.level_range(arm, "plateau")),
                words.trend(arm),
                chance(row["p_best"]),
                f"{row['next_cases']:,}" if row["eligible"] else "not eligible",
            ]
            for arm in words.ranking
            for row in [words.arms.iloc[arm]]
        ),
    )
    say()
    paragraph(*words.terms(), words.price(), words.experience(), *words.doubts())
