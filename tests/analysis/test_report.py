import shutil

import numpy as np
import pytest

import upcurve as uc
from tests.case_logs import example_fit, three_arm_fit, three_arms
from upcurve._analysis.plan.report import _for_an_average_arm, _panel
from upcurve._analysis.plan.wording import Wording, rounded

AWKWARD = ["<script>document.title='x'</script>", "$5 or $\\frac", "王医生", "W" * 120]


def test_the_cusum_is_the_running_total_of_outcomes_less_the_average():
    words, log = Wording(three_arm_fit().plan()._proposal), three_arms()
    panel = _panel(words, 0, *_for_an_average_arm(words.findings))
    surplus = (log["score"] - log["score"].mean())[log["who"] == "late"]
    assert panel.cusum == pytest.approx([0, *surplus.cumsum()])


def test_the_cusums_band_holds_nine_in_ten_average_arms():
    words = Wording(three_arm_fit().plan()._proposal)
    expected, variance = _for_an_average_arm(words.findings)
    band = _panel(words, 0, expected, variance).by_chance
    sd = np.sqrt(variance[0]) * words.findings.posterior.cases.unit
    logs = np.random.default_rng(1).normal(0, sd, (10_000, 300))
    cusums = (logs - logs.mean(axis=1, keepdims=True))[:, :100].cumsum(axis=1)
    assert (np.abs(cusums) < band[1:]).mean(axis=0) == pytest.approx(0.9, abs=0.015)


def test_equal_arms_give_no_reason_to_change_the_split():
    plan = uc.fit({"who": [*"abc"] * 30, "won": [1] * 90}, arm="who", outcome="won").plan()
    assert "little reason to change" in Wording(plan._proposal).summary()[-1]
    assert "little reason" not in Wording(example_fit().plan()._proposal).summary()[-1]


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
        "Calendar trends",
        "Drop-out",
        "‘risk’: outcomes were worse at its highest",
        "never as a failure",
    ):
        assert phrase in page
    assert "taken for a novice" not in page


def test_sixty_awkward_names_in_a_browser(tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("no Chromium is installed")
    names = [*AWKWARD, *(f"Agent {number}" for number in range(56))]
    log = {"<b>who": names * 3, "won $": np.random.default_rng(1).integers(2, size=180)}
    path = tmp_path / "report.html"
    with pytest.warns(UserWarning, match="last tenth"):
        uc.fit(log, arm="<b>who", outcome="won $").plan().save(path)

    with playwright.sync_playwright() as driver:
        page, fetched = driver.chromium.launch(executable_path=chromium).new_page(), []
        page.on("request", lambda request: fetched.append(request.url))
        page.goto(path.as_uri())
        assert fetched == [path.as_uri()]
        assert page.locator("script, b").count() == 0
        assert "cannot yet tell who will be best" in page.inner_text("#finding")
        assert "everyone was taken for a novice" in page.inner_text("#reading")
        assert sorted(page.locator("#plan tbody th").all_inner_texts()) == sorted(names)
        assert page.locator("svg text", has_text="$5 or $\\frac").count() == 3
        clashes = page.evaluate(
            """() => [...document.querySelectorAll('svg')].flatMap(svg => {
                const frame = svg.getBoundingClientRect(), texts = [...svg.querySelectorAll('text')]
                const boxes = texts.map(text => text.getBoundingClientRect())
                const meet = (a, b) => a.left < b.right && b.left < a.right
                    && a.top + 2 < b.bottom && b.top + 2 < a.bottom
                return texts.filter((_, i) => boxes[i].height < 9 || boxes[i].left < frame.left - 1
                    || boxes[i].right > frame.right + 1
                    || boxes.some((other, j) => i != j && meet(boxes[i], other))
                ).map(text => text.textContent)
            })"""
        )
        assert clashes == []
        for width in (1280, 375):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
