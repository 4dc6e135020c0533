"""What a bandit's outcomes say of its arms.

A policy with no posterior of its own is shadowed by Foresight, which hears the same cases.
"""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from upcurve._arrays import Floats
from upcurve._engine.families import Family
from upcurve._engine.protocol import STEP, Ask
from upcurve._errors import InputError
from upcurve._live.arguments import checked_question
from upcurve._live.events import SegmentName
from upcurve._live.learner import Learner
from upcurve._live.ledger.base import Ledger
from upcurve._live.roster import Roster
from upcurve._warnings import warn
from upcurve.policies import Foresight, Policy

if TYPE_CHECKING:
    import pandas as pd

_DRAWS, _LEAST_DRAWS, _MOST_NUMBERS = 4_000, 200, 4_000_000
_QUANTILES = {"": 0.5, "_low": 0.05, "_high": 0.95}


class Draws(NamedTuple):
    """Joint draws, by arms, of mean outcomes."""

    now: Floats
    plateau: Floats
    remaining: Floats
    """Over the cases that remain, if the arm took them all."""


def beliefs(ledger: Ledger, name: SegmentName, context: Any, case_type: Any) -> "pd.DataFrame":
    from upcurve._live.frames import by_arm

    roster, found = ledger.read(lambda: (ledger.roster, draws(ledger, name, context, case_type)))
    if roster.spec.policy._needs_context() and not roster.features:
        warn(
            "beliefs leaves array contexts out, so an arm that got easier cases looks better; "
            "predict(context) allows for them"
        )
    sign = -1.0 if roster.spec.lower_is_better else 1.0
    now, plateau, remaining = (np.where(roster.active, sign * part, -np.inf) for part in found)
    columns = {
        f"{part}{end}": np.quantile(values, level, axis=0)
        for part, values in (("current", found.now), ("plateau", found.plateau))
        for end, level in _QUANTILES.items()
    }
    loss = (remaining.max(axis=1, keepdims=True) - remaining).mean(axis=0)
    columns["p_best"], columns["p_best_now"] = _share_best(plateau), _share_best(now)
    columns["expected_loss"] = np.where(roster.active, loss, np.nan)
    return by_arm(roster, columns)


def draws(
    ledger: Ledger,
    name: SegmentName,
    context: Any = None,
    case_type: Any = None,
    experience: Floats | None = None,
    count: int = _DRAWS,
) -> Draws:
    """Within a turn. With no case type, it averages over them. `experience` replaces today's."""
    learner = _believer(ledger, name)
    roster, tally = learner.roster, learner.run.tally
    if context is not None and not roster.features and roster.width is not None:
        raise InputError(
            "beliefs takes a context of named features, and the bandit has none; "
            "for an array context, use predict"
        )
    count = max(min(count, _MOST_NUMBERS // len(roster.arms)), min(count, _LEAST_DRAWS))
    kinds = [case_type] if case_type is not None else roster.spec.case_types or [None]
    total = np.zeros((3, count, len(roster.arms)))
    for kind in kinds:
        question = checked_question(roster, (None, kind, context, None))
        ask = Ask(
            int(tally.clock[STEP]),
            roster.active,
            question.case_type,
            question.matrix,
            question.threshold,
            tally.pulls,
            tally.experience if experience is None else experience,
        )
        found = learner.policy._beliefs(learner.run.state, ask, count, name is None)
        if found is None:
            raise InputError(f"{type(learner.policy).__name__} has no posterior to draw from")
        total += np.array(found)
    return Draws(*total / len(kinds))


def _believer(ledger: Ledger, name: SegmentName) -> Learner:
    roster = ledger.roster
    policy = roster.spec.policy
    if type(policy)._beliefs is not Policy._beliefs:
        width = checked_question(roster, (None, _any_case_type(roster), None, None)).matrix.shape[1]
        return ledger.learner(name, width)
    if family := getattr(policy, "family", None) if roster.is_built_in else None:
        return _shadow(ledger, name, family)
    try:
        binary = _shadow(ledger, name, "bernoulli")
        if not binary.non_binary[0]:
            return binary
    except InputError:
        # The arms' curves are not those of a rate.
        pass
    return _shadow(ledger, name, "gaussian")


def _shadow(ledger: Ledger, name: SegmentName, family: Family) -> Learner:
    return ledger.learner(name, roster=ledger.roster.shadowed_by(Foresight(family), family))


def _any_case_type(roster: Roster) -> Any:
    return next(iter(roster.spec.case_types), None)


def _share_best(values: Floats) -> Floats:
    is_best = values == values.max(axis=1, keepdims=True)
    return np.asarray((is_best / is_best.sum(axis=1, keepdims=True)).mean(axis=0))
