"""A workbook is read as the spreadsheet shows it."""

import datetime
import io
import re
import tracemalloc
import zipfile

import numpy as np
import pandas as pd
import pytest
import xlsxwriter

from upcurve import InputError
from upcurve._tables import read_table

pytestmark = pytest.mark.filterwarnings("error")


class Book:
    """A workbook whose first sheet starts with these columns."""

    def __init__(self, options=None, **columns):
        self.names = list(columns)
        self.book = xlsxwriter.Workbook(saved := io.BytesIO(), options)
        self.saved = saved
        self.sheet = self.add_sheet("Cases", **columns)

    def add_sheet(self, title, **columns):
        sheet = self.book.add_worksheet(title)
        for index, (name, cells) in enumerate(columns.items()):
            sheet.write_column(0, index, [name, *cells])
        return sheet

    def style(self, code):
        return self.book.add_format({"num_format": code})

    def read(self, edit=lambda xml: xml, **options):
        self.book.close()
        with zipfile.ZipFile(self.saved) as old, zipfile.ZipFile(data := io.BytesIO(), "w") as new:
            for name in old.namelist():
                new.writestr(name, edit(old.read(name)) if "sheet1" in name else old.read(name))
        return read_table(io.BytesIO(data.getvalue()), columns=self.names, **options)


def test_a_merged_cell_counts_in_each_of_its_rows():
    book = Book(site=[None] * 40 + ["south", None], minutes=range(42))
    book.sheet.merge_range("A2:A41", "north")
    table = book.read()
    assert table.where({"site": "north"}).numbers("minutes").tolist() == list(range(40))
    assert table.text("site")[-2:] == ["south", None]
    assert any("merged" in note for note in table.notes)


def test_a_case_two_rows_high_is_one_case():
    book = Book(who=[None, None, "B"], minutes=[None, None, 7])
    book.sheet.merge_range("A2:A3", "A")
    book.sheet.merge_range("B2:B3", 5)
    assert book.read().numbers("minutes").tolist() == [5, 7]


@pytest.mark.parametrize("engine", ["xlsxwriter", "openpyxl"])
@pytest.mark.parametrize("options", [{}, {"success": "1"}])
def test_formulas_never_calculated_are_refused_if_used(engine, options):
    frame = pd.DataFrame({"who": "A", "n": [3, 0], "sold": ["=IF(B2>0,1,0)", "=IF(B3>0,1,0)"]})
    frame.to_excel(saved := io.BytesIO(), index=False, engine=engine)
    table = read_table(io.BytesIO(saved.getvalue()), columns=["who", "sold"])
    assert table.numbers("n").tolist() == [3, 0]
    with pytest.raises(InputError, match=r"row 2, column 'sold'.*never calculated.*save it first"):
        table.outcomes("sold", **options)


def test_calculated_formulas_give_their_results():
    book = Book(n=[3, 0], sold=[])
    book.sheet.write_formula("B2", "=IF(A2>0,1,0)", None, 1)
    book.sheet.write_formula("B3", "=IF(A3>0,1,0)", None, 0)
    assert book.read().outcomes("sold").tolist() == [1, 0]


@pytest.mark.parametrize(
    ("code", "seconds", "text", "expected", "unit"),
    [
        ("h:mm", 5400, "1:30", 90, "minutes"),
        ("[h]:mm", 91_800, "25:30", 1530, "minutes"),
        ("mm:ss", 90, "1:30", 90, "seconds"),
        ("h:mm:ss", 5400, "1:30:00", 5400, "seconds"),
        ("[h]:mm:ss", 91_800, "25:30:00", 91_800, "seconds"),
    ],
)
def test_a_clock_value_is_the_same_as_a_cell_as_text_and_in_a_csv(
    code, seconds, text, expected, unit
):
    book = Book(took=[None, text])
    book.sheet.write("A2", seconds / 86_400, book.style(code))
    table = book.read()
    assert table.numbers("took").tolist() == [expected, expected]
    assert read_table(io.StringIO(f"took\n{text}\n"), columns=["took"]).numbers("took") == expected
    assert any(f"in {unit}" in note for note in table.notes)


def test_clock_values_beside_plain_numbers_are_refused():
    book = Book(took=[None, 90])
    book.sheet.write("A2", 1.5 / 24, book.style("h:mm"))
    with pytest.raises(InputError, match=r"row 3, column 'took'.*has no unit"):
        book.read().numbers("took")


def with_error(error):
    book = Book(who="ABC", result=["sale", None, "no sale"])
    book.sheet.write_formula("B3", "=Z9", None, error)
    return book


@pytest.mark.parametrize("error", ["#REF!", "#DIV/0!", "#NAME?"])
def test_an_error_cell_is_refused_in_every_format(error):
    text = io.StringIO(f"who,result\nA,sale\nB,{error}\nC,no sale\n")
    for table in with_error(error).read(), read_table(text):
        with pytest.raises(InputError, match=f"row 3, column 'result': found '{re.escape(error)}'"):
            table.outcomes("result", success="sale")
        with pytest.raises(InputError, match="row 3, column 'result'"):
            table.names("result")
        assert table.where({"who!=": "B"}).outcomes("result", success="sale").tolist() == [1, 0]


def test_an_error_cell_with_no_address_is_not_lost_in_silence():
    with pytest.warns(UserWarning, match="error cells"):
        with_error("#REF!").read(edit=lambda xml: re.sub(rb' r="\w+"', b"", xml))


def test_an_escaped_carriage_return_makes_no_second_arm():
    book = Book(site=["north", "north\r", "a_x000D_b"])
    assert book.read().names("site").values() == ["north", "north", "a_x000D_b"]


def test_a_visible_sheet_beats_a_hidden_one():
    book = Book(who=["new"], minutes=[1])
    book.add_sheet("Old", who=["old"], minutes=[2], date=[3]).hide()
    book.names.append("date")
    assert book.read().text("who") == ["new"]


def test_a_hidden_sheet_is_read_with_a_warning_if_no_other_will_do():
    book = Book(about=["me"])
    book.add_sheet("Data", who=["A"], minutes=[2]).hide()
    book.names = ["who", "minutes"]
    with pytest.warns(UserWarning, match="'Data' .* is hidden"):
        assert book.read().text("who") == ["A"]


def test_hidden_rows_are_read_with_a_warning():
    book = Book(who="ABC", minutes=[1, 2, 3])
    book.sheet.set_row(2, options={"hidden": True})
    with pytest.warns(UserWarning, match=r"1 hidden row .*\(row 3\)"):
        assert book.read().text("who") == ["A", "B", "C"]


@pytest.mark.parametrize(("from_1904", "serial"), [(False, 45_322), (True, 43_860)])
def test_serial_numbers_follow_the_workbooks_calendar(from_1904, serial):
    book = Book({"date_1904": from_1904}, bare=[serial], styled=[])
    book.sheet.write("B2", serial, book.style("yyyy-mm-dd"))
    table = book.read()
    expected = datetime.datetime(2024, 1, 31, tzinfo=datetime.UTC).timestamp()
    assert table.times("bare") == table.times("styled") == expected


@pytest.mark.parametrize("stray", [None, "x"])
def test_a_cell_in_the_last_column_costs_nothing(stray):
    book = Book(who=["A"] * 2000, n=range(2000))
    # XlsxWriter would visit every cell up to that column, so the cells are moved afterwards.
    book.sheet.write_column("C2", [stray] * 2000, book.style("0.00"))
    tracemalloc.start()
    table = book.read(lambda xml: xml.replace(b'r="C', b'r="XFD').replace(b":C2001", b":XFD2001"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(table.numbers("n"), range(2000))
    assert peak < 20e6  # the whole rectangle would take 260 MB


def test_a_sheet_too_large_is_refused_before_room_is_made_for_it():
    book = Book(who=["A"], n=[1])
    book.sheet.write(1_000_000, 400, "x")
    with pytest.raises(InputError, match=r"'Cases'.*limit of 50,000,000 cells"):
        book.read()
