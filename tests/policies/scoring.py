"""A policy's scores for a given record, straight from its kernels."""

import numpy as np

import upcurve as uc
from upcurve._compile import hooks
from upcurve._compile.cache import entry
from upcurve._engine.protocol import Ask
from upcurve.policies import Setting
from upcurve.policies._runtime import start_run


def run_with(policy, cases, totals, *, sign=1.0, horizon=None):
    arms = tuple(map(uc.Arm, range(len(cases))))
    setting = Setting(arms=arms, horizon=horizon, sign=sign)
    run = start_run(policy, setting, np.zeros(len(arms)), (), np.zeros((0, 0)))
    counts = run.state.counts
    counts.used[0], counts.seen[0], counts.total[0] = cases, cases, totals
    counts.pooled[:] = np.sum(cases), np.sum(totals)
    return run


def _score(state, ask, scores, stream):
    hooks.score(state, ask, scores, stream)


def _level(state, ask):
    return hooks.level(state, ask)


def _ask(run, step):
    arms, tally = len(run.tally.pulls), run.tally
    step = int(run.state.counts.used.sum() if step is None else step)
    return Ask(
        step, np.ones(arms, bool), 0, np.empty((arms, 0)), np.nan, tally.pulls, tally.experience
    )


def scores_of(run, step=None):
    arguments = run.state, _ask(run, step), run.work.scores, run.work.stream
    entry(_score, *arguments, state=run.state)(*arguments)
    return run.work.scores.copy()


def level_of(run, step=None):
    arguments = run.state, _ask(run, step)
    return entry(_level, *arguments, state=run.state)(*arguments)


def scores(policy, cases, totals, **setting):
    return scores_of(run_with(policy, cases, totals, **setting))
