"""Changing, copying and erasing over HTTP, and what came with them: as a `Bandit` does it."""

import numpy as np
import pytest

import upcurve as uc
from tests.server.clients import TEAMS, answer, client_of, make, refusal
from upcurve.policies import UCB, Thompson

ARMS = ["north", "south", 7]


def twin_of(client, **settings):
    make(client, arms=ARMS, **settings)
    return uc.Bandit(ARMS, Thompson(), seed=1, log_probabilities=True, **settings)


def cases(client, path=TEAMS):
    return answer(client.get(f"{path}/decisions?all_segments=true"))["decisions"]


def play(client, twin, rounds, **case):
    for _ in range(rounds):
        served = answer(client.post(f"{TEAMS}/decisions", json=case))
        assert served == twin.decide(id=served["id"], **case)._asdict()
        outcome = served["arm"] == 7
        twin.observe(served["id"], outcome)
        answer(client.put(f"{TEAMS}/decisions/{served['id']}/outcome", json={"outcome": outcome}))


def test_a_patch_changes_what_it_names_for_every_worker(client, store):
    twin = twin_of(client, horizon=50)
    play(client, twin, 10)
    change = {"floors": {"each": 0.2}, "caps": {"arms": [[7, 0.5]]}, "policy": "UCB"}
    with client_of(store) as other:
        assert answer(other.patch(TEAMS, json=change))["description"]["horizon"] == 50
    twin.update(floors=uc.Floors(each=0.2), caps=uc.Caps(arms={7: 0.5}), policy=UCB())
    play(client, twin, 10)
    assert [arm["cap"] for arm in answer(client.get(f"{TEAMS}/summary"))["arms"]] == [1, 1, 0.5]
    after = answer(client.patch(TEAMS, json={"caps": None, "horizon": None}))["description"]
    assert (after.get("caps"), after.get("horizon"), after["floors"]["each"]) == (None, None, 0.2)


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "cause"),
    [
        ("PATCH", "", {"floors": {"each": 0.3}, "caps": {"arms": {"north": 0.1}}}, 422, "below"),
        ("PATCH", "", {"floors": {"arms": {"west": 0.1}}}, 422, "'west'"),
        ("PATCH", "", {"arms": ["a"]}, 422, "unknown key 'arms'"),
        ("POST", "/slates", {"k": 4}, 422, "4"),
        ("POST", "/decisions", {"context": {"height": 2}}, 422, "unknown feature 'height'"),
        ("POST", "/erase", {}, 422, "one"),
        ("POST", "/erase", {"segment": "nobody"}, 422, "'nobody'"),
        ("DELETE", "/decisions/y", None, 404, "'y'"),
        ("POST", "/copy", {"name": "teams"}, 409, "already"),
        ("POST", "/copy", {"name": "b", "store": "other.db"}, 422, "unknown key 'store'"),
        ("GET", "/summary?segment=a&all_segments=true", None, 422, "not both"),
    ],
)
def test_a_bad_change_names_its_cause_and_changes_nothing(file, method, path, body, status, cause):
    with client_of(file) as client:
        make(client, arms=ARMS, features={"age": "number"})
        answer(client.post(f"{TEAMS}/decisions", json={"id": "x"}))
        before = [client.get(each).text for each in ("/v1/bandits", TEAMS, f"{TEAMS}/decisions")]
        assert cause in answer(client.request(method, TEAMS + path, json=body), status)["detail"]
        assert [
            client.get(it).text for it in ("/v1/bandits", TEAMS, f"{TEAMS}/decisions")
        ] == before


def test_a_new_policy_is_held_to_the_limits_on_size(file):
    with client_of(file) as client:
        make(client, arms=list(range(1100)), case_types=list(range(10)))
        assert "11,000" in refusal(client.patch(TEAMS, json={"policy": None}), 413, "too_large")


@pytest.mark.filterwarnings("ignore:Thompson does not choose by features")
def test_a_slate_with_features_and_a_leaver(client):
    twin = twin_of(client, features={"age": "number", "country": "category"})
    case = {"id": "s", "segment": "ann", "context": {"age": 41, "country": "uk"}}
    expected = [decision._asdict() for decision in twin.slate(2, **case)]
    for _ in range(2):
        assert (
            answer(client.post(f"{TEAMS}/slates", json={"k": 2, **case}))["decisions"] == expected
        )
    answer(client.put(f"{TEAMS}/decisions/s:2/outcome", json={"outcome": 0, "left": True}))
    shown = [(it["slate"], it["position"], it["left"], it["context"]) for it in cases(client)]
    assert shown == [("s", 1, False, case["context"]), ("s", 2, True, case["context"])]


def test_totals_and_erasure(client):
    twin = twin_of(client)
    for segment in None, 7, "7":
        play(client, twin, 4, segment=segment)
    totals = answer(client.get(f"{TEAMS}/summary?all_segments=true"))["arms"]
    assert sum(arm["decisions"] for arm in totals) == 12
    erased = answer(client.post(f"{TEAMS}/erase", json={"segment": 7}))
    (warning,) = erased.pop("warnings")
    assert "the segment '7' remain" in warning
    assert erased == {"erased": 4}
    assert answer(client.delete(f"{TEAMS}/decisions/{cases(client)[0]['id']}")) == {"erased": 1}
    assert [case["segment"] for case in cases(client)] == [None] * 3 + ["7"] * 4


def test_a_copy_outlives_its_source_whose_name_can_be_used_again(client, store):
    play(client, twin_of(client), 5)
    before, copied = cases(client), client.post(f"{TEAMS}/copy", json={"name": "a/b"})
    assert answer(copied, 201)["arms"] == ARMS
    with client_of(store) as other:
        assert other.delete(TEAMS).status_code == 204
        refusal(other.delete(TEAMS), 404, "unknown_bandit")
        assert cases(client, copied.headers["location"]) == before
        make(other, arms=["new"])
    assert answer(client.post(f"{TEAMS}/decisions"))["arm"] == "new"


def test_beliefs_are_the_librarys(file):
    with client_of(file) as client:
        twin = twin_of(client)
        play(client, twin, 30, segment=5)
        got = answer(client.get(f"{TEAMS}/beliefs?segment_number=5"))
        assert answer(client.post(f"{TEAMS}/beliefs", json={"segment": 5})) == got
    expected = twin.beliefs(segment=5)
    assert [arm.pop("arm") for arm in got["arms"]] == ARMS
    assert list(got["arms"][0]) == list(expected.columns)
    np.testing.assert_allclose([list(arm.values()) for arm in got["arms"]], expected)
    assert got["arms"][2]["p_best_now"] > 0.9
