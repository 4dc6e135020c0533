"""Prometheus metrics. Workers share them through files in `PROMETHEUS_MULTIPROC_DIR`."""

import os
import threading
import time
from http import HTTPMethod
from pathlib import Path
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest, values
from prometheus_client.multiprocess import MultiProcessCollector

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)
_LOOK_SECONDS = 1.0


class Metrics:
    """Thread-safe."""

    def __init__(self) -> None:
        folder = os.environ.get("PROMETHEUS_MULTIPROC_DIR")
        self._folder = None if folder is None else Path(folder)
        self._files: list[Path] = []
        self._lock, self._look_at = threading.Lock(), 0.0
        self._start()

    def count_request(self, method: str, route: str, status: int, seconds: float) -> None:
        # A label that clients could choose freely would let the series grow without end.
        method = method if method in HTTPMethod.__members__ else "other"
        with self._lock:
            self._series("_requests", method, route, status).inc()
            self._series("_durations", method, route).observe(seconds)

    def count_decisions(self, bandit: str, count: int = 1) -> None:
        with self._lock:
            self._series("_decisions", bandit).inc(count)

    def count_outcomes(self, bandit: str, count: int = 1) -> None:
        with self._lock:
            self._series("_outcomes", bandit).inc(count)

    def text(self) -> bytes:
        with self._lock:
            self._replace_lost_files()
        return generate_latest(self._registry)

    def _series(self, metric: str, *labels: object) -> Any:
        """Both finding a series and looking for the files cost more than the counting."""
        key = metric, labels
        if key not in self._known or time.monotonic() > self._look_at:
            self._replace_lost_files()
            self._look_at = time.monotonic() + _LOOK_SECONDS
        if key not in self._known:
            self._known[key] = getattr(self, metric).labels(*labels)
        return self._known[key]

    def _start(self) -> None:
        self._known: dict[object, Any] = {}
        self._registry = own = CollectorRegistry()
        self._requests = Counter(
            "upcurve_http_requests",
            "Requests answered.",
            ["method", "route", "status"],
            registry=own,
        )
        self._durations = Histogram(
            "upcurve_http_request_duration_seconds",
            "Time from a request's first line to its answer.",
            ["method", "route"],
            buckets=_SECONDS,
            registry=own,
        )
        self._decisions = Counter(
            "upcurve_decisions", "Decisions given, retries included.", ["bandit"], registry=own
        )
        self._outcomes = Counter(
            "upcurve_outcomes", "Outcomes accepted, retries included.", ["bandit"], registry=own
        )
        if self._folder is not None:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            # The first series of each kind makes this worker's file for it.
            self._requests.labels("GET", "/metrics", 200)
            self._durations.labels("GET", "/metrics")
            self._files = list(self._folder.glob(f"*_{os.getpid()}.db"))
            self._registry = CollectorRegistry()
            MultiProcessCollector(self._registry)  # type: ignore[no-untyped-call]

    def _replace_lost_files(self) -> None:
        """A system may clean its temporary folder. Counts then start from 0, as after a restart."""
        if not all(map(Path.exists, self._files)):
            values.close_all_multiprocess_files()  # type: ignore[no-untyped-call]
            self._start()
