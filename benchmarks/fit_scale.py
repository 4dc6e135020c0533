"""Time and memory of `upcurve plan`, from start-up to the saved report, on synthetic logs.

    python benchmarks/fit_scale.py [--against SRC]

With --against, the `src` folder of another checkout is run on the same logs.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

SIZES = [(5_000, 7), (5_000, 60), (1_000_000, 200)]
OPTIONS = "--arm arm --outcome won --order day --adjust-for risk --adjust-for ward --floor 0.002"


def write_log(path, cases, arms):
    import numpy as np
    import pandas as pd

    random = np.random.default_rng(1)
    log = pd.DataFrame(
        {"arm": random.integers(arms, size=cases), "risk": random.normal(size=cases)}
    )
    log["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(log.index * 1500 // cases, unit="D")
    log["ward"] = random.choice(["east", "north", "west"], cases)
    plateau = random.uniform(0.6, 0.95, arms)[log["arm"]]
    half_life = random.uniform(0.05, 0.4, arms)[log["arm"]] * cases / arms
    level = plateau - (plateau - 0.4) * 0.5 ** (log.groupby("arm").cumcount() / half_life)
    odds = level / (1 - level) * np.exp(-0.5 * log["risk"])
    log["won"] = (random.random(cases) < odds / (1 + odds)).astype(int)
    log.round({"risk": 2}).to_csv(path, index=False)


def measure(log, report, source):
    """Wall seconds, CPU seconds and peak megabytes."""
    command = [sys.executable, "-m", "upcurve", "plan", log, "--report", report, "--next", "1000"]
    environment = os.environ | ({"PYTHONPATH": source} if source else {})
    started = time.perf_counter()
    child = subprocess.Popen(
        [*command, *OPTIONS.split()], stdout=subprocess.DEVNULL, env=environment
    )
    _, status, used = os.wait4(child.pid, 0)
    if status:
        sys.exit("upcurve plan failed")
    megabytes = used.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return time.perf_counter() - started, used.ru_utime + used.ru_stime, megabytes


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--against")
    against = parser.parse_args().against
    print(f"{'cases':>10} {'arms':>5} {'wall s':>7} {'CPU s':>6} {'peak MB':>8}")
    # Logs are made in another process: a child's peak memory starts from its parent's.
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1) as maker:
        log, report = Path(folder, "log.csv"), Path(folder, "report.html")
        for cases, arms in SIZES:
            maker.submit(write_log, log, cases, arms).result()
            wall, cpu, megabytes = measure(log, report, None)
            line = f"{cases:>10,} {arms:>5} {wall:>7.1f} {cpu:>6.1f} {megabytes:>8.0f}"
            if against:
                other = measure(log, report, against)[1]
                line += f"   {cpu / other:.2f} times the other's {other:.1f} CPU s"
            print(line, flush=True)


if __name__ == "__main__":
    main()
