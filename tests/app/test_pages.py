"""What the pages say and do, read without a browser."""

import contextlib
import html
import json
import re
import shlex
import sqlite3
import time

import numpy as np
import pytest
from scipy import stats

import upcurve as uc
from tests.app.reading import PAGE, batch, confirmed, link, standings, text
from tests.server.clients import TEAMS, answer, make
from upcurve._live.ledger.events import EVERY
from upcurve._server import gate
from upcurve._server.app.addresses import page_of
from upcurve._server.app.bandits import samples
from upcurve._server.app.bandits.charts import observed_means
from upcurve._server.app.bandits.limits import judged
from upcurve._service.bandit import ManagedBandit

TABS = "", "assign", "pending", "cases", "segments", "settings", "delete"


def upload(client, content, **fields):
    sent = {"data": {"action": "upload", **fields}, "files": {"file": ("log.csv", content)}}
    return confirmed(client, client.post(f"{PAGE}/pending", **sent))


def test_every_overdue_case_is_counted_and_reached_oldest_first(client):
    make(client)
    batch(client, "records", [{"arm": "north", "outcome": 1, "segment": n} for n in range(30)])
    old = time.time() - 20 * 86_400
    late = [{"id": f"late{n}", "segment": 27 + n % 3, "at": old - n // 2} for n in range(45)]
    batch(client, "decisions", [{"id": "fresh"}, *late])
    assert "45 outcomes overdue" in text(client.get("/"))
    seen, address = [], f"{PAGE}/pending"
    while address:
        page = client.get(address)
        assert "46 cases wait" in text(page)
        seen, address = seen + re.findall(r'name="outcome:(\w+)"', page.text), link(page, "Next")
    assert seen == [case["id"] for case in sorted(late, key=lambda case: case["at"])] + ["fresh"]


def test_cases_and_segments_come_in_pages(client):
    def walk(address, words, pattern):
        while address:
            page = client.get(address)
            yield from re.findall(pattern, page.text)
            address = link(page, words)

    make(client)
    batch(client, "decisions", [{"id": f"c{n}", "segment": f"s{n % 2 and n}"} for n in range(120)])
    ids = [f"c{n}" for n in range(120)][::-1]
    assert list(walk(f"{PAGE}/cases", "Older", r"<bdi>(c\d+)")) == ids
    assert list(walk(f"{PAGE}/cases?segment=s0", "Older", r"<bdi>(c\d+)")) == ids[1::2]
    assert len(set(walk(f"{PAGE}/segments", "Next", r"<bdi>(s\d+)"))) == 61
    assert "removes 60 cases" in text(client.get(f"{PAGE}/erase?what=segment&name=s0"))


def test_segments_are_found_in_any_case_and_never_invented(app):
    make(app)
    batch(app, "decisions", [{"segment": each} for each in ("New York", "York", "ÉVORA", 5, "5")])
    found = re.findall(r"<bdi>([^<]*York)", app.get(f"{PAGE}/segments?find=york").text)
    assert found == ["York", "New York"]
    assert "ÉVORA" in text(app.get(f"{PAGE}/segments?find=évora"))
    assert "No segment has" in text(app.get(f"{PAGE}/segments?find=%25"))
    for address in f"{PAGE}?segment=Yrok", f"{PAGE}?segment_number=6":
        assert "no segment named" in text(app.get(address), 404).lower()
    assert 'id="decisions">1<' in app.get(f"{PAGE}?segment_number=5").text
    assert 'id="decisions">5<' in app.get(PAGE).text


def test_a_form_sent_twice_counts_once(app):
    new = {"name": "teams", "arms": "north\r\nsouth", "policy": "Thompson", "family": "gaussian"}
    for _ in range(2):
        text(app.post("/new", data=new))
    new_id = re.search(r'name="new_id" value="([^"]+)"', app.get(f"{PAGE}/assign").text)[1]
    for tab, form in [
        ("assign", {"new_id": new_id}),
        ("pending", {f"outcome:{new_id}": "−2,5"}),
        ("settings", {"action": "add", "arm": "west", "experience": "3"}),
        ("settings", {"action": "roster", "retire": "0"}),
    ]:
        for _ in range(2):
            text(app.post(f"{PAGE}/{tab}", data=form))
    assert standings(app) == {new_id: ("final", -2.5)}
    assert answer(app.get(TEAMS))["arms"] == ["south", "west"]


@pytest.mark.parametrize(
    ("address", "form", "cause"),
    [
        ("pending", {"outcome:a": "1", "outcome:b": "7"}, "from 0 to 1"),
        ("pending", {"outcome:a": "1", "outcome:done": "0"}, "already has the outcome 1"),
        ("pending", {"outcome:a": "1,000"}, "could be 1000 or 1.000"),
        ("pending", {"outcome:a": "1", "outcome:%00": "0"}, "Nothing was saved"),
        ("pending", {"action": "upload"}, "Choose a file"),
        ("assign", {"new_id": "n", "away": ["0", "1"]}, "Every arm"),
        ("assign", {"new_id": "n", "away": "9"}, "from the list"),
        ("case?id=done", {"outcome": "0"}, "changed meanwhile"),
        ("settings", {"action": "shares", "floor": "40", "cap-0": "10"}, "below its floor"),
        ("settings", {"action": "shares", "floor": "nan"}, "must be a number"),
        ("settings", {"action": "policy", "policy": "Thompson", "horizon": "2.5"}, "horizon"),
        ("settings", {"action": "add", "arm": ""}, "name"),
        ("settings", {"action": "copy", "name": "teams"}, "already"),
        ("erase?what=id&name=a", {}, "Tick the box"),
        ("delete", {"name": "team"}, "nothing was deleted"),
    ],
)
def test_a_refused_form_says_why_on_its_page_and_changes_nothing(app, address, form, cause):
    make(app)
    batch(app, "decisions", [{"id": "a"}, {"id": "b"}])
    batch(app, "records", [{"id": "done", "arm": "north", "outcome": 1}])
    before = standings(app), app.get(TEAMS).text
    response = app.post(f"{PAGE}/{address}", data=form)
    assert response.status_code in (409, 422)
    assert cause in html.unescape(re.search(r'role="alert">([^<]+)', response.text)[1])
    assert 'aria-label="This bandit"' in response.text
    assert (standings(app), app.get(TEAMS).text) == before


def test_saving_one_floor_keeps_the_others_to_the_last_digit(app):
    make(app, arms=[7, "7", "c"], floors={"each": 1 / 7, "arms": [[7, 0.2]], "best": [0.3]})
    shown = re.findall(
        r'name="((?:floor|cap)[-\d]*)"[^>]* value="([^"]*)"', app.get(f"{PAGE}/settings").text
    )
    text(app.post(f"{PAGE}/settings", data={**dict(shown), "action": "shares", "floor-1": "25%"}))
    floors = {"each": 1 / 7, "arms": [[7, 0.2], ["7", 0.25]], "best": [0.3]}
    assert answer(app.get(TEAMS))["description"]["floors"] == floors


def test_an_export_can_be_filled_in_and_sent_back(app):
    make(app)
    batch(app, "decisions", [{"id": id} for id in ("=1+1", "007", "guess", "done")])
    batch(app, "outcomes", [{"id": "guess", "outcome": 0.5, "provisional": True}])
    batch(app, "outcomes", [{"id": "done", "outcome": 1}])
    sheet = app.get(f"{PAGE}/cases.csv").content.replace(b",,pending", b",0,pending")
    assert "Saved 2 outcomes" in text(upload(app, sheet))
    assert "no new outcome" in text(upload(app, sheet))
    assert list(standings(app).values()) == [("final", 0)] * 2 + [
        ("provisional", 0.5),
        ("final", 1),
    ]
    assert "already has the outcome 1" in text(upload(app, "id,outcome\ndone,0"), 409)
    typos = upload(app, "id,outcome\ndone,won\n007,lost\nguess,wno", replace="on", success="won")
    assert "besides the word for 1" in text(typos, 422)
    assert "row 2 gave the case 'done'" in text(
        upload(app, "id,outcome\ndone,1\ndone,0", replace="on"), 422
    )
    text(
        upload(
            app, "Ref,Won\ndone,lost\n007,won", replace="on", id="Ref", outcome="Won", success="won"
        )
    )
    assert (standings(app)["done"], standings(app)["007"]) == (("final", 0), ("final", 1))


def test_a_final_outcome_from_the_list_keeps_that_they_left(app):
    make(app)
    batch(app, "decisions", [{"id": "a", "segment": "ann"}])
    batch(app, "outcomes", [{"id": "a", "outcome": 0.5, "provisional": True, "left": True}])
    text(app.post(f"{PAGE}/pending", data={"outcome:a": "no"}))
    case = answer(app.get(f"{TEAMS}/decisions/a"))
    assert (case["status"], case["outcome"], case["left"]) == ("final", 0, True)


def test_an_id_is_found_however_its_accents_are_saved(app):
    make(app)
    batch(app, "decisions", [{"id": "Zo\xeb"}])
    text(upload(app, "id,outcome\nZoe\u0308,1"))
    assert standings(app) == {"Zo\xeb": ("final", 1)}


def test_files_that_cannot_be_used(app, monkeypatch):
    make(app)
    for content, cause in (b"%PDF-1.4", "PDF"), (b"", "log.csv is empty"), (b"a,b\n1,2", "outcome"):
        assert cause in text(upload(app, content), 422)
    assert "no new outcome" in text(upload(app, "id,outcome,note\n" + f"a,,{'x' * 999}\n" * 3000))
    monkeypatch.setattr(gate, "MAX_UPLOAD_BYTES", 1000)
    assert "1,000 bytes at most" in text(upload(app, b"x" * 3_000_000), 413)


@pytest.mark.parametrize(
    "description",
    [{}, {"case_types": [1, "it's"], "features": {"age": "number"}}, {"policy": "HRUCB"}],
)
def test_the_requests_that_empty_pages_show_work(app, description):
    def send(address):
        shown = re.search(r"<pre data-copy>([^<]+)", app.get(address).text)[1]
        _, _, method, url, *_, body = shlex.split(html.unescape(shown))
        assert app.request(method, url, json=json.loads(body)).is_success

    send("/")
    assert app.delete(TEAMS).status_code == 204
    make(app, "it's", **description)
    for tab in "segments", "", "assign":
        send(page_of("it's", tab))


@pytest.mark.parametrize("name", ["..", "~.", "a/b?c#d%2F", "new", "two\nlines"])
def test_a_bandit_of_any_name_has_its_pages(app, file, name):
    uc.Bandit(["a"], uc.policies.Thompson(), store=file, name=name).close()
    assert page_of(name) in app.get("/").text
    for tab in TABS:
        assert " ".join(name.split()) in text(app.get(page_of(name, tab)))


def test_a_bandit_that_cannot_be_read_leaves_the_others_in_reach(app, file):
    for name in "a", "b":
        uc.Bandit(["north"], uc.policies.Thompson(), store=file, name=name).close()
    with contextlib.closing(sqlite3.connect(file)) as database, database:
        database.execute(
            "UPDATE upcurve_bandits SET description = replace(description, 'Thompson', 'Homemade') "
            "WHERE name = 'a'"
        )
    assert "Cannot be read" in text(app.get("/"))
    assert [app.get(f"/bandits/{name}").status_code for name in "ab"] == [503, 200]


def test_a_floor_that_is_missed_is_said_until_the_settings_change(app):
    make(app, floors={"each": 0.2})
    batch(app, "decisions", [{"eligible": ["north"]}] * 60)
    assert "1 arm below the floor" in text(app.get("/"))
    answer(app.patch(TEAMS, json={"floors": {"each": 0.3}}))
    batch(app, "decisions", [{}] * 60)
    assert "They are kept , as far as luck allows, in the last 60" in text(app.get(PAGE))


def test_shares_are_judged_by_the_binomial_tails():
    for count in range(101):
        low = stats.binomtest(count, 100, 0.2, "less").pvalue < 0.001
        high = stats.binomtest(count, 100, 0.6, "greater").pvalue < 0.001
        inside = "kept" if 20 <= count <= 60 else "within luck"
        expected = "below floor" if low else "above cap" if high else inside
        assert judged(count, 100, 0.2, 0.6).verdict == expected


def test_dots_are_means_of_runs_in_order_of_experience():
    experience = np.arange(40.0)[::-1]
    np.testing.assert_allclose(
        observed_means(experience, experience >= 15), [[9.5, 29.5], [0.25, 1]]
    )


def test_a_long_history_is_sampled_from_first_to_last(file, monkeypatch):
    monkeypatch.setattr(samples, "_CASES_IN_A_STRETCH", 3)
    with ManagedBandit(["a"], uc.policies.Thompson(), store=file) as bandit:
        bandit.record_table([{"arm": "a", "outcome": 1, "id": n} for n in range(500)], id="id")
        cases, is_sample = samples.spread(bandit, EVERY)
    numbers = [int(case.id) for case in cases]
    assert (is_sample, numbers[0], numbers[-1], len(set(numbers))) == (True, 0, 499, 60)
    assert max(np.diff(numbers)) < 30


def test_the_fitted_curve_follows_a_known_one_and_meets_beliefs(file):
    truth = uc.curves.Exponential(plateau=0.9, half_life=60, start=0.2)
    outcomes = np.random.default_rng(1).random(600) < truth(np.arange(600))
    with ManagedBandit(["a", "b"], store=file, seed=1) as bandit:
        bandit.record_table({"arm": ["a"] * 600, "outcome": outcomes})
        fitted, current = samples.curves(bandit, None, None), bandit.beliefs()["current"]["a"]
    at, middle = fitted.experience[:, 0], fitted.levels[1, :, 0]
    np.testing.assert_allclose(middle, truth(at), atol=0.13)
    assert np.interp(600, at, middle) == pytest.approx(current, abs=0.02)
