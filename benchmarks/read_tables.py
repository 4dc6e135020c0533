"""CPU time to read a synthetic log and interpret four columns, as ratios from one run.

    python benchmarks/read_tables.py [--rows N] [--before CHECKOUT]

Plain pandas is told each file's form, and so has nothing to find out. `--before` names a checkout
of another version, whose reader is timed on the same files. Each time is the least of three.
"""

import argparse
import io
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from upcurve._tables import read_table


def synthetic_log(rows):
    rng = np.random.default_rng(1)
    return pd.DataFrame(
        {
            "at": pd.to_datetime(1_600_000_000 + np.arange(rows) * 61, unit="s"),
            "arm": [f"agent {number}" for number in rng.integers(200, size=rows)],
            "solved": rng.choice(["yes", "no"], size=rows),
            "minutes": rng.lognormal(2, 1, size=rows).round(4),
        }
    )


def forms(log):
    """Each form's name, how to save the log in it, and how pandas reads it."""
    read_csv = partial(pd.read_csv, parse_dates=["at"])
    yield "CSV", partial(log.to_csv, index=False), read_csv
    local = {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y %H:%M"}
    save = partial(log.to_csv, index=False, **local)
    yield "CSV, decimal commas, day first", save, partial(read_csv, **local)
    save = partial(log.to_json, orient="records", lines=True, date_format="iso")
    yield "JSON Lines", save, partial(pd.read_json, lines=True)
    yield "Parquet", log.to_parquet, pd.read_parquet
    save = partial(log.head(len(log) // 50).to_excel, index=False, engine="xlsxwriter")
    yield "xlsx, a fiftieth of the rows", save, partial(pd.read_excel, engine="calamine")


def read_typed(file):
    table = read_table(file, columns=["at", "arm", "solved", "minutes"], day_first=True)
    return table.order("at"), table.names("arm"), table.outcomes("solved"), table.numbers("minutes")


def cpu_seconds(read, path):
    data, seconds = path.read_bytes(), []
    for _ in range(3):
        start = time.process_time()
        read(io.BytesIO(data))
        seconds.append(time.process_time() - start)
    return min(seconds)


def cpu_seconds_in(checkout, path):
    command = [sys.executable, __file__, "--time", path]
    environment = os.environ | {"PYTHONPATH": str(checkout / "src")}
    return float(subprocess.check_output(command, env=environment))


def compare(rows, before):
    print(f"{f'{rows:,} rows':32}{'seconds':>8}{'× pandas':>10}{'times faster than before':>26}")
    with tempfile.TemporaryDirectory() as folder:
        for name, save, read_plain in forms(synthetic_log(rows)):
            with (path := Path(folder, "log")).open("wb") as file:
                save(file)
            ours, plain = cpu_seconds(read_typed, path), cpu_seconds(read_plain, path)
            gain = f"{cpu_seconds_in(before, path) / ours:26.1f}" if before else ""
            print(f"{name:32}{ours:8.2f}{ours / plain:10.1f}{gain}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--before", type=Path, metavar="CHECKOUT")
    parser.add_argument("--time", type=Path, metavar="FILE", help="only time the reading of FILE")
    options = parser.parse_args()
    if options.time:
        print(cpu_seconds(read_typed, options.time))
    elif options.before and not (options.before / "src" / "upcurve").is_dir():
        parser.error(f"{options.before} is not a checkout of upcurve")
    else:
        compare(options.rows, options.before)
