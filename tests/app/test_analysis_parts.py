"""The guesses, the advice, the command and the saved fit."""

import ast
import io
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import upcurve as uc
from tests.analysis.conftest import run_plan  # noqa: F401
from tests.case_logs import EXAMPLE, example_fit
from upcurve._analysis.plan.export import report_bytes
from upcurve._cli.output import as_option
from upcurve._errors import as_keyword, worded
from upcurve._server.app.analysis.advice import as_label, field_asked
from upcurve._server.app.analysis.command import command_for
from upcurve._server.app.analysis.jobs import preview, saved_fit
from upcurve._server.app.analysis.records import Columns, Terms
from upcurve._tables import read_table

PACKAGE = Path(uc.__file__).parent
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def read(header, row):
    file = io.BytesIO("\n".join([header, *map(row, range(40))]).encode())
    file.name = "log.csv"
    return preview.read(file, Columns())


@pytest.mark.parametrize(
    ("header", "row", "expected"),
    [
        (
            "date,time,status,Parsonnet,surgeon,survived_30d",
            lambda n: f"{n},{90 - n},{n % 2},{n % 9},{n % 3},{1 - n % 2}",
            ("surgeon", "survived_30d", False, ["date"], ["Parsonnet"]),
        ),
        (
            "subject,repetition,time_ms",
            lambda n: f"{n // 10},{n % 10},{900 - n}",
            ("subject", "time_ms", True, ["repetition"], []),
        ),
        (
            "CallId;Datum;Mitarbeiter;Dauer",
            lambda n: f"{n};{1 + n % 28}.03.2024;{'ABC'[n % 3]};{n},5",
            ("Mitarbeiter", "Dauer", None, ["Datum"], []),
        ),
        (
            "case id,complication free",
            lambda n: f"{n},{('yes', 'no')[n % 2]}",
            (None, "complication free", None, [], []),
        ),
        (
            "dog,trial,avoided",
            lambda n: f"{n // 10},{n % 10},{n % 2}",
            ("dog", "avoided", None, ["trial"], []),
        ),
        (
            "surgeon,Risk score,survived",
            lambda n: f"{'ab'[n % 2]},{n},{n % 3 % 2}",
            ("surgeon", "survived", False, [], ["Risk score"]),
        ),
    ],
)
def test_columns_are_guessed_and_a_direction_only_from_a_clear_name(header, row, expected):
    _, got, problem, _ = read(header, row)
    assert (got.arm, got.outcome, got.lower_is_better, got.order, got.adjust_for) == expected
    assert problem == ""


def test_an_unclear_number_is_asked_about_and_an_unusable_column_is_marked():
    found, guesses, problem, _ = read(
        "agent\tcost\tx\tx", lambda n: f"{'ab'[n % 2]}\t1,2{n:02}\t1\t2"
    )
    assert [column.kind for column in found.columns] == ["words", "numbers", "unclear"]
    assert (guesses.outcome, field_asked(problem)) == ("cost", "decimal")


def messages_in(path):
    tree = ast.parse(path.read_text(encoding="utf-8"))
    parts = {
        id(part)
        for node in ast.walk(tree)
        for part in getattr(node, "values", ())
        if isinstance(node, ast.JoinedStr)
    }
    for node in ast.walk(tree):
        if isinstance(node, ast.JoinedStr):
            yield "".join(
                part.value if isinstance(part, ast.Constant) else "X" for part in node.values
            )
        elif (
            isinstance(node, ast.Constant) and isinstance(node.value, str) and id(node) not in parts
        ):
            yield node.value


def test_no_advice_of_the_library_reaches_a_page_as_an_option():
    folders = "_tables", "_analysis/fit", "_analysis/plan"
    paths = [path for folder in folders for path in (PACKAGE / folder).glob("*.py")]
    messages = [it for path in paths for it in messages_in(path)]
    assert len(messages) > 200
    assert [it for it in messages if re.search(r" --[a-z]|= in Python", it)] == []


@pytest.mark.parametrize(
    ("wording", "said"),
    [
        (as_keyword, "with `success=`;"),
        (as_option, "with --success;"),
        (as_label, "with the field ‘Good outcomes’;"),
    ],
)
def test_each_interface_names_an_argument_in_its_own_words(wording, said):
    table = read_table({"result": ["see --sheet", "won", "lost"]})
    with worded(wording), pytest.raises(uc.InputError, match=said) as refusal:
        table.outcomes("result")
    assert refusal.value.field == "success"
    assert "'see --sheet'" in str(refusal.value)
    assert field_asked(str(refusal.value)) == ("success" if wording is as_label else None)


@pytest.mark.usefixtures("rough_fits")
def test_the_command_gives_the_same_fit_whatever_the_names(run_plan, tmp_path, monkeypatch):  # noqa: F811
    log = pd.DataFrame(
        {"-who": ["it's $A", "b=c"] * 20, "day": [f"01/{1 + n // 4:02}/2024" for n in range(40)]}
    )
    log["the cost"], log["age"] = np.arange(40) % 7 + 1, np.arange(40)
    monkeypatch.chdir(tmp_path)
    log.to_csv("-a log.csv", index=False)
    columns = Columns(
        arm="-who",
        outcome="the cost",
        order=["day"],
        day_first=False,
        lower_is_better=True,
        where=[("age", ">=", "4")],
    )
    terms = Terms(next_cases=10, horizon=1_000_000, cap=0.7, target=-1, compare={"b=c": 2.5})
    command = shlex.split(command_for("-a log.csv", columns, terms).replace("\\\n", ""))
    code, out, err = run_plan(*command[2:], "--json")
    assert code == 0, err
    plan = uc.fit("-a log.csv", **columns.keywords()).plan(
        **terms.model_dump(exclude={"floor", "roster", "set_aside"})
    )
    assert json.loads(out)["gains"] == plan.gains.reset_index().to_dict("records")


def sales_fit():
    random = np.random.default_rng(1)
    log = pd.DataFrame({"offer": ["a", "b"] * 150, "customer": np.arange(300) // 10})
    log["sale"] = (random.random(300) < 0.3) * random.lognormal(3, 1, 300)
    log["kind"] = random.choice(["x", "y"], 300)
    return uc.fit(log, arm="offer", outcome="sale", segment="customer", case_type="kind")


@pytest.mark.parametrize("make", [example_fit, sales_fit])
def test_a_saved_fit_gives_the_same_report_but_not_to_other_code(make, tmp_path, monkeypatch):
    fit = make()
    report = report_bytes(fit.plan(target=0.7), ".html")
    with (path := tmp_path / "fit").open("wb") as file:
        saved_fit.write(fit, file)
    assert report_bytes(saved_fit.read(path).plan(target=0.7), ".html") == report
    monkeypatch.setattr(saved_fit, "_code", lambda: "a later release")
    assert saved_fit.read(path) is None


@pytest.mark.parametrize("kind", ["pathlib:Path", "upcurve._analysis.fit.fit:Mapping", "os:getcwd"])
def test_a_saved_fit_can_name_only_a_fits_own_classes(kind):
    with pytest.raises(TypeError, match="no part of a fit"):
        saved_fit._made(kind, [], [])


def test_the_sample_is_the_example():
    assert (PACKAGE / "_server/app/analysis" / EXAMPLE.name).read_bytes() == EXAMPLE.read_bytes()
