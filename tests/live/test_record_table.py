"""Starting from a table of past cases."""

import io
from datetime import timedelta

import pandas as pd
import pytest

from tests.live.driving import play, state
from upcurve import ConflictError, InputError
from upcurve.policies import LinUCB, Thompson

pytestmark = pytest.mark.usefixtures("seeded_ids")


def test_a_table_equals_its_rows_recorded_in_order(make):
    bandit, by_hand = make(policy=Thompson()), make(policy=Thompson())
    text = "\ufeffwho;day;ok\r\nb ;14.01.2024;no\r\nA;13.01.2024;yes\r\nB;15.01.2024;yes\r\n"
    file = io.BytesIO(text.encode())
    assert bandit.record_table(file, arm="who", outcome="ok", order="day", at="day") == 3
    for arm, outcome in ("A", 1), ("B", 0), ("B", 1):
        by_hand.record(arm, outcome)
    assert bandit.history()["at"].dt.day.tolist() == [13, 14, 15]
    assert bandit.summary().equals(by_hand.summary())
    assert play(bandit, 5) == play(by_hand, 5)


def test_with_ids_a_table_adds_only_what_is_new(make):
    bandit = make()
    first = {"case": ["007", "7"], "arm": ["A", "B"], "outcome": [1, None]}
    later = {"case": ["007", "7", "8"], "arm": ["A", "B", "B"], "outcome": [1, 1, None]}
    assert [bandit.record_table(table, id="case") for table in (first, first, later)] == [2, 0, 1]
    assert bandit.history().status.tolist() == ["final", "final", "pending"]
    assert bandit.expire(timedelta(0), 0) == 1
    assert bandit.summary()["mean"].tolist()[:2] == [1, 0.5]


def test_one_bad_row_refuses_the_whole_table(make):
    bandit = make(policy=Thompson())
    bandit.decide(id="open", eligible=["A"])
    bandit.record("B", 1, id="done")
    before = state(bandit)
    for row, error, cause in [
        ("x,Z,1", InputError, r"row 4.*'Z'"),
        ("x,A,2", InputError, r"row 4.*from 0 to 1"),
        ("new,A,1", InputError, r"row 4.*earlier row has this id"),
        (",A,1", InputError, r"row 4.*needs an id"),
        ("done,B,0", ConflictError, "'done' already has"),
        ("done,A,1", ConflictError, "another arm"),
    ]:
        table = io.StringIO(f"id,arm,outcome\nopen,A,1\nnew,C,1\n{row}\n")
        with pytest.raises(error, match=cause):
            bandit.record_table(table, id="id")
        assert state(bandit) == before


@pytest.mark.filterwarnings("ignore:.*kept apart")
def test_a_history_reads_back_as_it_is(make):
    source, copy = (make([0, "0", "007"], case_types=["x", 2]) for _ in range(2))
    for segment in None, 7, "7", "007":
        play(source, 2, segment=segment, case_type=2)
    source.cancel(source.decide(case_type="x").id)
    source.observe(source.decide(case_type="x").id, 0.5, provisional=True)
    source.decide(case_type="x")
    history = source.history(all_segments=True)
    assert copy.record_table(history) == 11
    kept = ["id", "at", "segment", "arm", "outcome", "status", "experience", "case_type"]
    pd.testing.assert_frame_equal(copy.history(all_segments=True)[kept], history[kept])


def test_features_come_from_columns(make):
    bandit = make(["A", "B"], LinUCB(standardise=False))
    table = {"arm": ["A", "B"], "outcome": [4, -2], "x": [1, 0], "y": [0, 1]}
    bandit.record_table(table, context=["x", "y"])
    assert bandit.predict([[2, 0], [0, 1]])["mean"].tolist() == pytest.approx([4, -1])


def test_outcomes_for_known_ids_need_no_segment(make):
    bandit = make()
    made = bandit.decide(id="m", segment="ann")
    bandit.record_table({"id": ["m"], "arm": [made.arm], "outcome": [1]}, id="id")
    assert bandit.history(segment="ann")["outcome"].tolist() == [1]
    assert bandit.history(all_segments=False).empty
