import json
import os
import subprocess
import sys

import pytest

import upcurve as uc
from tests.case_logs import EXAMPLE, example_fit, three_arms

COLUMNS = ["--arm", "team", "--outcome", "success"]


def test_json_is_exactly_what_python_gives(run_plan):
    log = ["--order", "date", "--adjust-for", "risk", "--prior-experience", "prior_cases"]
    limits = ["--next", 50, "--horizon", 700, "--floor", "4%", "--cap", "0.5"]
    code, out, err = run_plan(EXAMPLE, *COLUMNS, *log, *limits, "--json")
    plan = example_fit().plan(50, horizon=700, floors=uc.Floors(each=0.04), cap=0.5)
    assert (code, err) == (0, "")
    printed = json.loads(out)
    assert printed["learning_probability"] == example_fit().learning_probability
    assert printed["price_of_fairness"] == plan.price_of_fairness > 0
    assert printed["arms"] == plan.arms.reset_index().to_dict("records")
    assert set(printed["arms"][0]) >= {
        *("arm", "cases", "observed", "current", "current_low", "current_high", "plateau"),
        *("plateau_low", "plateau_high", "p_best", "next_cases"),
    }


@pytest.mark.slow
def test_a_spreadsheets_file_gives_words_a_table_and_a_report(run_plan, tmp_path):
    log = three_arms(40).replace("quick", "[red]\x1b[2J").assign(site="north")
    log["result"] = log.pop("score").lt(55).map({True: "redone", False: "kept"})
    log.loc[len(log)] = ["elsewhere", 0, "south", "kept"]
    log.to_csv(tmp_path / "log.csv", sep=";", index=False, encoding="utf-8-sig")
    code, out, err = run_plan(
        *(tmp_path / "log.csv", "--arm", "who", "--outcome", "result", "--experience", "day"),
        *("--where", "site=north", "--success", "redone", "--lower-is-better", "--cap", "none"),
        *("--eligible", "steady", "--eligible", "late", "--report", tmp_path / "report.html"),
    )
    assert code == 0
    assert "give 100 to steady" in out
    assert "fewer ‘result = redone’" in " ".join(out.split())
    assert "[red]\\x1b[2J" in out
    assert "elsewhere" not in out
    assert err.endswith(f"Wrote {tmp_path / 'report.html'}\n")
    assert "Kept the 120 of 121 rows" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--floor", "5"], "--floor takes a share from 0 to 1"),
        (["--cap", "lots"], "--cap takes a share"),
        (["--cap", "Team A=lots"], "takes a share"),
        (["--cap", "=0.2"], "takes a name and a figure"),
        (["--compare", "Team A"], "such as Ada=30"),
        (["--compare", "Team A=1", "--compare", "Team A=2"], "twice"),
        (["--compare", "Team A=1", "--compare", "Team B=2%"], "not some of each"),
        (["--target", "1,200"], "no commas"),
        (["--report", "plan.xls"], "cannot be saved as .xls"),
        (["--order", "when"], "no column 'when'"),
    ],
)
def test_bad_input_exits_2_with_a_message(run_plan, arguments, message):
    code, out, err = run_plan(EXAMPLE, *COLUMNS, *arguments)
    assert (code, out) == (2, "")
    assert message in err


@pytest.mark.usefixtures("rough_fits")
def test_a_roster_caps_and_a_split_of_ones_own(run_plan, tmp_path):
    three_arms().replace("steady", "a=b").to_csv(tmp_path / "log.csv", index=False)
    (tmp_path / "roster.csv").write_text("name,most\nlate,\nquick,\na=b,\nnew,0\n")
    code, out, _ = run_plan(
        *(tmp_path / "log.csv", "--arm", "who", "--outcome", "score", "--horizon", 100),
        *("--roster", tmp_path / "roster.csv", "--exclude", "late", "--target", 65),
        *("--cap", "none", "--cap", "a=b=70%", "--compare", "a=b=1", "--compare", "quick=1"),
        *("--report", tmp_path / "plan.csv", "--report", tmp_path / "plan.xlsx"),
    )
    said = " ".join(out.split())
    assert code == 0
    assert "give 70 to a=b and 30 to quick" in said
    assert "Compared with your own split, expect ‘score’ higher by 2" in said
    assert "Likely to meet it now: a=b." in said
    assert (tmp_path / "plan.xlsx").read_bytes().startswith(b"PK")
    assert "late,0,excluded" in (tmp_path / "plan.csv").read_text(encoding="utf-8")


def test_the_report_never_overwrites_the_log(run_plan, tmp_path):
    log = tmp_path / "log.csv"
    log.write_text("team,success\na,1\n")
    assert run_plan(log, *COLUMNS, "--report", log)[0] == 2
    assert run_plan(EXAMPLE, *COLUMNS, "--roster", log, "--report", log)[0] == 2
    assert log.read_text() == "team,success\na,1\n"


def test_the_terminal_says_who_is_improving_and_what_else_looks_like_learning(run_plan, tmp_path):
    three_arms().to_csv(tmp_path / "log.csv", index=False)
    _, out, _ = run_plan(tmp_path / "log.csv", "--arm", "who", "--outcome", "score", "--next", 1)
    rows = {line.split()[0]: line for line in out.splitlines() if "  " in line}
    assert "still improving" in rows["late"]
    assert "levelled off" in rows["quick"]
    assert "Give the next case to" in out
    assert "a calendar trend would look like learning" in " ".join(out.split())
    assert "R-hat" in out


@pytest.mark.slow
def test_a_name_that_the_terminal_cannot_show_is_escaped(tmp_path):
    (tmp_path / "log.csv").write_text("team,success\n" + "Zoë,1\nAl,0\n" * 5, encoding="utf-8")
    command = [sys.executable, "-m", "upcurve", "plan", tmp_path / "log.csv", *COLUMNS]
    out = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert b"Zo\\xeb" in out
