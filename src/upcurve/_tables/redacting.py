"""A file of cases, written again without someone's rows."""

import csv
import io
import json
import re
from collections.abc import Mapping
from typing import IO, Any

import numpy as np

from upcurve._tables.cells import Mask, name_key
from upcurve._tables.reader import read_table
from upcurve._tables.table import Table

# The keywords that say how a file is read.
READING = {"sheet", "encoding", "decimal", "day_first", "header_row"}
_REFERENCE = re.compile(
    r"(case|call|job|ticket|order) ?(id|ref|reference|no|number)|id|ref|reference"
)


def words_in(name: str) -> str:
    """A column's name as lower-case words."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def is_reference(name: str) -> bool:
    """A patient's or a customer's number is not one: it must not pass into a bandit unasked."""
    return bool(_REFERENCE.fullmatch(words_in(name)))


def without_cases(
    file: IO[bytes],
    reading: Mapping[str, Any],
    kind: str,
    name: str,
    columns: Mapping[str, str | None],
) -> tuple[bytes, dict[str, Any]] | None:
    """Text without the rows of this id or segment, and how to read it. None if it has no such row.

    `columns` names the column of each kind, "id" and "segment", if it is known.
    Empty rows keep the numbers of the others, since a case with no reference is known by its row.
    """
    table = read_table(file, columns=list(columns.values()), **reading)
    named = [it for it in [columns[kind]] if it and table.has(it)]
    if kind == "segment":
        erased = _holding(table, named, name)
    else:
        erased = _holding(table, [*named, *filter(is_reference, table.columns)], name)
        erased |= np.char.add("row-", table.rows.astype(str)) == name
    if not erased.any():
        return None
    sheet, kept = table._sheet, np.flatnonzero(~erased)
    mark = reading["decimal"] or (None if sheet.separator else ".")
    names, text = [column.name for column in sheet.columns], io.StringIO()
    cells = [np.array(it.distinct[1], object)[it.distinct[0][kept]] for it in sheet.columns]
    writer, line = csv.writer(text, delimiter=sheet.separator or ","), int(table.rows[0] > 1)
    # Where no header takes the first row, only JSON Lines keeps the numbers.
    if has_header := line > 0:
        writer.writerow(names)
    for number, *row in zip(table.rows[kept].tolist(), *cells, strict=True):
        if has_header:
            writer.writerows([[""] * len(row)] * (number - line - 1))
            writer.writerow(
                repr(it).replace(".", mark or ".") if type(it) is float else it for it in row
            )
        else:
            text.write(
                "\n" * (number - line - 1) + json.dumps(dict(zip(names, row, strict=True))) + "\n"
            )
        line = number
    content = text.getvalue().encode(errors="replace")
    return content, {"sheet": None, "encoding": "utf-8", "decimal": mark, "header_row": None}


def _holding(table: Table, columns: list[str], name: str) -> Mask:
    """A fit takes names that differ in capitals or spacing for one."""
    found = np.zeros(len(table), bool)
    for column in columns:
        codes, cells = table._column(column).distinct
        found |= np.array([name_key(cell) == name_key(name) for cell in cells])[codes]
    return found
