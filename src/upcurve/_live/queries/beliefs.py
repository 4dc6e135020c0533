"""What a bandit's cases say of its arms.

Foresight keeps the cases that the model needs. Beside any other policy runs one that only does so.
"""

import contextlib
from typing import Any, cast

import numpy as np
import pandas as pd

from upcurve._arrays import Floats
from upcurve._engine.families import Family
from upcurve._engine.protocol import STEP
from upcurve._errors import InputError, option
from upcurve._live.arguments import checked_question
from upcurve._live.learning.learner import Learner
from upcurve._live.learning.replay import learner_for
from upcurve._live.ledger.base import Ledger
from upcurve._live.ledger.events import SegmentName
from upcurve._live.queries.summary import by_arm
from upcurve._live.roster import Roster
from upcurve._warnings import warn
from upcurve.policies import Foresight
from upcurve.policies._foresight.beliefs import Draws, draw_beliefs, seen_by

_DRAWS, _LEAST_DRAWS, _MOST_NUMBERS = 8_000, 200, 4_000_000
_QUANTILES = {"": 0.5, "_low": 0.05, "_high": 0.95}
# Fewer overdue cases than this share are not worth a warning.
_NOTABLE_SHARE = 0.03


def beliefs(
    ledger: Ledger, name: SegmentName, context: Any, case_type: Any, at: float
) -> pd.DataFrame:
    roster, found = draws(ledger, name, at, context, case_type)
    if roster.spec.policy._needs_context() and not roster.features:
        warn(
            "beliefs leaves array contexts out, so an arm that got easier cases looks better; "
            "predict(context) allows for them"
        )
    if found.unexplained > _NOTABLE_SHARE:
        warn(
            f"At least {found.unexplained:.0%} of cases are overdue, and the data cannot say how "
            "they ended, so the intervals allow for each possibility. To settle it, report them, "
            f"or say what silence means with {option('matures')} and {option('default_outcome')}."
        )
    sign, cost = -1.0 if roster.spec.lower_is_better else 1.0, found.stake * found.leaving
    now, plateau, remaining = (
        np.where(roster.active, sign * part - cost, -np.inf)
        for part in (found.now[0], found.plateau, found.remaining)
    )
    columns = {
        f"{part}{end}": np.quantile(values, level, axis=0)
        for part, values in (("current", found.now[0]), ("plateau", found.plateau))
        for end, level in _QUANTILES.items()
    }
    loss = (remaining.max(axis=1, keepdims=True) - remaining).mean(axis=0)
    columns["p_best"], columns["p_best_now"] = _share_best(plateau), _share_best(now)
    columns["expected_loss"] = np.where(roster.active, loss, np.nan)
    columns["leaving"] = np.median(found.leaving, axis=0)
    return by_arm(roster, columns)


def draws(
    ledger: Ledger,
    name: SegmentName,
    at: float,
    context: Any = None,
    case_type: Any = None,
    experience: Floats | None = None,
    count: int = _DRAWS,
) -> tuple[Roster, Draws]:
    """With no case type, it averages over them. Rows of `experience` replace today's.

    Only the copying of the cases takes the lock, so writers do not wait for the fit.
    """

    def copied() -> tuple[Roster, Learner, Any, Floats]:
        learner = _believer(ledger, name)
        state, tally, _, _ = learner.run
        return (
            ledger.roster,
            learner,
            seen_by(state, int(tally.clock[STEP])),
            tally.experience.copy(),
        )

    roster, learner, seen, today = ledger.read(copied)
    own, arms = learner.roster, len(today)
    if context is not None and not own.features and own.width is not None:
        raise InputError(
            "beliefs takes a context of named features, and the bandit has none; "
            "for an array context, use predict"
        )
    kinds = [case_type] if case_type is not None else own.spec.case_types or [None]
    questions = [checked_question(own, (None, kind, context, None)) for kind in kinds]
    # An arm may have been added since the caller looked.
    experience = (
        today[None]
        if experience is None
        else np.pad(experience, ((0, 0), (0, arms - experience.shape[1])))
    )
    size = arms * len(kinds) * (len(experience) + 2) // 3
    count = max(min(count, _MOST_NUMBERS // size), min(count, _LEAST_DRAWS))
    told = cast(Foresight, learner.policy)._told(own.setting(learner.scope, learner.width, 0))
    asked = questions[0].matrix[0], [question.case_type for question in questions]
    return roster, draw_beliefs(told, seen, at, *asked, experience, count)


def _believer(ledger: Ledger, name: SegmentName) -> Learner:
    """Asked of no segment where there are some, it pools them all."""
    roster, policy = ledger.roster, ledger.roster.spec.policy
    pooled = roster.pooled or (name is None and bool(ledger.names("segment", None, 1)))

    def shadow(family: Family) -> Learner:
        watcher = policy if isinstance(policy, Foresight) else Foresight(family)
        return learner_for(ledger, name, roster=roster.shadowed_by(watcher, family, pooled))

    if isinstance(policy, Foresight) and pooled == roster.pooled:
        return learner_for(ledger, name)
    is_known = roster.is_built_in or isinstance(policy, Foresight)
    if family := getattr(policy, "family", None) if is_known else None:
        return shadow(family)
    # An error means that the arms' curves, or the default outcome, are not those of a rate.
    with contextlib.suppress(InputError):
        if not (binary := shadow("bernoulli")).non_binary[0]:
            return binary
    return shadow("gaussian")


def _share_best(values: Floats) -> Floats:
    is_best = values == values.max(axis=1, keepdims=True)
    return np.asarray((is_best / is_best.sum(axis=1, keepdims=True)).mean(axis=0))
