"""Tables whose cells already have types: frames, records, and Parquet and Stata files."""

import io
import struct
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from upcurve._errors import InputError
from upcurve._tables.cells import Cells, Column, Sheet, check_size, shown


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
    check_size(label, *frame.shape)

    def load(series: Any) -> Cells:
        if series.dtype.is_float() or (series.dtype.is_integer() and not series.null_count()):
            return pd.Series(series.to_numpy())
        return pd.Series(series.to_list(), dtype=object)

    columns = [
        Column(each.name.strip(), partial(load, each), str(each.dtype).startswith(("Cat", "Enum")))
        for each in frame.get_columns()
    ]
    return Sheet(label, columns, np.arange(len(frame), dtype=np.int64))


def read_records(label: str, records: Iterable[tuple[int, object]]) -> Sheet:
    """Numbered records. A key takes room only in the rows that have it."""
    found: defaultdict[object, tuple[list[int], list[object]]] = defaultdict(lambda: ([], []))
    numbers = []
    for position, (number, record) in enumerate(records):
        if not isinstance(record, dict):
            raise InputError(
                f'{label}, row {number}: expected a record such as {{"arm": "A", "outcome": 1}}, '
                f"found {shown(record)}."
            )
        for key, value in record.items():
            positions, values = found[key]
            positions.append(position)
            values.append(value)
        numbers.append(number)
        if position % 1000 == 0:
            check_size(label, len(numbers), len(found))
    check_size(label, len(numbers), len(found))

    def load(key: object) -> Cells:
        positions, values = found[key]
        column = np.full(len(numbers), "", dtype=object)
        column[positions] = np.fromiter(values, dtype=object)
        return pd.Series(column, dtype=object)

    columns = [Column(str(key).strip(), partial(load, key)) for key in found]
    return Sheet(label, columns, np.array(numbers, dtype=np.int64))


def read_parquet(label: str, data: bytes) -> Sheet:
    from pyarrow import parquet

    def keep_type(kind: Any) -> pd.ArrowDtype | None:
        """Python's own types cannot hold every time, so these are converted only if used."""
        return (
            pd.ArrowDtype(kind) if pa.types.is_temporal(kind) or pa.types.is_nested(kind) else None
        )

    try:
        file = parquet.ParquetFile(io.BytesIO(data))
        about = file.metadata
        size = sum(about.row_group(each).total_byte_size for each in range(about.num_row_groups))
        check_size(label, about.num_rows, about.num_columns, size=size)
        frame = file.read().to_pandas(types_mapper=keep_type, integer_object_nulls=True)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{label} is a damaged Parquet file: {error}") from None
    sheet = read_pandas(label, frame)
    sheet.rows = np.arange(1, len(sheet.rows) + 1, dtype=np.int64)
    sheet.notes.append(f"{label} is a Parquet file.")
    return sheet


def read_stata(label: str, data: bytes) -> Sheet:
    try:
        frame = pd.read_stata(io.BytesIO(data))
    except (ValueError, LookupError, OverflowError, struct.error) as error:
        raise InputError(f"{label} is a damaged Stata file: {error}") from None
    sheet = read_pandas(label, frame)
    sheet.rows = np.arange(1, len(sheet.rows) + 1, dtype=np.int64)
    sheet.notes.append(f"{label} is a Stata file.")
    return sheet


def _column(name: object, series: Cells) -> Column:
    is_categorical = isinstance(series.dtype, pd.CategoricalDtype)
    return Column(str(name).strip(), partial(_plain_values, series), is_categorical)


def _plain_values(series: Cells) -> Cells:
    kind = series.dtype.kind
    if isinstance(series.dtype, pd.ArrowDtype):
        arrow = series.dtype.pyarrow_dtype
        if kind == "M":
            micro = pa.timestamp("us", getattr(arrow, "tz", None))
            return pd.Series(pa.array(series).cast(micro, safe=False).to_pandas())
        if pa.types.is_time(arrow):
            return pd.Series(pa.array(series).cast(pa.time64("us"), safe=False).to_pandas())
    if kind == "f":
        return pd.Series(series.to_numpy(dtype=np.float64, na_value=np.nan))
    if kind in "iu":  # beside a blank, NumPy would round long whole numbers
        return series.astype(object) if series.hasnans else pd.Series(series.to_numpy())
    return series
