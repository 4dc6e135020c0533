"""Finding the table in a grid of cells: the header, and the rows that are not data."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from upcurve._descriptions import counted
from upcurve._errors import InputError
from upcurve._tables.cells import (
    Cell,
    Cells,
    Column,
    Integers,
    Mask,
    Sheet,
    as_cell,
    check_size,
    header_key,
    listed,
    name_key,
    shown,
)
from upcurve._tables.numbers import is_number
from upcurve._tables.writer import unguarded

Row = Sequence[Cell]

HEAD_ROWS = 100
_MOST_FOOTNOTES, _FEWEST_CASES = 5, 3
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|totale?|totaal|average|mean|合计|合計):?")
_SUBTOTAL = re.compile(r"(?i)\s*(sub-?total\b|zwischensumme|sous-total|total: ).*")
_UNIT = re.compile(r"\(\D.*\)|\[.*\]|-")


def matches(row: Row, wanted: Sequence[str]) -> int:
    """How many of the wanted column names the row holds."""
    return len({header_key(name) for name in wanted} & {header_key(cell) for cell in row})


def find_header(head: Sequence[Row], wanted: Sequence[str]) -> int | None:
    """The row with most wanted names, else the first that is as full as the rows usually are."""
    sizes = [len(_filled(row)) for row in head]
    if not any(sizes):
        return None
    found = [(matches(row, wanted), size) for row, size in zip(head, sizes, strict=True)]
    usual = max(Counter(filter(None, sizes)).items(), key=lambda item: item[::-1])[0]
    first_full = _first_full(head, sizes, usual)
    most = max(hits for hits, _ in found)
    if most == 0:
        return first_full
    best = found.index(max(found))
    # One name found further down, among numbers, is a value that happens to be spelled like it.
    if most == 1 and best > first_full and any(map(is_number, _filled(head[best]))):
        return first_full
    return best


def _first_full(head: Sequence[Row], sizes: list[int], usual: int) -> int:
    full = [index for index, size in enumerate(sizes) if size >= usual]
    numeric = [index for index in full if all(map(is_number, _filled(head[index])))]
    # Above a block of numbers, look past export details and repeated group names. One name may
    # be blank, as that of a frame's index is.
    names = [
        index
        for index in range(numeric[0] if numeric else 0)
        if len(set(_filled(head[index]))) >= max(usual - 1, min(usual, 2))
    ]
    if not names:
        return full[0]
    block = [index for index in names if all(sizes[index : names[-1]])]
    return max(block, key=lambda index: len(set(_filled(head[index]))))


class Wanted(NamedTuple):
    """What is known of the header."""

    names: Sequence[str]
    row: int | None = None
    """From 1."""


def header_row(label: str, head: Sequence[Row], wanted: Wanted) -> int:
    check_size(label, 0, max(map(len, head), default=0))
    if wanted.row is not None:
        if wanted.row > len(head) or not _filled(head[wanted.row - 1]):
            raise InputError(f"Row {wanted.row} of {label} is empty.", field="header_row")
        return wanted.row - 1
    start = find_header(head, wanted.names)
    if start is None:
        raise InputError(f"{label} is empty: expected a row of column names, then a row a case.")
    return start


def read_grid(label: str, top: Sequence[Row], body: pd.DataFrame) -> Sheet:
    """The table whose header ends the rows of `top`, with a column of `body` for each name."""
    header = [unguarded(str(cell).strip()) for cell in top[-1]]
    sheet = Sheet(label, [], np.arange(len(body), dtype=np.int64) + len(top) + 1)
    if _look_like_cases(top[:-1], len(_filled(header))):
        sheet.warnings.append(
            f"The column names of {label} are in row {len(top)}, so the rows above are skipped, "
            "though they look like data. To read them too, give the first header the same names."
        )
    elif any(map(_filled, top[:-1])):
        sheet.notes.append(f"The column names are in row {len(top)}; the rows above are skipped.")
    kept = _data_rows(sheet, header, body)
    check_size(label, len(kept), len(header))

    def load(index: int) -> Cells:
        return body[index] if len(kept) == len(body) else body[index].iloc[kept]

    sheet.rows = sheet.rows[kept]
    sheet.columns = [Column(name, partial(load, index)) for index, name in enumerate(header)]
    return sheet


def _filled(row: "Row | Cells") -> list[Cell]:
    return [cell for cell in map(as_cell, row) if cell != ""]


def _look_like_cases(rows: Sequence[Row], columns: int) -> bool:
    """Titles and export details are narrower than the table."""
    least = max(min(columns, 3), columns - 1, 2)
    return sum(len(_filled(row)) >= least for row in rows) >= _FEWEST_CASES


def _data_rows(sheet: Sheet, header: Sequence[str], body: pd.DataFrame) -> Integers:
    # Listing the usual spellings is quicker than changing the case of a whole column.
    first = header_key(header[0])
    cased = first, first.upper(), first.title(), first.capitalize()
    spellings = ["", header[0], *(it.replace(" ", gap) for it in cased for gap in " _")]
    suspects = np.flatnonzero(body[0].astype(str).str.strip().isin(spellings))
    blank = _rows_equal_to(body, suspects, [""] * len(header))
    # Arms called 0 and 1 can have a row of 0 and 1 under them.
    has_words = not all(map(is_number, _filled(header)))
    repeats = _rows_equal_to(body, suspects, header) if has_words else blank[:0]
    kept = np.delete(np.arange(len(body)), np.append(blank, repeats))
    if inside := int((blank < kept.max(initial=0)).sum()):
        sheet.notes.append(f"Skipped {counted(inside, 'blank row')}.")
    if repeats.size:
        where = listed(sheet.rows[repeats].tolist())
        sheet.notes.append(f"Skipped the column names where they come again (row {where}).")
    if kept.size > 1 and all(_UNIT.fullmatch(str(cell)) for cell in _filled(body.iloc[kept[0]])):
        sheet.notes.append(f"Skipped row {sheet.rows[kept[0]]}, which holds units.")
        kept = kept[1:]
    if kept.size > 2 and all(
        str(it).startswith('{"ImportId"') for it in _filled(body.iloc[kept[1]])
    ):
        sheet.notes.append("Skipped the two rows of questions and ids that Qualtrics writes.")
        kept = kept[2:]
    is_subtotal = _subtotals(body)[kept]
    if is_subtotal.any() and is_subtotal.mean() < 0.5:
        where = listed(sheet.rows[kept[is_subtotal]].tolist())
        sheet.warnings.append(f"Skipped the rows of totals in {sheet.label} (row {where}).")
        kept = kept[~is_subtotal]
    for what, count in ("a footnote", _count_footnotes), ("a row of totals", _count_totals):
        kept, dropped = np.split(kept, [len(kept) - count(body, kept)])
        sheet.warnings += [
            f"Skipped row {sheet.rows[position]} of {sheet.label}, which starts with "
            f"{shown(_filled(body.iloc[position])[0])}, as {what}."
            for position in dropped
        ]
    return kept


def _subtotals(body: pd.DataFrame) -> Mask:
    """Rows that one of their first two cells calls a subtotal, or "Total: " and of what."""
    found = np.zeros(len(body), bool)
    for column in range(min(body.shape[1], 2)):
        cells = body[column].astype(str)
        labelled = np.flatnonzero(cells.str.contains("otal|OTAL|umme").to_numpy(bool))
        names = set(cells.unique()) if labelled.size else set()
        # A spreadsheet's own subtotal of "North" is called "North Total".
        is_total = {
            it: bool(_SUBTOTAL.match(it)) or (it.endswith(" Total") and it[:-6] in names)
            for it in cells.iloc[labelled].unique()
        }
        found[labelled] |= cells.iloc[labelled].map(is_total).to_numpy(bool)
    return found


def _count_footnotes(body: pd.DataFrame, kept: Integers) -> int:
    """A few last rows, set off by a blank one, with a lone text that no row above holds."""
    gaps = np.flatnonzero(np.diff(kept[::-1][: _MOST_FOOTNOTES + 1]) < -1)
    if body.shape[1] == 1 or gaps.size == 0:
        return 0
    above, below = np.split(kept, [-1 - gaps[0]])
    return len(below) * all(
        len(_filled(row)) == 1 and not is_number(_filled(row)[0]) and _starts_anew(row, body, above)
        for _, row in body.iloc[below].iterrows()
    )


def _count_totals(body: pd.DataFrame, kept: Integers) -> int:
    if kept.size < 2:
        return 0
    row = body.iloc[kept[-1]]
    return bool(_TOTAL.fullmatch(name_key(_filled(row)[0]))) and _starts_anew(row, body, kept[:-1])


def _starts_anew(row: Cells, body: pd.DataFrame, above: Integers) -> bool:
    first = _filled(row)[0]
    column = body[list(map(as_cell, row)).index(first)]
    return name_key(first) not in map(name_key, column.iloc[above].unique().tolist())


def _rows_equal_to(body: pd.DataFrame, among: Integers, row: Sequence[str]) -> Integers:
    """As column names are: whatever their capitals and underscores."""
    for column, text in enumerate(row):
        if among.size:
            cells = body[column].iloc[among].astype(str).str.strip()
            alike = [it for it in cells.unique() if text and header_key(it) == header_key(text)]
            among = among[cells.isin([text, *alike])]
    return among
