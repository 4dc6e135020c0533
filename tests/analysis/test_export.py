import csv
import functools
import io
import zipfile

import numpy as np
import openpyxl
import pytest
from python_calamine import CalamineWorkbook

import upcurve as uc
from tests.case_logs import example_fit

NAMES = ["=1+1", "@SUM(A1)", "007", "1/2", "http://example.com", "<r>&</r>", "Zoë\x1b[2J", "{=A1}"]


@functools.cache
def awkward_plan():
    random = np.random.default_rng(1)
    log = {"who": NAMES * 10, "=won": random.random(80) < 0.5, "+kind": ["-a", "=b"] * 40}
    log["+kind"] = random.permutation(log["+kind"])
    return uc.fit(log, arm="who", outcome="=won", case_type="+kind").plan(target=0.6)


def test_a_workbook_holds_the_figures_as_numbers(tmp_path):
    plan = example_fit().plan(target=0.8)
    plan.save(tmp_path / "plan.XLSX")
    book = openpyxl.load_workbook(io.BytesIO((tmp_path / "plan.XLSX").read_bytes()))
    assert book.sheetnames[:5] == ["Plan", "Notes", "Key", "Figures", "Gains"]
    header, *rows = book["Plan"].values
    assert [row[0] for row in book["Key"].values][1:] == list(header[1:])
    assert {row[0]: row[1] for row in rows} == plan.arms["next_cases"].to_dict()
    assert book["Plan"]["C2"].number_format.endswith("%")
    header, *rows = book["Figures"].values
    found = {row[0]: dict(zip(header, row, strict=True)) for row in rows}
    for column in ("next_cases", "current_low", "p_best"):
        expected = plan.arms[column].to_dict()
        assert {arm: row[column] for arm, row in found.items()} == pytest.approx(expected)
    assert found["Team C"]["cases_to_target_high"] == "never"
    assert "counts as better" in book["Notes"]["B2"].value


@pytest.mark.usefixtures("rough_fits")
def test_names_stay_text_in_a_workbook(tmp_path):
    awkward_plan().save(path := tmp_path / "plan.xlsx")
    rows = CalamineWorkbook.from_path(path).get_sheet_by_name("Plan").to_python()
    assert sorted(row[0] for row in rows[1:]) == sorted(NAMES)
    assert "Next cases: =b" in rows[0]
    with zipfile.ZipFile(path) as parts:
        sheets = b"".join(parts.read(name) for name in parts.namelist() if "worksheets" in name)
    assert b"<f" not in sheets
    assert b"hyperlink" not in sheets


@pytest.mark.usefixtures("rough_fits")
def test_no_name_can_run_as_a_formula_in_a_csv_file(tmp_path):
    awkward_plan().save(path := tmp_path / "plan.csv")
    rows = list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))
    assert {row["arm"] for row in rows} == {"'=1+1", "'@SUM(A1)", *NAMES[2:]}
    assert sum(int(row["next_cases"]) for row in rows) == 100


@pytest.mark.usefixtures("rough_fits")
def test_a_format_that_is_not_written_is_refused(tmp_path):
    with pytest.raises(uc.InputError, match=r"cannot be saved as \.pdf"):
        awkward_plan().save(tmp_path / "plan.pdf")
    assert not list(tmp_path.iterdir())
