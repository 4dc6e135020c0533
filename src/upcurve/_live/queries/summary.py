"""A bandit's state as tables."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from upcurve._arrays import Floats, Integers
from upcurve._errors import InputError
from upcurve._live.arguments import Asked, checked_question
from upcurve._live.learning.kernels import FINAL_COUNT, FINAL_TOTAL
from upcurve._live.learning.replay import learner_for
from upcurve._live.ledger.base import Ledger
from upcurve._live.ledger.events import EVERY, STATUSES, Scope, SegmentName
from upcurve._live.queries.totals import matured, totals_at
from upcurve._live.roster import Roster
from upcurve.policies._imputing import within

# Extra draws from which a preview estimates a sampling policy's probabilities.
_PREVIEW_DRAWS = 9_999


def by_arm(roster: Roster, columns: Mapping[str, Any]) -> pd.DataFrame:
    return pd.DataFrame(dict(columns), index=pd.Index(roster.names, name="arm"), copy=True)


def probabilities(ledger: Ledger, name: SegmentName, asked: Asked, at: float) -> "pd.Series[float]":
    roster = ledger.roster
    question = checked_question(roster, asked)
    draws = _PREVIEW_DRAWS if roster.spec.policy._is_sampling() else 0
    chances = learner_for(ledger, name, question.matrix.shape[1]).chances(question, draws, at)
    return by_arm(roster, {"probability": chances})["probability"]


def prediction(ledger: Ledger, name: SegmentName, asked: Asked) -> pd.DataFrame:
    policy, question = ledger.roster.spec.policy, checked_question(ledger.roster, asked)
    learner = learner_for(ledger, name, question.matrix.shape[1])
    with learner.mode():
        columns = policy._predict(within(learner.run.state), question.matrix, question.terms[3])
    if columns is None:
        raise InputError(f"{type(policy).__name__} cannot predict; use HRUCB or LinUCB")
    return by_arm(ledger.roster, columns)


def summary(ledger: Ledger, scope: Scope, at: float) -> pd.DataFrame:
    if scope is EVERY and ledger.read(ledger.names, "segment", None, 1):
        return _of_all(ledger, at)
    return ledger.read(_of_segment, ledger, None if scope is EVERY else scope, at)


def _of_segment(ledger: Ledger, name: SegmentName, at: float) -> pd.DataFrame:
    learner = learner_for(ledger, name)
    tally, finals = learner.run.tally, learner.books[:, FINAL_COUNT].astype(np.int64)
    sums, provisional = learner.books[:, FINAL_TOTAL].copy(), tally.outcomes - finals
    for move in matured(ledger, name, at):
        finals[move.arm] += move.cases
        provisional[move.arm] -= move.cases * (move.before == "provisional")
        sums[move.arm] += move.sum_after
    return _summary(ledger.roster, tally.pulls, finals, provisional, sums, tally.experience)


def _of_all(ledger: Ledger, at: float) -> pd.DataFrame:
    roster, totals = totals_at(ledger, at)

    def total(of: Mapping[tuple[int, str], float], *statuses: str) -> Any:
        arms = range(len(roster.arms))
        return np.array([sum(of.get((arm, status), 0) for status in statuses) for arm in arms])

    pulls = total(totals.counts, *(set(STATUSES) - {"cancelled"}))
    gained = pulls @ roster.sharing if roster.sharing.size else pulls
    return _summary(
        roster,
        pulls,
        total(totals.counts, "final", "expired"),
        total(totals.counts, "provisional"),
        total(totals.sums, "final", "expired"),
        np.array([arm.experience for arm in roster.arms], float) + gained,
    )


def _summary(
    roster: Roster,
    pulls: Integers,
    finals: Integers,
    provisional: Integers,
    sums: Floats,
    experience: Floats,
) -> pd.DataFrame:
    columns = {
        "decisions": pulls,
        "outcomes": finals,
        "pending": pulls - finals,
        "provisional": provisional,
        "experience": experience,
        "mean": sums / np.where(finals, finals, np.nan),
        "share": pulls / (pulls.sum() or np.nan),
        "floor": roster.floors * roster.active,
        "retired": ~roster.active,
        "cap": roster.caps * roster.active,
    }
    return by_arm(roster, columns)
