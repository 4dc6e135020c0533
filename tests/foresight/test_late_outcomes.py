"""News that comes early or late because of what it says. All streams are synthetic."""

import heapq
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import upcurve as uc
from tests.foresight.driving import evenly
from upcurve._model import refit
from upcurve.policies import UCB, Foresight, Thompson

START, DAY = 1_700_000_000.0, 86_400.0
FAMILIES = ["bernoulli", "gaussian", "exponential", "poisson"]


def stream(bandit, times, news_of, forced=None):
    """`news_of(arm)` gives a delay and an outcome, or None. Returns the arms chosen."""
    due, arms = [], []
    for step, now in enumerate(times):
        while due and due[0][0] <= now:
            at, _, id, outcome = heapq.heappop(due)
            bandit.observe(id, outcome, at=at)
        id, arm, _ = bandit.decide(at=now, eligible=forced and [step % forced])
        if news := news_of(arm):
            heapq.heappush(due, (now + news[0], step, id, news[1]))
        arms.append(arm)
    return np.array(arms)


def days(count, cases):
    return START + np.linspace(0, count * DAY, cases)


def assert_holds(beliefs, truths, widest):
    assert (beliefs["current_low"] <= truths).all()
    assert (beliefs["current_high"] >= truths).all()
    assert (beliefs["current_high"] - beliefs["current_low"] < widest).all()


def drawn(family, means, rng):
    if family == "bernoulli":
        return 1.0 * (rng.random(len(means)) < means)
    if family == "poisson":
        return 1.0 * rng.poisson(5 * means)
    return rng.normal(means) if family == "gaussian" else rng.exponential(means)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("kind", ["plain", "features", "pooled"])
def test_beliefs_do_not_depend_on_how_the_same_outcomes_came(family, kind):
    rng, size = np.random.default_rng(1), 400
    x, arms = rng.normal(size=size), rng.integers(3, size=size)
    outcomes = drawn(family, expit(0.5 * arms - 1 + x * (kind != "plain")), rng)
    # These will be left to expire.
    is_silent = rng.random(size) < 0.2
    outcomes[is_silent] = 0
    settings = {"features": None if kind == "plain" else {"x": "number"}, "seed": 1}

    def believed(is_messy):
        bandit = uc.Bandit(range(3), Foresight(family), pool_segments=kind == "pooled", **settings)
        waiting, order = [], np.random.default_rng(is_messy)
        for case in range(size):
            asked = {} if kind == "plain" else {"context": {"x": x[case]}}
            segment = case % 50 if kind == "pooled" else None
            bandit.decide(id=str(case), eligible=[int(arms[case])], segment=segment, **asked)
            if not is_messy:
                bandit.observe(str(case), outcomes[case])
                continue
            if order.random() < 0.3:
                bandit.observe(str(case), order.integers(2), provisional=True)
            waiting += [case] * (not is_silent[case])
            while waiting and order.random() < 0.4:
                # The greatest come first, and some are wrong at first.
                early = waiting.pop(np.argmax(outcomes[waiting]))
                bandit.observe(str(early), 1 if order.random() < 0.2 else outcomes[early])
        bandit.expire(timedelta(0), 0)
        for case in order.permutation(np.flatnonzero(~is_silent)):
            bandit.observe(str(case), outcomes[case], replace=True)
        return bandit.beliefs(segment=1 if kind == "pooled" else None)

    tidy = believed(0)
    for seed in (1, 2):
        pd.testing.assert_frame_equal(believed(seed), tidy, rtol=1e-6)


@pytest.mark.parametrize("featured", [False, True])
def test_failures_that_expire_together_count_as_failures(featured):
    rng, features = np.random.default_rng(1), {"x": "number"} if featured else None
    bandit = uc.Bandit([0, 1], features=features, pool_segments=True, seed=1)
    luck = [iter(evenly(rate, 6000)) for rate in (0.5, 0.4)]

    def serve(cases, reports_failures):
        for _ in range(cases):
            id, arm, _ = bandit.decide(context={"x": rng.normal()} if featured else None)
            if (outcome := next(luck[arm])) or reports_failures:
                bandit.observe(id, outcome)
            yield arm

    list(serve(4000, True)), list(serve(1000, False))
    bandit.expire(timedelta(0), 0)
    assert bandit.beliefs()["current"][0] == pytest.approx(0.5, abs=0.005)
    assert np.mean(list(serve(500, True))) < 0.04


@pytest.mark.parametrize("pooled", [False, True])
@pytest.mark.parametrize("until", [200, 600, np.inf])
def test_a_batch_of_durations_is_read_rightly_while_it_ends(until, pooled):
    lengths = np.random.default_rng(1).gamma(2, 150, 2000)
    lengths *= 300 / lengths.mean()
    bandit = uc.Bandit([0], Foresight("exponential"), lower_is_better=True, pool_segments=pooled)
    ids = [bandit.decide(at=START, segment=case if pooled else None).id for case in range(2000)]
    for case in np.argsort(lengths)[: np.count_nonzero(lengths < until)]:
        bandit.observe(ids[case], lengths[case], at=START + lengths[case])
    found = bandit.beliefs(at=START + min(until, DAY))
    assert_holds(found, 300, 150 if until == 200 else 60)


def test_all_the_zeros_and_then_all_the_ones():
    rng, rates = np.random.default_rng(1), [0.1, 0.09, 0.145]
    bandit, luck = uc.Bandit(range(3), features={"x": "number"}), [evenly(p, 1000) for p in rates]
    cases = [
        (luck[case % 3][case // 3], bandit.decide(eligible=[case % 3], context={"x": x}).id)
        for case, x in enumerate(rng.normal(size=3000))
    ]
    for outcome, id in sorted(cases):
        bandit.observe(id, outcome)
    assert bandit.beliefs()["current"].tolist() == pytest.approx(rates, abs=0.006)


@pytest.mark.parametrize("expires", [False, True])
def test_provisional_zeros_for_a_whole_list_are_no_more_than_pending(expires):
    bandit = uc.Bandit([0, 1], pool_segments=True, seed=1)
    cases = [bandit.decide(segment=case, eligible=[case % 2]).id for case in range(6000)]
    for id in cases:
        bandit.observe(id, 0, provisional=True)
    for arm, rate in enumerate((0.1, 0.2)):
        for case in np.flatnonzero(evenly(rate, 3000)):
            bandit.observe(cases[2 * case + arm], 1)
    if expires:
        bandit.expire(timedelta(0), 0)
    assert bandit.beliefs()["current"].tolist() == pytest.approx([0.1, 0.2], abs=0.004)


@pytest.mark.parametrize("family", ["gaussian", "exponential"])
@pytest.mark.parametrize("default", [600, 60_000])
def test_a_default_far_from_the_usual_counts_in_full(family, default):
    rng, bandit = np.random.default_rng(1), uc.Bandit([0], Foresight(family), lower_is_better=True)
    for is_silent in evenly(0.05, 4000):
        id = bandit.decide().id
        if not is_silent:
            bandit.observe(id, rng.gamma(4, 150 / 4))
    bandit.expire(timedelta(0), default)
    mean = bandit.summary()["mean"][0]
    assert bandit.beliefs()["current"][0] == pytest.approx(mean, rel=0.015)


@pytest.mark.parametrize("policy", [Foresight(), Thompson()])
@pytest.mark.parametrize("reported", [1, 0])
@pytest.mark.parametrize("in_a_batch", [False, True])
def test_a_kind_that_is_never_reported_is_the_silent_one(policy, reported, in_a_batch):
    bandit, luck = uc.Bandit([0, 1], policy, seed=1), [evenly(rate, 1500) for rate in (0.3, 0.03)]
    news = []
    for case in range(3000):
        id = bandit.decide(eligible=[case % 2]).id
        news += [id] * int(luck[case % 2][case // 2])
        while news and (not in_a_batch or case == 2999):
            bandit.observe(news.pop(), reported)
    shares = abs(bandit.beliefs()["current"] - (1 - reported))
    assert shares.tolist() == pytest.approx([0.3, 0.03], rel=0.1)


def set_clock(monkeypatch, now):
    for module in "time", "upcurve._live.ledger.memory", "upcurve._live.commands.deciding":
        monkeypatch.setattr(f"{module}.time", now)


def test_successes_that_are_uploaded_once_a_week_are_not_taken_for_slow_ones(monkeypatch):
    clock, bandit = [START], uc.Bandit([0], seed=1)
    set_clock(monkeypatch, lambda: clock[0])
    for _ in range(3):
        ids = []
        for _ in range(700):
            clock[0] += DAY / 100
            ids.append(bandit.decide().id)
        for case in np.flatnonzero(evenly(0.2, 700)):
            clock[0] += 0.001
            bandit.observe(ids[case], 1)
        assert bandit.beliefs()["current"][0] == pytest.approx(0.2, abs=0.02)


@pytest.mark.parametrize("family", ["gaussian", "exponential"])
def test_where_only_revenue_is_reported_the_arm_worth_more_a_visit_wins(family):
    shares, means = [], []
    for seed in range(4):
        rng, bandit = np.random.default_rng(seed), uc.Bandit([0, 1], Foresight(family), seed=seed)
        for _ in range(4000):
            id, arm, _ = bandit.decide()
            # 80 an order at 1%, against 30 at 6%.
            if rng.random() < (0.01, 0.06)[arm]:
                bandit.observe(id, rng.gamma(4, (80, 30)[arm] / 4))
        shares.append(bandit.summary()["share"][1])
        means.append(bandit.beliefs()["current"][1])
    # One run's estimate has a standard error of about a tenth.
    assert np.mean(means) == pytest.approx(1.8, rel=0.15)
    assert min(shares) > 0.7


@pytest.mark.parametrize(
    ("policy", "told"),
    [(Foresight(), False), (Foresight(), True), (Thompson(), True), (UCB(), True)],
)
@pytest.mark.slow
def test_the_better_arm_wins_though_it_converts_far_more_slowly(policy, told):
    shares, settings = [], {"matures": timedelta(days=30), "default_outcome": 0} if told else {}
    for seed in range(4):
        rng, bandit = np.random.default_rng(seed), uc.Bandit([0, 1], policy, seed=seed, **settings)

        def news(arm, rng=rng):
            is_sold = rng.random() < (0.06, 0.1)[arm]
            return is_sold and (rng.exponential((0.1, 5)[arm] * DAY), 1)

        shares.append(stream(bandit, days(40, 12_000), news).mean())
    assert np.mean(shares) > 0.55


@pytest.mark.parametrize("told", [False, True])
def test_survival_is_not_judged_by_the_failures_that_come_first(told):
    rng, rates = np.random.default_rng(1), [0.9, 0.7]
    settings = {"matures": timedelta(days=365), "default_outcome": 1} if told else {}
    bandit, luck = uc.Bandit([0, 1], **settings), [iter(evenly(p, 600)) for p in rates]

    def news(arm):
        if next(luck[arm]):
            return None if told else (365 * DAY, 1)
        return 365 * DAY * rng.random() ** 3, 0

    stream(bandit, days(600, 1200), news, forced=2)
    assert_holds(bandit.beliefs(at=START + 600 * DAY), rates, 0.16)


def test_news_that_is_merely_slow_says_nothing():
    rng, slow, known = np.random.default_rng(1), uc.Bandit([0, 1]), uc.Bandit([0, 1])
    luck = [iter(evenly(rate, 1000)) for rate in (0.2, 0.5)]
    stream(slow, days(20, 2000), lambda arm: (rng.exponential(4 * DAY), next(luck[arm])), forced=2)
    known.record_table(slow.history().dropna(subset="outcome")[["arm", "outcome"]])
    expected = known.beliefs()["current"].tolist()
    assert slow.beliefs(at=START + 20 * DAY)["current"].tolist() == pytest.approx(
        expected, abs=0.003
    )


def test_where_the_data_cannot_say_what_overdue_cases_were_the_answer_says_so():
    rng, bandit = np.random.default_rng(1), uc.Bandit([0])
    for outcome in evenly(0.5, 3000):
        id = bandit.decide().id
        if rng.random() < 0.7:
            bandit.observe(id, outcome)
    with pytest.warns(UserWarning, match="overdue.*default_outcome"):
        found = bandit.beliefs().loc[0]
    # They were all 0s, like the others, or all 1s.
    assert found[["current_low", "current", "current_high"]].tolist() == pytest.approx(
        [0.35, 0.5, 0.65], abs=0.015
    )
    bandit.update(default_outcome=0)
    assert_holds(bandit.beliefs(), 0.35, 0.08)


@pytest.mark.slow
def test_looking_again_and_again_seldom_finds_a_winner_among_equals():
    found = 0
    for seed in range(40):
        luck, bandit = np.random.default_rng(seed).random((20, 100)), uc.Bandit([0, 1], seed=seed)
        for draws in luck:
            for draw in draws:
                bandit.observe(bandit.decide().id, draw < 0.3)
            if bandit.beliefs()["p_best_now"].max() >= 0.95:
                found += 1
                break
    assert found <= 4


@pytest.mark.parametrize("named", [False, True])
def test_choices_and_beliefs_both_shun_an_arm_that_drives_people_off(named):
    rng = np.random.default_rng(1)
    bandit = uc.Bandit([0, 1], horizon=10, pool_segments=True, seed=1)
    for person in range(500):
        for _ in range(10):
            id, arm, _ = bandit.decide(segment=person if named else None)
            left = bool(rng.random() < (0.3, 0.01)[arm])
            bandit.observe(id, rng.random() < (0.5, 0.35)[arm], left=left)
            if left:
                break
    assert bandit.summary(all_segments=True)["share"][0] < 0.3
    found = bandit.beliefs()
    assert found["p_best_now"][1] > 0.95
    seen = bandit.history(all_segments=True).groupby("arm")["left"].mean()
    assert found["leaving"].tolist() == pytest.approx(seen.tolist(), rel=0.08, abs=0.005)


def test_a_seeded_script_that_gives_no_times_repeats_at_any_speed(monkeypatch):
    def choices(seconds_a_call):
        rng, bandit, due = np.random.default_rng(1), uc.Bandit(range(3), seed=1), {}
        clock = iter(START + np.cumsum(np.random.default_rng(2).exponential(seconds_a_call, 9999)))
        set_clock(monkeypatch, lambda: float(next(clock)))
        for step in range(1000):
            id, arm, _ = bandit.decide()
            if rng.random() < 0.1 + 0.1 * arm:
                due.setdefault(step + rng.integers(60), []).append(id)
            for id in due.pop(step, ()):
                bandit.observe(id, 1)
            yield arm

    assert list(choices(1e-5)) == list(choices(0.2))


@pytest.mark.parametrize("policy", [Foresight(), Thompson()])
def test_a_fit_that_fails_stops_no_decision(policy, monkeypatch):
    def fail(*_):
        raise np.linalg.LinAlgError

    monkeypatch.setattr(refit, "Fit", fail)
    bandit = uc.Bandit([0, 1], policy, matures=timedelta(days=1), default_outcome=0, seed=1)
    for _ in range(300):
        id, arm, _ = bandit.decide()
        bandit.observe(id, arm)
    assert bandit.probabilities()[1] > 0.9


def sent_in_week(bandit, week, times):
    sent = pd.DataFrame({"id": [f"{week}-{n}" for n in range(len(times))]})
    sent["at"] = pd.to_datetime(START + DAY * (7 * week + times), unit="s", utc=True)
    bandit.decide_table(sent, id="id", at="at")
    return sent


@pytest.mark.parametrize("days_of_sending", [0, 7])
@pytest.mark.parametrize("told", [{}, {"matures": timedelta(days=14), "default_outcome": 0}])
def test_purchases_that_are_not_uploaded_yet_are_not_taken_for_none(days_of_sending, told):
    rng, bandit, bought = np.random.default_rng(1), uc.Bandit(["a"], **told), []
    for week in range(4):
        sent = sent_in_week(bandit, week, np.linspace(0, days_of_sending, 1000))
        sent["outcome_at"] = sent["at"] + pd.to_timedelta(rng.exponential(1, 1000), "D")
        bought.append(sent[::10].assign(outcome=1))
        now = START + 7 * DAY * (week + 1)
        if week < 3:
            news = pd.concat(bought)
            bandit.observe_table(news[news["outcome_at"] < pd.Timestamp(now, unit="s", tz="UTC")])
    assert_holds(bandit.beliefs(at=now), 0.1, 0.04)


def test_word_of_who_left_may_come_after_the_outcomes():
    bandit = uc.Bandit(["a"], matures=timedelta(days=14), default_outcome=0)
    for week in range(4):
        sent = sent_in_week(bandit, week, np.zeros(2000))
        sent["outcome_at"] = sent["at"] + timedelta(days=1)
        bandit.observe_table(sent[::10].assign(outcome=1))
        if week < 3:
            bandit.observe_table(sent[1::50].assign(outcome=0, left=True))
    assert bandit.beliefs(at=START + 23 * DAY)["leaving"].item() == pytest.approx(0.02, rel=0.15)
