"""Tables whose cells already have types: pandas and Polars frames, and Parquet files."""

import datetime
import decimal
import io
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api import types

from upcurve._errors import InputError
from upcurve._limits import MAX_TABLE_BYTES
from upcurve._tables.cells import Cell, Column, Sheet, check_size
from upcurve._tables.dates import unix_seconds


def as_cell(value: object) -> Cell:
    if isinstance(value, str):
        return str(value)
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if value is None or value is pd.NA or value is pd.NaT:
        return ""
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real | decimal.Decimal):
        return float(value) if value == value else ""
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat().removesuffix("T00:00:00")
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def as_cells(values: Sequence[object]) -> NDArray[np.object_]:
    cells = [v if type(v) in (str, int, float) and v == v else as_cell(v) for v in values]
    return np.array(cells, dtype=object)


def read_pandas(label: str, frame: pd.DataFrame) -> Sheet:
    """Rows keep the numbers of a unique integer index, and a named index counts as a column."""
    check_size(label, *frame.shape)
    columns = [_column(name, series) for name, series in frame.items()]
    columns += [
        _column(name, pd.Series(frame.index.get_level_values(level)))
        for level, name in enumerate(frame.index.names)
        if name is not None and name not in frame.columns
    ]
    numbered = frame.index.dtype == np.int64 and frame.index.name is None and frame.index.is_unique
    rows = frame.index.to_numpy() if numbered else np.arange(len(frame), dtype=np.int64)
    return Sheet(label, columns, rows)


def read_polars(label: str, frame: Any) -> Sheet:
    # Not through to_pandas(), which needs pyarrow.
    check_size(label, *frame.shape)
    columns = []
    for series in frame.get_columns():
        if series.dtype.is_float() or (series.dtype.is_integer() and not series.null_count()):
            columns.append(Column(series.name.strip(), series.to_numpy()))
        else:
            categorical = str(series.dtype).startswith(("Categorical", "Enum"))
            columns.append(Column(series.name.strip(), as_cells(series.to_list()), categorical))
    return Sheet(label, columns, np.arange(len(frame), dtype=np.int64))


def read_parquet(label: str, data: bytes) -> Sheet:
    try:
        import pyarrow
        from pyarrow import parquet
    except ImportError:
        raise InputError(
            f"{label} is a Parquet file. To read those, run pip install '.[parquet]' in upcurve's "
            "clone, or save the table as CSV."
        ) from None
    try:
        file = parquet.ParquetFile(io.BytesIO(data))
        about = file.metadata
        check_size(label, about.num_rows, about.num_columns)
        groups = map(about.row_group, range(about.num_row_groups))
        check_bytes(label, sum(group.total_byte_size for group in groups))
        frame = file.read().to_pandas(integer_object_nulls=True)
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{label} is a damaged Parquet file: {error}") from None
    sheet = read_pandas(label, frame)
    sheet.rows = np.arange(1, len(frame) + 1, dtype=np.int64)
    sheet.notes.append(f"{label} is a Parquet file.")
    return sheet


def check_bytes(label: str, size: int) -> None:
    if size > MAX_TABLE_BYTES:
        raise InputError(
            f"{label} holds more than the limit of {MAX_TABLE_BYTES / 1e6:g} MB. "
            "Keep only the rows and columns that you need."
        )


def _column(name: object, series: "pd.Series[Any]") -> Column:
    title = str(name).strip()
    if types.is_datetime64_any_dtype(series.dtype):
        return Column(title, unix_seconds(series), is_time=True, has_zone=series.dt.tz is not None)
    if types.is_float_dtype(series.dtype):
        return Column(title, series.to_numpy(dtype=np.float64, na_value=np.nan))
    if types.is_integer_dtype(series.dtype) and not series.hasnans:
        return Column(title, series.to_numpy())
    categorical = isinstance(series.dtype, pd.CategoricalDtype)
    return Column(title, as_cells(series.tolist()), categorical)
