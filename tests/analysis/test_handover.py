import numpy as np
import pandas as pd
import pytest

import upcurve as uc
from tests.case_logs import EXAMPLE, example_fit, three_arm_fit, three_arms, true_mean
from upcurve import policies

pytestmark = pytest.mark.filterwarnings("error")


def test_the_bandit_holds_the_log_with_its_prior_experience_and_pending_cases():
    fit, log = example_fit(), pd.read_csv(EXAMPLE)
    bandit = fit.bandit(seed=1)
    summary, history = bandit.summary(), bandit.history().set_index("id")
    assert summary["experience"].tolist() == fit.arms["experience"].tolist()
    assert summary["pending"].tolist() == fit.arms["pending"].tolist()
    assert summary["mean"].to_numpy() == pytest.approx(fit.arms["observed"])
    assert history.loc[[f"row-{n + 2}" for n in log.index], "arm"].tolist() == log["team"].tolist()
    bandit.observe(f"row-{log.index[log['success'].isna()][0] + 2}", 1)
    assert bandit.summary()["pending"].sum() == fit.arms["pending"].sum() - 1


@pytest.mark.parametrize(("horizon", "best"), [(10, "steady"), (2000, "late")])
def test_the_horizon_counts_the_cases_to_come_as_in_a_plan(horizon, best):
    fit = three_arm_fit()
    assert fit.plan(10, horizon=horizon, cap=None).arms["next_cases"].idxmax() == best
    assert fit.bandit(horizon=horizon, seed=1).decide().arm == best


@pytest.mark.parametrize("family", ["bernoulli", "gaussian", "exponential", "poisson"])
@pytest.mark.slow
def test_the_better_arm_is_chosen_though_it_takes_the_hard_cases(family):
    random = np.random.default_rng(1)
    better = np.arange(3000) % 2
    urgent = random.random(3000) < 0.2 + 0.6 * better
    age, ward = random.uniform(0, 1, 3000), random.choice([7, 8], 3000)
    link = 1.5 * urgent + 0.5 * age + 0.3 * (ward == 8) - 0.5 * better - 1
    outcome = {
        "bernoulli": lambda: random.binomial(1, 1 / (1 + np.exp(-link))),
        "gaussian": lambda: 100 * random.normal(link),
        "exponential": lambda: 100 * random.exponential(np.exp(link)),
        "poisson": lambda: random.poisson(np.exp(link)),
    }[family]()
    log = {"who": better, "y": outcome, "id": np.where(urgent, "Yes", "No"), "age": age}
    log["ward"] = pd.Categorical(ward)
    fit = uc.fit(
        log, arm="who", outcome="y", adjust_for=["id", "age", "ward"], lower_is_better=True
    )
    bandit, case = fit.bandit(horizon=100, seed=1), {"id": "Yes", "age": 0.9, "ward": 8}
    assert bandit.policy.family == family
    assert bandit.summary()["mean"].idxmin() == 0
    assert bandit.decide(context=case).arm == bandit.decide().arm == 1

    # The bandit sees the same difference between two cases as the fit does for the average arm.
    easy = {"id": False, "age": 0.1, "ward": 7}
    features = bandit._ledger.roster.features
    offsets = [features.row(features.checked(c))[-1] for c in (case, easy)]
    means = [[fit.predict(arm, 1500, c)["mean"].item() for c in (case, easy)] for arm in (0, 1)]
    links = fit._findings.log.family.link(np.array(means)).mean(axis=0)
    assert np.diff(offsets) == pytest.approx(np.diff(links), rel=0.02)
    assert -np.diff(offsets) == pytest.approx(220 if family == "gaussian" else 2.2, rel=0.2)


def test_a_stored_bandit_gets_the_log_once_and_reopens(tmp_path):
    store = tmp_path / "cases.db"
    with example_fit().bandit(store=store, horizon=500, seed=1) as bandit:
        first = bandit.decide(context={"risk": 3})
    with example_fit().bandit(store=store, horizon=500) as again:
        assert len(again.history()) == 1001
    in_memory = example_fit().bandit(horizon=500, seed=1)
    assert in_memory.decide(context={"risk": 3}).arm == first.arm
    with uc.Bandit.open(store) as reopened:
        assert reopened.policy == in_memory.policy
        assert reopened.decide().arm == in_memory.decide().arm


@pytest.mark.usefixtures("rough_fits")
def test_cases_are_credited_at_their_stated_experience_in_any_row_order():
    log = three_arms(20).assign(day=lambda log: log["day"] + 5).sample(frac=1, random_state=1)
    log.index = [0, 1] * 30  # As after pd.concat.
    bandit = uc.fit(log, arm="who", outcome="score", experience="day").bandit()
    history = bandit.history().set_index("id").loc[[f"row-{n}" for n in range(60)]]
    assert history["experience"].tolist() == log["day"].tolist()
    assert history["outcome"].tolist() == log["score"].tolist()
    with pytest.warns(UserWarning, match="'day' does not grow by 1 a case"):
        uc.fit(log.query("day % 2 == 0"), arm="who", outcome="score", experience="day").bandit()


@pytest.mark.parametrize(("horizon", "best"), [(20, "steady"), (20_000, "late")])
def test_every_segment_starts_from_the_fitted_curves_at_experience_0(horizon, best):
    bandit = uc.Bandit(["quick", "steady", "late"], prior=three_arm_fit(), horizon=horizon, seed=1)
    assert bandit.summary()[["decisions", "experience"]].to_numpy().sum() == 0
    assert {bandit.decide(segment=number).arm for number in range(10)} == {best}
    for curve in bandit.policy.prior:
        seen = [each for each in curve.experience if each < 100]
        assert curve.mean[: len(seen)] == pytest.approx(true_mean(curve.arm, seen), abs=3)
        assert curve.sd == pytest.approx(2, rel=0.2)


def test_a_segment_outgrows_the_prior_from_a_long_log():
    random, who = np.random.default_rng(1), np.arange(40_000) % 2
    lost = random.random(40_000) < 0.4 + 0.2 * who
    fit = uc.fit({"who": who, "lost": lost}, arm="who", outcome="lost", lower_is_better=True)
    bandit, chosen = uc.Bandit([0, 1], prior=fit, horizon=1000, seed=1), []
    for _ in range(1000):
        decision = bandit.decide(segment="unusual")
        bandit.observe(decision.id, random.random() < (0.9, 0.2)[decision.arm])
        chosen.append(decision.arm)
    assert chosen[0] == 0
    assert chosen[-100:] == [1] * 100
    assert bandit.decide(segment="usual").arm == 0


def test_a_prior_keeps_the_policys_settings_and_survives_a_store(tmp_path):
    arms, policy = ["Team A", "Team D", "New"], policies.Foresight(accuracy=0.8)
    with uc.Bandit(arms, policy, prior=example_fit(), store=tmp_path / "a.db") as bandit:
        bandit.observe(bandit.decide(context={"risk": 2}).id, 1)
    with uc.Bandit.open(tmp_path / "a.db") as reopened:
        assert reopened.policy == bandit.policy
        assert (reopened.policy.accuracy, list(reopened.policy.case_mix)) == (0.8, ["risk"])


def test_a_prior_finds_its_arms_as_a_table_would():
    policy = uc.Bandit(["team a", "Team B"], prior=example_fit()).policy
    assert [curve.arm for curve in policy.prior][:3] == ["team a", "Team B", "Team C"]
    with pytest.raises(uc.InputError, match="none of those is an arm"):
        uc.Bandit(["A", "B"], prior=example_fit())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"policy": policies.Thompson()}, "Only Foresight adjusts for case mix"),
        ({"policy": policies.Foresight(family="poisson")}, "fitted as 'bernoulli'"),
        ({"lower_is_better": True}, "must agree"),
        ({"arms": ["a"]}, "takes no arms"),
        ({"horizon": 0}, "horizon"),
        ({"horizon": "long"}, "horizon"),
    ],
)
def test_bad_settings_are_refused_before_a_store_is_made(settings, message, tmp_path):
    with pytest.raises(uc.InputError, match=message):
        example_fit().bandit(store=tmp_path / "a.db", **settings)
    assert not list(tmp_path.iterdir())


def test_a_log_without_case_mix_can_go_to_another_policy():
    policy = policies.Thompson(family="gaussian")
    bandit = three_arm_fit().bandit(policy, seed=1)
    assert (bandit.policy, bandit.decide().arm) == (policy, "steady")


def test_only_foresight_takes_a_prior():
    with pytest.raises(uc.InputError, match="Only Foresight starts from a fit"):
        uc.Bandit(["Team A"], policies.Thompson(), prior=example_fit())
