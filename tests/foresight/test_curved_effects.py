"""Effects that no straight line follows, many labels, and vectors. All data are synthetic."""

import numpy as np
import pytest
from scipy.special import expit

import upcurve as uc
from upcurve._model import label_effects
from upcurve._model.label_effects import LabelEffects


def played(features, contexts, means, seed=1):
    """The bandit, and the mean of each case's arm."""
    bandit = uc.Bandit(range(means.shape[1]), features=features, horizon=len(means), seed=1)
    got = []
    lucks = np.random.default_rng(seed).random(len(means))
    for context, row, luck in zip(contexts, means, lucks, strict=True):
        decision = bandit.decide(context=context)
        bandit.observe(decision.id, int(luck < row[decision.arm]))
        got.append(row[decision.arm])
    return bandit, np.array(got)


def right_later(got, means):
    return (got == means.max(axis=1))[len(got) // 2 :].mean()


def one_suits(best, arms=2):
    return np.where(best[:, None] == np.arange(arms), 0.7, 0.3)


def terms_of(bandit):
    return bandit._ledger.learners.in_hand.run.state.fitted.terms.tolist()


def test_the_best_arm_follows_the_hour():
    rng = np.random.default_rng(1)
    hours, noise = rng.integers(24, size=4000), rng.normal(size=4000)
    means = one_suits((hours >= 9) & (hours < 17))
    contexts = [{"hour": int(hour), "noise": it} for hour, it in zip(hours, noise, strict=True)]
    bandit, got = played({"hour": "number", "noise": "number"}, contexts, means)
    assert right_later(got, means) > 0.95
    # Each arm now gets only the hours that suit it, and the beliefs still know the others.
    noon = bandit.beliefs(context={"hour": 12, "noise": 0})
    assert noon["current_low"][0] < 0.3 < noon["current_high"][0] < noon["current_low"][1] < 0.7


@pytest.mark.parametrize("kind", ["category", "number"])
def test_the_best_arm_follows_a_pair_of_features(kind):
    values = np.random.default_rng(2).choice([-2, -1, 1, 2], (5000, 3))
    means = one_suits(values[:, 0] * values[:, 1] > 0)
    contexts = [dict(zip("abc", row, strict=True)) for row in values.tolist()]
    assert right_later(played(dict.fromkeys("abc", kind), contexts, means)[1], means) > 0.97


def test_the_best_arm_follows_a_ring():
    points = np.random.default_rng(3).normal(size=(5000, 2))
    means = one_suits(np.abs(np.hypot(*points.T) - 1.2) < 0.45)
    contexts = [{"x": x, "y": y} for x, y in points]
    assert right_later(played(dict.fromkeys("xy", "number"), contexts, means)[1], means) > 0.9


def test_straight_effects_take_no_curved_term():
    found = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        values = rng.normal(size=(3000, 4))
        contexts = [dict(zip("abcd", row, strict=True)) for row in values.tolist()]
        means = expit(values @ rng.normal(0, 0.4, (4, 3)))
        found += terms_of(played(dict.fromkeys("abcd", "number"), contexts, means)[0])
    assert len(found) <= 1


def test_an_effect_in_one_band_of_age_is_within_its_interval():
    rng = np.random.default_rng(4)
    ages, arms = rng.uniform(18, 80, 8000), rng.integers(2, size=8000)
    rates = np.where((ages >= 35) & (ages < 50) & (arms == 1), 0.3, 0.1)
    bandit = uc.Bandit([0, 1], features={"age": "number"})
    bandit.record_table({"arm": arms, "age": ages, "outcome": rng.binomial(1, rates)})
    for age, truth in (42, [0.1, 0.3]), (68, [0.1, 0.1]):
        found = bandit.beliefs(context={"age": age})
        assert ((found["current_low"] < truth) & (truth < found["current_high"])).all()
        assert (found["current_high"] - found["current_low"]).max() < 0.14


def test_every_one_of_many_shops_gets_its_own_arm():
    rng = np.random.default_rng(5)
    shops, best = rng.integers(100, size=10_000), rng.integers(2, size=100)
    means = one_suits(best[shops])
    bandit, got = played({"shop": "category"}, [{"shop": f"s{it}"} for it in shops], means)
    for part in shops < 64, shops >= 64:
        assert right_later(got[part], means[part]) > 0.95
    known, new = (bandit.beliefs(context={"shop": name}) for name in ("s99", "never seen"))
    assert known["current"].idxmax() == best[99]
    assert (new["current_high"] - new["current_low"]).min() > 0.35


def test_the_effects_of_labels_solve_the_mixed_model():
    rng = np.random.default_rng(6)
    label, arm = rng.integers(7, size=200), rng.integers(3, size=200)
    outcomes, weights = rng.normal(size=200) + np.sin(label * (1 + arm)), rng.uniform(1, 2, 200)
    table, links, levels = LabelEffects(label * 10.0, arm, 3, 1.0), np.zeros(200), np.zeros(3)
    for _ in range(300):
        moves, rises = table.step(weights, weights * (outcomes - links), False)
        links, levels = links + moves + rises[arm], levels + rises
    design = np.hstack([np.eye(3)[arm], np.eye(7)[label], np.eye(21)[3 * label + arm]])
    ridges = np.repeat([0, *(1 / table.variances)], [3, 7, 21])
    solved = np.linalg.solve(
        design.T * weights @ design + np.diag(ridges), weights * outcomes @ design
    )
    assert np.r_[levels, table.shared[0], table.own[0]] == pytest.approx(solved, abs=1e-6)


def test_past_the_limit_the_rarest_labels_share_a_level(monkeypatch):
    monkeypatch.setattr(label_effects, "MAX_TABLE_LABELS", 3)
    keys = np.array([1, 2, 3, 4, 5, 5, 6, 6, 7, 7, 7], float)
    assert LabelEffects(keys, np.zeros(11, int), 1, 1.0).keys.tolist() == [-1, 5, 6, 7]


def lost_by_ridge(rows, means):
    rows = np.column_stack([np.ones(len(rows)), 2 * rows])
    inverses = np.array([np.eye(rows.shape[1]) / 8] * means.shape[1])
    sums, lost = np.zeros(inverses.shape[:2]), 0.0
    for x, rates, luck in zip(rows, means, np.random.default_rng(1).random(len(rows)), strict=True):
        pulls = inverses @ x
        arm = np.argmax((pulls * sums).sum(axis=1) + 0.3 * np.sqrt(pulls @ x))
        inverses[arm] -= np.outer(pulls[arm], pulls[arm]) / (1 + pulls[arm] @ x)
        sums[arm] += x * ((luck < rates[arm]) - 0.3)
        lost += rates.max() - rates[arm]
    return lost


@pytest.mark.slow
@pytest.mark.parametrize(("length", "is_vector"), [(128, False), (384, True), (1500, True)])
def test_an_embedding_does_as_well_as_a_ridge_rule(length, is_vector):
    names, ours, theirs = [f"x{place}" for place in range(length)], 0, 0
    features = {"text": "vector"} if is_vector else dict.fromkeys(names, "number")
    for rng in map(np.random.default_rng, range(5)):
        hidden = rng.normal(size=(2000, 12))
        means = expit(-1 + hidden @ rng.normal(0, 0.35, (12, 4)))
        rows = hidden @ rng.normal(0, 0.3, (12, length)) + rng.normal(0, 0.5, (2000, length))
        rows /= np.linalg.norm(rows, axis=1, keepdims=True)
        cases = [{"text": it} if is_vector else dict(zip(names, it, strict=True)) for it in rows]
        ours += (means.max(axis=1) - played(features, cases, means)[1]).sum()
        # The rule would take too long on all the numbers of the longest.
        theirs += lost_by_ridge(rows[:, :384] * np.sqrt(max(length / 384, 1)), means)
    # A folded vector only ties with the rule, and five runs differ by a tenth through luck.
    assert ours < theirs * (1.2 if length > 512 else 1)


def test_the_best_arm_gets_the_place_that_is_seen_most():
    rates, seen, rng = np.array([0.6, 0.2, 0.1, 0.1]), [0.15, 1.0], np.random.default_rng(8)
    bandit, worth = uc.Bandit(range(4), seed=1), []
    for page in range(1500):
        slate = bandit.slate(2, id=f"p{page}")
        chances = rates[[it.arm for it in slate]] * seen
        for decision, chance in zip(slate, chances, strict=True):
            bandit.observe(decision.id, int(rng.random() < chance))
        worth.append(chances.sum())
    assert np.mean(worth[750:]) > 0.61
    assert [it.id for it in slate] == ["p1499:1", "p1499:2"]
    assert bandit.slate(2, id="p1499") == slate
    assert bandit.explain("p1499:1")["eligible"].tolist() == [False, True, True, True]
    assert bandit.copy().slate(2) == bandit.slate(2)
