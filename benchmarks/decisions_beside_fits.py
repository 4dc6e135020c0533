"""Whether the app's fits delay decisions: one client's waits, with and without two under way.

    python benchmarks/decisions_beside_fits.py [--cases N] [--seconds S]

The log is synthetic. The second span runs from the uploads until both reports are stored.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable

import httpx
import numpy as np
import pandas as pd

LONGEST_SECONDS = 600


def synthetic_log(cases: int) -> bytes:
    random = np.random.default_rng(1)
    log = pd.DataFrame({"agent": random.integers(10, size=cases)})
    level = 6 + 4 * 0.5 ** (log.groupby("agent").cumcount() / 200)
    log["minutes"] = (level * random.gamma(9, 1 / 9, cases)).round(1)
    return log.to_csv(index=False).encode()


def analyse(url: str, log: bytes, name: str, finished: list[str]) -> None:
    with httpx.Client(base_url=url, follow_redirects=True, timeout=60, trust_env=False) as client:
        address = client.post("/analyses", files={"file": (name, log)}).url.path.rpartition("/")[0]

        def wait() -> httpx.Response:
            while client.get(f"{address}/progress.json").json():
                time.sleep(0.5)
            return client.get(f"{address}/progress")

        [version] = re.findall(r'name="version" value="(\w+)"', wait().text)
        form = {"version": version, "arm": "0", "outcome": "1", "lower_is_better": "lower"}
        client.post(f"{address}/columns", data=form)
        finished.append(wait().url.path.rpartition("/")[2])


def report(client: httpx.Client, label: str, goes_on: Callable[[float], bool]) -> None:
    waits, start = [], time.perf_counter()
    while goes_on(spent := time.perf_counter() - start) and spent < LONGEST_SECONDS:
        before = time.perf_counter()
        client.post("/v1/bandits/teams/decisions", json={}).raise_for_status()
        waits.append(1000 * (time.perf_counter() - before))
        time.sleep(0.02)
    middle, high, most = np.quantile(waits, [0.5, 0.99, 1])
    print(f"{label}: p50 {middle:.1f}, p99 {high:.1f}, longest {most:.0f} ms, over {spent:.0f} s")


def measure(url: str, cases: int, seconds: float) -> None:
    with httpx.Client(base_url=url, timeout=300, trust_env=False) as client:
        bandit = {"name": "teams", "arms": ["north", "south"], "policy": "Thompson"}
        client.post("/v1/bandits", json=bandit).raise_for_status()
        client.post("/v1/bandits/teams/decisions", json={}).raise_for_status()
        log, finished = synthetic_log(cases), list[str]()
        report(client, "Alone", lambda spent: spent < seconds)
        jobs = [
            threading.Thread(target=analyse, args=(url, log, name, finished), daemon=True)
            for name in ("a.csv", "b.csv")
        ]
        for job in jobs:
            job.start()
        report(client, "Beside two fits", lambda _: any(job.is_alive() for job in jobs))
        if finished != ["report", "report"]:
            sys.exit(f"the analyses did not both end in a report: {finished}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=200_000)
    parser.add_argument("--seconds", type=float, default=15)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "upcurve", "serve", "--store", f"{folder}/cases.db"]
        with subprocess.Popen([*command, "--port", "0"], stderr=subprocess.PIPE, text=True) as run:
            try:
                assert run.stderr is not None
                measure(run.stderr.readline().split()[-1], given.cases, given.seconds)
            finally:
                run.terminate()


if __name__ == "__main__":
    main()
