"""Cells read as numbers, dates, outcomes, names and covariates."""

import datetime
import io

import numpy as np
import pandas as pd
import pytest

from upcurve import InputError
from upcurve._cli.table_options import parse_where
from upcurve._tables import read_table

NAN = np.nan


def column(*cells, separator="\t", other="z", **options):
    lines = [f"x{separator}other", *(f'"{cell}"{separator}"{other}"' for cell in cells)]
    return read_table(io.StringIO("\n".join(lines)), columns=["x"], **options)


def seconds(*parts):
    return datetime.datetime(*parts, tzinfo=datetime.UTC).timestamp()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234.5", "1,234", "1,23,456"], [1234.5, 1234, 123456]),
        (["1.234,5", "1.234", "-0,5"], [1234.5, 1234, -0.5]),
        (["1\u202f234,5", "1'234"], [1234.5, 1234]),
        (["1.234", "2.500"], [1.234, 2.5]),
        (["0,123", "1,234"], [0.123, 1.234]),
        (["12%", "0.7 %", "0.5", "0"], [0.12, 0.007, 0.5, 0]),
        (["$1,200.50", "-$3", "(40)", "5 €"], [1200.5, -3, -40, 5]),
        (["−2", "１２．５", "1E-3", "+4", "22 -"], [-2, 12.5, 0.001, 4, -22]),
        (["1:30", "1:00:05", "0:00", "0"], [90, 3605, 0, 0]),
        (["", "N/A", "nan", "-", "#N/A", "1"], [NAN] * 5 + [1]),
    ],
)
def test_numbers(cells, expected):
    np.testing.assert_array_equal(column(*cells).numbers("x", blank=True), expected)


@pytest.mark.parametrize(
    "cell",
    ["inf", "1e999", "#DIV/0!", "about 3", "1_0", "10²", "1.2.3", "1,5", "1 2", "%", "--1", ""],
)
def test_a_bad_number_is_named(cell):
    with pytest.raises(InputError, match=r"row 4, column 'x': found .*expected a number"):
        column("1.5", "2.5", cell).numbers("x")


@pytest.mark.parametrize(("cell", "separator"), [("1,234", ","), ("1,234", ";"), ("1.234", ";")])
def test_an_unclear_decimal_mark_is_asked_for(cell, separator):
    with pytest.raises(InputError, match=r"row 3, column 'x'.*decimal="):
        column("7", cell, separator=separator).numbers("x")
    assert column(cell, separator=separator, decimal=cell[1]).numbers("x") == [1.234]
    assert column(cell, separator=separator, decimal=",."[cell[1] == ","]).numbers("x") == [1234]


def test_other_columns_settle_the_decimal_mark():
    assert column("1.234", separator=";", other="0,5").numbers("x") == [1234]
    assert column("1,234", separator=";", other="0,5").numbers("x") == [1.234]
    assert column("1,234", separator=",", other="0.5").numbers("x") == [1234]


@pytest.mark.parametrize("cells", [("12%", "15"), ("1:30", "90")])
def test_mixed_units_are_refused(cells):
    with pytest.raises(InputError, match=r"row 3.*has no unit"):
        column(*cells).numbers("x")


@pytest.mark.parametrize(
    "cell",
    [
        *["2024-01-31", "2024/1/31", "31/01/2024", "1/31/24", "31.01.2024", "31-Jan-24"],
        *["Wednesday, January 31st, 2024", "31 Jan 2024", "2024年1月31日", "20240131", "45322"],
        *["2024-01-31T01:00:00+01:00", "1/31/2024 12:00 AM", "30.01.2024 19:00:00 -0500"],
        *["1706659200", "1706659200000", "1/31/2024 12:00\u202fAM", "２０２４-０１-３１"],
    ],
)
def test_dates(cell):
    assert column(cell).times("x") == [seconds(2024, 1, 31)]


def test_times_of_day_order_rows():
    table = column("1/31/2024 1:05 PM", "1/31/2024 9:00 am", "1/31/2024 12:30 pm", "2/1/2023")
    assert table.order("x").argsort().tolist() == [3, 1, 2, 0]


def test_day_or_month_first():
    with pytest.raises(InputError, match=r"row 3, column 'x': '01/02/2024'.*day_first="):
        column("01/01/2024", "01/02/2024").order("x")
    assert column("01/02/2024", day_first=True).order("x") == [seconds(2024, 2, 1)]
    assert column("01/02/2024", day_first=False).order("x") == [seconds(2024, 1, 2)]
    assert column("01/02/2024", "13/02/2024").take([0]).order("x") == [seconds(2024, 2, 1)]


@pytest.mark.parametrize("cell", ["02/13/2024", "30/02/2024", "May", "soon", "2024-13-01", ""])
def test_a_bad_date_is_named(cell):
    with pytest.raises(InputError, match=r"row 4, column 'x'.*expected a date"):
        column("13/02/2024", "14/02/2024", cell).order("x")


@pytest.mark.parametrize("cell", ["8:30:00", "5 PM", "Wed 01/02/2024"])
def test_no_date_is_made_up(cell):
    with pytest.raises(InputError, match=r"row 2, column 'x'.*expected a date"):
        column(cell).times("x")


def test_dates_written_as_six_digits():
    cells = "20123", "310123", "10223"
    days = [seconds(2023, 1, 2), seconds(2023, 1, 31), seconds(2023, 2, 1)]
    table = column(*cells, day_first=True)
    assert table.order("x").tolist() == table.times("x").tolist() == days
    assert column("013123", day_first=False).times("x") == [days[1]]
    with pytest.warns(UserWarning, match="sorted as numbers.*day_first="):
        assert column(*cells).order("x").tolist() == [20123, 310123, 10223]


def test_outcome_words():
    table = column("Yes", "no", "TRUE", "0", "", "n/a", "FALSCH", "1.0")
    np.testing.assert_array_equal(table.outcomes("x"), [1, 0, 1, 0, NAN, NAN, 0, 1])
    np.testing.assert_array_equal(table.outcomes("x", success="no"), [0, 1, 0, 1, NAN, NAN, 1, 0])


def test_other_words_need_the_success():
    table = column("Alive", "dead", "", "alive ")
    with pytest.raises(InputError, match=r"success=.*'Alive', 'dead'"):
        table.outcomes("x")
    with pytest.raises(InputError, match="holds the success 'living'"):
        table.outcomes("x", success="living")
    np.testing.assert_array_equal(table.outcomes("x", success="ALIVE"), [1, 0, NAN, 1])


def test_a_typing_slip_does_not_become_a_failure_in_silence():
    with pytest.warns(UserWarning, match="'dead', 'alvie' count as failures"):
        column("alive", "dead", "alvie").outcomes("x", success="alive")
    with pytest.raises(InputError, match=r"row 4.*'yse'; expected yes or no"):
        column("yes", "no", "yse").outcomes("x")


def test_names_join_spellings_but_not_different_names():
    table = column("ann  lee", "Ann Lee", "007", "7", "7.0", "NA", "", "Ann Lee", "1.1", "1.10")
    names = table.names("x")
    assert names.labels == ["Ann Lee", "007", "7", "NA", "1.1", "1.10"]
    assert names.codes.tolist() == [0, 0, 1, 2, 2, 3, -1, 0, 4, 5]
    assert (names.find("ANN LEE"), names.find(7), names.find("Bo")) == (0, 2, None)
    assert any("'ann  lee' and 'Ann Lee'" in note for note in table.notes)


def test_a_frames_whole_numbers_stay_numbers():
    assert read_table({"x": [7, None, 8]}).names("x").values() == [7, None, 8]
    big = pd.DataFrame({"x": pd.array([2**60 + 1, None], dtype="Int64")})
    assert read_table(big).names("x").labels == [2**60 + 1]


def test_blank_names_are_skipped_and_counted():
    with pytest.warns(UserWarning, match=r"Skipped 2 rows .* blank 'x' \(row 3, 5\)"):
        assert column("A", "", "B", " ").drop_blank("x").rows.tolist() == [2, 4]


def test_covariates():
    np.testing.assert_array_equal(column("1.5", "", "3").covariate("x"), [1.5, NAN, 3])
    np.testing.assert_array_equal(column("yes", "no").covariate("x"), [1, 0])
    assert column("F", "M", "f").covariate("x").codes.tolist() == [0, 1, 0]
    assert read_table({"x": pd.Categorical([3, 1])}).covariate("x").labels == [3, 1]
    with pytest.raises(InputError, match=r"row 4.*'about 3'"):
        column("1", "2", "about 3").covariate("x")


def test_where():
    table = read_table(
        {"site": ["N", "n ", "F", None], "ok": [True, False, True, True], "y": ["1", "2", "x", "4"]}
    )
    assert table.where(parse_where(["Site=N"])).numbers("y").tolist() == [1, 2]
    assert table.where(parse_where(["site=n", "site=F", "ok=yes"])).rows.tolist() == [0, 2]
    assert table.where(parse_where(["site="])).rows.tolist() == [3]
    with pytest.raises(InputError, match=r"'site' is 'S'\. The column holds 'N', 'F'"):
        table.where({"site": "S"})
    with pytest.raises(InputError, match="COLUMN=VALUE"):
        parse_where(["site"])


def test_a_wrong_column_name_lists_the_columns():
    table = read_table({"Case Type": [1], "surgeon": [2]})
    assert table.numbers("case_type") == [1]
    with pytest.raises(InputError, match=r"'Case Type', 'surgeon'\. Did you mean 'surgeon'"):
        table.numbers("surgon")


def test_numbers_with_a_unit_are_not_taken_for_words():
    with pytest.raises(InputError, match=r"found '3 min'; expected a number.*with no unit"):
        read_table({"time": ["3 min", "4 min", "12 min"]}).outcomes("time")


def test_exact_names():
    long = 1234567890123456789
    records = [{"x": long}, {"x": long + 1}, {"x": None}]
    assert read_table(records).exact_names("x") == [long, long + 1, None]
    assert read_table({"x": [7, "7", "aB", "Ab"]}).exact_names("x") == [7, "7", "aB", "Ab"]
    assert column("7", "").exact_names("x") == ["7", None]


def test_a_time_with_no_zone_is_local(time_zone):
    time_zone("America/Los_Angeles")
    noon = datetime.datetime(2024, 7, 1, 12)
    local = column("2024-07-01 12:00"), column("1 Jul 2024 12:00 PM"), column("45474.5")
    for table in *local, read_table({"x": [noon]}), read_table({"x": [noon, ""]}).take([0]):
        assert table.times("x") == [seconds(2024, 7, 1, 19)]
    zoned = column("2024-07-01T12:00Z"), column("1 Jul 2024 14:00 +02:00"), column("1719835200")
    for table in *zoned, read_table({"x": [noon.replace(tzinfo=datetime.UTC)]}):
        assert table.times("x") == [seconds(2024, 7, 1, 12)]
    mixed = column("2024-01-31", "2024-01-31T00:00-00:00", "")
    expected = [seconds(2024, 1, 31, 8), seconds(2024, 1, 31), NAN]
    np.testing.assert_array_equal(mixed.times("x"), expected)
    # The clocks skipped from 2:00 to 3:00 that night.
    assert np.diff(column("2024-03-10 02:30", "2024-03-10 03:10").order("x")) == [2400]
