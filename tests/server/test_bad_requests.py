"""Bad input gets a 4xx that names the cause, and changes nothing."""

import asyncio
import json
import sys
import tracemalloc

import httpx
import pytest

import upcurve as uc
from tests.server.clients import TEAMS, answer, client_of, make, refusal
from tests.server.stores import DATABASES, empty_store
from upcurve._limits import MAX_BATCH, MAX_BODY_BYTES, MAX_SERVED_ARMS
from upcurve._server import gate
from upcurve._server.api import decisions
from upcurve._service import sizes
from upcurve._storage.store import Store

JSON = {"content-type": "application/json"}


@pytest.fixture(scope="module", params=DATABASES)
def untouched(request, tmp_path_factory):
    """A service with one decision, x, that nothing may change."""

    def state():
        return [answer(client.get(path)) for path in ("/v1/bandits", TEAMS, f"{TEAMS}/decisions")]

    folder = tmp_path_factory.mktemp("service")
    with empty_store(request.param, folder) as store, client_of(store) as client:
        make(client)
        client.post(f"{TEAMS}/decisions", json={"id": "x"})
        before = state()
        yield client
        assert state() == before


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b'{"outcome": NaN}', 422, "outcome: it must be a finite number"),
        (b'{"outcome": -Infinity}', 422, "not -inf"),
        (b'{"outcome": 1e999}', 422, "not inf"),
        (b'{"outcome": ' + b"9" * 400 + b"}", 422, "finite"),
        (b'{"outcome": ' + b"9" * 5000 + b"}", 400, "not JSON"),
        (b'{"outcome": "1"}', 422, "not '1'"),
        (b'{"outcome": null}', 422, "not None"),
        (b'{"outcome": 2}', 422, "from 0 to 1"),
        (b'{"outcome": 1, "replace": "no"}', 422, "replace must be a valid boolean, not 'no'"),
        (b'{"outcom": 1}', 422, "unknown key 'outcom'"),
        (b"{}", 422, "outcome is missing"),
        (b"", 422, "the body is missing"),
        (b"[1]", 422, "must be a JSON object"),
        (b'{"outcome": 1', 400, "line 1 column 13"),
        (b'{"outcome": "\xff"}', 400, "not JSON"),
        (b'{"\\ud800": 1}', 400, "not JSON"),
        (b"[" * 100_000, 400, "not JSON"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_bad_outcomes(untouched, body, status, cause):
    response = untouched.put(f"{TEAMS}/decisions/x/outcome", content=body, headers=JSON)
    assert cause in answer(response, status)["detail"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"id": "a\0"}, "NUL"),
        ({"id": "a" * 257}, "256"),
        ({"segment": True}, "whole number"),
        ({"segment": 2**64}, "64 bits"),
        ({"eligible": []}, "empty"),
        ({"at": "yesterday"}, "ISO 8601"),
        ({"at": 1e14}, "Unix seconds"),
        ({"context": [[1], [2]]}, "cannot use a context"),
        ({"context": [[1], [[2]]]}, "a feature"),
        ({"context": {"north": {}}}, "list of features"),
        ({"threshold": True}, "not true"),
    ],
)
def test_bad_decisions(untouched, body, cause):
    assert cause in refusal(untouched.post(f"{TEAMS}/decisions", json=body), 422, "invalid_input")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"name": ".."}, "URL"),
        ({"name": 7}, "string"),
        ({"arms": []}, "at least 1"),
        ({"arms": ["a", "a"]}, "duplicate"),
        ({"arms": [1.5]}, "whole number"),
        ({"floors": {"each": 0.6}}, "1.2"),
        ({"store": "other.db"}, "unknown key 'store'"),
        ({"policy": {"kind": "Thompson", "self": 1}}, "unknown key 'self'"),
        ({"policy": "this:Policy"}, "unknown policy"),
        ({"policy": {"kind": "this.Policy"}}, "unknown policy"),
        ({"arms": [{"name": "a", "curve": {"kind": "this.Curve"}}]}, "unknown curve"),
        ({"policy": {"kind": "LUCB", "estimator": "this.Estimator"}}, "unknown estimator"),
    ],
)
def test_bad_descriptions_make_nothing_and_import_nothing(untouched, change, cause):
    body = {"name": "new", "arms": ["a", "b"], "policy": "Thompson", **change}
    assert cause in refusal(untouched.post("/v1/bandits", json=body), 422, "invalid_input")
    assert "this" not in sys.modules


@pytest.mark.parametrize(
    ("method", "path", "status", "cause"),
    [
        ("GET", f"{TEAMS}/summary?segmnt=a", 422, "unknown key 'segmnt'"),
        ("GET", f"{TEAMS}/summary?segment=a&segment_number=1", 422, "not both"),
        ("GET", f"{TEAMS}/decisions?segment=%00", 422, "NUL"),
        ("GET", f"{TEAMS}/decisions?limit=1001", 422, "1000"),
        ("GET", f"{TEAMS}/decisions?after=ImEi", 422, "earlier page"),
        ("GET", f"{TEAMS}/segments?after=é", 422, "earlier page"),
        ("GET", f"{TEAMS}/decisions/%00", 422, "NUL"),
        ("GET", f"{TEAMS}/decisions/%ff", 400, "UTF-8"),
        ("GET", f"{TEAMS}/decisions/a/b", 404, "'a/b'"),
        ("DELETE", f"{TEAMS}/decisions", 405, "GET, POST"),
    ],
)
def test_bad_addresses(untouched, method, path, status, cause):
    assert cause in answer(untouched.request(method, path), status)["detail"]


def test_a_form_is_told_to_be_json(untouched):
    response = untouched.post(f"{TEAMS}/decisions", data={"id": "a"})
    assert "application/json" in refusal(response, 415, "unsupported_media_type")


def test_json_as_windows_saves_it(untouched):
    body = '{\r\n"id": "x"\r\n}\r\n'.encode("utf-8-sig")
    headers = {"content-type": "Application/JSON; charset=utf-8"}
    assert answer(untouched.post(f"{TEAMS}/decisions", content=body, headers=headers))["id"] == "x"


@pytest.mark.parametrize("chunked", [False, True])
def test_the_body_limit(untouched, chunked):
    def send(size):
        body = b'{"id": "x"}'.ljust(size)
        content = iter([body]) if chunked else body
        return untouched.post(f"{TEAMS}/decisions", content=content, headers=JSON)

    answer(send(MAX_BODY_BYTES))
    assert "2,000,000 bytes" in refusal(send(MAX_BODY_BYTES + 1), 413, "too_large")


def test_a_body_that_never_ends(untouched, monkeypatch):
    async def stalled():
        yield b"{"
        await asyncio.Event().wait()

    async def send():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(untouched.app)) as client:
            return await client.post(f"http://127.0.0.1{TEAMS}/decisions", content=stalled())

    monkeypatch.setattr(gate, "MAX_BODY_SECONDS", 0.01)
    refusal(asyncio.run(send()), 408, "request_timeout")


def test_the_batch_limits(client, monkeypatch):
    def send(count):
        return client.post(f"{TEAMS}/batch/decisions", json={"decisions": [{}] * count})

    make(client)
    assert "1,001 items; the limit is 1,000" in refusal(send(MAX_BATCH + 1), 413, "too_large")
    monkeypatch.setattr(decisions, "MAX_BATCH_SECONDS", -1)
    assert "undone" in refusal(send(2), 413, "too_large")
    monkeypatch.setattr(decisions, "MAX_BATCH_SECONDS", 3_600)
    assert answer(client.get(f"{TEAMS}/decisions"))["decisions"] == []
    assert len(answer(send(MAX_BATCH))["decisions"]) == MAX_BATCH


def test_the_limits_on_arms_and_bandits(client, monkeypatch):
    body = {"name": "big", "arms": list(range(MAX_SERVED_ARMS + 1)), "policy": "Thompson"}
    refusal(client.post("/v1/bandits", json=body), 413, "too_large")
    make(client, arms=list(range(MAX_SERVED_ARMS)))
    refusal(client.post(f"{TEAMS}/arms", json={"name": "more"}), 413, "too_large")
    answer(client.post(f"{TEAMS}/arms/retire", json={"name": 0}))
    answer(client.post(f"{TEAMS}/arms", json={"name": "more"}), 201)
    assert "in use" in refusal(client.post(f"{TEAMS}/arms", json={"name": 0}), 413, "too_large")
    monkeypatch.setattr(sizes, "MAX_SERVED_BANDITS", 1)
    assert "segments" in refusal(
        client.post("/v1/bandits", json={**body, "arms": [1]}), 413, "too_large"
    )


@pytest.mark.parametrize(
    ("policy", "curve", "case_types", "cause"),
    [
        ("LUCB", None, 1000, "1,000,000 candidate curves"),
        ("LThompson", "Sigmoid", 0, "128,000 candidate curves"),
        ("Foresight", None, 11, "11,000 curves"),
    ],
)
def test_a_description_that_needs_too_much_memory(untouched, policy, curve, case_types, cause):
    arms = [{"name": name, "curve": curve} for name in range(1000)]
    body = {"name": "huge", "arms": arms, "case_types": list(range(case_types)), "policy": policy}
    assert cause in refusal(untouched.post("/v1/bandits", json=body), 413, "too_large")


NULLS, KEYS = [None] * 390_000, dict.fromkeys(map(str, range(150_000)), "")
NEW = {"name": "new", "arms": ["a"], "policy": "Thompson"}


@pytest.mark.parametrize(
    ("path", "body"),
    [
        (f"{TEAMS}/decisions", {"eligible": NULLS}),
        (f"{TEAMS}/decisions", {"context": NULLS}),
        (f"{TEAMS}/decisions", KEYS),
        (f"{TEAMS}/batch/decisions", {"decisions": [KEYS]}),
        ("/v1/bandits", {**NEW, "arms": NULLS}),
        ("/v1/bandits", {**NEW, "case_types": NULLS}),
        ("/v1/bandits", {**NEW, "floors": {"best": NULLS}}),
        ("/v1/bandits", {**NEW, "floors": {"arms": KEYS}}),
        ("/v1/bandits", {**NEW, "shared_experience": KEYS}),
    ],
    ids=range(9),
)
def test_a_body_full_of_faults_costs_no_more_than_reading_it(untouched, path, body):
    content = json.dumps(body, separators=(",", ":"))
    tracemalloc.start()
    try:
        response = untouched.post(path, content=content, headers=JSON)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert "bytes" not in response.text
    assert response.status_code in (413, 422)
    assert peak < 25 * len(content)


@pytest.mark.parametrize(
    ("error", "status", "code"),
    [(uc.StoreError, 503, "store_unavailable"), (RuntimeError, 500, "internal_error")],
)
def test_the_servers_own_faults_are_logged_not_sent(
    untouched, monkeypatch, caplog, error, status, code
):
    def fail(_):
        raise error("the inner cause")

    monkeypatch.setattr(Store, "try_to_write", fail)
    assert "inner" not in refusal(untouched.get("/healthz"), status, code)
    assert "the inner cause" in caplog.text
