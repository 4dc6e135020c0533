import itertools

import numpy as np
import pytest

from upcurve._analysis.plan import allocation
from upcurve._analysis.plan.allocation import best_splits
from upcurve._analysis.plan.ties import shared_equally, tiers, whole_cases


def problem(seed, rising):
    """Totals for 0 to 8 cases, and the best that any split earns in each of four draws."""
    random = np.random.default_rng(seed)
    arms = random.integers(1, 6)
    least = random.integers(0, 3, arms)
    most = least + random.integers(0, 7, arms)
    cases = int(random.integers(least.sum(), most.sum() + 1))
    worth = random.normal(size=(4, arms, 8))
    totals = np.pad((np.sort(worth) if rising else worth).cumsum(axis=2), ((0, 0), (0, 0), (1, 0)))
    every = [e for e in itertools.product(*map(range, least, most + 1)) if sum(e) == cases]
    best = totals[:, range(arms), np.array(every)].sum(axis=2).max(axis=1)
    grid = np.linspace(least, most, 7, axis=1).round().astype(int)
    return grid, totals, cases, best


def solve(grid, totals, cases):
    splits, gaps = best_splits(grid, np.take_along_axis(totals, grid[None], axis=2), cases)
    assert (splits.sum(axis=1) == cases).all()
    assert ((grid[:, 0] <= splits) & (splits <= grid[:, -1])).all()
    return np.take_along_axis(totals, splits[..., None], axis=2).sum(axis=(1, 2)), gaps


@pytest.mark.parametrize("rising", [True, False])
def test_the_split_is_the_best_of_all_splits(rising):
    for seed in range(100):
        *given, best = problem(seed, rising)
        earned, gaps = solve(*given)
        assert earned == pytest.approx(best)
        assert not gaps.any()


def test_a_search_that_is_cut_short_states_a_true_gap(monkeypatch):
    monkeypatch.setattr(allocation, "_MOST_STEPS", 0)
    short = 0
    for seed in range(100):
        *given, best = problem(seed, rising=False)
        earned, gaps = solve(*given)
        assert (best - earned <= gaps + 1e-9).all()
        short += (best - earned > 1e-6).sum()
    assert short > 20


def two_arms(lead, errors=(0.5**0.5, 0.5**0.5), shared=0):
    """The first arm's share, where its lead is this many standard errors."""
    random = np.random.default_rng(1)
    values = random.normal([lead, 0], errors, (4000, 2)) + random.normal(0, shared, (4000, 1))
    best = 100 * np.eye(2, dtype=int)[values.argmax(axis=1)]
    return shared_equally(best, tiers(values), np.zeros(2), np.full(2, 100))[:, 0].mean()


def test_cases_move_with_the_evidence():
    # Φ(z − m) + ½[Φ(z + m) − Φ(z − m)], for a lead z and a margin m = 3(1 − z/2.5).
    assert [two_arms(lead) for lead in (0, 1, 2, 4)] == pytest.approx([50, 60.5, 95.7, 100], abs=1)
    assert two_arms(2, shared=3) == pytest.approx(95.7, abs=3)


def test_an_arm_that_is_little_known_gets_cases_by_its_chance():
    assert two_arms(-1, errors=(1, 0.01)) == pytest.approx(15.9, abs=1)


def test_a_tier_shares_equally_within_limits():
    splits, tier = np.array([[90, 0, 0, 10]]), np.array([[0, 0, 0, 1]])
    shared = shared_equally(splits, tier, np.array([0, 0, 45, 0]), np.array([90, 10, 90, 90]))
    assert shared[0] == pytest.approx([35, 10, 45, 10])
    assert whole_cases(np.array([3.4, 3.35, 3.25, 0]), 10).tolist() == [4, 3, 3, 0]
