import contextlib
import shutil
import sqlite3

import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from scipy import stats

import upcurve as uc
from tests.server.clients import TEAMS, answer, client_of, make, serving
from upcurve._reports.dashboard import curve_points
from upcurve._server.app import dashboard

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_in_a_browser(file):
    records = [{"arm": MARKUP, "outcome": number >= 20} for number in range(60)]
    records += [{"arm": 7, "outcome": 0.5}] * 18
    waiting = [{"id": "late/1", "eligible": ["7"], "at": 0}, {"eligible": ["7"]}, {"segment": 5}]
    with serving(file, UPCURVE_TOKEN="secret") as (_, url, client), sync_playwright() as driver:
        client.headers["authorization"] = "Bearer secret"
        make(client, "a/東京 &")
        make(client, arms=[MARKUP, 7, "7"], floors={"each": 0.1})
        answer(client.post(f"{TEAMS}/batch/records", json={"records": records}))
        answer(client.post(f"{TEAMS}/batch/decisions", json={"decisions": waiting}))
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(http_credentials={"username": "ann", "password": "secret"})
        requests, complaints = [], []
        page.on("request", lambda request: requests.append(request))
        page.on("console", lambda message: complaints.append(message.text))

        page.goto(f"{url}/?password")
        assert page.inner_text("h1") == "a/東京 &"
        page.get_by_role("link", name="teams").click()
        rows = [
            row.locator("th, td").all_inner_texts() for row in page.locator("#arms tbody tr").all()
        ]
        assert rows == [
            [MARKUP, "", "75.0%", "10.0%", "60", "0", "60", "0.6667"],
            ["7", "", "22.5%", "10.0%", "18", "0", "18", "0.5"],
            ["“7”", "", "2.5%", "10.0%", "2", "2", "2", "–"],
        ]
        share, floor = (page.locator(part).first.bounding_box() for part in (".share", ".floor"))
        assert floor["x"] + floor["width"] - share["x"] == pytest.approx(
            share["width"] / 7.5, abs=1
        )
        assert "<img src=x" in page.get_by_role("img", name="by experience").text_content()
        assert page.inner_text("#pending") == "2"
        assert page.locator("#waits tbody th").first.inner_text() == "late/1"
        assert page.locator("img, script").count() == 0

        page.get_by_label("Find a segment").fill("5")
        page.get_by_role("button").click()
        page.wait_for_url("**find=5")
        assert page.inner_text("#decisions") == "1"
        page.set_viewport_size({"width": 360, "height": 700})
        page.get_by_role("link", name="no segment").click()
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert {(each.method, each.url.startswith(url)) for each in requests} == {("GET", True)}
        assert complaints == []
        browser.close()


def test_pages_with_little_to_show(client, monkeypatch):
    assert "No bandits yet" in client.get("/").text
    make(client)
    assert "no outcomes yet" in client.get("/").text
    assert client.get("/?bandit=other").status_code == 404
    assert "no segment named" in client.get("/?find=x").text
    client.post(f"{TEAMS}/batch/records", json={"records": [{"arm": "north", "outcome": 1}] * 3})
    monkeypatch.setattr(dashboard, "_NEWEST_CASES", 2)
    assert "From the newest 2 cases" in client.get("/").text


def test_a_bandit_whose_cases_all_have_segments_opens_on_one(client):
    make(client)
    answer(client.post(f"{TEAMS}/batch/decisions", json={"decisions": [{"segment": "east"}] * 3}))
    page = client.get("/").text
    assert 'id="pending">3<' in page
    assert "no segment" not in page


def test_a_bandit_that_cannot_be_read_leaves_the_others_in_reach(file):
    for name in "a", "b":
        uc.Bandit(["north"], uc.policies.Thompson(), store=file, name=name).close()
    with contextlib.closing(sqlite3.connect(file)) as database, database:
        database.execute(
            "UPDATE upcurve_bandits SET description = replace(description, 'Thompson', 'Homemade') "
            "WHERE name = 'a'"
        )
    with client_of(file) as client:
        first = client.get("/")
        assert (first.status_code, 'href="?bandit=b"' in first.text) == (503, True)
        assert client.get("/?bandit=b").status_code == 200


def test_curve_points_against_scipy():
    experience = np.arange(40.0)[::-1]
    wilson = curve_points(experience, (experience >= 15) * 1.0)
    assert wilson["experience"].tolist() == [9.5, 29.5]
    for point, successes in zip(wilson.itertuples(), (5, 20), strict=True):
        expected = stats.binomtest(successes, 20).proportion_ci(0.9, "wilson")
        assert (point.low, point.high) == pytest.approx(expected, abs=1e-4)
    student = curve_points(experience, experience**2).iloc[0]
    expected = stats.ttest_1samp(np.arange(20.0) ** 2, 0).confidence_interval(0.9)
    assert (student["low"], student["high"]) == pytest.approx(expected)
