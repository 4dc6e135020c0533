"""The options of every command that reads a table."""

import re
from typing import Annotated, Any

import typer

from upcurve._errors import InputError


def _option(*names: str, help: str, metavar: str | None = None) -> Any:
    return typer.Option(
        *names, help=help, metavar=metavar, show_default=False, rich_help_panel="Reading the file"
    )


Sheet = Annotated[str | None, _option("--sheet", metavar="NAME", help="The workbook's sheet.")]
Encoding = Annotated[
    str | None,
    _option("--encoding", metavar="NAME", help="Such as cp1252, if names come out garbled."),
]
Decimal = Annotated[
    str | None,
    _option("--decimal", metavar="MARK", help="The decimal mark, . or , where 1,234 is unclear."),
]
DayFirst = Annotated[
    bool | None, _option("--day-first/--month-first", help="How to read a date like 01/02/2024.")
]
Success = Annotated[
    list[str] | None,
    _option("--success", metavar="VALUE", help="The outcome that is a success. Repeatable."),
]
Where = Annotated[
    list[str] | None,
    _option(
        "--where",
        metavar="COL=VALUE",
        help="Use only the rows that match. Also !=, >, >=, < and <=, in quotes. Repeatable.",
    ),
]


def parse_where(conditions: list[str] | None) -> dict[str, list[str]]:
    """`where=` for these conditions: an operator other than = ends the column's name."""
    values: dict[str, list[str]] = {}
    for condition in conditions or ():
        # A name may hold < or >, as in "age>65=yes", so = is looked for first.
        sign = re.search("[!<>]?=", condition) or re.search("[<>]", condition)
        if sign is None or not (column := condition[: sign.start()].strip()):
            raise InputError(
                "--where takes COLUMN=VALUE, such as site=north, or a comparison in quotes, such "
                f"as 'age>=18', not {condition!r}."
            )
        key = column if sign[0] == "=" else condition[: sign.end()].strip()
        values.setdefault(key, []).append(condition[sign.end() :].strip())
    return values
