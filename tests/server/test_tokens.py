"""Named tokens, and the actor that they give each change."""

import time

import pytest

from tests.live.test_erasure import stored_bytes
from tests.server.clients import TEAMS, answer, client_of, make, refusal
from upcurve._server.access import address_to_bind
from upcurve._server.run import _has_tokens


@pytest.fixture
def token(command, store):
    def run(*arguments, code=0):
        status, out, err = command("token", *arguments, "--store", store)
        assert status == code, err
        return (err if code else out).strip()

    return run


def bearer(secret):
    return {"authorization": f"Bearer {secret}"}


def test_each_change_has_the_name_of_its_token(store, token):
    ann, reader = token("add", "Ann"), token("add", "auditor", "--read-only")
    with client_of(store, "from-the-environment") as client:
        client.headers.update(bearer("from-the-environment"))
        make(client)
        answer(client.post(f"{TEAMS}/decisions", json={"id": "a/b"}))
        client.headers.update(bearer(ann))
        answer(client.patch(TEAMS, json={"horizon": 5}))
        answer(client.post(f"{TEAMS}/decisions/a%2Fb/reassign", json={"reason": "sick"}))
        answer(client.put(f"{TEAMS}/decisions/a/b/outcome", json={"outcome": 1}))
        client.headers.update(bearer(reader))
        refusal(client.patch(TEAMS, json={"horizon": 6}), 403, "forbidden")
        refusal(client.post("/v1/backup"), 403, "forbidden")
        assert [it["actor"] for it in answer(client.get(f"{TEAMS}/changes"))["changes"]] == ["Ann"]
        trail = answer(client.get(f"{TEAMS}/decisions/-/changes", params={"id": "a/b"}))["changes"]
        assert [it["actor"] for it in trail] == ["Ann", "Ann", "UPCURVE_TOKEN"]
    if "://" not in store:
        assert (b"auditor" in stored_bytes(store), ann.encode() in stored_bytes(store)) == (
            True,
            False,
        )


def test_the_first_token_closes_the_service_and_removing_the_last_does_not_open_it(store, token):
    with client_of(store) as client:
        make(client)
        secret = token("add", "Ann")
        assert address_to_bind("192.0.2.1", _has_tokens(store)) == "192.0.2.1"
        time.sleep(0.15)
        refusal(client.get(TEAMS), 401, "unauthorized")
        client.post("/sign-in", data={"token": secret})
        assert "<bdi>Ann</bdi>" in client.get("/").text
        token("remove", "Ann")
        assert token("add", "Ann") != secret
        refusal(client.get("/"), 401, "unauthorized")
        token("remove", "Ann")
    with client_of(store) as client:
        for headers in {}, bearer(secret), bearer(""):
            refusal(client.get(TEAMS, headers=headers), 401, "unauthorized")
    assert not _has_tokens(store)


def test_a_bad_name_changes_nothing(token):
    token("add", "Ann")
    listed = token("list")
    assert listed.split()[3:5] == ["Ann", "write"]
    assert "already" in token("add", "ann", "--read-only", code=2)
    assert "already" in token("add", "UPCURVE_TOKEN", code=2)
    assert "blank" in token("add", " ", code=2)
    assert "no token called 'Bo'" in token("remove", "Bo", code=2)
    assert token("list") == listed
