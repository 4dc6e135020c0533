"""A bandit's own history as the log, and a policy as the target."""

import io

import numpy as np
import pandas as pd
import pytest

import upcurve as uc
from upcurve import InputError, policies
from upcurve._tables import write_csv

pytestmark = pytest.mark.filterwarnings("ignore:The effective sample size")

MEANS = {"Buy now": 0.2, "=offer": 0.5, "sale": 0.8}
LUCK_SEED = 2


def history(policy, cases, means=MEANS, **options):
    bandit = uc.Bandit(list(means), policy, log_probabilities=True, seed=1, **options)
    for luck in np.random.default_rng(LUCK_SEED).random(cases):
        decision = bandit.decide()
        bandit.observe(decision.id, int(luck < means[decision.arm]))
    return bandit.history()


def exported(frame):
    write_csv(text := io.StringIO(), frame.columns, frame.itertuples(index=False))
    return io.StringIO(text.getvalue())


@pytest.fixture(scope="module")
def log():
    return history(policies.UCB(), 4000, floors=uc.Floors(each=0.15))


def test_a_history_and_its_export_need_no_options(log):
    result = uc.evaluate(log, "=offer")
    estimates = result.estimates.drop("logged")
    assert estimates.estimate.tolist() == pytest.approx([0.5] * 4, abs=0.06)
    assert result.warnings == ()
    pd.testing.assert_frame_equal(uc.evaluate(exported(log), "=offer").estimates, result.estimates)


def test_an_index_policy_without_floors_is_refused():
    with pytest.raises(InputError, match=r"least_probability.*Floors\(each="):
        uc.evaluate(exported(history(policies.UCB(), 50)))


def test_arms_that_differ_only_in_case_stay_apart():
    log = history(policies.UCB(), 400, {"Buy": 0, "BUY": 1}, floors=uc.Floors(each=0.5))
    with pytest.warns(UserWarning, match="kept apart"):
        values = [
            uc.evaluate(exported(log), arm).estimates.estimate.snips for arm in ("Buy", "BUY")
        ]
    assert values == [0, 1]


@pytest.mark.parametrize("floor", [0, 0.2])
def test_a_replayed_policy_earns_what_it_does_live(log, floor):
    floors = uc.Floors(each=floor)
    result = uc.evaluate(log, policies.UCB(), floors=floors)
    assert result.replayed_cases == pytest.approx(4000 * 0.15, rel=0.12)
    live = history(policies.UCB(), result.replayed_cases, floors=floors).arm.map(MEANS).mean()
    estimates = result.estimates.estimate.drop("logged")
    assert estimates.tolist() == pytest.approx([live] * 4, abs=0.06)


def test_a_replayed_policy_follows_the_direction(log):
    estimates = uc.evaluate(log, policies.UCB(), lower_is_better=True).estimates
    assert estimates.estimate.doubly_robust < 0.35


def test_each_segment_is_replayed_apart():
    arms, segments = np.random.default_rng(3).integers(2, size=(2, 2000))
    log = {"arm": arms, "site": segments, "outcome": arms == segments, "probability": [0.5] * 2000}
    assert uc.evaluate(log, policies.UCB()).estimates.estimate.replay < 0.6
    assert uc.evaluate(log, policies.UCB(), segment="site").estimates.estimate.replay > 0.95


def test_floors_find_numbered_arms_in_a_file():
    text = io.StringIO("arm,outcome,probability\n" + "0,1,.5\n1,0,.5\n" * 200)
    result = uc.evaluate(text, policies.UCB(), floors=uc.Floors(arms={1: 1}))
    assert result.estimates.estimate.replay == 0


def test_an_outcome_outside_the_policys_family_names_its_row():
    log = {"arm": ["A", "B"], "outcome": [1, 7], "probability": [0.5, 0.5]}
    with pytest.raises(InputError, match=r"row 1, column 'outcome'.*from 0 to 1"):
        uc.evaluate(log, policies.Thompson())


@pytest.mark.parametrize("target", ["sale", policies.UCB()], ids=["arm", "policy"])
def test_replay_does_not_reuse_the_draws_that_made_the_log(log, target):
    estimates = uc.evaluate(log, target, seed=LUCK_SEED).estimates.estimate
    assert estimates.replay == pytest.approx(MEANS["sale"], abs=0.08)


def test_a_policy_that_needs_contexts_is_sent_to_a_column(log):
    with pytest.raises(InputError, match=r"LinUCB needs contexts.*target_arm"):
        uc.evaluate(log, policies.LinUCB())
