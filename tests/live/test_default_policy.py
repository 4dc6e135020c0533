"""Foresight in a store, with a prior from `fit`."""

import subprocess
import sys

import numpy as np
import pytest

import upcurve as uc
from tests.live.driving import ARMS, RATES, arms_of, play_at_once, sql
from upcurve import InputError

pytestmark = [pytest.mark.xdist_group("Foresight"), pytest.mark.usefixtures("seeded_ids")]


@pytest.fixture(scope="module")
def fit():
    arms = ARMS * 100
    outcomes = np.random.default_rng(1).random(300) < [RATES[arm] for arm in arms]
    return uc.fit({"arm": arms, "outcome": outcomes}, arm="arm", outcome="outcome")


def test_a_prior_starts_every_segment_and_is_stored(fit, store):
    with uc.Bandit(ARMS, prior=fit, store=store, seed=1) as bandit:
        assert bandit.decide(segment=0).arm == "C"
    with uc.Bandit.open(store, cache_bytes=0) as bandit:
        assert bandit.summary(segment=1).experience.tolist() == [0, 0, 0]
        assert {bandit.decide(segment=customer).arm for customer in range(1, 10)} == {"C"}
    with uc.Bandit(ARMS, prior=fit, store=store) as bandit:
        # A customer's own outcomes can still overrule it.
        own = {"arm": ARMS * 100, "outcome": [0, 1, 0] * 100, "customer": [0] * 300}
        bandit.record_table(own, segment="customer")
        assert arms_of(bandit.decide(segment=customer) for customer in (0, 10)) == ["B", "C"]
    unprimed = uc.Bandit(ARMS, seed=1)
    assert {unprimed.decide(segment=customer).arm for customer in range(20)} == set(ARMS)


def test_a_prior_must_agree_with_the_bandit(fit):
    with pytest.raises(InputError, match="fitted with lower_is_better=False"):
        uc.Bandit(ARMS, prior=fit, lower_is_better=True)
    with pytest.raises(InputError, match="'A'"):
        uc.Bandit(["x", "y"], prior=fit)


def test_another_process_continues_from_the_snapshot(sqlite):
    expected = play_at_once(uc.Bandit(ARMS, seed=1), 620)
    with uc.Bandit(ARMS, seed=1, store=sqlite) as bandit:
        assert play_at_once(bandit, 600) == expected[:600]
    snapshot = sql(sqlite, "SELECT seq, state FROM upcurve_snapshots")
    program = """if True:
        import sys, upcurve
        from tests.live.driving import arms_of, play_at_once
        print(*arms_of(play_at_once(upcurve.Bandit.open(sys.argv[1]), 20)))
    """
    root = __file__.rpartition("tests")[0]
    printed = subprocess.check_output([sys.executable, "-c", program, sqlite], cwd=root, text=True)
    assert printed.split() == arms_of(expected[600:])
    assert len(snapshot) == 1
    assert sql(sqlite, "SELECT seq, state FROM upcurve_snapshots") == snapshot
