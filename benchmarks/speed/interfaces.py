"""Each feature through each interface, on one SQLite store of synthetic cases."""

import base64
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import service

import upcurve as uc

ARMS = [f"team {number}" for number in range(7)]
FEATURES = {"age": "number", "region": "category"}
INTERFACES = "Python", "Command", "HTTP", "Client", "Page"


def cases(count, prefix):
    rng = np.random.default_rng(count)
    table = pd.DataFrame({"id": [f"{prefix}-{it}" for it in range(count)]})
    table["arm"], table["age"] = rng.choice(ARMS, count), rng.integers(18, 90, count)
    table["region"] = rng.choice(list("NESW"), count)
    return table.assign(outcome=(rng.random(count) < 0.3 + 0.003 * table["age"]).astype(int))


class Caller:
    """Each method gives a feature's call through each interface that has it."""

    def __init__(self, folder, url, size):
        self.folder, self.size, self.store = folder, size, str(folder / "cases.db")
        self.bandit, self.client = uc.Bandit.open(self.store), uc.connect(url, "teams")
        self.http = httpx.Client(base_url=url, timeout=600, follow_redirects=True)

    def command(self, *words):
        command = [sys.executable, "-m", "upcurve", *map(str, words), "--store", self.store]
        return lambda: subprocess.run(command, check=True, capture_output=True)

    def api(self, method, path, **body):
        address = f"/v1/bandits/teams/{path}"
        return lambda: self.http.request(method, address, json=body or None).raise_for_status()

    def page(self, path, **form):
        method, address = "POST" if form else "GET", f"/bandits/teams{path}"
        return lambda: self.http.request(method, address, data=form or None).raise_for_status()

    def through_all(self, call, words, request, page):
        """`call` takes a bandit or a client, and the interface's name."""
        python, client = (lambda: call(self.bandit, "Python")), lambda: call(self.client, "Client")
        return python, words and self.command(*words), request, client, page

    def decide(self):
        return self.through_all(
            lambda it, name: it.decide(id=name),
            ["decide", "--id", "Command"],
            self.api("POST", "decisions", id="HTTP"),
            self.page("/assign", id="Page"),
        )

    def observe(self):
        return self.through_all(
            lambda it, name: it.observe(name, 1),
            ["observe", "Command", 1],
            self.api("PUT", "decisions/HTTP/outcome", outcome=1),
            self.page("/case?id=Page", outcome=1),
        )

    def explain(self):
        return self.through_all(
            lambda it, name: it.explain(name),
            ["explain", "Command"],
            self.api("GET", "decisions/HTTP/explanation"),
            self.page("/case?id=Page"),
        )

    def beliefs(self):
        calls = ["status"], self.api("GET", "beliefs"), self.page("")
        return self.through_all(lambda it, _: it.beliefs(), *calls)

    def who_suits_whom(self):
        calls = (
            ["status", "--by", "age"],
            self.api("POST", "beliefs", by="age"),
            self.page("/suits"),
        )
        return self.through_all(lambda it, _: it.beliefs(by="age"), *calls)

    def gain(self):
        return self.through_all(lambda it, _: it.gain(), ["gain"], self.api("GET", "gain"), None)

    def history(self):
        words = ["export", "--output", self.folder / "export.csv"]
        return self.through_all(lambda it, _: it.history(), words, None, self.page("/cases.csv"))

    def decide_table(self):
        for name in INTERFACES:
            cases(self.size // 10, name).to_csv(self.folder / f"{name}.csv", index=False)
        return self.through_all(
            lambda it, name: it.decide_table(self.folder / f"{name}.csv", id="id"),
            ["decide-table", self.folder / "Command.csv", "--id", "id"],
            self.api("POST", "tables/decisions", id="id", **self.file("HTTP")),
            None,
        )

    def observe_table(self):
        return self.through_all(
            lambda it, name: it.observe_table(self.folder / f"{name}.csv"),
            ["observe-table", self.folder / "Command.csv"],
            self.api("POST", "tables/outcomes", **self.file("HTTP")),
            None,
        )

    def add_arm(self):
        return self.through_all(
            lambda it, name: it.add_arm(name),
            ["add-arm", "Command"],
            self.api("POST", "arms", name="HTTP"),
            self.page("/settings", action="add", arm="Page"),
        )

    def erase(self):
        return self.through_all(
            lambda it, name: it.erase(id=name),
            ["erase", "--id", "Command", "--yes"],
            self.api("POST", "erase", id="HTTP"),
            self.page("/erase?what=id&name=Page", sure="on"),
        )

    def file(self, name):
        content = base64.b64encode((self.folder / f"{name}.csv").read_bytes()).decode()
        return {"file": content}


ROWS = "decide", "observe", "explain", "beliefs", "who_suits_whom", "gain", "history"
ROWS += "decide_table", "observe_table", "add_arm", "erase"


def seconds(size):
    """A row for each feature, on a bandit of this many cases. A list has a tenth as many."""
    with tempfile.TemporaryDirectory() as name:
        store = (folder := Path(name)) / "cases.db"
        with uc.Bandit(ARMS, features=FEATURES, store=store, name="teams", seed=1) as bandit:
            bandit.record_table(cases(size, "old"), id="id")
            bandit.observe(bandit.decide().id, 1)
        with service.service(store) as url:
            caller = Caller(folder, url, size)
            # A worker loads a page's code once.
            for first in caller.bandit.beliefs, caller.page(""), caller.client.summary:
                first()
            for feature in ROWS:
                yield feature, [call and _timed(call) for call in getattr(caller, feature)()]


def _timed(call):
    before = time.perf_counter()
    call()
    return time.perf_counter() - before
