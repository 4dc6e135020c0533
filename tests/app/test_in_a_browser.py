"""A programme is run from start to end in Chromium."""

import csv
import io
import time

import pytest

import upcurve as uc
from tests.app.browsing import audit, follow, press, sign_in
from tests.server.clients import serving

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)>"
NAME = "ward 7/東京"
TOKENS = {"UPCURVE_TOKEN": "correct-horse", "UPCURVE_READ_TOKEN": "look-only"}


def said(page, role="status"):
    return page.get_by_role(role).inner_text()


def upload(page, text):
    file = {"name": "outcomes.csv", "mimeType": "text/csv", "buffer": text.encode("cp1252")}
    page.get_by_label("File", exact=True).set_input_files(file)
    press(page, "Upload")


def downloaded(page, link):
    with page.expect_download() as download:
        page.get_by_role("link", name=link).click()
    return list(csv.DictReader(io.StringIO(download.value.path().read_text("utf-8-sig"))))


def make_and_assign(page):
    audit(page)
    follow(page, "Make a bandit")
    page.get_by_label("Name", exact=True).fill(NAME)
    page.get_by_label("Arms").fill(f"North\n\n{MARKUP}\n Zoë ")
    page.get_by_label("Floor").fill("40")
    page.get_by_text("Facts about cases").click()
    page.get_by_label("Features that are numbers").fill("age")
    page.get_by_label("Policy").select_option("Thompson")
    press(page, "Make the bandit")
    assert "floors add up to" in said(page, "alert")
    audit(page)
    page.get_by_label("Floor").fill("10")
    press(page, "Make the bandit")
    assert page.inner_text("h1") == NAME

    follow(page, "Assign a case")
    for number in range(4):
        page.get_by_label("Your reference").fill(f"case/{number}")
        page.get_by_label("Segment", exact=True).fill("York" if number else "")
        page.get_by_label("age", exact=True).fill("41,5")
        page.get_by_text("Some arms cannot").click()
        for arm in "North", "Zoë":
            page.get_by_label(arm).check()
        with page.expect_navigation():
            page.get_by_label("Your reference").press("Enter")
        if number == 1:
            assert "'York' is new" in said(page, "alert")
            press(page, "Assign the next case")
        assert page.inner_text("#chosen") == MARKUP
        follow(page, "Assign another case")
    audit(page)
    follow(page, "Who suits whom")
    audit(page)


def report_outcomes(page):
    follow(page, "Pending")
    page.get_by_label("Outcome of case/0").select_option("Yes (1)")
    press(page, "Save outcomes")
    assert (said(page), page.inner_text("#waiting")) == ("Saved 1 outcome.", "3 cases")
    waiting = downloaded(page, "Download the pending cases")
    assert [row["id"] for row in waiting] == ["case/1", "case/2", "case/3"]
    upload(page, "id;outcome\ncase/1;yes\ncase/9;no\n")
    assert ("row 3" in said(page, "alert"), page.inner_text("#waiting")) == (True, "3 cases")
    audit(page)
    upload(page, "Résultats\n\nid;outcome\ncase/1;yes\ncase/2;no\ncase/3;\n")
    audit(page)
    press(page, "Save 2 outcomes")
    assert said(page) == "Saved 2 outcomes."

    follow(page, "Cases")
    assert page.inner_text("#cases").count("JST") == 4
    audit(page)
    follow(page, "case/2")
    page.get_by_label("Corrected outcome").fill("yes")
    page.get_by_label("They left").check()
    press(page, "Save")
    audit(page)


def change_settings(page):
    follow(page, "Settings")
    page.get_by_label("New arm").fill("West")
    press(page, "Add the arm")
    press(page, "Retire North")
    page.get_by_text("For single arms").click()
    page.get_by_label("Cap of West").fill("25")
    press(page, "Save floors and caps")
    page.get_by_label("Horizon").fill("500")
    press(page, "Save horizon and policy")
    audit(page)


def test_running_a_programme(store, page):
    with serving(store, "--workers", 2, **TOKENS) as (_, url, _):
        sign_in(page, url, "correct-horse")
        make_and_assign(page)
        report_outcomes(page)
        change_settings(page)
    with uc.Bandit.open(store) as bandit:
        cases, arms = bandit.history(all_segments=True), bandit.summary()
    assert cases["outcome"].fillna(-1).tolist() == [1, 1, 1, -1]
    assert (cases["left"].tolist(), set(cases["age"])) == ([False, False, True, False], {41.5})
    assert arms["cap"].to_dict() == {"North": 0, MARKUP: 1, "Zoë": 1, "West": 0.25}

    with serving(store, "--port", url.rpartition(":")[2], **TOKENS):
        follow(page, "Segments")
        page.get_by_label("Find a segment").fill("york")
        press(page, "Search")
        audit(page)
        follow(page, "York")
        assert page.inner_text("#decisions") == "3\nof 500 expected"
        assert page.locator("img").count() == 0
        follow(page, "Erase it")
        audit(page)
        page.get_by_label("I understand").check()
        press(page, "Erase 3 cases")
        follow(page, "Cases")
        assert [row["id"] for row in downloaded(page, "Export as CSV")] == ["case/0"]

        press(page, "Sign out")
        sign_in(page, url, "look-only")
        follow(page, NAME)
        for tab in "Pending", "Cases", "case/0", "Settings":
            follow(page, tab)
            assert page.locator("main form[method=post]").count() == 0

        press(page, "Sign out")
        sign_in(page, url, "correct-horse")
        for link in NAME, "Settings", "Delete this bandit…":
            follow(page, link)
        page.get_by_label("Type its name").fill(NAME)
        press(page, "Delete it")
        assert page.inner_text("h2") == "No bandits yet"


def test_seeing_a_programme(file, page):
    """The best of 14 arms has had the fewest cases, and the names differ only in the middle."""
    arms = [f"Northern General Hospital NHS Trust, {n} wing, day surgery team B" for n in range(14)]
    rows = [
        {"arm": arm, "outcome": int(arm == arms[13] or case % 3 == 0)}
        for case in range(60)
        for arm in (arms if case % 2 else arms[:13])
    ]
    with uc.Bandit(arms, floors=uc.Floors(each=0.02), store=file, name="wings", seed=1) as bandit:
        bandit.record_table(rows)
        for _ in range(3):
            bandit.decide(at=time.time() - 30.5 * 86_400)
    with serving(file) as (_, url, _):
        page.goto(url)
        assert page.get_by_role("link", name="3 outcomes overdue, for up to 30 days").is_visible()
        audit(page)
        follow(page, "wings")
        assert page.inner_text(".headline").startswith(arms[13])
        assert page.locator("#arm-table tbody th").first.inner_text() == arms[13]
        titles = page.locator(".plots figcaption").all_inner_texts()
        assert ("Trust, 13" in titles[0], len(set(titles))) == (True, 12)
        keys = page.locator(".key").last.locator("li").all_inner_texts()
        assert ("13 wing" in keys[0], len(set(keys))) == (True, 7)
        audit(page)
