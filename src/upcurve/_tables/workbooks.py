"""Tables in xlsx workbooks, read as the spreadsheet shows them."""

import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from python_calamine import CalamineError, CalamineSheet, SheetTypeEnum, SheetVisibleEnum

from upcurve._descriptions import counted
from upcurve._errors import InputError, option
from upcurve._tables import xlsx
from upcurve._tables.cells import UNCALCULATED, Sheet, as_cell, check_size, listed, name_key
from upcurve._tables.dates import DAY
from upcurve._tables.layout import (
    HEAD_ROWS,
    Row,
    Wanted,
    find_header,
    header_row,
    matches,
    read_grid,
)

# XML errors are SyntaxErrors, and the zip layer's are of many kinds.
_DAMAGE = (
    *(CalamineError, zipfile.BadZipFile, zlib.error),
    *(EOFError, LookupError, OSError, RuntimeError, SyntaxError, ValueError),
)


class _Page(NamedTuple):
    sheet: CalamineSheet
    xml: bytes
    head: list[Row]
    is_visible: bool


def read_workbook(label: str, data: bytes, wanted: Wanted, sheet_name: str | None) -> Sheet:
    try:
        package = xlsx.Package(label, data)
        page = _choose(label, package, wanted.names, sheet_name)
        sheet = _read_page(label, page, package, wanted)
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(
            f"{label} is a zip archive but not a readable xlsx workbook ({error}). "
            "Save it as xlsx or CSV."
        ) from None
    sheet.counts_days_from_1904 = package.counts_days_from_1904
    sheet.notes.insert(0, f"{label} is a workbook; the sheet {page.sheet.name!r} was read.")
    if sheet_name is None and not page.is_visible:
        sheet.warnings.append(f"The sheet {page.sheet.name!r} of {label} is hidden, but was read.")
    if hidden := np.intersect1d(xlsx.hidden_rows(page.xml), sheet.rows).astype(int).tolist():
        sheet.warnings.append(
            f"Read {counted(len(hidden), 'hidden row')} of {label} like the rest "
            f"(row {listed(hidden)}). To leave rows out, use {option('where')}."
        )
    return sheet


def sheet_names(label: str, data: bytes) -> list[str]:
    """Empty if this is no readable workbook."""
    try:
        sheets = xlsx.Package(label, data).book.sheets_metadata
    except _DAMAGE:
        return []
    return [each.name for each in sheets if each.typ == SheetTypeEnum.WorkSheet]


def _choose(label: str, package: xlsx.Package, wanted: Sequence[str], name: str | None) -> _Page:
    sheets = [each for each in package.book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    chosen = [each for each in sheets if name is None or name_key(each.name) == name_key(name)]
    if not chosen:
        titles = listed(each.name for each in sheets)
        raise InputError(f"{label} has no sheet {name!r}. Its sheets are {titles}.")
    pages, scores = [], []
    for each in chosen:
        sheet, xml = package.sheet(each.name)
        head = list(map(_trimmed, sheet.to_python(skip_empty_area=False, nrows=HEAD_ROWS)))
        pages.append(_Page(sheet, xml, head, each.visible == SheetVisibleEnum.Visible))
        start = find_header(head, wanted)
        found = -1 if start is None else matches(head[start], wanted)
        # One name may be chance, but a visible sheet with two beats any hidden one.
        scores.append((min(found, 2), pages[-1].is_visible, found))
    best = [page for page, score in zip(pages, scores, strict=True) if score == max(scores)]
    found = max(scores)[0]
    if len(best) > 1 and (found > 0 or (found == 0 and not wanted)):
        raise InputError(
            f"{label} has a table on several sheets: {listed(page.sheet.name for page in best)}. "
            f"Choose one with {option('sheet')}.",
            field="sheet",
        )
    return best[0]


def _trimmed(row: Sequence[object]) -> Row:
    cells = list(map(as_cell, row))
    while cells and cells[-1] == "":
        cells.pop()
    return cells


def _read_page(label: str, page: _Page, package: xlsx.Package, wanted: Wanted) -> Sheet:
    top = page.head[: header_row(label, page.head, wanted) + 1]
    check_size(label, page.sheet.total_height, page.sheet.total_width)
    grid = np.array(page.sheet.to_python(skip_empty_area=False), dtype=object)
    errors = list(xlsx.cells(page.xml, xlsx.IS_ERROR))
    for row, column, _, error in errors:
        grid[row : row + 1, column : column + 1] = error.decode()
    # A row that holds nothing else stays blank: it may be the lower half of a tall case.
    in_use = set(np.flatnonzero((grid != "").any(axis=1)).tolist())
    for row, column in _uncalculated(page.xml, package.awaits_calculation):
        if row in in_use:
            grid[row, column : column + 1] = UNCALCULATED
    notes = _write_clocks(grid, page.xml, package.clock_styles())
    for (first, left), (last, _) in page.sheet.merged_cell_ranges or ():
        if len(top) <= first < min(last, len(grid)) and left < grid.shape[1]:
            rows = [row for row in range(first, min(last + 1, len(grid))) if row in in_use]
            grid[rows, left] = grid[first, left]
            notes.add("A cell merged over several rows counts in each of them.")
    sheet = read_grid(label, top, pd.DataFrame(grid[len(top) :, : len(top[-1])], dtype=object))
    sheet.notes += sorted(notes)
    if not errors and re.search(xlsx.IS_ERROR + b"[^<>]*><", page.xml):
        sheet.warnings.append(f"{label} has error cells with no address; they are read as blank.")
    return sheet


def _write_clocks(grid: np.ndarray, xml: bytes, styles: dict[bytes, bool]) -> set[str]:
    """Times with no date become the text that a CSV of the sheet would hold."""
    columns: defaultdict[int, list[tuple[int, float, bool]]] = defaultdict(list)
    for style, ends_with_minutes in styles.items():
        for row, column, attributes, days in xlsx.cells(xml, b' s="%s"' % style):
            # A date may hide behind the time; no duration is as long.
            is_number = days and not re.search(b' t="[^n]', attributes)
            if is_number and float(days) < 20_000 and grid[row, column] != UNCALCULATED:
                columns[column].append((row, round(float(days) * DAY, 3), ends_with_minutes))
    notes = set()
    for column, clocks in columns.items():
        has_long_text = any(type(cell) is str and cell.count(":") == 2 for cell in grid[:, column])
        if in_minutes := not has_long_text and all(each for _, _, each in clocks):
            notes.add("Columns shown as h:mm are counted in minutes.")
        for row, seconds, _ in clocks:
            whole, last = divmod(abs(seconds) / (60 if in_minutes else 1), 60)
            first = f"{whole:02.0f}" if in_minutes else f"{whole // 60:02.0f}:{whole % 60:02.0f}"
            ending = f"{last:09.6f}".removesuffix(".000000")
            grid[row, column] = f"{'-' * (seconds < 0)}{first}:{ending}"
    return notes


def _uncalculated(xml: bytes, awaits_calculation: bool) -> Iterator[tuple[int, int]]:
    """Programs that cannot calculate save nothing for a formula's result, or 0 for every one."""
    formulas = list(xlsx.cells(xml, xlsx.HAS_FORMULA))
    calculated = {column for _, column, _, value in formulas if value != b"0"}
    for row, column, attributes, value in formulas:
        is_missing = not value and b't="str"' not in attributes
        if is_missing or (awaits_calculation and column not in calculated):
            yield row, column
