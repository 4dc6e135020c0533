"""Ways to reach the service: in this process, or as `upcurve serve` on a free loopback port."""

import contextlib
import os
import subprocess
import sys
import time
from typing import NamedTuple
from urllib.parse import quote

import httpx
from fastapi.testclient import TestClient

from upcurve._server.worker import build_app

TEAMS = "/v1/bandits/teams"


class Service(NamedTuple):
    process: subprocess.Popen
    url: str
    client: httpx.Client


def client_of(store, *tokens):
    return TestClient(build_app(store, *tokens), base_url="http://127.0.0.1:8000")


def make(client, name="teams", **description):
    """Make a bandit, and return its path."""
    defaults = {"name": name, "arms": ["north", "south"], "policy": "Thompson", "seed": 1}
    response = client.post("/v1/bandits", json={**defaults, **description})
    assert response.status_code == 201, response.text
    return f"/v1/bandits/{escaped(name)}"


def escaped(text):
    return quote(text, safe="").replace(".", "%2E")


def answer(response, status=200):
    assert response.status_code == status, response.text
    return response.json()


def refusal(response, status, code):
    """The message of a refusal that has this status and code."""
    body = answer(response, status)
    if response.url.path.startswith("/ofrep/"):
        return body["errorDetails"]
    assert body["code"] == code, body
    return body["detail"]


def start(*arguments, command="serve", **variables):
    inherited = {key: value for key, value in os.environ.items() if not key.endswith("_TOKEN")}
    return subprocess.Popen(
        [sys.executable, "-m", "upcurve", command, *map(str, arguments)],
        env=inherited | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


@contextlib.contextmanager
def serving(store, *arguments, **variables):
    with start("--store", store, "--port", 0, *arguments, **variables) as process:
        try:
            announcement = process.stderr.readline()
            assert announcement.startswith("Serving"), announcement + process.stderr.read()
            url = announcement.split()[-1]
            with httpx.Client(base_url=url, timeout=120, trust_env=False) as client:
                wait_until(lambda: client.get("/healthz").is_success)
                yield Service(process, url, client)
        finally:
            process.terminate()


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
