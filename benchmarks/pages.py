"""How long the app's pages take on a large bandit of synthetic cases.

python benchmarks/pages.py [--cases N] [--segments N] [--pooled] [--store PATH|URL]

A store that already holds the bandit is not filled again. Cold is a worker's first request for the
page. Warm is the median of five more, each after a new case. A large bandit's estimates outlast a
few new cases, so the cold figure is also what a page takes each time that they are renewed.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from fastapi.testclient import TestClient

import upcurve as uc
from upcurve._server.worker import build_app

ARMS = [f"arm {number}" for number in range(10)]
PENDING_SHARE, DAYS, WARM_REQUESTS = 0.02, 365, 5


def past_cases(count, segments):
    rng = np.random.default_rng(1)
    arm = pd.Series(rng.integers(len(ARMS), size=count))
    experience = arm.groupby(arm).cumcount()
    rate = (0.3 + 0.04 * arm) * (1 - 0.5 * np.exp(-experience / (count / 100)))
    outcome = (rng.random(count) < rate).astype(float).mask(rng.random(count) < PENDING_SHARE)
    now = pd.Timestamp.now("UTC")
    at = pd.date_range(now - pd.Timedelta(days=DAYS), now, count).round("s")
    cases = pd.DataFrame({"arm": np.array(ARMS)[arm], "outcome": outcome, "at": at})
    if segments:
        cases["segment"] = [f"customer {n}" for n in np.arange(count) * segments // count]
    return cases


def fill(store, name, options):
    settings = {"floors": uc.Floors(each=0.02), "pool_segments": options.pooled, "seed": 1}
    with uc.Bandit(ARMS, store=store, name=name, **settings) as bandit:
        if bandit.summary(all_segments=True)["decisions"].sum() == 0:
            cases = past_cases(options.cases, options.segments)
            bandit.record_table(cases, at="at", segment="segment" if options.segments else None)


def timed(client, address):
    wall, cpu = time.perf_counter(), time.process_time()
    client.get(address).raise_for_status()
    return time.perf_counter() - wall, time.process_time() - cpu


def measure(store, name, options):
    tabs = ["", "/assign", "/pending", "/cases", "/segments", "/settings"]
    case = {"arm": ARMS[0], "outcome": 1}
    if options.segments:
        tabs += ["/segments?find=MER 42", "?segment=customer 42"]
        case["segment"] = "customer 42"
    print(f"{'seconds':<32}{'cold':>8}{'warm':>8}{'warm CPU':>10}")
    with TestClient(build_app(store), base_url="http://127.0.0.1") as client:
        for address in [*(f"/bandits/{name}{tab}" for tab in tabs), "/"]:
            (cold, _), times = timed(client, address), []
            for _ in range(WARM_REQUESTS):
                client.post(f"/v1/bandits/{name}/records", json=case).raise_for_status()
                times.append(timed(client, address))
            wall, cpu = np.median(times, axis=0)
            print(
                f"{address.replace(f'/bandits/{name}', '…'):<32}{cold:8.2f}{wall:8.2f}{cpu:10.2f}"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=1_000_000)
    parser.add_argument("--segments", type=int, default=0)
    parser.add_argument("--pooled", action="store_true")
    parser.add_argument("--store")
    options = parser.parse_args()
    name = f"pages-{options.cases}-{options.segments}{'-pooled' * options.pooled}"
    with tempfile.TemporaryDirectory() as folder:
        store = options.store or str(Path(folder) / "pages.db")
        fill(store, name, options)
        measure(store, name, options)


if __name__ == "__main__":
    main()
