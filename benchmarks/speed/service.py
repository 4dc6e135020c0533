"""The service under wrk, beside a FastAPI route that does nothing. All is on loopback."""

import contextlib
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx
import uvicorn
from fastapi import FastAPI

from upcurve._server.run import _bound

SECONDS = 4
SCRIPT = 'wrk.method, wrk.body = "POST", "{}"; wrk.headers["Content-Type"] = "application/json"'
_MILLISECONDS = {"us": 0.001, "ms": 1, "s": 1000}


@contextlib.contextmanager
def running(*command):
    """Gives the address, with which the program's first line ends."""
    with subprocess.Popen([sys.executable, *command], stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process.stderr.readline().split()[-1]
        finally:
            process.terminate()


def service(store):
    return running("-m", "upcurve", "serve", "--store", str(store), "--port", "0")


def load(address, connections):
    """Requests a second, and the median and 99th percentile of their milliseconds."""
    with tempfile.TemporaryDirectory() as folder:
        (script := Path(folder, "post.lua")).write_text(SCRIPT)
        options = "-t1", f"-c{connections}", f"-d{SECONDS}s", "--latency", "-s", script
        text = subprocess.check_output(["wrk", *options, address], text=True)
    if "Non-2xx" in text or "Socket errors" in text:
        raise RuntimeError(text)
    waits = (re.search(rf" {it}% +([\d.]+)(\w+)", text) for it in (50, 99))
    rate = float(re.search(r"Requests/sec: +([\d.]+)", text)[1])
    return rate, *(float(found[1]) * _MILLISECONDS[found[2]] for found in waits)


def rates(store, connections, rounds=3):
    """The best round of the empty route, and of one bandit's decisions. They take turns."""
    with running(__file__) as empty, service(store) as ours:
        bandit = {"name": f"load-{connections}", "arms": list(range(10)), "seed": 1}
        httpx.post(f"{ours}/v1/bandits", json=bandit, timeout=120).raise_for_status()
        addresses = f"{empty}/nothing", f"{ours}/v1/bandits/{bandit['name']}/decisions"
        found = [[load(it, connections) for it in addresses] for _ in range(rounds)]
    return [max(each) for each in zip(*found, strict=True)]


if __name__ == "__main__":
    app = FastAPI()

    @app.post("/nothing")
    async def nothing():
        return {"id": "0"}

    with _bound("127.0.0.1", 0) as listener:
        listener.listen()
        print(f"http://127.0.0.1:{listener.getsockname()[1]}", file=sys.stderr, flush=True)
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
