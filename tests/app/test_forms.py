"""Forms that are sent twice, or from an old page; and a day's work with them."""

import csv
import html
import io
import re
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import pytest

import upcurve as uc
from tests.app.browsing import HTML
from tests.app.reading import PAGE, batch, hidden_fields, standings, text
from tests.server.clients import TEAMS, answer, client_of, make


@pytest.fixture
def desk(client):
    client.headers.update(HTML)
    make(client)
    batch(client, "decisions", [{"id": "a"}, {"id": "Zed-1", "segment": "Secret Name"}])
    return client


def form(client, address, action="", **entries):
    return hidden_fields(client.get(address), action) | entries


def notice(response):
    assert response.status_code == 200, response.text[-2000:]
    return html.unescape(re.search(r'role="status">\s*(?:<[^>]+>)?([^<]+)', response.text)[1])


@pytest.mark.parametrize(
    ("address", "action", "entries", "said"),
    [
        ("close?days=0&outcome=0", "", {}, "Closed 2 cases."),
        ("pending", "", {"outcome:a": "1"}, "Saved 1 outcome."),
        ("case?id=a", "reassign", {"reason": "sick"}, "The case is moved."),
        ("case?id=a", "cancel", {}, "The case is cancelled."),
        ("erase?what=id&name=a", "", {"sure": "on"}, "Erased 1 case."),
        ("settings", "copy", {"name": "twin"}, "This is the copy."),
        ("settings", "shares", {"floor": "10"}, "The settings are saved."),
        ("delete", "", {"name": "teams"}, "The bandit is deleted."),
    ],
)
def test_a_form_sent_again_to_any_worker_says_what_happened(
    desk, store, address, action, entries, said
):
    sent = form(desk, address := f"{PAGE}/{address}", action, **entries)
    with client_of(store) as other, ThreadPoolExecutor() as pool:
        other.headers.update(HTML)
        answers = list(pool.map(lambda it: it.post(address, data=sent), (desk, other)))
    for response in *answers, desk.post(address, data=sent):
        assert notice(response).startswith(said)


def test_a_refused_form_may_be_sent_again(desk):
    sent = form(desk, f"{PAGE}/settings", "copy", name="taken")
    make(desk, "taken")
    text(desk.post(f"{PAGE}/settings", data=sent), 409)
    desk.delete("/v1/bandits/taken")
    assert notice(desk.post(f"{PAGE}/settings", data=sent)) == "This is the copy."


def test_the_answers_that_are_kept_hold_no_name(app, file):
    make(app)
    app.post(f"{PAGE}/assign", data=form(app, f"{PAGE}/assign", id="Secret-Name"))
    with uc.Bandit.open(file) as bandit:
        assert bandit.erase(id="Secret-Name") == 1
    assert b"Secret-Name" not in Path(file).read_bytes()


@pytest.mark.parametrize(
    ("address", "action", "theirs", "mine"),
    [
        ("settings", "shares", {"cap": "70"}, {"floor": "10"}),
        ("settings", "late", {"holdout": "10"}, {"matures": "7"}),
        ("settings", "policy", {"policy": "Thompson", "horizon": "70"}, {"policy": "Uniform"}),
        ("case?id=a", "", {"outcome": "1", "provisional": "on"}, {"outcome": "0"}),
        ("case?id=a", "reassign", {"reason": "sick"}, {"reason": "away"}),
    ],
)
def test_an_old_page_undoes_nobody_s_change(desk, address, action, theirs, mine):
    old = form(desk, address := f"{PAGE}/{address}", action, **mine)
    notice(desk.post(address, data=form(desk, address, action, **theirs)))
    before = standings(desk), desk.get(TEAMS).text
    assert "changed after you opened the page" in text(desk.post(address, data=old), 409)
    assert (standings(desk), desk.get(TEAMS).text) == before


def test_closing_shows_a_count_first_and_closes_only_those(desk):
    sent = form(desk, address := f"{PAGE}/close?days=0&outcome=no")
    assert "the outcome ‘no’ to 2 cases" in text(desk.get(address))
    batch(desk, "decisions", [{"id": "later"}])
    assert notice(desk.post(address, data=sent)) == "Closed 2 cases."
    assert standings(desk)["later"] == ("pending", None)
    assert "number of days" in text(desk.get(f"{PAGE}/close?days=1e99&outcome=0"), 422)


def test_a_past_case_and_its_times_are_in_the_reader_s_zone(desk):
    desk.cookies["upcurve_zone"] = "Asia%2FTokyo"
    past = {"id": "old", "arm": "1", "at": "2024-03-01T08:30"}
    assert "2024-03-01 08:30 JST" in text(desk.post(f"{PAGE}/assign", data=past))
    case = answer(desk.get(f"{TEAMS}/decisions/old"))
    assert (case["arm"], case["status"], case["at"][:16]) == (
        "south",
        "pending",
        "2024-02-29T23:30",
    )
    assert "2024-03-01T08:30:00.000000+09:00" in desk.get(f"{PAGE}/cases.csv").text
    rows = list(csv.DictReader(io.StringIO(desk.get(f"{PAGE}/changes.csv?id=old").text[1:])))
    assert [row["at"][-3:] for row in rows] == ["JST"]
    assert "already" in text(desk.post(f"{PAGE}/assign", data=past), 409)
    ahead = {"id": "x", "arm": "0", "at": f"{time.gmtime().tm_year + 2}-01-01T00:00"}
    assert 'aria-invalid="true"' in desk.post(f"{PAGE}/assign", data=ahead).text
    desk.cookies["upcurve_zone"] = "..%2F..%2Fetc%2Fpasswd"
    assert "2024-02-29 23:30 UTC" in text(desk.get(f"{PAGE}/case?id=old"))


def test_a_new_segment_is_confirmed_and_a_search_forgives(desk):
    refused = desk.post(f"{PAGE}/assign", data={"id": "n", "segment": "secret name"})
    assert "Did you mean 'Secret Name'?" in text(refused, 422)
    assert 'name="new_segment" value="secret name"' in refused.text
    again = {"id": "n", "segment": "secret name", "new_segment": "secret name"}
    assert "Give this case to" in text(desk.post(f"{PAGE}/assign", data=again))
    assert "Case Zed-1" in text(desk.get(f"{PAGE}/cases?find=zed-1"))


def test_late_outcomes_a_holdout_and_an_arm_s_features(app, file):
    new = {"name": "shop", "arms": "a\nb", "policy": "Thompson", "family": "bernoulli"}
    text(app.post("/new", data=new | {"matures": "7", "default_outcome": "no", "holdout": "10"}))
    with uc.Bandit.open(file, "shop") as shop:
        assert (shop.matures, shop.default_outcome, shop.holdout) == (timedelta(7), 0, 0.1)
    make(app, policy="Foresight", arm_features={"price": "number"})
    text(app.post(f"{PAGE}/settings", data={"action": "add", "arm": "rug", "feature-0": "80"}))
    assert answer(app.get(TEAMS))["description"]["arms"][-1]["features"] == {"price": 80}


def test_a_policy_comes_back_with_its_settings(app):
    make(app, policy={"kind": "Foresight", "warm_up": 3})
    for kind in "Thompson", "Foresight":
        text(app.post(f"{PAGE}/settings", data={"action": "policy", "policy": kind}))
    assert answer(app.get(TEAMS))["description"]["policy"]["warm_up"] == 3
