"""Tables in xlsx workbooks, read as the spreadsheet shows them."""

import io
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from upcurve._errors import InputError
from upcurve._tables import xlsx
from upcurve._tables.cells import (
    UNCALCULATED,
    Sheet,
    as_cell,
    check_size,
    counted,
    listed,
    name_key,
)
from upcurve._tables.layout import HEAD_ROWS, Row, find_header, header_row, matches, read_grid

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


def read_workbook(label: str, data: bytes, wanted: Sequence[str], sheet_name: str | None) -> Sheet:
    try:
        package = xlsx.Package(label, data)
        with CalamineWorkbook.from_filelike(io.BytesIO(data)) as book:
            page = _choose(label, book, package, wanted, sheet_name)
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
            f"(row {listed(hidden)}). To leave rows out, use --where (where= in Python)."
        )
    return sheet


def _choose(
    label: str,
    book: CalamineWorkbook,
    package: xlsx.Package,
    wanted: Sequence[str],
    name: str | None,
) -> _Page:
    sheets = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    chosen = [each for each in sheets if name is None or name_key(each.name) == name_key(name)]
    if not chosen:
        titles = listed(each.name for each in sheets)
        raise InputError(f"{label} has no sheet {name!r}. Its sheets are {titles}.")
    pages, scores = [], []
    for each in chosen:
        xml = package.sheet(each.name)
        # calamine makes room for every cell up to the last value.
        check_size(f"The sheet {each.name!r} of {label}", *xlsx.extent(xml))
        sheet = book.get_sheet_by_name(each.name)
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
            "Choose one with --sheet (sheet= in Python)."
        )
    return best[0]


def _trimmed(row: Sequence[object]) -> Row:
    cells = list(map(as_cell, row))
    while cells and cells[-1] == "":
        cells.pop()
    return cells


def _read_page(label: str, page: _Page, package: xlsx.Package, wanted: Sequence[str]) -> Sheet:
    top = page.head[: header_row(label, page.head, wanted) + 1]
    grid = np.array(page.sheet.to_python(skip_empty_area=False), dtype=object)
    for row, column, _, error in xlsx.cells(page.xml, xlsx.IS_ERROR):
        grid[row : row + 1, column : column + 1] = error.decode()
    notes = _write_clocks(grid, page.xml, package.clock_styles())
    unsaved = _mark_uncalculated(grid, page.xml, package.awaits_calculation)
    merged = [each for each in page.sheet.merged_cell_ranges or () if each[0][0] >= len(top)]
    notes += _fill_merged(grid, merged)
    sheet = read_grid(label, top, pd.DataFrame(grid[len(top) :, : len(top[-1])], dtype=object))
    sheet.notes += notes
    if unsaved:
        sheet.warnings.append(
            f"{label} has formulas that were never calculated, the first in cell {unsaved}; they "
            "are read as blank. Open and save it in a spreadsheet program to calculate them."
        )
    return sheet


def _write_clocks(grid: np.ndarray, xml: bytes, styles: dict[bytes, bool]) -> list[str]:
    """Times with no date become the text that a CSV of the sheet would hold."""
    clocks = [
        (row, column, float(days) * 86_400, shows_seconds)
        for style, shows_seconds in styles.items()
        for row, column, attributes, days in xlsx.cells(xml, b' s="%s"' % style)
        # A date may hide behind the time; no duration is as long.
        if days and not re.search(b' t="[^n]', attributes) and float(days) < 20_000
    ]
    in_seconds = {column for _, column, _, shows_seconds in clocks if shows_seconds}
    for column in {column for _, column, _, _ in clocks}:
        if any(type(cell) is str and cell.count(":") == 2 for cell in grid[:, column]):
            in_seconds.add(column)
    for row, column, seconds, _ in clocks:
        whole, last = divmod(round(abs(seconds), 3) / (1 if column in in_seconds else 60), 60)
        first = f"{whole // 60:.0f}:{whole % 60:02.0f}" if column in in_seconds else f"{whole:.0f}"
        ending = f"{last:09.6f}".rstrip("0").removesuffix(".")
        grid[row, column] = f"{'-' * (seconds < 0)}{first}:{ending}"
    in_minutes = any(column not in in_seconds for _, column, _, _ in clocks)
    return ["Columns shown as h:mm are counted in minutes."] if in_minutes else []


def _mark_uncalculated(grid: np.ndarray, xml: bytes, awaits_calculation: bool) -> str | None:
    """Programs that cannot calculate save 0 for every formula, or nothing: the first such cell."""
    results: defaultdict[int, dict[int, bytes]] = defaultdict(dict)
    unsaved = None
    for row, column, attributes, value in xlsx.cells(xml, xlsx.HAS_FORMULA):
        results[column][row] = value
        if not (unsaved or value or b't="str"' in attributes):
            unsaved = re.findall(r' r="(\w+)"', attributes.decode())[0]
    for column, values in results.items():
        if awaits_calculation and set(values.values()) == {b"0"}:
            grid[list(values), column] = UNCALCULATED
    return unsaved


def _fill_merged(grid: np.ndarray, ranges: Sequence[Sequence[tuple[int, int]]]) -> list[str]:
    """A row that holds nothing else stays blank: there a case is several rows high."""
    tall = [(top, end, left) for (top, left), (end, _) in ranges if end > top]
    in_use = (grid != "").any(axis=1) if tall else np.zeros(0, dtype=bool)
    for top, end, left in tall:
        if top < len(grid) and left < grid.shape[1]:
            grid[top + np.flatnonzero(in_use[top : end + 1]), left] = grid[top, left]
    return ["A cell merged over several rows counts in each of them."] if tall else []
