"""From whatever the user gave to a `Table`. A file is known by its content, not its name."""

import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO, Any, Protocol

import pandas as pd

from upcurve._errors import InputError, option
from upcurve._limits import MAX_TABLE_BYTES
from upcurve._tables.cells import Sheet, check_size
from upcurve._tables.conditions import without_operator
from upcurve._tables.frames import read_pandas, read_parquet, read_polars, read_records, read_stata
from upcurve._tables.layout import HEAD_ROWS, Wanted
from upcurve._tables.table import Table
from upcurve._tables.text_files import read_text
from upcurve._tables.workbooks import read_workbook


class _PolarsFrame(Protocol):
    def get_columns(self) -> Any: ...


Source = (
    str
    | os.PathLike[str]
    | IO[str]
    | IO[bytes]
    | pd.DataFrame
    | _PolarsFrame
    | Mapping[str, Any]
    | list[dict[str, Any]]
    | Table
)

_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old xls workbook, or one with a password. Save it as xlsx or CSV",
    b"\x1f\x8b": "compressed with gzip. Unpack it first",
    b"%PDF": "a PDF document. Save the table as xlsx or CSV",
    b"SQLite format 3": "a database. Write a table from it with upcurve export",
}


def read_table(
    source: Source,
    *,
    columns: Iterable[str | None] = (),
    sheet: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    day_first: bool | None = None,
    header_row: int | None = None,
) -> Table:
    """Read a path, "-" for standard input, an open file, a frame, or a mapping of columns.

    `columns` are names that the caller may ask for. They pick the header out from under titles,
    and the sheet out of a workbook; they need not all be there.
    """
    if isinstance(source, Table):
        return source
    if decimal not in (None, ".", ","):
        raise InputError(f"The decimal mark must be '.' or ',', not {decimal!r}.")
    if header_row is not None and (type(header_row) is not int or not 0 < header_row <= HEAD_ROWS):
        raise InputError(
            f"{option('header_row')} must be from 1 to {HEAD_ROWS}, not {header_row!r}.",
            field="header_row",
        )
    wanted = [str(name) for name in columns if name is not None]
    wanted += list(map(without_operator, wanted))
    is_open_file = callable(getattr(source, "read", None))
    if is_open_file or isinstance(source, str | os.PathLike):
        found = _read_file(source, Wanted(wanted, header_row), sheet, encoding)
        found.is_file = True
    else:
        found = _read_frame(source)
    if len(found.rows) == 0:
        raise InputError(f"{found.label} has no rows of data under its column names.")
    return Table.of(found, decimal=decimal, day_first=day_first)


def _read_frame(source: Any) -> Sheet:
    label = "the table"
    if isinstance(source, pd.DataFrame):
        return read_pandas(label, source)
    if type(source).__module__.startswith("polars."):
        frame = source.collect() if hasattr(source, "collect") else source
        if hasattr(frame, "get_columns"):
            return read_polars(label, frame)
    if isinstance(source, list) and all(isinstance(record, dict) for record in source):
        return read_records(label, enumerate(source))
    if isinstance(source, Mapping | list):
        try:
            return read_pandas(label, _frame_of(source))
        except InputError:
            raise
        except (TypeError, ValueError) as error:
            raise InputError(f"These columns do not make a table: {error}.") from None
    raise InputError(
        "A table is a path, an open file, a pandas or Polars frame, or a mapping of columns, "
        f"not a {type(source).__name__}."
    )


def _frame_of(source: Any) -> pd.DataFrame:
    frame = pd.DataFrame(source)
    # Beside a blank, pandas makes floats of whole numbers, and long ones lose their last digits.
    rounded = (frame.select_dtypes(float).abs() >= 2**53).any()
    for name in rounded.index[rounded]:
        frame[name] = pd.DataFrame(source, dtype=object)[name]
    return frame


def _read_file(source: Any, wanted: Wanted, sheet: str | None, encoding: str | None) -> Sheet:
    label, data = _load(source)
    if isinstance(data, str):
        data, encoding = data.encode(errors="replace"), "utf-8"
    check_size(label, size=len(data))
    if data.startswith(b"PK\x03\x04"):
        return read_workbook(label, data, wanted, sheet)
    for start, what in _OTHER_FORMATS.items():
        if data.startswith(start):
            raise InputError(f"{label} is {what}.")
    if sheet is not None:
        raise InputError(f"{label} is not a workbook, so it has no sheet {sheet!r}.")
    if data.startswith(b"PAR1\x15"):
        return read_parquet(label, data)
    if data.startswith((b"<stata_dta>", b"q\x02\x01", b"r\x02\x01", b"s\x02\x01")):
        return read_stata(label, data)
    return read_text(label, data, wanted, encoding)


def _load(source: Any) -> tuple[str, bytes | str]:
    """The file's name, without the folders since reports get passed on, and its content."""
    try:
        if source == "-":
            return "standard input", sys.stdin.buffer.read(MAX_TABLE_BYTES + 1)
        if hasattr(source, "read"):
            name = getattr(source, "name", None)
            label = Path(name).name if isinstance(name, str) else "the file"
            return label, source.read(MAX_TABLE_BYTES + 1)
        path = Path(os.path.expanduser(source))  # noqa: PTH111 (Path's raises on "~$book.xlsx")
        check_size(path.name, size=path.stat().st_size)
        with path.open("rb") as file:
            return path.name, file.read(MAX_TABLE_BYTES + 1)
    except InputError:
        raise
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {str(source)[:200]}: {reason}.") from None
