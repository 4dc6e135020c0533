"""A policy's scores for a given record, straight from its kernels."""

import numpy as np

import upcurve as uc
from upcurve._compile import hooks
from upcurve._compile.cache import entry
from upcurve._compile.state_pointer import StatePointer
from upcurve._engine.protocol import STEP
from upcurve._engine.selection import _UNTRIED
from upcurve._engine.steps import asking
from upcurve._live.learning import kernels
from upcurve._live.learning.records import IS_FINAL, CaseNumbers, StandingNumbers, Step, Terms
from upcurve.policies import Setting
from upcurve.policies._runtime import start_run


class Compiled:
    """Drives a run through a live bandit's entry points, which are cached as a test's are not."""

    def __init__(self, run):
        arms = len(run.tally.pulls)
        self.run, self.everyone, self.case = run, np.ones(arms, bool), CaseNumbers.zeros(1)
        terms = Terms.zeros(1)
        terms["threshold"], self.case["newcomer"], self.case["mark"] = np.nan, True, 1
        self.step, self.standings = Step.zeros(1), StandingNumbers.zeros(1, 2)
        first, nothing = np.zeros(1, np.int64), np.empty((0, 0), np.uint8)
        rows = kernels.Rows(
            *(self.case, terms, self.step, self.standings, np.zeros((1, 1, 2), np.float32)),
            *(self.everyone[None], np.zeros((1, arms)), first, first, first[:0], nothing, nothing),
        )
        books = np.zeros((arms, 2)), np.zeros(1, np.int64), (-np.inf, np.inf)
        held = kernels.Held(run, rows, *books, (nothing.ravel(), nothing.ravel()))
        self.pointer, self.entries = StatePointer(tuple(held), run.state), {}

    def call(self, function, *given):
        if function not in self.entries:
            example = self.pointer.example
            self.entries[function] = entry(function, example, *given, state=self.run.state)
        return self.entries[function](self.pointer.handle, *given)

    def use(self, row, arm):
        self.case["arm"], self.step["is_case"] = arm, True
        assert self.call(kernels.update, row, 0.0) == kernels.DONE

    def learn(self, row, arm, outcome, weight=1.0):
        self.case["arm"], self.step["is_case"], self.standings["status"] = arm, False, IS_FINAL
        self.standings["outcome"] = (np.nan, outcome) if weight > 0 else (outcome, np.nan)
        assert self.call(kernels.update, row, 0.0) == kernels.DONE

    def scores(self, row):
        found = np.full(len(self.everyone), np.nan)
        assert self.call(kernels.score, 0, self.everyone, row[None], 0.0, 0, found)
        # Ranking puts a finite number in the place of an infinite score.
        return np.where(found == _UNTRIED / (1 + self.run.tally.pulls), np.inf, found)


def run_with(policy, cases, totals, *, sign=1.0, horizon=None):
    arms = tuple(map(uc.Arm, range(len(cases))))
    setting = Setting(arms=arms, horizon=horizon, sign=sign)
    run = start_run(policy, setting, np.zeros(len(arms)), (), np.zeros((0, 0)))
    counts = run.state.counts
    counts.used[0], counts.seen[0], counts.total[0] = cases, cases, totals
    counts.pooled[:] = np.sum(cases), np.sum(totals)
    return run


def _level(state, ask):
    return hooks.level(state, ask)


def _set_clock(run):
    run.tally.clock[STEP] = run.state.counts.used.sum()


def scores_of(run):
    _set_clock(run)
    return Compiled(run).scores(np.empty(0))


def level_of(run):
    _set_clock(run)
    arms = len(run.tally.pulls)
    ask = asking(run.tally, np.ones(arms, bool), 0, np.empty((arms, 0)), np.nan)
    return entry(_level, run.state, ask, state=run.state)(run.state, ask)


def scores(policy, cases, totals, **setting):
    return scores_of(run_with(policy, cases, totals, **setting))
