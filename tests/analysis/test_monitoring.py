"""The CUSUMs, the funnel and cases to competence, against formulas worked apart from them."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import upcurve as uc
from tests.case_logs import example_fit, three_arm_fit
from upcurve._analysis.plan import funnel
from upcurve._analysis.plan.competence import inadequate_level, lc_cusum
from upcurve._analysis.plan.cusum import Noise, cusum
from upcurve._analysis.plan.monitoring import Outcomes
from upcurve._analysis.plan.wording import Wording
from upcurve._model.families import BERNOULLI, COUNTS, DURATIONS, GAUSSIAN

YES_OR_NO = Noise(BERNOULLI, np.zeros(1))


def page(scores):
    """The CUSUM's recursion, over the last axis."""
    path = [np.zeros(np.shape(scores)[:-1])]
    for score in np.transpose(scores):
        path.append(np.maximum(0, path[-1] + score))
    return np.transpose(path[1:])


def steiner(died, risk):
    return np.log(np.where(died, 2, 1) / (1 + risk))


def test_the_risk_adjusted_cusum_has_steiners_weights_and_its_stated_false_alarms():
    random = np.random.default_rng(1)
    risk = random.beta(1, 8, 150)
    died = random.random((20_000, 150)) < risk
    test = cusum(YES_OR_NO, died[0] * 1.0, BERNOULLI.link(risk), np.log(2))
    assert test.path == pytest.approx(page(steiner(died[0], risk)))
    alarms = page(steiner(died, risk)).max(axis=1) > test.limit
    assert alarms.mean() == pytest.approx(0.05, abs=0.008)


def test_the_lc_cusum_has_biau_and_porchers_weights():
    failed = np.r_[1, 1, 0, 1, np.zeros(56)]
    outcomes = Outcomes(BERNOULLI, np.zeros(60, dtype=int), failed, np.zeros(60), direction=-1)
    assert inadequate_level(outcomes, 0.2) == pytest.approx(1 / 3)
    test = lc_cusum(outcomes, 0, np.full(60, np.log(1 / 2)), 0.2)
    weights = np.log([0.8 / (2 / 3), 0.2 / (1 / 3)])
    assert test.path == pytest.approx(page(weights[failed.astype(int)]))
    assert test.signal == 4 + np.floor(test.limit / weights[0] + 1e-6) + 1
    inadequate = np.random.default_rng(1).random((20_000, 60)) < 1 / 3
    passed = page(weights[inadequate * 1]).max(axis=1) > test.limit + 1e-9
    assert passed.mean() == pytest.approx(0.05, abs=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("family", [BERNOULLI, DURATIONS])
def test_two_arms_that_set_their_own_average_get_the_stated_false_alarms(family):
    random, arm, alarms = np.random.default_rng(1), np.arange(160) % 2, []
    for _ in range(600):
        risk = random.normal(0, 0.5, 160)
        mean = family.mean(risk - 1)
        drawn = random.random(160) < mean if family is BERNOULLI else random.gamma(3, mean / 3)
        outcomes = Outcomes(family, arm, drawn * 1.0, risk, direction=-1)
        alarms += [outcomes.alarm(each).signal is not None for each in (0, 1)]
    assert np.mean(alarms) == pytest.approx(0.05, abs=0.02)


@pytest.mark.parametrize("coverage", [0.95, 0.998])
def test_the_funnels_limits_are_the_exact_ones(coverage):
    cases, tails = np.array([3.0, 40, 900]), np.array([[1 - coverage], [1 + coverage]]) / 2

    def found(family, dispersion, mean):
        noise = Noise(family, np.array([-1, 1]) * dispersion**0.5)
        return funnel.limits(noise, mean, cases, coverage)

    def interpolated(total):
        count = total.ppf(tails)
        return (count - (total.cdf(count) - tails) / total.pmf(count)).clip(0) / cases

    assert found(BERNOULLI, 1, 0.1) == pytest.approx(interpolated(stats.binom(cases, 0.1)))
    assert found(COUNTS, 1, 2) == pytest.approx(interpolated(stats.poisson(2 * cases)))
    assert found(COUNTS, 3, 2) == pytest.approx(interpolated(stats.nbinom(cases, 1 / 3)))
    assert found(GAUSSIAN, 4, 7) == pytest.approx(stats.norm(7, 2 / cases**0.5).ppf(tails))
    assert found(DURATIONS, 1, 5) == pytest.approx(stats.gamma(cases, scale=5 / cases).ppf(tails))


def test_hard_cases_raise_no_alarm_and_poor_results_do():
    random = np.random.default_rng(2)
    who = np.tile(["takes hard", "poor", "c", "d", "e", "f"], 200)
    hard = random.random(1200) < np.where(who == "takes hard", 0.9, 0.2)
    minutes = random.normal(50 + 30 * hard + 4 * (who == "poor"), 5)
    log = {"who": who, "hard": hard, "minutes": minutes}
    fit = uc.fit(log, arm="who", outcome="minutes", adjust_for="hard", lower_is_better=True)
    alarms = fit.plan().alarms
    assert fit.arms["observed"].idxmax() == "takes hard"
    assert alarms.index[alarms["funnel"] == "worse"].tolist() == ["poor"]
    assert alarms.loc["poor", "alarm_at"] < 60
    assert np.isnan(alarms.loc["takes hard", "alarm_at"])


def test_cases_to_competence_follow_the_true_curves():
    found = three_arm_fit().plan(target=56).competence
    # quick: 60 − 20·½^(n/5) is 56 at 11.6. late: 100 − 80·½^(n/120) is 56 at 103.5.
    assert found["cases_to_target"].tolist() == pytest.approx([104, 12, 0], rel=0.1)
    assert found["cases_to_go"].tolist() == [found["cases_to_target"]["late"] - 100, 0, 0]
    higher = three_arm_fit().plan(target=65).competence
    assert higher["cases_to_target"]["quick"] == np.inf
    assert higher["p_competent"].tolist() == pytest.approx([0, 0, 1], abs=0.01)
    assert higher["signal_at"].notna().tolist() == [False, False, True]
    assert three_arm_fit().plan().competence is None


def test_a_rates_target_is_a_share():
    with pytest.raises(uc.InputError, match="rate between 0 and 1"):
        example_fit().plan(target=80)


def test_someone_who_has_got_worse_did_once_reach_the_target():
    case = np.tile(np.arange(120), 3)
    who = np.repeat(["fell", "b", "c"], 120)
    minutes = 40 + 30 * 0.5 ** (case / 10) + 25 * ((who == "fell") & (case >= 90))
    minutes += np.random.default_rng(1).normal(0, 2, 360)
    log = pd.DataFrame({"who": who, "case": case, "minutes": minutes}).sort_values("case")
    plan = uc.fit(log, arm="who", outcome="minutes", lower_is_better=True).plan(target=47.5)
    fell = plan.competence.loc["fell"]
    assert (fell["p_competent"] < 0.05, fell["p_reached"] > 0.95) == (True, True)
    assert fell["cases_to_target"] == pytest.approx(20, abs=2)
    assert "has raised an alarm for fell" in " ".join(Wording(plan._proposal).warnings())
