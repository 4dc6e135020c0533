"""The routes give what the same calls on a `Bandit` give."""

import time

import pytest

import upcurve as uc
from tests.server.clients import TEAMS, answer, client_of, escaped, make, refusal
from upcurve import policies

AWKWARD = ["a/b", "a%2Fb", "two words ", "東京/دبي", "batch", "x/outcome", "?#&+", "a\nb", "%"]


def decide(client, path=TEAMS, **body):
    return answer(client.post(f"{path}/decisions", json=body))


def observe(client, id, outcome, path=TEAMS, **flags):
    return client.put(f"{path}/decisions/{escaped(id)}/outcome", json={"outcome": outcome, **flags})


def total(client, column, **query):
    return sum(arm[column] for arm in answer(client.get(f"{TEAMS}/summary", params=query))["arms"])


def test_decisions_equal_the_librarys_across_a_restart(store):
    twin = uc.Bandit(
        ["north", "south", 7],
        policies.Thompson(),
        floors=uc.Floors(each=0.1),
        seed=1,
        log_probabilities=True,
    )
    with client_of(store) as client:
        make(client, arms=["north", "south", 7], floors={"each": 0.1})
    for _ in range(2):
        with client_of(store) as client:
            for _ in range(20):
                served, expected = decide(client), twin.decide()
                assert (served["arm"], served["probability"]) == expected[1:]
                twin.observe(expected.id, expected.arm == 7)
                answer(observe(client, served["id"], served["arm"] == 7))
            summary = answer(client.get(f"{TEAMS}/summary"))["arms"]
            chances = answer(client.post(f"{TEAMS}/probabilities"))["arms"]
    assert [arm["decisions"] for arm in summary] == twin.summary()["decisions"].tolist()
    assert [arm["probability"] for arm in chances] == twin.probabilities().tolist()


def test_the_library_and_the_service_share_a_store(client, store):
    with uc.Bandit(["north", "south"], policies.Thompson(), store=store, name="teams") as bandit:
        bandit.observe(decide(client)["id"], 1)
        answer(observe(client, bandit.decide().id, 0))
        assert bandit.summary()["outcomes"].sum() == total(client, "outcomes") == 2


def test_making_a_bandit_twice_is_safe_and_a_different_one_conflicts(client):
    body = {"name": "teams", "arms": ["north", {"name": 7, "experience": 3}], "policy": "Thompson"}
    first = client.post("/v1/bandits", json=body)
    assert first.url.join(first.headers["location"]).path == TEAMS
    assert answer(first, 201) == answer(client.post("/v1/bandits", json=body))
    assert first.json() == answer(client.get(TEAMS))
    assert first.json()["arms"] == ["north", 7]
    other = client.post("/v1/bandits", json={**body, "horizon": 50})
    assert "horizon" in refusal(other, 409, "conflict")


def test_a_description_can_be_sent_back_to_make_a_copy(client):
    make(client, arms=[7, "7"], floors={"arms": [[7, 0.2]]}, shared_experience=[[7, {"7": 0.5}]])
    description = answer(client.get(TEAMS))["description"]
    copy = answer(client.post("/v1/bandits", json={"name": "copy", **description}), 201)
    assert copy["description"] == description


def test_retries_count_once(client):
    make(client)
    assert decide(client, id="order-1") == decide(client, id="order-1")
    record = {"arm": "south", "outcome": 1, "id": "old-1"}
    for _ in range(2):
        answer(observe(client, "order-1", 1))
        answer(client.post(f"{TEAMS}/records", json=record))
    assert total(client, "decisions") == total(client, "outcomes") == 2


def test_an_outcome_says_where_the_decision_stands(client):
    make(client)
    decide(client, id="x")
    steps = [
        (0.5, {"provisional": True}, "provisional", 0.5),
        (1, {}, "final", 1),
        (0.2, {"provisional": True}, "final", 1),
        (0, {"replace": True}, "final", 0),
    ]
    for outcome, flags, status, kept in steps:
        expected = {"id": "x", "status": status, "outcome": kept}
        assert answer(observe(client, "x", outcome, **flags)) == expected
    assert "replace" in refusal(observe(client, "x", 1), 409, "conflict")
    refusal(client.post(f"{TEAMS}/decisions/x/cancel"), 409, "conflict")
    assert "'y'" in refusal(observe(client, "y", 1), 404, "unknown_decision")
    assert "'other'" in refusal(client.get("/v1/bandits/other"), 404, "unknown_bandit")


def test_cancel_and_expire(client):
    make(client)
    decide(client, id="old", at=time.time() - 7200)
    decide(client, id="new")
    decide(client, id="never", at="2020-02-03T04:05:06+01:00")
    for _ in range(2):
        assert answer(client.post(f"{TEAMS}/decisions/never/cancel"))["status"] == "cancelled"
    expiry = {"older_than_seconds": 3600, "outcome": 0}
    assert [answer(client.post(f"{TEAMS}/expire", json=expiry))["expired"] for _ in "12"] == [1, 0]
    cases = answer(client.get(f"{TEAMS}/decisions"))["decisions"]
    assert [case["status"] for case in cases] == ["expired", "pending", "cancelled"]
    assert cases[2]["at"] == "2020-02-03T03:05:06Z"
    assert answer(observe(client, "old", 1))["status"] == "final"


@pytest.mark.parametrize("text", AWKWARD)
def test_any_text_works_as_a_name_or_an_id(client, text):
    path = make(client, text, arms=[text, "other"])
    id = text.strip()  # An id with outer spaces is refused.
    assert decide(client, path, id=id, eligible=[text], segment=text)["arm"] == text
    answer(observe(client, id, 1, path))
    case = answer(client.get(f"{path}/decisions/{escaped(id)}"))
    assert (case["id"], case["segment"], case["outcome"]) == (id, text, 1)
    assert answer(client.get(f"{path}/decisions", params={"segment": text}))["decisions"] == [case]
    assert answer(client.get("/v1/bandits"))["bandits"] == [{"name": text}]


def test_numbers_and_text_stay_apart(client):
    make(client, arms=[7, "7", 2**62 + 1])
    for arm in (7, "7", 2**62 + 1):
        assert decide(client, eligible=[arm], segment=7)["arm"] == arm
    decide(client, segment="7")
    assert total(client, "decisions", segment_number=7) == 3
    assert total(client, "decisions", segment="7") == 1
    assert total(client, "decisions") == 4
    after = answer(client.post(f"{TEAMS}/arms/retire", json={"name": 7}))
    assert (after["arms"], after["retired_arms"]) == (["7", 2**62 + 1], [7])


def test_arms_come_and_go_and_retries_are_safe(client):
    make(client)
    west = {"name": "west", "experience": 12}
    assert [client.post(f"{TEAMS}/arms", json=west).status_code for _ in "12"] == [201, 200]
    refusal(client.post(f"{TEAMS}/arms", json={**west, "experience": 1}), 409, "conflict")
    for _ in range(2):
        retired = answer(client.post(f"{TEAMS}/arms/retire", json={"name": "west"}))
        assert retired["arms"] == ["north", "south"]
    assert answer(client.post(f"{TEAMS}/arms", json={"name": "west"}), 201)["retired_arms"] == []
    assert total(client, "experience") == 12


def test_pages_hold_everything_once(client):
    def pages(path, key):
        found, query = [], {"limit": 2}
        while True:
            page = answer(client.get(path, params=query))
            assert len(page[key]) <= 2
            found += page[key]
            if page["next"] is None:
                return found
            query["after"] = page["next"]

    for name in ("teams", "b", "é", "a"):
        make(client, name)
    segments = [7, "7", "東京", -1, "a"]
    for number, segment in enumerate(segments):
        decide(client, segment=segment)
        decide(client, id=number)
    assert [each["name"] for each in pages("/v1/bandits", "bandits")] == ["a", "b", "teams", "é"]
    assert [case["id"] for case in pages(f"{TEAMS}/decisions", "decisions")][1::2] == list("01234")
    assert sorted(pages(f"{TEAMS}/segments", "segments"), key=repr) == sorted(segments, key=repr)


def test_a_batch_equals_its_items_sent_singly(client):
    one, many = make(client, "one"), make(client, "many")
    asked = [{"id": f"d{number}", "segment": number % 2} for number in [*range(9), 0]]
    singly = [decide(client, one, **item) for item in asked]
    assert answer(client.post(f"{many}/batch/decisions", json={"decisions": asked})) == {
        "decisions": singly
    }
    outcomes = [{"id": f"d{number}", "outcome": number % 3 == 0} for number in range(9)]
    singly = [answer(observe(client, item["id"], item["outcome"], one)) for item in outcomes]
    assert answer(client.post(f"{many}/batch/outcomes", json={"outcomes": outcomes})) == {
        "outcomes": singly
    }


@pytest.mark.parametrize(
    ("key", "good", "bad", "status"),
    [
        ("decisions", {"id": "new"}, {"eligible": ["east"]}, 422),
        ("decisions", {"id": "new"}, {"eligible": "north"}, 422),
        ("outcomes", {"id": "x", "outcome": 1}, {"id": "y", "outcome": 1}, 404),
        ("outcomes", {"id": "x", "outcome": 1}, {"id": "x", "outcome": 0}, 409),
        ("records", {"arm": "north", "outcome": 1}, {"arm": "north", "outcome": 2}, 422),
    ],
)
def test_a_batch_with_a_bad_item_changes_nothing(client, key, good, bad, status):
    def state():
        return [answer(client.get(f"{TEAMS}/{part}")) for part in ("summary", "decisions")]

    make(client)
    decide(client, id="x")
    before = state()
    refused = answer(client.post(f"{TEAMS}/batch/{key}", json={key: [good, bad]}), status)
    assert refused["item"] == 1
    assert refused["detail"].startswith(f"{key}[1]")
    assert state() == before
    assert len(answer(client.post(f"{TEAMS}/batch/{key}", json={key: [good]}))[key]) == 1
    assert state() != before


def test_contexts_as_rows_an_object_or_pairs(client):
    make(client, arms=[7, "7"], policy="LinUCB")
    twin = uc.Bandit([7, "7"], policies.LinUCB())
    unknown = answer(client.post(f"{TEAMS}/predict", json={"context": [[1], [2]]}))
    assert unknown["arms"][0]["mean"] is None
    for x in range(6):
        twin.record("7", 2 * x, context=[x])
        record = {"arm": "7", "outcome": 2 * x, "context": {"7": [x]} if x % 2 else [x]}
        answer(client.post(f"{TEAMS}/records", json=record))
    for context in ([[1], [4]], [["7", [4]], [7, [1]]]):
        expected = twin.predict([[1], [4]]).reset_index().to_dict("records")
        assert (
            answer(client.post(f"{TEAMS}/predict", json={"context": context}))["arms"] == expected
        )
        assert decide(client, context=context)["arm"] == twin.decide(context=[[1], [4]]).arm == "7"


def test_health_answers_a_probe_that_sends_head(client):
    assert client.head("/healthz").status_code == 200
