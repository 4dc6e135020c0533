"""The command that repeats an analysis."""

import shlex
from collections.abc import Iterator

from upcurve._server.app.analysis.records import NOT_KEYWORDS, ROSTER_FILE, Columns, Terms

_WIDTH = 88


def command_for(file: str, columns: Columns, terms: Terms) -> str:
    lines = [f"upcurve plan {shlex.quote('./' * file.startswith('-') + file)}"]
    for option in [*_options(columns, terms), "--report report.html", "--report plan.xlsx"]:
        if len(lines[-1]) + len(option) > _WIDTH:
            lines.append("   ")
        lines[-1] += f" {option}"
    return " \\\n".join(lines)


def _options(columns: Columns, terms: Terms) -> Iterator[str]:
    given = columns.model_dump(exclude=NOT_KEYWORDS) | {
        "where": ["".join(condition) for condition in columns.all_conditions()],
        "grades": ",".join(columns.grades) or None,
        "failure": "*" if columns.success else None,
        "day_first": columns.day_first,
        "month_first": columns.day_first is False,
        "next": terms.next_cases,
        **terms.model_dump(include={"horizon", "floor", "cap", "target"}),
        "roster": ROSTER_FILE if terms.roster else None,
        "compare": [f"{name}={_text(cases)}" for name, cases in terms.compare.items()],
    }
    for name, values in given.items():
        option = "--" + name.replace("_", "-")
        for value in values if isinstance(values, list) else [values]:
            if value is True:
                yield option
            elif value is not None and value is not False:
                yield f"{option} {shlex.quote(_text(value))}"


def _text(value: object) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
