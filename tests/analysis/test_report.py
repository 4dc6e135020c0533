import shutil

import numpy as np
import pandas as pd
import pytest

import upcurve as uc
from tests.case_logs import example_fit, overtaken_fit, three_arm_fit
from upcurve._analysis.plan.phrases import rounded
from upcurve._analysis.plan.wording import Wording

AWKWARD = ["<script>document.title='x'</script>", "$5 or $\\frac", "王医生", "W" * 120]


def summary(plan):
    return " ".join(Wording(plan._proposal).summary())


def test_equal_arms_give_no_reason_to_change_the_split():
    plan = uc.fit({"who": [*"abc"] * 30, "won": [1] * 90}, arm="who", outcome="won").plan()
    assert plan.arms["next_cases"].tolist() == pytest.approx([33] * 3, abs=3)
    assert "little reason to change" in summary(plan)
    assert "little reason" not in summary(three_arm_fit().plan())


def test_a_flat_log_says_so_and_a_slight_gain_is_called_slight():
    log = {"who": list(range(12)) * 40, "date": pd.date_range("2024-01-01", periods=480)}
    log["minutes"] = np.random.default_rng(0).gamma(9, 10, 480)
    fit = uc.fit(log, arm="who", outcome="minutes", order="date", lower_is_better=True)
    words = Wording(fit.plan(cap=0.09)._proposal)
    assert "no sign that results improve with practice, though it cannot tell" in words.headline()
    assert "little reason to change" in words.summary()[-1]
    slight = 0.01 * log["minutes"].std() * 480
    assert (words._is_slight(slight), words._is_slight(3 * slight)) == (True, False)


def test_the_summary_names_who_improves_and_every_arm_at_its_cap():
    plan = overtaken_fit().plan(horizon=100, cap=0.4)
    words = Wording(plan._proposal)
    assert "Still improving: late;" in summary(plan)
    assert "The cap allows no more for late and steady" in " ".join(words.details())
    assert 1 + len(words.summary()) <= 6
    assert "mproved" in summary(example_fit().plan())


def test_a_warning_says_when_a_simple_rule_forecast_better(monkeypatch):
    plan = example_fit().plan()
    findings = plan._proposal.findings
    assert "Forecasting" not in " ".join(Wording(plan._proposal).warnings())
    beaten = findings.backtest._replace(worse_than="last 20", verdict="The rule did better.")
    monkeypatch.setattr(findings, "backtest", beaten)
    assert "The rule did better." in Wording(plan._proposal).warnings()


@pytest.mark.parametrize(
    ("value", "text"), [(0, "0"), (0.01234, "0.012"), (-7.25, "−7.2"), (4_567_890, "4,600,000")]
)
def test_rounding(value, text):
    assert rounded(value) == text


def test_the_report_states_its_terms_and_is_the_same_every_time(tmp_path):
    plan = example_fit().plan(floors=uc.Floors(each=0.05))
    plan.save(tmp_path / "first.html")
    plan.save(str(tmp_path / "second.html"))
    page = (tmp_path / "first.html").read_text(encoding="utf-8")
    assert page == (tmp_path / "second.html").read_text(encoding="utf-8")
    for phrase in (
        "Results improve with practice",
        "likely to be Team D",
        "The horizon is 1,000 cases, the length of the log",
        "twice its recent share",
        "not validated for clinical allocation",
        "R-hat",
        "As a backtest",
        "at most about a 5% chance of any alarm",
        "Drop-out",
        "odds ratio",
        "never as a failure",
    ):
        assert phrase in page
    assert "taken for a novice" not in page


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("arms", [5, 60])
@pytest.mark.slow
def test_awkward_names_on_a_desk_a_phone_and_paper(tmp_path, arms):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("no Chromium is installed")
    names = [*AWKWARD, *(f"Agent {number}" for number in range(arms - len(AWKWARD)))]
    random = np.random.default_rng(1)
    log = {"<b>who": names * (180 // arms), "won $": random.integers(2, size=180)}
    log["<b>kind"] = random.choice([*AWKWARD, *"abcde"] if arms == 5 else ["a", "b"], 180)
    fit = uc.fit(log, arm="<b>who", outcome="won $", case_type="<b>kind")
    fit.plan(target=0.6, compare={"Agent 0": 1}).save(path := tmp_path / "report.html")

    with playwright.sync_playwright() as driver:
        page, fetched = driver.chromium.launch(executable_path=chromium).new_page(), []
        page.on("request", lambda request: fetched.append(request.url))
        page.goto(path.as_uri())
        assert fetched == [path.as_uri()]
        assert page.locator("script, b").count() == 0
        assert "cannot yet tell who will be best" in page.inner_text("#finding")
        assert "everyone was taken for a novice" in page.inner_text("#reading")
        assert sorted(page.locator("#plan tbody bdi").all_inner_texts()) == sorted(names)
        assert sorted(page.locator("#curves figcaption").all_inner_texts()) == sorted(names)
        for media, width in (("screen", 1280), ("screen", 375), ("print", 680)):
            page.emulate_media(media=media)
            page.set_viewport_size({"width": width, "height": 800})
            cut_off = page.evaluate(
                """() => [...document.querySelectorAll('table, td, svg text, figcaption, p')]
                    .filter(each => each.getBoundingClientRect().right > innerWidth
                        || each.getBoundingClientRect().left < 0)
                    .map(each => each.id || each.textContent)"""
            )
            assert cut_off == []
            assert page.evaluate("document.documentElement.scrollWidth") <= width
