"""Sessions, forged forms and the token that only reads."""

import re

import pytest

import upcurve as uc
from tests.app.browsing import HTML, audit, press, sign_in
from tests.server.clients import TEAMS, answer, client_of, make, refusal, serving
from upcurve._server import sessions
from upcurve._server.access import checked_tokens

FULL, READING = "correct-horse", "look-only"


def bearer(token):
    return {"authorization": f"Bearer {token}"}


@pytest.fixture
def guarded(file):
    with client_of(file, FULL, READING) as client:
        client.headers.update(bearer(FULL))
        make(client)
        del client.headers["authorization"]
        yield client


def signed_in(client, token):
    """The key that this session's forms carry."""
    assert client.post("/sign-in", data={"token": token}).url.path == "/"
    return re.search(r'name="key" value="(\w+)"', client.get("/sign-in").text)[1]


@pytest.mark.slow
def test_in_a_browser(file, page):
    with serving(file, UPCURVE_TOKEN=FULL) as (_, url, _):
        sign_in(page, url, "wrong")
        assert "not one of this service's tokens" in page.get_by_role("alert").inner_text()
        audit(page)
        sign_in(page, f"{url}/nowhere?a=b", FULL)
        assert (page.url, page.inner_text("h1")) == (f"{url}/nowhere?a=b", "Not found")
        (cookie,) = (it for it in page.context.cookies() if it["name"] != "upcurve_zone")
        assert (cookie["httpOnly"], cookie["sameSite"]) == (True, "Lax")
        press(page, "Sign out")
        page.goto(url)
        assert page.inner_text("h1") == "Sign in"


@pytest.mark.parametrize("token", [FULL, READING])
def test_signing_out_ends_that_session_on_every_worker_and_no_other(guarded, file, token):
    with client_of(file, FULL, READING) as copy, client_of(file, FULL, READING) as colleague:
        key, _ = signed_in(guarded, token), signed_in(colleague, token)
        copy.cookies = guarded.cookies
        answer(copy.get(TEAMS))
        guarded.post("/sign-out", data={"key": key})
        refusal(copy.get(TEAMS), 401, "unauthorized")
        assert copy.get("/", headers=HTML).url.path == "/sign-in"
        answer(colleague.get(TEAMS))


def test_a_session_outlives_a_restart_but_not_its_token_or_its_time(guarded, file, monkeypatch):
    signed_in(guarded, FULL)
    for tokens, status in ([FULL], 200), (["another", READING], 401):
        with client_of(file, *tokens) as other:
            other.cookies = guarded.cookies
            assert other.get("/").status_code == status
    monkeypatch.setattr(sessions, "MAX_SESSION_SECONDS", -1)
    assert guarded.get("/", headers=HTML).url.path == "/sign-in"


def test_a_cookie_writes_only_through_a_form_with_its_key(guarded):
    key = signed_in(guarded, FULL)
    answer(guarded.get(TEAMS))
    refusal(guarded.post(f"{TEAMS}/decisions"), 401, "unauthorized")
    for data, site in ({}, "none"), ({"key": "é"}, "same-origin"), ({"key": key}, "same-site"):
        response = guarded.post("/sign-out", data=data, headers={"sec-fetch-site": site})
        refusal(response, 403, "forbidden")
    assert guarded.post("/sign-out", data={"key": key}).url.path == "/sign-in"


@pytest.mark.parametrize("wanted", ["//site.example", "/\\site.example", "http://site.example"])
def test_signing_in_leads_only_to_our_own_pages(guarded, wanted):
    sent = {"data": {"token": FULL}, "params": {"next": wanted}, "follow_redirects": False}
    assert guarded.post("/sign-in", **sent).headers["location"] == "./"


def test_the_reading_token_changes_nothing_on_any_route_or_page(guarded):
    key = signed_in(guarded, READING)
    allowed = "/sign-in", "/sign-out", "/probabilities", "/predict", "/beliefs"
    for route in guarded.app.routes:
        path = re.sub(r"\{\w+\}", "teams", route.path)
        for method in route.methods - {"GET", "HEAD"} if not path.endswith(allowed) else ():
            refusal(guarded.request(method, path, headers=bearer(READING)), 403, "forbidden")
            assert guarded.request(method, path, data={"key": key}).status_code in (401, 403)
    for path in "/", "/metrics", f"{TEAMS}/summary":
        assert guarded.get(path, headers=bearer(READING)).status_code == 200
    answer(guarded.post(f"{TEAMS}/probabilities", headers=bearer(READING)))


def test_a_browser_can_still_ask_for_its_password_prompt(guarded):
    assert guarded.get("/?password", headers=HTML).headers["www-authenticate"].startswith("Basic")
    assert guarded.get("/", headers=HTML, auth=("ann", READING)).url.path == "/"


@pytest.mark.parametrize("full", [None, READING])
def test_a_reading_token_needs_another_for_writing(full):
    with pytest.raises(uc.InputError, match="set UPCURVE_TOKEN as well"):
        checked_tokens(full, READING)
