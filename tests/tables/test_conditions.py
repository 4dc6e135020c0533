"""Choosing rows with `where`, and ordering them by several columns."""

import datetime
import io

import pytest

from upcurve import InputError
from upcurve._cli.table_options import parse_where
from upcurve._tables import read_table

LOG = """Audit
who;minutes;date;Sold!;age>65;band
A;0;30/01/2024 09:00;yes;no;>65
B;1,5;31/01/2024 00:00;no;yes;<65
a;10;31/01/2024 23:59;no;no;<65
;9;01/02/2024 00:00;no;no;<65
"""


def kept(*conditions, text=LOG, **options):
    where = parse_where(list(conditions))
    table = read_table(io.StringIO(text), columns=where, **options)
    return (table.where(where).rows - table.rows[0]).tolist()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("conditions", "rows"),
    [
        (["who!=A"], [1, 3]),
        (["who != A", "who != B"], [3]),
        (["who!="], [0, 1, 2]),
        (["minutes>0"], [1, 2, 3]),
        (["minutes>=9"], [2, 3]),
        (["minutes<1.5"], [0]),
        (["minutes <= 1,5"], [0, 1]),
        (["minutes!=1.5"], [0, 2, 3]),
        (["minutes>0", "minutes<10", "who!=B"], [3]),
        (["date>=2024-01-31"], [1, 2, 3]),
        (["date<2024-01-31"], [0]),
        (["date<=31/01/2024"], [0, 1, 2]),
        (["date>20240131"], [3]),
        (["date>2024-01-31 00:00"], [2, 3]),
        (["date=2024-01-31"], [1, 2]),
        (["date!=2024-01-31"], [0, 3]),
        (["Sold!=yes"], [0]),
        (["age>65=yes"], [1]),
        (["band=>65"], [0]),
    ],
)
def test_conditions(conditions, rows):
    assert kept(*conditions) == rows


def test_conditions_in_python():
    table = read_table({"n": [1, 2, 3], "day": [datetime.date(2024, 1, d) for d in (1, 2, 3)]})
    assert table.where({"n>": 1, "day<=": datetime.date(2024, 1, 2)}).rows.tolist() == [1]
    assert table.where({"n!=": [1, 3]}).rows.tolist() == [1]


def test_dates_written_as_numbers_compare_as_dates():
    assert kept("d>2024-01-30", text="d\n45321\n45322\n") == [1]
    assert kept("d>2024-01-30", text="d\n300124\n10224\n", day_first=True) == [1]


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("who>A", "Cannot compare column 'who' with 'A'"),
        ("minutes>", "Cannot compare column 'minutes' with ''"),
        ("date>01/02/2024", "a date as 2024-01-31"),
        ("who>1", "row 3, column 'who': found 'A'"),
        ("minutes>10", "No row .* 'minutes' is above '10'"),
        ("minuets>0", "no column 'minuets'.*Did you mean 'minutes'"),
        (">0", "COLUMN=VALUE"),
    ],
)
def test_bad_conditions(condition, message):
    with pytest.raises(InputError, match=message):
        kept(condition)


def test_rows_are_not_kept_or_lost_in_silence():
    with pytest.warns(UserWarning, match="Kept the 4 of 4 rows where 'who' is not 'Z'"):
        kept("who!=Z")
    with pytest.warns(UserWarning, match="Left out 1 row with a blank 'n'"):
        assert kept("n>0", "who=A", text="who,n\nA,1\nA,\nB,bad\n") == [0]


@pytest.mark.parametrize(
    "hours", ["13,8,8,9", "13:00,8:30,8:30,9:00", "1:05 PM,8:30 am,8:30 am,12 pm"]
)
def test_ranks_by_a_date_and_an_hour(hours):
    days = ["2024-01-02", "2024-01-02", "2024-01-02", "2024-01-01"]
    table = read_table({"date": days, "hour": hours.split(",")})
    assert table.ranks(["date", "hour"]).tolist() == [2, 1, 1, 0]
    assert table.ranks(["hour", "date"]).tolist() == [2, 0, 0, 1]
