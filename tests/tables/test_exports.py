"""What other programs write reads like a clean file. All data are synthetic."""

import io

import pandas as pd
import pytest
import xlsxwriter

from upcurve import InputError
from upcurve._tables import read_table

ROWS = ["2024-01-02,A,1", "2024-01-03,B,", "2024-01-04,A,0", "2024-01-05,B,1"]
HEADER = "date,team,ok"
IDS = ",".join(f'"{{""ImportId"":""{it}""}}"' for it in "abc")


def read(lines, **options):
    file = lines if isinstance(lines, io.BytesIO) else io.StringIO("\n".join(lines))
    table = read_table(file, columns=["date", "team", "ok"], **options)
    outcomes = pd.Series(table.outcomes("ok")).fillna(-1).tolist()
    return table.order("date").tolist(), list(table.text("team")), outcomes


def as_javascript(row):
    day, rest = row.split(",", 1)
    return f"{pd.Timestamp(day):%a %b %d %Y} 01:00:00 GMT+0100 (Central European Time),{rest}"


@pytest.mark.filterwarnings("ignore:Skipped the rows of totals")
@pytest.mark.parametrize(
    "lines",
    [
        [HEADER, "When?,Who helped?,Was it solved?", IDS, *ROWS],
        [HEADER, *(row + "." * row.endswith(",") for row in ROWS)],
        [HEADER, *map(as_javascript, ROWS)],
        [HEADER, *ROWS[:2], ",A Total,1", *ROWS[2:], "Total: all teams,,2"],
    ],
    ids=["Qualtrics", "SAS", "JavaScript", "subtotals"],
)
def test_an_export_reads_like_a_clean_file(lines):
    assert read(lines) == read([HEADER, *ROWS])


def test_a_stata_file():
    frame = pd.read_csv(io.StringIO("\n".join([HEADER, *ROWS])), parse_dates=["date"])
    frame.to_stata(file := io.BytesIO(), write_index=False, convert_dates={"date": "td"})
    assert read(io.BytesIO(file.getvalue())) == read([HEADER, *ROWS])


def test_the_header_is_where_the_user_says():
    lines = [HEADER, "about,our,teams", HEADER, *ROWS]
    assert read(lines, header_row=3) == read([HEADER, *ROWS])
    for row, message in (9, "Row 9 of the file is empty"), (0, "must be from 1 to 100"):
        with pytest.raises(InputError, match=message):
            read(lines, header_row=row)


@pytest.mark.parametrize("form", ["yyyy-mm-dd", "yyyy-mm-dd hh:mm", "[h]:mm:ss"])
@pytest.mark.parametrize("value", [3e6, 20240131, 1e15, 1e300, -1e9])
def test_an_impossible_date_in_an_unused_column_does_no_harm(form, value):
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["ok", "unused"])
        sheet.write_column(1, 0, [1, 0])
        sheet.write_column(1, 1, [45000, value], book.add_format({"num_format": form}))
    assert read_table(io.BytesIO(file.getvalue())).outcomes("ok").tolist() == [1, 0]
