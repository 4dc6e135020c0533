"""A day's work on many cases: lists, previews, undoing, corrections and filters."""

import csv
import io
import re
import time
from datetime import timedelta

import numpy as np
import pytest

import upcurve as uc
from tests.app.browsing import HTML
from tests.app.reading import PAGE, batch, confirmed, hidden_fields, link, standings, text
from tests.server.clients import TEAMS, make


@pytest.fixture
def desk(client):
    client.headers.update(HTML)
    make(client, policy="Foresight", features={"age": "number", "site": "category"})
    return client


def send(client, address, action="", **entries):
    return client.post(address, data=hidden_fields(client.get(address), action) | entries)


def undo(client, page):
    return send(client, link(page, "See what was done, or undo it") or str(page.url))


def upload(client, address, content, **fields):
    return client.post(f"{PAGE}/{address}", data=fields, files={"file": ("cases.csv", content)})


def fill(client, count=60):
    cases = [{"id": f"c{n}", "context": {"age": 20 + n, "site": "x"}} for n in range(count)]
    batch(client, "decisions", cases)
    batch(client, "outcomes", [{"id": f"c{n}", "outcome": n % 3 % 2} for n in range(40)])
    batch(client, "outcomes", [{"id": "c40", "outcome": 0.5, "provisional": True}])


def test_undoing_a_closing_leaves_the_bandit_as_it_was_but_for_later_news(desk, store):
    fill(desk)
    with uc.Bandit.open(store) as bandit:
        twin, before = bandit.copy(), standings(desk)
        closed = send(desk, f"{PAGE}/close?days=0&outcome=0")
        assert "Closed 20 cases" in text(closed)
        for each in bandit, twin:
            each.observe("c50", 1)
        assert "The other 1 has changed" in text(desk.get(link(closed, "See what.*it")))
        assert "Undone for 19 cases" in text(undone := undo(desk, closed))
        assert "Nothing is left to undo" in text(undone)
        assert standings(desk) == before | {"c50": ("final", 1)}
        assert "19 cases wait" in text(desk.get(f"{PAGE}/pending"))
        assert bandit.summary().equals(twin.summary())
        assert bandit.beliefs().to_numpy() == pytest.approx(twin.beliefs().to_numpy(), abs=1e-6)
        assert bandit.copy().expire(timedelta(0), 0) == 19


def test_a_cancelled_case_comes_back_with_its_estimate_and_its_reasons(desk, store):
    fill(desk)
    with uc.Bandit.open(store) as bandit:
        why, before = bandit.explain("c40"), bandit.summary()
        undo(desk, send(desk, f"{PAGE}/case?id=c40", "cancel"))
        assert standings(desk)["c40"] == ("provisional", 0.5)
        assert bandit.explain("c40").equals(why)
        assert bandit.summary().equals(before)
        said = ["provisional", "restored", "cancelled", "provisional", "decided"]
        assert bandit.changes("c40")["what"].tolist() == said


def test_an_upload_is_shown_first_and_can_be_undone(desk):
    fill(desk)
    before, sheet = standings(desk), "id,outcome\nc0,1\nc1,1\nc40,0\nc41,1"
    preview = upload(desk, "pending", sheet, action="upload", replace="on")
    assert "3 new outcomes , of which 1 would correct" in text(preview)
    assert standings(desk) == before
    batch(desk, "outcomes", [{"id": "c41", "outcome": 0}])
    assert "so look again" in text(preview := confirmed(desk, preview), 409)
    assert "Saved 3 outcomes" in text(saved := confirmed(desk, preview))
    assert "Undone for 3 cases" in text(undo(desk, saved))
    assert standings(desk) == before | {"c41": ("final", 0)}


def test_a_list_keeps_to_the_places_and_can_be_assigned_again_once_undone(desk, store):
    def assigned(ages, **places):
        rows = "".join(f"L{n},{age},x\n" for n, age in enumerate(ages))
        preview = upload(desk, "assign-list", "Case ref,age,site\n" + rows, **places)
        assert f"would assign {len(ages)} cases" in text(preview)
        done = confirmed(desk, preview)
        sheet = desk.get(link(done, "Download them")).text.lstrip("\ufeff")
        return done, [row["arm"] for row in csv.DictReader(io.StringIO(sheet))]

    done, arms = assigned([30] * 10, **{"places-0": "7", "places-1": "3"})
    assert sorted(arms) == ["north"] * 7 + ["south"] * 3
    assert "Undone for 10" in text(undo(desk, done))
    assert set(standings(desk).values()) == {("cancelled", None)}
    assert assigned([50] * 10, **{"places-0": "0"})[1] == ["south"] * 10
    with uc.Bandit.open(store) as bandit:
        assert set(bandit.history()["age"]) == {50}
        assert bandit.summary()["pending"].tolist() == [0, 10]
    assert "assigned already" in text(upload(desk, "assign-list", "id\nL1"))
    few = upload(desk, "assign-list", "id\na\nb", **{"places-0": "1", "places-1": "0"})
    assert "only 1 place" in text(few, 422)
    assert "column of references" in text(upload(desk, "assign-list", "age\n4"), 422)


def test_a_corrected_feature_keeps_the_outcome_and_reaches_the_model(desk, store):
    fill(desk)
    with uc.Bandit.open(store) as bandit:
        why, before = bandit.explain("c1"), bandit.history().set_index("id").loc["c1"]
        typed = {"feature-0": "77", "feature-1": "x", "reason": "typo"}
        assert "corrected" in text(send(desk, f"{PAGE}/case?id=c1", "features", **typed))
        after = bandit.history().set_index("id").loc["c1"]
        assert after.compare(before).index.tolist() == ["age"]
        assert bandit.explain("c1").equals(why)
        latest = bandit.changes("c1").iloc[:2, 2:].to_numpy().tolist()
        assert latest == [["feature age", 21, 77, "typo"], ["outcome", None, 1, None]]
        assert "Nothing was different" in text(
            send(desk, f"{PAGE}/case?id=c1", "features", **typed)
        )
        seen = bandit._ledger.learners.by_key[None].run.state.fitted.cases
        assert seen.rows["experience"][60] == before["experience"]
        assert 77 in np.asarray(seen.features)[:, 0]


def test_pending_cases_are_filtered(desk):
    def found(query):
        return re.findall(r'name="outcome:([^"]+)"', desk.get(f"{PAGE}/pending?{query}").text)

    old = time.time() - 30 * 86_400
    cases = [
        {"id": "C-00003", "eligible": ["north"], "at": old},
        {"id": "C-00004", "eligible": ["south"], "segment": "York"},
        {"id": "5_0", "eligible": ["south"]},
    ]
    batch(desk, "decisions", cases)
    assert found("find=c-00003") == found("overdue=on") == found("arm=0") == ["C-00003"]
    assert found("find=york&arm=1") == ["C-00004"]
    assert (found("find=_"), found("find=%25"), found("find=null")) == (["5_0"], [], [])


def test_equal_chances_of_yes_or_no_and_refusals_in_percent(app):
    new = {"name": "teams", "arms": "a\nb", "policy": "Uniform", "family": "bernoulli"}
    refused = app.post("/new", data=new | {"cap": "40"})
    assert "add up to 80%; they must reach 100%" in text(refused, 422)
    assert re.search(r'name="cap"[^>]* aria-invalid="true"', refused.text)
    text(app.post("/new", data=new))
    batch(app, "records", [{"arm": "a", "outcome": n % 5 == 0} for n in range(10)])
    assert " 20% " in text(app.get(PAGE))
    assert app.post(f"{TEAMS}/records", json={"arm": "a", "outcome": 11}).status_code == 422
    assert "Arm(" not in text(app.post(f"{PAGE}/settings", data={"action": "add"}), 422)
