"""OpenFeature's own SDK and provider, and the client's new calls, against a real server."""

import httpx
import numpy as np
import pytest
from openfeature import api
from openfeature.contrib.provider.ofrep import OFREPProvider
from openfeature.evaluation_context import EvaluationContext
from openfeature.exception import ErrorCode

import upcurve as uc
from tests.live.services import serving
from tests.server.clients import answer, client_of, make

FLAGS = "/ofrep/v1/evaluate/flags"


@pytest.fixture
def shop(file, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    features = {"age": "number", "query": "vector"}
    with uc.Bandit(["a", "b", "c"], features=features, store=file, name="shop", seed=1) as bandit:
        yield bandit
    api.clear_providers()


def flags_of(url, headers):
    api.set_provider_and_wait(OFREPProvider(url, headers_factory=lambda: headers, timeout=120))
    return api.get_client()


@pytest.mark.parametrize(
    ("token", "headers"),
    [
        (None, {}),
        ("secret", {"Authorization": "Bearer secret"}),
        ("secret", {"X-API-Key": "secret"}),
    ],
)
def test_a_visitor_keeps_their_arm(shop, file, token, headers):
    visitor = EvaluationContext("v/1", {"age": 41, "query": [1, 2.5], "email": "kept@nowhere"})
    with serving(file, token) as url:
        flags = flags_of(url, headers)
        first = flags.get_string_details("shop", "fallback", visitor)
        others = {flags.get_string_value("shop", "", EvaluationContext(f"v{n}")) for n in range(9)}
        assert flags.get_string_value("shop", "fallback", visitor) == first.value
        failures = [
            flags.get_string_details(flag, "fallback", context)
            for flag, context in [
                ("none", visitor),
                ("shop", EvaluationContext()),
                ("shop", EvaluationContext("v-new", {"age": "old"})),
            ]
        ]
    assert (first.error_code, first.variant, first.reason) == (None, first.value, "SPLIT")
    assert first.flag_metadata == {"id": "v/1", "probability": pytest.approx(1 / 3)}
    assert others == {"a", "b", "c"}
    assert [(it.value, it.error_code) for it in failures] == [
        ("fallback", ErrorCode.FLAG_NOT_FOUND),
        ("fallback", ErrorCode.TARGETING_KEY_MISSING),
        ("fallback", ErrorCode.INVALID_CONTEXT),
    ]
    shop.observe("v/1", 1)
    cases = shop.history()
    assert len(cases) == 10
    assert cases.loc[0, ["arm", "age", "query"]].tolist() == [first.value, 41, [1, 2.5]]
    assert "nowhere" not in cases.to_csv()


def test_a_flag_needs_a_token_that_may_write(shop, file):
    body = {"context": {"targetingKey": "v"}}
    with serving(file, "secret", "reader") as url, httpx.Client(trust_env=False) as http:
        found = flags_of(url, {}).get_string_details("shop", "fallback", EvaluationContext("v"))
        assert (found.value, found.error_code) == ("fallback", ErrorCode.GENERAL)
        for key, status in ("wrong", 401), ("reader", 403):
            sent = http.post(f"{url}{FLAGS}/shop", json=body, headers={"X-API-Key": key})
            assert sent.status_code == status
    assert shop.history().empty


def test_numbered_arms_case_types_and_bodies_that_are_not_json(file):
    with client_of(file) as client:
        make(client, "a/b", arms=[7], policy="Foresight", case_types=["new", "old"])
        body = {"context": {"targetingKey": "v", "case_type": "old"}}
        flag = answer(client.post(f"{FLAGS}/a%2Fb", json=body))
        assert (flag["key"], flag["value"], flag["variant"]) == ("a/b", 7, "7")
        json = {"content-type": "application/json"}
        failure = answer(client.post(f"{FLAGS}/a%2Fb", content="{", headers=json), 400)
        assert (failure["key"], failure["errorCode"]) == ("a/b", "PARSE_ERROR")


def test_the_client_answers_as_the_bandit_does(shop, file):
    with serving(file) as url, uc.connect(url, "shop") as remote:
        assert remote.beliefs(by="age").empty
        remote.update(holdout=0.3, control="a")
        assert (remote.holdout, remote.control, remote.gain().high) == (0.3, "a", np.inf)
        remote.update(control=None)
        table = {"age": range(60), "query": list(np.eye(60)), "who": ["a,b", None] * 30}
        places = {"a": 25, "b": 25, "c": 10}
        made = remote.decide_table(table, capacity=places, eligible_column="who")
        assert made["arm"].value_counts().to_dict() == places
        remote.observe_table({"id": made["id"], "outcome": (made["arm"] == "b") * 1})
        assert remote.gain() == shop.gain()
        assert remote.history().equals(shop.history())
        assert remote.beliefs(by="age").round(9).equals(shop.beliefs(by="age").round(9))


@pytest.mark.slow
def test_5000_arms_are_served(file):
    prices = np.random.default_rng(1).uniform(1, 99, 5000).tolist()
    arms = [{"name": at, "features": {"price": price}} for at, price in enumerate(prices)]
    with client_of(file) as client:
        path = make(client, arms=arms, arm_features={"price": "number"}, policy="Foresight")
        past = [{"arm": at, "outcome": int(prices[at] < 30)} for at in range(300)]
        answer(client.post(f"{path}/batch/records", json={"records": past}))
        answer(client.post(f"{path}/arms", json={"name": "new", "features": {"price": -9}}), 201)
        assert answer(client.post(f"{path}/decisions"))["arm"] == "new"


def test_a_retired_arm_is_never_served(shop, file):
    for id in "open", "closed":
        shop.decide(id=id, eligible=["a"])
    shop.observe("closed", 1)
    shop.retire_arm("a")
    with serving(file, None) as url:
        flags = flags_of(url, {})
        moved, again, closed = (
            flags.get_string_value("shop", "fallback", EvaluationContext(id))
            for id in ("open", "open", "closed")
        )
    assert moved == again != "a"
    assert closed == "fallback"
    assert shop.history().set_index("id")["arm"].to_dict() == {"open": moved, "closed": "a"}
