"""Prior curves, the case mix, and what is refused."""

import math

import numpy as np
import pytest

import upcurve as uc
from tests.foresight.driving import belief, evenly, favourite, fed
from upcurve import curves
from upcurve._model.late.provisional import chances_of_a_one
from upcurve.policies import Foresight, Policy

RISK = {"risk": {"points": [0, 10], "effects": [0, -2], "blank": -1}}
WARD = {"ward": {"levels": {"Day case": 0, "Acute": -2}}}


def test_a_prior_curve_counts_like_the_cases_that_it_stands_for():
    prior = [{"arm": "a", "experience": [0], "mean": [0.75], "cases": [32]}]
    arms = [uc.Arm("a", curves.Flat())]
    from_prior = belief(uc.Bandit(arms, Foresight(prior=prior)), "a")
    from_cases = belief(fed({"a": evenly(0.75, 32)}, arms=arms), "a")
    assert from_prior.weight @ from_prior.plateau == pytest.approx(
        from_cases.weight @ from_cases.plateau, abs=0.002
    )


@pytest.mark.parametrize(("horizon", "best"), [(8, "steady"), (2000, "learner")])
def test_prior_curves_are_followed_from_the_first_case(horizon, best):
    points = {"experience": [0, 5, 20, 80, 300], "cases": [200] * 5}
    prior = [
        {"arm": "steady", "mean": [0.6] * 5, **points},
        {"arm": "learner", "mean": [0.2, 0.35, 0.65, 0.88, 0.9], **points},
    ]
    assert (
        favourite(uc.Bandit(["steady", "learner"], Foresight(prior=prior), horizon=horizon)) == best
    )


@pytest.mark.parametrize(
    ("case_mix", "hard", "easy"),
    [
        (RISK, {"risk": 10}, {"risk": 0}),
        (RISK, {"risk": 99}, {"risk": 0}),
        (WARD, {"ward": " acute"}, None),
    ],
)
def test_hard_cases_are_not_held_against_an_arm(case_mix, hard, easy):
    arms = [uc.Arm(name, curves.Flat()) for name in ("hard", "easy")]
    bandit = uc.Bandit(arms, Foresight(case_mix=case_mix), horizon=600)
    # On easy cases the arms' odds are 9 and 4, and on hard ones e² times less.
    for name, odds, mostly_hard in ("hard", 9, True), ("easy", 4, False):
        on_hard, on_easy = (
            iter(evenly(odds / (odds + math.e**2), 400)),
            iter(evenly(odds / (odds + 1), 400)),
        )
        for case in range(400):
            is_hard = mostly_hard == (case % 5 > 0)
            bandit.record(
                name, next(on_hard if is_hard else on_easy), context=hard if is_hard else easy
            )
    assert bandit.summary()["mean"].idxmax() == "easy"
    found = belief(bandit, "hard")
    assert found.weight @ found.plateau == pytest.approx(0.9, abs=0.015)
    assert favourite(bandit, context=easy) == "hard"
    estimates = bandit.explain(bandit.decide(context=hard).id)["estimate"]
    assert estimates.tolist() == pytest.approx([9 / (9 + math.e**2), 4 / (4 + math.e**2)], abs=0.02)


@pytest.mark.parametrize(
    ("family", "harder"), [("gaussian", lambda y: y - 1), ("exponential", lambda y: y / math.e)]
)
def test_a_continuous_outcome_is_taken_back_to_the_usual_case(family, harder):
    plain, mixed = (uc.Bandit(["a"], Foresight(family, case_mix=RISK)) for _ in range(2))
    for value in np.random.default_rng(1).gamma(5, size=32):
        plain.record("a", value, context={"risk": 0})
        mixed.record("a", harder(value), context={"risk": 5})
    assert belief(mixed, "a").index == pytest.approx(belief(plain, "a").index, rel=1e-4)


def test_the_description_round_trips():
    prior = [{"arm": 7, "experience": [0], "mean": [3], "cases": [2], "sd": 1}]
    policy = Foresight("gaussian", prior=prior, case_mix=RISK | WARD)
    assert Policy.from_dict(policy.to_dict()) == policy


ONE = {"arm": "a", "experience": [0], "mean": [0.5], "cases": [1]}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"accuracy": 1.5}, "accuracy"),
        ({"family": "gaussian", "accuracy": 0.8}, "accuracy is for binary"),
        ({"prior": [ONE, ONE]}, "prior arm"),
        ({"prior": [ONE | {"mean": [2]}]}, "from 0 to 1"),
        ({"prior": [ONE | {"cases": [1, 2]}]}, "differ in length"),
        ({"case_mix": {"risk": {"points": [2, 1], "effects": [0, 1]}}}, "must rise"),
        ({"case_mix": {"risk": {}}}, "points and effects"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(uc.InputError, match=message):
        Foresight(**settings)


@pytest.mark.parametrize(
    ("case_mix", "context", "message"),
    [
        (None, {"risk": 1}, "without named features"),
        (RISK, {"age": 1}, "risk"),
        (RISK, {"risk": "high"}, "must be a finite number"),
        (RISK, {"risk": math.inf}, "must be a finite number"),
    ],
)
def test_a_bad_context_is_refused(case_mix, context, message):
    with pytest.raises(uc.InputError, match=message):
        uc.Bandit(["a"], Foresight(case_mix=case_mix)).decide(context=context)


def test_a_curve_outside_the_family_is_refused():
    with pytest.raises(uc.InputError, match="plateau of arm 'a' is 40"):
        uc.Bandit([uc.Arm("a", curves.Flat(40))])


@pytest.mark.parametrize("lower_is_better", [False, True])
def test_bad_outcomes_overrule_a_flat_prior_instead_of_passing_for_a_slow_start(lower_is_better):
    def turned(rate):
        return 1 - rate if lower_is_better else rate

    points = {"experience": [0, 10, 100, 400, 1600], "cases": [30] * 5}
    prior = [{"arm": "a", "mean": [turned(0.8)] * 5, **points}]
    prior += [{"arm": "b", "mean": [turned(0.6)] * 5, **points}]
    own = {"a": turned(np.zeros(96)), "b": turned(evenly(0.6, 96))}
    bandit = fed(own, Foresight(prior=prior), horizon=5000, lower_is_better=lower_is_better)
    assert favourite(bandit) == "b"
    # The prior's 150 cases at 0.8 and the arm's own 96 at 0.
    found = belief(bandit, "a")
    assert found.weight @ found.start == pytest.approx(120 / 246, abs=0.01)


@pytest.mark.parametrize(
    ("pairs", "ones_if"),
    [
        ({(1, 1): 46, (0, 1): 16, (0, 0): 42, (1, 0): 24}, [24 / 68, 48 / 64]),
        ({(0, 1): 128}, [0, 2 / 130]),  # "No click yet" says nothing, if clicks start with it too.
        ({(0.7, 1): 64, (0.7, 0): 64}, [0, 1]),
    ],
)
def test_the_accuracy_of_provisional_values_is_learned_from_what_replaces_them(pairs, ones_if):
    early, finals = np.repeat(list(pairs), list(pairs.values()), axis=0).T.astype(float)
    assert chances_of_a_one(early, finals, None).tolist() == pytest.approx(ones_if)


@pytest.mark.parametrize("accuracy", [None, 0.6])
def test_a_provisional_probability_counts_as_it_stands(accuracy):
    bandit = uc.Bandit([uc.Arm("a", curves.Flat())], Foresight(accuracy=accuracy))
    for _ in range(256):
        bandit.record("a", 0.7, provisional=True)
    found = belief(bandit, "a")
    assert found.weight @ found.plateau == pytest.approx(0.7, abs=0.004)
