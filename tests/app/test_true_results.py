"""Headlines and verdicts, against bandits whose truth is known. All data are synthetic."""

import itertools
import re
import time

import numpy as np
import pytest

import upcurve as uc
from tests.app.reading import PAGE, text
from upcurve._server.app.wording import share
from upcurve._service.bandit import ManagedBandit
from upcurve.policies import Thompson


def stored(file, arms, policy=None, **settings):
    return uc.Bandit(arms, policy, store=file, name="teams", seed=1, **settings)


def headline(app, address=PAGE):
    """That of Results. Without a query, the overview must agree."""
    found = re.search(r'class="headline">([^<]+)', app.get(address).text)[1]
    assert "?" in address or found in text(app.get("/"))
    return found


def outcomes(rates, count=1000):
    rng = np.random.default_rng(1)
    arm = rng.choice(list(rates), count)
    return {"arm": arm, "outcome": 1 * (rng.random(count) < [rates[it] for it in arm])}


def test_the_young_and_the_old_each_see_their_own_best(app, file):
    rng = np.random.default_rng(1)
    arm, age = rng.choice(["video", "letter"], 2000), rng.integers(20, 80, 2000)
    won = rng.random(2000) < np.where((arm == "video") == (age < 35), 0.6, 0.2)
    table = {"arm": arm, "age": age, "outcome": won, "who": [f"c{it}" for it in range(2000)]}
    with stored(file, ["video", "letter"], features={"age": "number"}, pool_segments=True) as made:
        made.record_table(table, segment="who")
    assert headline(app) == "letter is very likely the best on average"
    young = f"{PAGE}?segment=c{age.argmin()}"
    assert re.fullmatch("video is .* the best for such a case", headline(app, young))
    assert headline(app, f"{PAGE}/suits?feature-0=75").startswith("letter is very likely")
    best = re.findall(r'data-label="Arm"><bdi>(\w+)', app.get(f"{PAGE}/suits").text)
    assert (best[0], best[-1]) == ("video", "letter")
    assert "must be a number" in text(app.get(f"{PAGE}/suits?feature-0=old"), 422)


def test_case_types_have_one_leader_or_one_each(app, file):
    with stored(file, ["a", "b"], case_types=["easy", "hard"]) as made:
        for kind, rates in ("easy", {"a": 0.7, "b": 0.55}), ("hard", {"a": 0.1, "b": 0.6}):
            made.record_table(outcomes(rates) | {"kind": [kind] * 1000}, case_type="kind")
    assert headline(app) == "b is very likely the best on average"
    assert headline(app, f"{PAGE}?case_type=0").startswith("a is")


def test_thompson_s_arms_stay_the_same_and_a_stray_segment_takes_no_leader_away(app, file):
    with stored(file, ["untried", "a", "b"], Thompson()) as made:
        made.record_table(outcomes({"a": 0.51, "b": 0.71}))
        made.retire_arm("untried")
        assert headline(app) == "b is very likely the best"
        made.cancel(made.decide(segment="slip").id)
        assert headline(app).startswith("b is very likely the best")


def test_an_arm_with_no_case_does_not_lead(app, file):
    with stored(file, ["untried", *"abc"]) as made:
        made.record_table(outcomes(dict.fromkeys("abc", 0.5), 60))
    assert not headline(app).startswith("untried")
    assert re.findall(r'scope="row"><bdi>(\w+)', app.get(PAGE).text)[-1] == "untried"


def test_starved_arms_are_found_and_another_setting_does_not_hide_them(app, file):
    with stored(file, range(60), Thompson(), floors=uc.Floors(each=0.005)) as made:
        made.decide_table({"row": range(600)}, eligible=range(50))
        assert "too few cases to check" in text(app.get(PAGE))
        assert "They are kept" not in text(app.get(PAGE))
        made.decide_table({"row": range(2400)}, eligible=range(50))
        made.update(horizon=9000)
    assert "10 arms below the floor" in text(app.get("/"))


def test_floors_by_rank_are_not_said_to_be_kept(app, file):
    with stored(file, ["a", "b"], Thompson(), floors=uc.Floors(best=[0.3, 0.2])) as made:
        made.decide_table({"row": range(100)})
    assert "floors by rank are not checked" in text(app.get(PAGE))
    assert "They are kept" not in text(app.get(PAGE))


def test_with_only_clicks_reported_the_page_says_what_is_to_come(app, file):
    table, start = outcomes({"a": 0.3, "b": 0.05}), time.time() - 2000 * 3600
    at = start + 3600 * np.arange(1000)
    table |= {"at": at, "outcome_at": np.where(table["outcome"], at + 60, np.nan)}
    with stored(file, ["a", "b"]) as made:
        made.record_table(table | {"outcome": np.where(table["outcome"], 1, np.nan)}, at="at")
    page = app.get(PAGE)
    assert "outcomes still to come" in text(page)
    assert headline(app).startswith("a ")
    ranges = re.findall(r'data-label="Now">[^<]+<small>([\d.]+)% to ([\d.]+)%', page.text)
    assert all(
        float(low) < it < float(high) for (low, high), it in zip(ranges, (30, 5), strict=True)
    )


def test_the_gain_is_the_library_s(app, file):
    rng = np.random.default_rng(1)
    with uc.Bandit(["a", "b"], Thompson(), holdout=0.3, seed=1) as made:
        for luck in rng.random(1500):
            decision = made.decide()
            made.observe(decision.id, luck < (0.8 if decision.arm == "a" else 0.2))
        made.copy(file, "teams").close()
        gain = made.gain().per_case
    assert gain == pytest.approx(0.3, abs=0.03)
    said = text(app.get(PAGE))
    assert "done better than the holdout" in said
    assert f"The gain is about {100 * gain:.2g} percentage" in said


def test_alerts_come_first_and_are_counted_over_all_pages(app, file):
    for number in range(22):
        with uc.Bandit(["a"], Thompson(), store=file, name=f"b{number:02}") as made:
            made.decide(at=time.time() - 30 * 86_400 * (number == 21))
    assert re.search(r"1 needs attention\. b21 ", text(app.get("/")))


def test_a_small_rate_is_not_shown_as_none():
    assert list(map(share, (0.00045, 0, 0.1974))) == ["0.045%", "0%", "19.7%"]


def test_a_large_bandits_estimates_are_kept_until_any_arm_has_news(file, monkeypatch):
    monkeypatch.setattr("upcurve._service.estimates._FEWEST_EVENTS", 0)
    with ManagedBandit(["big", "small"], uc.policies.UCB(), store=file) as bandit:
        cases = {"arm": ["big"] * 4000 + ["small"] * 20, "outcome": [0, 1] * 2010}
        bandit.record_table(cases, arm="arm", outcome="outcome")
        fits = itertools.count()

        def estimate():
            return bandit.estimates.of("beliefs", bandit.summary(), fits.__next__)

        found = [estimate()]
        made = bandit.record("big", 1)
        for change in (
            lambda: None,
            lambda: bandit.record("small", 1),
            lambda: [bandit.record("big", n % 2) for n in range(6)],
            lambda: bandit.erase(id=made.id),
        ):
            change()
            found.append(estimate())
    assert found == [0, 0, 1, 2, 3]
