"""Frames, records and Parquet files keep their values, whatever their types."""

import datetime
import io
import json
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet

from upcurve._tables import read_table

LONG = 1234567890123456789


def saved(table):
    parquet.write_table(table, file := io.BytesIO())
    return io.BytesIO(file.getvalue())


def arrow_frame(table):
    return table.to_pandas(types_mapper=pd.ArrowDtype)


FORMS = {
    "parquet": saved,
    "pandas": arrow_frame,
    "parquet from pandas": lambda table: io.BytesIO(arrow_frame(table).to_parquet()),
    "polars": pl.from_arrow,
}
ALL_FORMS = FORMS | {
    "records": pa.Table.to_pylist,
    "mapping": pa.Table.to_pydict,
    "json": lambda table: io.StringIO(json.dumps(table.to_pylist())),
}


@pytest.mark.parametrize("form", ALL_FORMS.values(), ids=ALL_FORMS)
def test_long_ids_beside_a_blank_stay_apart(form):
    table = read_table(form(pa.table({"segment": [LONG, LONG + 1, None], "n": [1, 2, 3]})))
    assert table.text("segment") == [str(LONG), str(LONG + 1), None]
    assert table.names("segment").codes.tolist() == [0, 1, -1]


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_arrow_times(form):
    last = datetime.datetime(9999, 12, 31)
    columns = {
        "day": pa.array([datetime.date(1970, 1, 3), None], pa.date32()),
        "fine": pa.array([1_500_000_001, None], pa.timestamp("ns", "UTC")),
        "hour": pa.array([90_000_000_001, None], pa.time64("ns")),
        "took": pa.array([300_000_000_000, None], pa.duration("ns")),
        "never": pa.array([last, None], pa.timestamp("ms")),
        "last day": pa.array([last.date(), None], pa.date32()),
    }
    table = read_table(form(pa.table(columns)))
    for name, seconds in ("day", 172_800), ("fine", 1.5), ("never", 253_402_214_400):
        np.testing.assert_array_equal(table.times(name), [seconds, np.nan])
    assert table.text("last day") == ["9999-12-31", None]
    np.testing.assert_array_equal(table.outcomes("hour"), [90, np.nan])
    np.testing.assert_array_equal(table.outcomes("took"), [300, np.nan])


def test_a_parquet_file_keeps_the_types_and_index_of_its_frame():
    frame = pd.DataFrame({"month": pd.period_range("2024-01", periods=2, freq="M")})
    table = read_table(io.BytesIO(frame.rename_axis("case").to_parquet()))
    assert (table.text("month"), table.text("case")) == (["2024-01", "2024-02"], ["0", "1"])


@pytest.mark.parametrize(
    "took", [datetime.timedelta(minutes=5), np.timedelta64(5, "m"), pd.Timedelta("5min")]
)
def test_a_timedelta_is_seconds(took):
    for source in {"took": [took]}, [{"took": took}], pd.DataFrame({"took": [took]}, dtype=object):
        assert read_table(source).outcomes("took") == [300]


@pytest.mark.parametrize("as_json", [False, True])
def test_a_new_key_in_each_record_costs_little(as_json):
    records = [{"n": n, f"key {n}": 1} for n in range(5000)]
    source = io.StringIO("\n".join(map(json.dumps, records))) if as_json else records
    tracemalloc.start()
    numbers = read_table(source).numbers("n")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert numbers.tolist() == list(range(5000))
    assert peak < 20e6  # the whole rectangle would take 200 MB
