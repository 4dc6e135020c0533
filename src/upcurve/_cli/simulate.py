"""`upcurve simulate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from upcurve._cli.output import note, print_json, print_table, say
from upcurve._cli.parsing import parse_policy, parse_share
from upcurve._cli.table_options import Decimal, Encoding, Sheet
from upcurve._cli.table_studies import study_of_curves, study_of_labels
from upcurve._errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from upcurve._fairness import Caps
    from upcurve._simulation.result import Result
    from upcurve._simulation.study import Study

_MOST_LIMITS_PRINTED = 5


def simulate(
    source: Annotated[
        str,
        typer.Argument(
            metavar="STUDY|FILE.toml|CURVES.csv",
            help="A bundled study (`list` shows them), a study of your own, or a table of mean "
            "outcomes with a row a pull and a column an arm; with --label, a labelled table.",
        ),
    ],
    policy: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A name, or a description as JSON. Repeatable."),
    ] = None,
    horizon: Annotated[int | None, typer.Option(help="Decisions in a trial.")] = None,
    trials: Annotated[int | None, typer.Option(help="Trials of each policy.")] = None,
    seed: Annotated[int | None, typer.Option(help="The same seed gives the same result.")] = None,
    full: Annotated[bool, typer.Option("--full", help="Run a study's published size.")] = False,
    cap: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[ARM=]SHARE",
            help="The greatest probability of every arm, or of one, such as 60% or video=0.2. "
            "Repeatable; replaces the study's caps.",
        ),
    ] = None,
    oracle: Annotated[
        str | None,
        typer.Option(
            metavar="best-arm|dynamic",
            help="Measure regret against the best single arm, or the best sequence of arms.",
        ),
    ] = None,
    lower_is_better: Annotated[
        bool, typer.Option("--lower-is-better", help="Seek low outcomes, such as errors or times.")
    ] = False,
    workers: Annotated[int | None, typer.Option(help="Threads; one a core by default.")] = None,
    report: Annotated[
        str | None,
        typer.Option(metavar="FILE.html", help="Where the report goes; NAME-report.html if unset."),
    ] = None,
    no_report: Annotated[bool, typer.Option("--no-report", help="Write no report.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
    family: Annotated[
        str | None,
        typer.Option(help="For a table: bernoulli (default), gaussian, exponential or poisson."),
    ] = None,
    sd: Annotated[
        float | None, typer.Option(help="With --family gaussian: the outcomes' noise; 1 if unset.")
    ] = None,
    label: Annotated[
        str | None,
        typer.Option(
            metavar="COL",
            help="Play a labelled table: policies guess this column from the others, row by row.",
        ),
    ] = None,
    category: Annotated[
        list[str] | None,
        typer.Option(metavar="COL", help="With --label: a column of numeric codes. Repeatable."),
    ] = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
) -> None:
    """Compare policies in a simulated world."""
    from upcurve._simulation.study import bundled_names, study

    if source == "list":
        width = max(map(len, bundled_names()))
        for name in bundled_names():
            say(f"{name:{width}}  {study(name).title}")
        return
    if report is not None and no_report:
        raise InputError("give --report or --no-report, not both")
    path = Path(source)
    target = Path(report or f"{path.stem.strip('-') or 'curves'}-report.html").expanduser()
    if not no_report:
        _check_target(target, path)
    is_table = path.suffix.lower() != ".toml" and source not in bundled_names()
    reading = {"sheet": sheet, "encoding": encoding, "decimal": decimal}
    if category and label is None:
        raise InputError("--category is for a labelled table; name its labels with --label")
    if label is not None:
        if not is_table or family or sd is not None:
            raise InputError("--label is for a table of cases, and takes no --family or --sd")
        chosen = study_of_labels(source, label, category or [], **reading)
    elif is_table and (path.suffix or source == "-" or path.exists()):
        chosen = study_of_curves(source, family, sd, **reading)
    elif family or sd is not None or sheet or encoding or decimal:
        raise InputError(
            "--family, --sd, --sheet, --encoding and --decimal are for a table of curves"
        )
    else:
        chosen = study(source)
    changes = {
        "horizon": horizon,
        "trials": trials,
        "seed": seed,
        "caps": _caps(cap, chosen) if cap else None,
        "oracle": oracle,
        "lower_is_better": lower_is_better or None,
        "workers": workers,
    }
    given = {name: value for name, value in changes.items() if value is not None}
    wanted = [parse_policy(text) if text.lstrip()[:1] == "{" else text for text in policy or ()]
    result = chosen.run(policies=wanted or None, full=full, **given)
    (_print_as_json if as_json else _print)(result)
    # Times differ from run to run, so they stay off standard output.
    times = result.summary()["microseconds"].items()
    note("µs a decision: " + ", ".join(f"{label} {time:.3g}" for label, time in times))
    if not no_report:
        result.save(target)
        note(f"Report: {target}")


def _caps(options: list[str], study: "Study") -> "Caps":
    from upcurve._fairness import Caps

    # Arms are often numbered, and an option is always text.
    names = {str(name): name for name in study.world._names()}
    shares: dict[str | None, float] = {}
    for option in options:
        name, equals, share = option.rpartition("=")
        holder = name if equals else None
        if holder in shares:
            raise InputError(f"--cap is given twice for {repr(name) if equals else 'every arm'}")
        shares[holder] = parse_share(share, "--cap")
    arms = {names.get(name, name): share for name, share in shares.items() if name is not None}
    return Caps(shares.get(None, 1), arms)


def _check_target(target: Path, source: Path) -> None:
    """Refuse a report that cannot be written before the run, not after it."""
    if target.is_dir() or not target.parent.is_dir():
        raise InputError(f"cannot write the report to {target}; name a file in an existing folder")
    if target.exists() and source.exists() and target.samefile(source):
        raise InputError(f"the report would overwrite {source}; give it another name")


def _print(result: "Result") -> None:
    from upcurve._reports.figures import figure_text

    say(result._title)
    if result._note:
        say(result._note)
    for name, value in result._setup().items():
        say(f"  {name}: {value}")
    say()
    ranked = result.summary().sort_values("mean", kind="stable")
    rows: list[list[str]] = []
    for label, row in ranked.iterrows():
        figures = [figure_text(row[column]) for column in ("mean", "se", "p5", "median", "p95")]
        gap = [figure_text(row[f"behind_best{end}"]) for end in ("", "_low", "_high")]
        behind = "{} ({} to {})".format(*gap) if rows else ""
        rows.append([f"{label}{' *' if row['told_shapes'] else ''}", *figures, behind])
    print_table(["policy", "regret", "± se", "5%", "median", "95%", "behind best (90%)"], rows)
    if ranked["told_shapes"].any():
        say("* was told the curves' shapes")
    _print_limits(result, result.fairness, "floors", "promised")
    _print_limits(result, result.caps, "caps", "at most")


def _print_limits(result: "Result", table: "pd.DataFrame", kind: str, heading: str) -> None:
    from upcurve._simulation.floor_report import side_by_side

    limits, left_out = side_by_side(table, _MOST_LIMITS_PRINTED)
    if limits:
        holders, shares = zip(*limits, strict=True)
        labels = [heading, *result._labels]
        rows = [
            [label, *(f"{share:.2%}" for share in row)]
            for label, *row in zip(labels, *shares, strict=True)
        ]
        say()
        print_table(["share of cases", *holders], rows)
    if left_out:
        say(f"{left_out:,} more {kind} have wider margins; --json lists them all")


def _print_as_json(result: "Result") -> None:
    experiment, summary = result._experiment, result.summary().drop(columns="microseconds")
    print_json(
        {
            "horizon": experiment.horizon,
            "trials": experiment.trials,
            "seed": experiment.seed,
            "oracle": result.oracle,
            "price_of_fairness": result.price_of_fairness,
            "price_of_fairness_share": result.price_of_fairness_share,
            "policies": summary.reset_index().to_dict("records"),
            "fairness": result.fairness.to_dict("records"),
            "caps": result.caps.to_dict("records"),
        }
    )
