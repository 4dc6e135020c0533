"""Tables of outcomes for known cases."""

import io
from datetime import datetime

import pytest

import upcurve as uc
from tests.live.driving import ARMS, state
from upcurve._live.tables import observing
from upcurve.policies import UCB


def test_it_reports_each_row_and_counts_the_news(make):
    bandit, twin = make(), make()
    for each in bandit, twin:
        each.decide_table(
            {"id": list("abcd"), "who": [1, 2, 1, 2], "at": ["2026-01-01"] * 4},
            id="id",
            segment="who",
            at="at",
        )
    text = "id,result,gone,outcome_at\na,won,,2026-01-02\nb,lost,yes,2026-01-03\n"
    text += "c,,,\na,won,,2026-01-02\n"
    options = {"outcome": "result", "success": "won", "left": "gone"}
    assert [bandit.observe_table(io.StringIO(text), **options) for _ in range(2)] == [2, 0]
    twin.observe("a", 1, at="2026-01-02")
    twin.observe("b", 0, left=True, at="2026-01-03")
    assert state(bandit) == state(twin)
    assert bandit.observe_table({"id": ["b", "c"], "outcome": [1, 1]}, replace=True) == 2
    assert bandit.observe_table({"id": ["d"], "outcome": [0.5]}, provisional=True) == 1
    assert bandit.history()["left"].tolist() == [False, True, False, False]
    # An export's estimate is not the final word.
    assert bandit.observe_table(bandit.history()) == 0
    assert bandit.history()["status"].tolist() == ["final"] * 3 + ["provisional"]


def test_one_bad_row_refuses_the_table(make):
    bandit = make()
    bandit.decide_table({"id": ["a", "b", "c"]}, id="id")
    bandit.observe("b", 1)
    bandit.cancel("c")
    before = state(bandit)
    for id, outcome, cause in [
        ("z", 1, "'z'; this bandit has no case"),
        (None, 1, "a blank; this bandit has no case"),
        ("b", 0, "row 1.*already has the outcome 1"),
        ("c", 0, "cancelled"),
        ("a", 0, "row 0 gave the case 'a'"),
        ("b", "perhaps", "expected a number"),
    ]:
        with pytest.raises(uc.UpcurveError, match=cause):
            bandit.observe_table({"id": ["a", id], "outcome": [1, outcome]})
    assert state(bandit) == before


def test_a_date_alone_may_be_that_of_its_case(make):
    bandit = make()
    bandit.decide(id="a", at=datetime(2026, 3, 2, 14, 30))
    with pytest.raises(uc.InputError, match="before its case"):
        bandit.observe("a", 1, at=datetime(2026, 3, 1))
    bandit.observe("a", 1, at=datetime(2026, 3, 2))
    assert bandit.history().eval("outcome_at == at").all()


def test_ids_that_a_spreadsheet_has_changed_are_refused(make):
    bandit = make()
    table = {"id": [f"{number:03}" for number in range(95, 105)], "arm": ["A"] * 10}
    bandit.record_table(table | {"outcome": [None] * 10}, id="id")
    for ids in range(95, 105), [f"{n}.0" for n in range(95, 105)], ["0100", *range(200, 209)]:
        changed = table | {"id": list(map(str, ids)), "outcome": [1] * 10}
        for call in bandit.record_table, bandit.decide_table:
            with pytest.raises(uc.InputError, match=r"the bandit has the id '(095|100)'"):
                call(changed, id="id")
    assert bandit.record_table(table | {"id": range(100, 110), "outcome": [1] * 10}, id="id") == 5


def test_a_call_that_is_cut_off_says_how_far_it_got(monkeypatch):
    bandit, table = uc.Bandit(ARMS, UCB()), {"id": list("abcde"), "outcome": [1] * 5}
    bandit.decide_table(table, id="id")
    monkeypatch.setattr(observing, "ROWS_AT_ONCE", 2)
    with monkeypatch.context() as patch:
        patch.setattr(bandit._ledger, "give_way", lambda: bandit.cancel("d"))
        with pytest.raises(uc.ConflictError, match=r"cancelled.*2 outcomes are stored"):
            bandit.observe_table(table)
    assert bandit.history()["outcome"].count() == 2


def test_a_column_left_is_read_without_being_named_and_needs_an_outcome(make):
    bandit = make()
    bandit.decide_table({"id": ["a", "b"]}, id="id")
    with pytest.raises(uc.InputError, match="give the outcome of their last case too"):
        bandit.observe_table({"id": ["a", "b"], "outcome": [1, None], "left": ["", "yes"]})
    bandit.observe_table({"id": ["a", "b"], "outcome": [1, 0], "left": ["", "yes"]})
    assert bandit.history()["left"].tolist() == [False, True]


def test_a_repeat_that_differs_in_leaving_names_that_column(make):
    bandit = make()
    bandit.decide(id="a")
    with pytest.raises(uc.InputError, match=r"column 'left'.*another answer"):
        bandit.observe_table({"id": ["a", "a"], "outcome": [1, 1], "left": [True, False]})


def test_a_new_outcome_that_is_called_provisional_brings_a_warning(make):
    bandit = make()
    bandit.decide(id="a")
    with pytest.warns(UserWarning, match="counts as final whatever its status"):
        assert bandit.observe_table({"id": ["a"], "outcome": [1], "status": ["provisional"]}) == 1
