"""The service's request rate and latency, against an empty FastAPI route doing one durable insert.

    python benchmarks/service.py [--store postgresql://...] [--workers N] [--policy NAME]

Both servers run side by side on loopback and take turns under the same load, so that a busy
machine slows them alike. Give --store only a throwaway database.
"""

import argparse
import asyncio
import contextlib
import json
import multiprocessing
import subprocess
import sys
import tempfile
import time
import uuid
from collections import defaultdict

import numpy as np
import sqlalchemy as sa
import uvicorn
from fastapi import FastAPI

from upcurve._server.run import _bound

BATCH = 100
# Requests in one turn. Short turns put both servers under the same outside load.
TURN = 80
ROWS = sa.Table(
    "benchmark_rows",
    sa.MetaData(),
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("arm", sa.Text),
)


def run_empty_route(url, listener):
    # SQLite has one writer, and threads queue faster for a connection than for its lock.
    engine = sa.create_engine(url, pool_size=1 if url.startswith("sqlite") else 8, max_overflow=0)
    insert, app = ROWS.insert(), FastAPI()
    if engine.name == "sqlite":

        @sa.event.listens_for(engine, "connect")
        def make_durable(connection, _):
            connection.execute("PRAGMA busy_timeout=30000")
            connection.execute("PRAGMA synchronous=EXTRA")

    @app.post("/rows")
    def add_row():
        with engine.begin() as connection:
            connection.execute(insert, {"arm": "north"})
        return {"id": "0"}

    config = uvicorn.Config(app, log_level="warning", timeout_keep_alive=75)
    uvicorn.Server(config).run([listener])


@contextlib.contextmanager
def empty_route(url, workers, journal):
    engine = sa.create_engine(url)
    if journal:
        with engine.connect() as connection:
            connection.exec_driver_sql(f"PRAGMA journal_mode={journal}")
    ROWS.create(engine, checkfirst=True)
    engine.dispose()
    spawn = multiprocessing.get_context("spawn")
    with _bound("127.0.0.1", 0) as listener, contextlib.ExitStack() as stack:
        for _ in range(workers):
            process = spawn.Process(target=run_empty_route, args=(url, listener))
            process.start()
            stack.callback(process.join)
            stack.callback(process.terminate)
        yield listener.getsockname()[1]


@contextlib.contextmanager
def service(store, workers):
    command = [sys.executable, "-m", "upcurve", "serve", "--store", store, "--port", "0"]
    with subprocess.Popen([*command, "--workers", str(workers)], stderr=subprocess.PIPE) as process:
        try:
            yield int(process.stderr.readline().rpartition(b":")[2])
        finally:
            process.terminate()


async def send(port, requests, connections):
    """Seconds in all, each request's seconds, and the answers. A bare client leaves the servers
    most of the machine."""
    queue, waits, answers = iter(requests), [], []

    async def client():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for method, path, body in queue:
            text = json.dumps(body)
            head = (
                f"Host: 127.0.0.1\r\nContent-Type: application/json\r\nContent-Length: {len(text)}"
            )
            sent = time.perf_counter()
            writer.write(f"{method} {path} HTTP/1.1\r\n{head}\r\n\r\n{text}".encode())
            header = await reader.readuntil(b"\r\n\r\n")
            answer = await reader.readexactly(int(header.split(b"content-length:")[1].split()[0]))
            waits.append(time.perf_counter() - sent)
            if not header.startswith(b"HTTP/1.1 20"):
                raise RuntimeError(header + answer)
            answers.append(answer)
        writer.close()

    started = time.perf_counter()
    await asyncio.gather(*(client() for _ in range(connections)))
    return time.perf_counter() - started, waits, answers


def one_round(empty_port, port, path, connections, rng):
    def run(port, requests):
        return asyncio.run(send(port, requests, connections))

    results = {"empty route": run(empty_port, [("POST", "/rows", {})] * TURN)}
    ids = [uuid.uuid4().hex for _ in range(TURN)]
    results["decide"] = run(port, [("POST", f"{path}/decisions", {"id": id}) for id in ids])
    outcomes = [
        ("PUT", f"{path}/decisions/{id}/outcome", {"outcome": rng.random() < 0.5}) for id in ids
    ]
    results["observe"] = run(port, outcomes)
    if connections == 1:
        batch = "POST", f"{path}/batch/decisions", {"decisions": [{}] * BATCH}
        results[f"decide {BATCH}"] = run(port, [batch])
    return results


def measure(empty_port, port, options):
    name, rng = uuid.uuid4().hex, np.random.default_rng(1)
    bandit = {"name": name, "arms": list(range(10)), "policy": options.policy, "seed": 1}
    asyncio.run(send(port, [("POST", "/v1/bandits", bandit)], 1))
    ports, path = (empty_port, port), f"/v1/bandits/{name}"
    for _ in range(options.workers):  # Each loads its compiled code before the clock starts.
        one_round(*ports, path, 8, rng)
    print("connections  route        requests/s  of empty  p50 ms  p99 ms")
    for connections in (1, 8):
        seconds, waits = defaultdict(float), defaultdict(list)
        for _ in range(options.rounds):
            for route, result in one_round(*ports, path, connections, rng).items():
                seconds[route] += result[0]
                waits[route] += result[1]
        rates = {route: len(waits[route]) / seconds[route] for route in waits}
        for route, rate in rates.items():
            p50, p99 = 1000 * np.percentile(waits[route], [50, 99])
            ratio = rate / rates["empty route"]
            print(
                f"{connections:11}  {route:11}  {rate:10.0f}  {ratio:8.2f}  {p50:6.1f}  {p99:6.1f}"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--store", help="a throwaway PostgreSQL database; SQLite if unset")
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--policy", help="the default policy if unset")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        store = options.store or f"{folder}/cases.db"
        with service(store, options.workers) as port:
            if options.store:
                url, journal = "postgresql+psycopg:" + store.partition(":")[2], None
            else:
                url = f"sqlite:///{folder}/empty.db"
                with sa.create_engine(
                    f"sqlite:///{store}", poolclass=sa.NullPool
                ).connect() as ours:
                    journal = ours.exec_driver_sql("PRAGMA journal_mode").scalar()
            print(f"SQLite, journal mode {journal}" if journal else "PostgreSQL")
            with empty_route(url, options.workers, journal) as empty_port:
                measure(empty_port, port, options)


if __name__ == "__main__":
    main()
