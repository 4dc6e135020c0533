"""A file as people save it reads like a clean one, or is refused with the cause."""

import csv
import datetime
import io
import json
import sys

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from upcurve import InputError
from upcurve._tables import cells, read_curves, read_table, write_csv

CLEAN = """date,surgeon,survived,risk
2024-01-02,Müller,1,1.5
2024-01-15,José,0,1234.5
2024-02-03,Müller,,0.25
"""
EXPECTED = {
    "days": [19724, 19737, 19756],
    "surgeon": ["Müller", "José", "Müller"],
    "survived": [1, 0, -1],
    "risk": [1.5, 1234.5, 0.25],
}
HEADER = CLEAN.splitlines()[0]
ROWS = [
    [datetime.date(2024, 1, 2), "Müller", True, 1.5],
    [datetime.date(2024, 1, 15), "José", False, 1234.5],
    [datetime.date(2024, 2, 3), "Müller", None, 0.25],
]
COLUMNS = HEADER.split(",")


def read(source, **options):
    if isinstance(source, bytes):
        source = io.BytesIO(source)
    return read_table(source, columns=COLUMNS, **options)


def content(table):
    return {
        "days": (table.times("date") / 86_400).tolist(),
        "surgeon": table.names("surgeon").values(),
        "survived": np.nan_to_num(table.outcomes("survived"), nan=-1).tolist(),
        "risk": table.numbers("risk").tolist(),
    }


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        page = book.create_sheet(name)
        for row in rows:
            page.append(row)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


RECORDS = [json.dumps(dict(zip(COLUMNS, row, strict=True)), default=str) for row in ROWS]
SAME = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
    "bars": CLEAN.replace(",", "|"),
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "spaces": CLEAN.replace(",", " , "),
    "header case": CLEAN.replace(HEADER, HEADER.upper()),
    "name case": CLEAN.replace("03,Müller", "03,MU\u0308LLER\u00a0"),
    "titles": "Audit, 2024\nsurgeon,all\n\n" + CLEAN,
    "group names": "case,case,result,result\n" + CLEAN,
    "units": CLEAN.replace("risk\n", "risk\n,,,(points)\n"),
    "blank rows": CLEAN.replace("\n", "\n\n  \n,,,\n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "two files joined": CLEAN.replace("1.5\n", f"1.5\n{HEADER}\n"),
    "code fence": f"```csv\n{CLEAN}```\n",
    "json lines": "# exported\n" + "\n".join(RECORDS),
    "json array": "[\n" + ",\n".join(RECORDS) + "]",
    "xlsx": workbook(Notes=[["About"], ["me"]], Cases=[["Audit"], [], COLUMNS, *ROWS]),
    "parquet": pd.DataFrame(ROWS, columns=COLUMNS).to_parquet(),
    "pandas": pd.read_csv(io.StringIO(CLEAN), parse_dates=["date"]),
    "pandas index": pd.read_csv(io.StringIO(CLEAN), index_col="surgeon").convert_dtypes(),
    "polars": pl.DataFrame(ROWS, schema=COLUMNS, orient="row"),
    "lazy polars": pl.DataFrame(ROWS, schema=COLUMNS, orient="row").lazy(),
    "mapping": dict(zip(COLUMNS, zip(*ROWS, strict=True), strict=True)),
    "open text": io.StringIO(CLEAN),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("source", SAME.values(), ids=SAME)
def test_reads_like_the_clean_file(source):
    assert content(read(source.encode() if isinstance(source, str) else source)) == EXPECTED


@pytest.mark.parametrize(
    ("data", "warning"),
    [
        (CLEAN.encode("cp1252"), "cp1252.*encoding="),
        (f"{CLEAN}Total,,1,1236.25\n".encode(), "row 5 .*'Total', as a row of totals"),
        (f"{CLEAN}\n,Source: audit\n".encode(), "row 6 .*as a footnote"),
    ],
)
def test_says_so_where_it_had_to_judge(data, warning):
    with pytest.warns(UserWarning, match=warning):
        table = read(data)
    assert content(table) == EXPECTED


def test_an_arm_may_be_called_total():
    assert len(read(b"surgeon,risk\nTotal,1\nShell,2\nTotal,3\n")) == 3


def test_a_path_and_standard_input(tmp_path, monkeypatch):
    (path := tmp_path / "misnamed.xlsx").write_bytes(CLEAN.encode())
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    assert content(read(path)) == content(read(str(path))) == content(read("-")) == EXPECTED
    assert read(path).label == "misnamed.xlsx"


@pytest.mark.parametrize(("name", "encoding"), [("Иванов", "cp1251"), ("田中", "cp932")])
def test_a_named_encoding(name, encoding):
    table = read(f"surgeon,risk\n{name},1\n".encode(encoding), encoding=encoding)
    assert table.names("surgeon").labels == [name]


@pytest.mark.parametrize("name", ["Nogo 👩‍🔬 ✅", "\x1b[31mé\x1b[0m", "王", "+AGE-", "−22", "×"])
def test_odd_utf8_is_still_utf8(name):
    assert read(f"surgeon,risk\n{name},1\n".encode()).names("surgeon").labels == [name]


def test_rows_are_numbered_as_a_spreadsheet_shows_them():
    table = read(b'Title\n\nsurgeon,risk\n"two\nlines",1\n\nB,high\n')
    with pytest.raises(InputError, match="row 6, column 'risk': found 'high'"):
        table.numbers("risk")


def test_short_rows_are_padded_with_a_warning():
    with pytest.warns(UserWarning, match=r"1 row with fewer cells .*\(row 3\)"):
        table = read(b"surgeon,survived\nA,1\nB\n")
    np.testing.assert_array_equal(table.outcomes("survived"), [1, np.nan])


def test_several_fitting_sheets_need_a_choice():
    data = workbook(Old=[COLUMNS, ROWS[0]], New=[COLUMNS, *ROWS])
    with pytest.raises(InputError, match=r"'Old', 'New'.*sheet="):
        read(data)
    with pytest.raises(InputError, match="no sheet 'Newer'"):
        read(data, sheet="Newer")
    assert content(read(data, sheet="new")) == EXPECTED


@pytest.mark.parametrize("size", [200_000, 3_000_000])
@pytest.mark.parametrize("quote", ["", '"'])
def test_a_long_note_does_no_harm(size, quote):
    text = f"surgeon,note,risk\nA,{quote}{'x' * size}{quote},1\nB,,2\n"
    assert read(text.encode()).numbers("risk").tolist() == [1, 2]


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (b"", {}, "is empty"),
        (HEADER.encode(), {}, "no rows of data"),
        (b"surgeon,risk\nA,1\nB,1,5\n", {}, "row 3: 3 cells under 2 column names"),
        (b'surgeon,risk\nA,1\n"B,1\nC,1\n', {}, "row 3: a double quote"),
        (b'{"a": 1}\n{"a": }\n', {}, "line 2: not valid JSON"),
        (b'{"a": 1}\n[1]\n', {}, "row 2: expected a record"),
        (b'{"a":' * 100_000, {}, "not valid JSON"),
        (SAME["xlsx"][:999], {}, "not a readable xlsx"),
        (SAME["parquet"][:-9], {}, "damaged Parquet"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", {}, "old xls"),
        (bytes(range(128, 256)) + b"\x81", {}, "is not text"),
        (b"a\n\xfc", {"encoding": "utf-8"}, "is not in utf-8"),
        (b"a\n1", {"encoding": "klingon"}, "not an encoding"),
        (b"a\n1", {"decimal": ";"}, "must be '.' or ','"),
        (b"a\n1", {"sheet": "Cases"}, "not a workbook"),
        ("no such file.csv", {}, "Cannot read no such file.csv"),
        (".", {}, "Cannot read"),
        (7, {}, "A table is a path"),
        ({"a": [1], "b": [1, 2]}, {}, "do not make a table"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_refusals(source, options, message):
    with pytest.raises(InputError, match=message):
        read(source, **options)


@pytest.mark.parametrize("form", ["clean", "json lines", "xlsx", "parquet", "pandas", "polars"])
@pytest.mark.parametrize("limit", ["MAX_TABLE_ROWS", "MAX_TABLE_COLUMNS", "MAX_TABLE_CELLS"])
def test_size_limits_hold_in_every_format(monkeypatch, form, limit):
    monkeypatch.setattr(cells, limit, 2)
    with pytest.raises(InputError, match="limit of 2 "):
        read(SAME[form].encode() if isinstance(SAME[form], str) else SAME[form])


def test_a_huge_file_is_refused_unread(tmp_path):
    with (path := tmp_path / "huge.csv").open("wb") as file:
        file.truncate(cells.MAX_TABLE_BYTES + 1)
    with pytest.raises(InputError, match="limit of 500 MB"):
        read(path)


def test_the_limit_counts_a_workbook_unpacked(monkeypatch):
    monkeypatch.setattr(cells, "MAX_TABLE_BYTES", len(SAME["xlsx"]) + 1)
    with pytest.raises(InputError, match="limit"):
        read(SAME["xlsx"])


@pytest.mark.slow
@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.text('ab10,;.\t"\n\r {}[]:%/-', max_size=40))
@pytest.mark.filterwarnings("ignore")
def test_any_text_gives_a_value_a_row_or_an_input_error(text):
    for method in "numbers", "outcomes", "order", "times", "text":
        try:
            table = read_table(io.StringIO("a,b\n" + text), columns=["a"])
            values = getattr(table, method)("a")
        except InputError:
            continue
        assert len(values) == len(table)


def test_written_names_are_no_formulas_and_come_back():
    names = ["=1+1", "+x", "-x", "@x", "'=x", "''=x", "'t Hooft", "007", "NA", 'a,"b";c', "a\r=b"]
    write_csv(text := io.StringIO(newline=""), ["=arm", "n"], [(name, -1.5) for name in names])
    written = list(csv.reader(io.StringIO(text.getvalue(), newline="")))
    assert not any(row[0].startswith(tuple("=+-@")) for row in written)
    assert {row[1] for row in written[1:]} == {"-1.5"}
    table = read_table(io.StringIO(text.getvalue()), columns=["=arm"])
    assert table.names("=arm").values() == table.text("=arm") == names


def test_written_blanks_and_times():
    at = datetime.datetime(2024, 1, 2, 3, tzinfo=datetime.UTC)
    write_csv(text := io.StringIO(), list("abcde"), [(None, np.nan, pd.NaT, at, np.float64(0.1))])
    assert text.getvalue() == "a,b,c,d,e\n,,,2024-01-02T03:00:00+00:00,0.1\n"


@pytest.mark.parametrize(
    "text",
    [
        "A,B\n.1,.4\n.2,.5\n.3,.6\n",
        "pull,A,B\n3,.3,.6\n1,.1,.4\n2,.2,.5\n",
        "t;A;B\n0;10%;0,4\n1;20%;0,5\n2;30%;0,6\n",
        ",A,B\n0,.1,.4\n1,.2,.5\n2,.3,.6\n",
        "Curves\nExported,today\n\nA,B\n.1,.4\n.2,.5\n.3,.6\n",
        "A,B\n.1,.4\n\n.2,.5\n.3,.6\n",
        "A,B\n-,-\n.1,.4\n.2,.5\n.3,.6\n",
        ",means,\npull,A,B\n1,.1,.4\n2,.2,.5\n3,.3,.6\n",
    ],
)
def test_curves(text):
    names, means = read_curves(io.StringIO(text))
    assert (names, means.tolist()) == (["A", "B"], [[0.1, 0.2, 0.3], [0.4, 0.5, 0.6]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (".1,.4\n.2,.5\n", "must name the arms"),
        ("pull,A\n1,.1\n3,.2\n", "row 3, column 'pull'.*count up by 1"),
        ("t,A\n10,.1\n20,.2\n30,.3\n", "row 3, column 't'.*count up by 1"),
        ("A,B\n.1,.4\n.2,\n", "row 3, column 'B': found a blank"),
        ("A,A\n.1,.4\n", "2 columns called 'A'"),
        ("A,,B\n.1,.2,.4\n", "column 2 has values but no name"),
        ("A,B\nkg,m\n.1,.4\n", "row 2, column 'A': found 'kg'"),
        ("pull\n1\n", "no arms"),
    ],
)
def test_bad_curves(text, message):
    with pytest.raises(InputError, match=message):
        read_curves(io.StringIO(text))


def test_a_column_of_remarks_is_no_arm():
    with pytest.warns(UserWarning, match="Skipped the column 'Remarks'"):
        names, means = read_curves(io.StringIO("A,B,Remarks\n.1,.4,checked\n.2,.5,\n.3,.6,\n"))
    assert (names, means.shape) == (["A", "B"], (2, 3))


@pytest.mark.parametrize("again", ["DATE,Surgeon,Survived,risk", " date ,surgeon_,survived,RISK"])
def test_a_header_that_comes_again_in_another_spelling_is_skipped(again):
    first, *rest = CLEAN.splitlines()[1:]
    assert content(read("\n".join([HEADER, first, again, *rest]).encode())) == EXPECTED


def test_cases_above_the_header_are_not_dropped_in_silence():
    with pytest.warns(UserWarning, match="in row 5, so the rows above are skipped, though"):
        table = read((CLEAN.replace("survived", "alive") + CLEAN).encode())
    assert content(table) == EXPECTED
