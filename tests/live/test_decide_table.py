"""A decision for each row of a table."""

import io
import warnings

import numpy as np
import pandas as pd
import pytest

import upcurve as uc
from tests.live.driving import ARMS, state
from upcurve._live.learning import snapshots
from upcurve._live.ledger import rows
from upcurve._live.tables import deciding
from upcurve.policies import UCB, Foresight, LinUCB, Thompson

MAILS = pd.DataFrame(
    {
        "mail": [f"m{row}" for row in range(12)],
        "customer": [7, "7", None, "ann"] * 3,
        "age": [20, 30.5, None] * 4,
        "town": ["Leeds", 3] * 6,
        "kind": ["easy", "easy", 2] * 4,
    },
    dtype=object,
)


@pytest.fixture(autouse=True)
def _in_several_parts(monkeypatch):
    monkeypatch.setattr(deciding, "ROWS_AT_ONCE", 5)


@pytest.mark.parametrize("grouped", [False, True])
def test_the_choices_are_those_of_single_calls(make, grouped):
    for settings in [
        {
            "policy": Foresight(),
            "features": {"age": "number", "town": "category"},
            "pool_segments": True,
        },
        {"policy": Thompson(), "case_types": ["easy", 2], "floors": uc.Floors(each=0.1)},
        {"policy": LinUCB(), "features": {"age": "number", "town": "category"}},
    ]:
        bulk, single = make(**settings), make(**settings)
        for round in "ab":
            mails = MAILS.assign(mail=round + MAILS.mail)
            mails = mails.sort_values("customer", key=lambda it: it.map(repr)) if grouped else mails
            mails = mails.reset_index(drop=True)
            kind = "kind" if "case_types" in settings else None
            made = bulk.decide_table(mails, id="mail", segment="customer", case_type=kind)
            expected = [
                single.decide(
                    id=row.mail,
                    segment=row.customer,
                    case_type=kind and row.kind,
                    context=None if kind else {"age": row.age, "town": row.town},
                )
                for row in mails.itertuples()
            ]
            assert made[["id", "arm"]].values.tolist() == [list(it[:2]) for it in expected]
            chances = np.array([it.probability for it in expected], float)
            np.testing.assert_array_equal(made.probability, chances)
            outcomes = mails.assign(arm=made.arm, outcome=(made.arm == "B").astype(int))
            for bandit in bulk, single:
                new = bandit.record_table(outcomes, id="mail", segment="customer", case_type=kind)
                assert new == 0
        ours, theirs = (
            it.history(all_segments=True).drop(columns=["at", "outcome_at"])
            for it in (bulk, single)
        )
        assert ours.equals(theirs)
        assert (ours.status == "final").all()


def test_rows_with_no_ids_get_new_ones_each_time(make):
    bandit = make()
    first, second = (bandit.decide_table(MAILS, eligible=["A", "B"]) for _ in range(2))
    assert len({*first.id, *second.id}) == 24
    assert bandit.summary().decisions.tolist() == [12, 12, 0]


def test_a_bad_row_anywhere_stops_all(make):
    bandit = make(case_types=["easy", 2])
    bandit.decide(id="m11", segment="someone else", case_type=2)
    before = state(bandit)
    for mails, cause in [
        (MAILS, "'m11' is taken by a case of another segment"),
        (MAILS.replace({"m11": "m0"}), "an earlier row has this id"),
        (MAILS.assign(kind=[2] * 11 + ["odd"]), "case types"),
        (MAILS.drop(columns="customer"), "customer"),
    ]:
        with pytest.raises(uc.UpcurveError, match=cause):
            bandit.decide_table(mails, id="mail", segment="customer", case_type="kind")
    assert state(bandit) == before


def test_a_call_that_was_cut_off_can_be_repeated(store, monkeypatch):
    def failing(number, cases, details, features):
        if "m7" in details["id"]:
            raise uc.StoreError("the disk is full")
        return of_cases(number, cases, details, features)

    of_cases, whole = rows.of_cases, uc.Bandit(ARMS, UCB(), seed=1).decide_table(MAILS, id="mail")
    monkeypatch.setattr(deciding, "_PART_SECONDS", 1e9)
    with uc.Bandit(ARMS, UCB(), store=store, seed=1) as bandit, monkeypatch.context() as patch:
        patch.setattr(rows, "of_cases", failing)
        with pytest.raises(uc.StoreError, match="first 5 rows are decided; repeat"):
            bandit.decide_table(MAILS, id="mail")
    with uc.Bandit.open(store) as bandit:
        assert len(bandit.history()) == 5
        assert bandit.decide_table(MAILS, id="mail").equals(whole)
        assert len(bandit.history()) == 12


def test_the_command_writes_the_same_choices_and_can_be_repeated(command, sqlite, tmp_path):
    table = tmp_path / "mails.csv"
    table.write_text("mail;customer\r\n=m1;Zoë\r\nm2;Zoë\r\nm3;Al\r\n", encoding="utf-8-sig")
    uc.Bandit(ARMS, UCB(), store=sqlite, seed=1).close()
    single = uc.Bandit(ARMS, UCB(), seed=1)
    arms = [single.decide(segment=name).arm for name in ("Zoë", "Zoë", "Al")]
    arguments = "decide-table", table, "--store", sqlite, "--id", "mail", "--segment", "customer"
    code, out, _ = first = command(*arguments)
    assert code == 0
    made = pd.read_csv(io.StringIO(out))
    assert (list(made["id"]), list(made["arm"])) == (["'=m1", "m2", "m3"], arms)
    assert command(*arguments) == first
    assert "overwrite" in command(*arguments, "--output", table)[2]


def test_a_missing_feature_is_warned_of_only_for_new_cases(make):
    bandit = make(policy=LinUCB(), features={"age": "number"})
    with pytest.warns(UserWarning, match="no column 'age'"):
        made = bandit.decide_table({"mail": ["a", "b"]}, id="mail")
    with warnings.catch_warnings(action="error"):
        assert bandit.record_table(made.assign(outcome=1), id="id") == 0
    with pytest.warns(UserWarning, match="no column 'age'"):
        assert bandit.record_table({"arm": ["A"], "outcome": [1]}) == 1


def test_outcomes_whose_ids_are_not_named_get_a_warning(make):
    bandit = make()
    made = bandit.decide_table({"mail": ["a", "b"]}, id="mail")
    with pytest.warns(UserWarning, match="every row is a new case"):
        assert bandit.record_table(made.assign(outcome=1)) == 2


def test_a_long_pooled_list_is_snapshotted_once_at_its_end(tmp_path, monkeypatch):
    monkeypatch.setattr(deciding, "ROWS_AT_ONCE", 400)
    monkeypatch.setattr(deciding, "_PART_SECONDS", 600)
    taken, take = [], snapshots.taken_of
    monkeypatch.setattr(
        snapshots, "taken_of", lambda it, ledger: taken.append(it.seq) or take(it, ledger)
    )
    with uc.Bandit(ARMS, pool_segments=True, store=tmp_path / "mail.db") as bandit:
        bandit.decide_table({"customer": range(2000)}, segment="customer")
    assert taken == [2000]


def test_quick_rows_do_not_let_a_run_of_new_segments_fill_one_call(monkeypatch):
    sizes, decide_all = [], deciding.decide_all
    monkeypatch.setattr(deciding, "ROWS_AT_ONCE", 1000)
    monkeypatch.setattr(deciding, "_PART_SECONDS", 600)
    monkeypatch.setattr(
        deciding,
        "decide_all",
        lambda ledger, rows: sizes.append(len(set(rows.segments))) or decide_all(ledger, rows),
    )
    uc.Bandit(ARMS, UCB()).decide_table({"who": [0] * 1500 + [*range(100)]}, segment="who")
    assert 1 < max(sizes) <= 1000 / deciding._SEGMENT_ROWS
