"""An analysis takes next month's file."""

import io
from pathlib import Path

import pandas as pd
import pytest

import upcurve as uc
from tests.app.browsing import HTML
from tests.app.reading import hidden_fields, link, text
from tests.app.test_analysis_jobs import ended, submit, upload
from tests.live.test_erasure import bytes_while_open
from tests.server.clients import client_of

pytestmark = pytest.mark.slow

FIT = {"arm": 1, "outcome": 3, "order": 2, "lower_is_better": "higher"}


def log(count, teams="abc", references=True, late=()):
    rows = [
        f"C-{n},{teams[n % len(teams) if n >= 60 else n % 3]},"
        + f"2025-{n // 28 + 1:02}-{n % 28 + 1:02},"
        + ("" if n in late else str(n % 5 % 2))
        for n in range(count)
    ]
    return "\n".join([f"{'Case ref' if references else 'note'},team,date,success", *rows]).encode()


@pytest.fixture
def app(file):
    with client_of(file) as client:
        client.headers.update(HTML)
        yield client


def first_month(app, content):
    ended(app, address := upload(app, content))
    submit(app, f"{address}/columns", **FIT)
    ended(app, address)
    return address


def newer(app, address, content, name="may.csv"):
    fields = hidden_fields(app.get(f"{address}/months"), "newer")
    app.post(f"{address}/months", data=fields, files={"file": (name, content)})
    return ended(app, address)


def terms(app, address):
    return app.app.state.runner.analyses.open(address.rpartition("/")[2]).detail.planned


def test_a_newer_file_keeps_the_terms_and_brings_the_bandit_up_to_date(app, file):
    address = first_month(app, log(60, late=[59]))
    everyone = {f"available-{row}": "on" for row in range(3)}
    submit(app, f"{address}/plan", next=40, floor=5, **everyone, **{"most-1": 4})
    ended(app, address)
    submit(app, f"{address}/live", name="ward")
    ended(app, address)

    assert "no column" in text(newer(app, address, b"x,y\n1,2", "wrong.csv"))
    assert "Who should get the next 40" in text(app.get(f"{address}/report"))
    report = newer(app, address, log(100, "abcd"))
    assert "since the earlier plan" in text(report).lower()
    kept = terms(app, address)
    assert (kept.next_cases, kept.floor) == (40, 0.05)
    assert {it.name: it.most for it in kept.roster} == {"a": None, "b": 4, "c": None, "d": None}
    assert "Read 60 rows" in text(app.get(link(app.get(f"{address}/months"), "<bdi>log.csv</bdi>")))

    preview = app.get(link(report, "Give it the new cases…"))
    assert "40 new cases , and 1 outcome" in text(preview)
    added = app.post(preview.url, data=hidden_fields(preview))
    with uc.Bandit.open(file, "ward") as bandit:
        assert bandit.summary()["outcomes"].to_dict() == {"a": 30, "b": 30, "c": 30, "d": 10}
        assert "has all the cases" in text(app.get(preview.url))
        done = app.get(link(added, "See what.*it"))
        app.post(done.url, data=hidden_fields(done))
        assert bandit.summary()[["decisions", "outcomes"]].sum().tolist() == [60, 59]
        app.post(preview.url, data=hidden_fields(app.get(preview.url)))
        assert bandit.summary()["outcomes"].sum() == 100

        renaming = hidden_fields(app.get(f"{address}/months"), "rename")
        app.post(f"{address}/months", data=renaming | {"title": "Theatres"})
        assert "Theatres" in text(app.get("/analyses"))
        newer(app, address, b"who,what\nC-77,secret", "wrong.csv")
        bandit.erase(id="C-77")
        ended(app, address)
        assert b"C-77" not in bytes_while_open(str(Path(file)))


def test_cases_known_only_by_their_rows_are_not_given_twice(app):
    address = first_month(app, log(60, references=False))
    submit(app, f"{address}/live", name="ward")
    ended(app, address)
    newer(app, address, log(70, references=False))
    assert "10 new cases" in text(app.get(f"{address}/catch-up"))
    header, _, *rest = log(72, references=False).splitlines()
    newer(app, address, b"\n".join([header, *rest]))
    assert "Some could count twice" in text(app.get(f"{address}/catch-up"))


def test_limits_follow_their_names_through_a_filter_and_an_old_form(app):
    address = first_month(app, log(60))
    everyone = {f"available-{row}": "on" for row in range(3)}
    submit(app, f"{address}/plan", **everyone, **{"least-0": 7})
    ended(app, address)
    old = hidden_fields(app.get(f"{address}/plan")) | everyone | {"least-0": 7, "most-2": 60}
    without_a = {"where-0": 1, "operator-0": "!=", "value-0": "a"}
    submit(app, f"{address}/columns", **FIT, **without_a)
    ended(app, address)
    assert [it.name for it in terms(app, address).roster] == ["b", "c"]
    app.post(f"{address}/plan", data=old)
    ended(app, address)
    submit(app, f"{address}/columns", **FIT)
    ended(app, address)
    limits = {it.name: (it.least, it.most) for it in terms(app, address).roster}
    assert limits == {"a": (7, None), "b": (None, None), "c": (None, 60)}


def test_a_blank_date_can_be_skipped_and_the_header_can_be_named(app):
    content = b"Ward 7,a,b,c\n" + log(60).replace(b"2025-01-05", b"")
    ended(app, address := upload(app, content))
    submit(app, f"{address}/columns", header_row=2)
    assert "‘date’ is blank in 1 row" in text(ended(app, address))
    submit(app, f"{address}/columns", **FIT, header_row=2, skip_undated="on")
    assert "Kept the 59 of 60 rows" in text(ended(app, address))
    assert "--where 'date!='" in text(app.get(f"{address}/downloads"))


def test_a_new_word_and_a_shorter_file_are_asked_about_and_the_rest_carries_over(app, file):
    def in_words(content):
        header, *rows = content.replace(b"Case ref", b"Work no").splitlines()
        rows = [
            it[:-1] + (b"Fixed" if it.endswith(b"1") else b"Back") + b",%d" % n
            for n, it in enumerate(rows)
        ]
        return b"\n".join([header + b",age", *rows])

    app.cookies["upcurve_zone"] = "Pacific%2FHonolulu"
    columns = FIT | {"reference": 0, "success_of": 3, "success-1": "on", "adjust_for-4": "on"}
    ended(app, address := upload(app, in_words(log(60))))
    submit(app, f"{address}/columns", **columns)
    ended(app, address)
    hire = {f"available-{row}": "on" for row in range(3)} | {"name-3": "d", "experience-3": 12}
    submit(app, f"{address}/plan", **hire)
    ended(app, address)
    submit(app, f"{address}/live", name="ward")
    ended(app, address)
    assert "2025-01-02 00:00 HST" in text(app.get("/bandits/ward/case?id=C-1"))

    assert "has 30 cases, and the earlier one had 60" in text(
        newer(app, address, in_words(log(30)))
    )
    content = in_words(log(80, "abcd")).replace(b"Fixed,78", b"Open,78").replace(b",1\n", b",41\n")
    assert "a new outcome, 'Open'" in text(newer(app, address, content))
    submit(app, f"{address}/columns", **columns, **{"pending-2": "on"})
    ended(app, address)
    plan = pd.read_csv(io.BytesIO(app.get(f"{address}/downloads/plan.csv").content), index_col=0)
    assert plan.loc["d", "experience"] == 12 + 5
    preview = app.get(f"{address}/catch-up")
    added = app.post(preview.url, data=hidden_fields(preview))
    with uc.Bandit.open(file, "ward") as bandit:
        cases = bandit.history().set_index("id")
        assert (cases.loc["C-78", "status"], cases.loc["C-1", "age"]) == ("pending", 41)
        done = app.get(link(added, "See what.*it"))
        app.post(done.url, data=hidden_fields(done))
        assert bandit.history().set_index("id").loc["C-1", "age"] == 1


def test_an_undone_catch_up_retires_its_new_arm_and_can_be_repeated(app, file):
    address = first_month(app, log(60))
    submit(app, f"{address}/live", name="ward")
    ended(app, address)
    newer(app, address, log(80, "abcd"))
    with uc.Bandit.open(file, "ward") as bandit:
        for _ in range(2):
            preview = app.get(f"{address}/catch-up")
            done = app.get(link(app.post(preview.url, data=hidden_fields(preview)), "See what.*it"))
            assert (list(bandit.arms), bandit.summary().loc["d", "decisions"]) == (list("abcd"), 5)
            app.post(done.url, data=hidden_fields(done))
            assert (list(bandit.arms), bandit.summary()["decisions"].sum()) == (list("abc"), 60)


def test_an_erasure_takes_only_the_earlier_reports_that_name_the_case(app, file):
    address = first_month(app, log(60))
    submit(app, f"{address}/live", name="ward")
    ended(app, address)
    newer(app, address, log(70))
    submit(app, f"{address}/columns", **FIT, **{"where-0": 0, "operator-0": "!=", "value-0": "C-7"})
    ended(app, address)
    newer(app, address, log(80).replace(b"C-7,", b"C-700,"))
    submit(app, f"{address}/columns", **FIT, **{"where-0": ""})
    ended(app, address)
    assert "'C-7'" in text(app.get(f"{address}/earlier/1"))
    with uc.Bandit.open(file, "ward") as bandit:
        bandit.erase(id="C-7")
    ended(app, address)
    assert [app.get(f"{address}/earlier/{it}").status_code for it in (0, 1)] == [200, 404]
    assert "named someone who was erased" in text(app.get(f"{address}/months"))
    assert b"C-7&#39;" not in Path(file).read_bytes()
