"""Tables as a workbook, in which text is never taken for a formula, a link or a number."""

import datetime
import io
import math
from collections.abc import Collection, Mapping
from typing import Any

import pandas as pd
import xlsxwriter

_WIDEST = 100  # Letters; longer text wraps.
_CREATED = datetime.datetime(2000, 1, 1)  # Fixed, so that the same tables give the same file.


def workbook_bytes(sheets: Mapping[str, pd.DataFrame], percentages: Collection[str] = ()) -> bytes:
    """A sheet for each table, without its index. Infinity is written as "never"."""
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True}) as book:
        book.set_properties({"created": _CREATED})
        heading = book.add_format({"bold": True, "bottom": 1})
        text = book.add_format({"num_format": "@", "text_wrap": True, "valign": "top"})
        for name, table in sheets.items():
            sheet = book.add_worksheet(name)
            for column, (header, series) in enumerate(table.items()):
                cells = series.tolist()
                shown = "0.0%" if header in percentages else _number_format(cells)
                number = book.add_format({"num_format": shown})
                longest = max(len(cell) for cell in [str(header), *cells] if isinstance(cell, str))
                sheet.set_column(column, column, min(max(longest, 8) + 2, _WIDEST))
                _write_text(sheet, 0, column, str(header), heading)
                for row, cell in enumerate(cells, start=1):
                    if isinstance(cell, bool):
                        sheet.write_boolean(row, column, cell)
                    elif cell == math.inf:
                        sheet.write_string(row, column, "never")
                    elif isinstance(cell, float) or series.dtype.kind in "iu":
                        if math.isfinite(cell):
                            sheet.write_number(row, column, cell, number)
                    elif cell is not None:
                        _write_text(sheet, row, column, str(cell), text)
            sheet.freeze_panes(1, 1)
            sheet.set_landscape()
            sheet.repeat_rows(0)
    return file.getvalue()


def _write_text(sheet: Any, row: int, column: int, text: str, style: Any) -> None:
    text = text.encode(errors="replace").decode()
    if text.startswith("<r>") and text.endswith("</r>"):
        # XlsxWriter would copy such a string into the file as its own markup.
        sheet.write_rich_string(row, column, text[:1], text[1:2], text[2:], style)
    else:
        sheet.write_string(row, column, text, style)


def _number_format(cells: list[object]) -> str:
    """Shows about four significant digits of the largest. The cell keeps them all."""
    numbers = [abs(c) for c in cells if isinstance(c, int | float) and math.isfinite(c)]
    if all(number == int(number) for number in numbers):
        return "0"
    places = min(3 - math.floor(math.log10(max(numbers))), 15)
    return "#,##0" if places <= 0 else f"0.{'0' * places}"
