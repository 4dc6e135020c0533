"""Spreading trials over threads or an executor, with a progress bar."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent import futures
from typing import Any

from upcurve._descriptions import brief
from upcurve._errors import InputError
from upcurve._simulation.experiment import Experiment
from upcurve._simulation.player import Report
from upcurve._simulation.records import Trial
from upcurve._simulation.trial import Trials

# Enough blocks to keep a cluster busy, and few enough that sending the world to each is cheap.
_BLOCKS = 256
_POLL_SECONDS = 0.1


@contextlib.contextmanager
def progress_bar(experiment: Experiment, shown: bool | None) -> Iterator[Report]:
    """By default the bar shows where standard error is a terminal."""
    if not (sys.stderr is not None and sys.stderr.isatty() if shown is None else shown):
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress

    total = experiment.trials * len(experiment.policies) * experiment.horizon
    with Progress(console=Console(stderr=True), transient=not shown, redirect_stdout=False) as bar:
        task = bar.add_task("Simulating", total=total)
        yield lambda done: bar.advance(task, done)


def on_threads(experiment: Experiment, workers: int, report: Report) -> list[Trial]:
    stop = threading.Event()

    def report_or_stop(done: int) -> None:
        if stop.is_set():
            raise futures.CancelledError
        report(done)

    trials = Trials(experiment, report_or_stop)
    trials.prepare()
    if workers == 1:
        return [trials.run(trial) for trial in range(experiment.trials)]
    with futures.ThreadPoolExecutor(workers) as pool:
        try:
            return _gather(experiment, lambda block: pool.submit(list, map(trials.run, block)))
        finally:
            stop.set()


def on_executor(experiment: Experiment, executor: Any, report: Report) -> list[Trial]:
    if hasattr(executor, "get_executor"):
        executor = executor.get_executor(pure=False)  # A Dask client.
    if not isinstance(executor, futures.Executor):
        raise InputError(
            "executor must be a concurrent.futures.Executor or a Dask client, "
            f"not {brief(executor)}"
        )
    work = len(experiment.policies) * experiment.horizon
    return _gather(
        experiment,
        lambda block: executor.submit(_run_block, experiment, block),
        lambda finished: report(finished * work),
    )


def _run_block(experiment: Experiment, block: range) -> list[Trial]:
    return list(map(Trials(experiment).run, block))


def _gather(
    experiment: Experiment,
    submit: Callable[[range], futures.Future[list[Trial]]],
    on_trials: Report = lambda _: None,
) -> list[Trial]:
    trials = range(experiment.trials)
    size = -(-len(trials) // _BLOCKS)
    submitted: list[futures.Future[list[Trial]]] = []
    try:
        submitted.extend(submit(trials[start : start + size]) for start in trials[::size])
        waiting = set(submitted)
        while waiting:
            finished, waiting = futures.wait(waiting, _POLL_SECONDS, futures.FIRST_EXCEPTION)
            on_trials(sum(len(future.result()) for future in finished))
        return [trial for future in submitted for trial in future.result()]
    finally:
        for future in submitted:
            future.cancel()
