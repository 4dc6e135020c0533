"""What a bandit's cases say of its arms.

Foresight keeps the cases that the model needs. Beside any other policy runs one that only does so.
"""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from upcurve._arrays import Floats
from upcurve._descriptions import brief, counted
from upcurve._engine.families import Family
from upcurve._engine.protocol import STEP
from upcurve._errors import InputError, option
from upcurve._live.arguments import checked_question
from upcurve._live.features import Features
from upcurve._live.learning.learner import Learner
from upcurve._live.learning.replay import learner_for
from upcurve._live.ledger.base import Ledger
from upcurve._live.ledger.events import SegmentName
from upcurve._live.queries.bands import bands, place_of
from upcurve._live.queries.summary import by_arm
from upcurve._live.roster import Roster
from upcurve._model.cases import CANCELLED
from upcurve._model.refit import Fit
from upcurve._warnings import warn
from upcurve.policies import Foresight
from upcurve.policies._foresight.beliefs import Draws, Seen, draw_beliefs, fitted, seen_by
from upcurve.policies._foresight.starting import Told

_DRAWS, _LEAST_DRAWS, _MOST_NUMBERS = 8_000, 200, 4_000_000
_QUANTILES = {"": 0.5, "_low": 0.05, "_high": 0.95}
# Fewer overdue cases than this share are not worth a warning.
NOTABLE_SHARE = 0.03
_BAND_SAMPLE = 1_000


class Snapshot(NamedTuple):
    """A copy of all that a fit needs, so that writers do not wait for the fit."""

    roster: Roster
    believer: Roster
    told: Told
    seen: Seen
    experience: Floats
    fits: list[Fit]
    mode: Callable[[], contextlib.AbstractContextManager[None]]
    """As `Learner.mode`."""

    def fit(self, at: float) -> Fit:
        """It is made once, for the time that is first asked about."""
        if not self.fits:
            with self.mode():
                self.fits.append(fitted(self.told, self.seen, at))
        return self.fits[0]


_SHARED: ContextVar[dict[Any, Snapshot] | None] = ContextVar("snapshots", default=None)


@contextlib.contextmanager
def one_fit() -> Iterator[None]:
    """The answers inside rest on the same cases and the same fit, so they agree and cost less."""
    token = _SHARED.set({})
    try:
        yield
    finally:
        _SHARED.reset(token)


def snapshot_of(ledger: Ledger, name: SegmentName) -> Snapshot:
    if (shared := _SHARED.get()) is None:
        return _new_snapshot(ledger, name)
    if (ledger, name) not in shared:
        shared[ledger, name] = _new_snapshot(ledger, name)
    return shared[ledger, name]


def _new_snapshot(ledger: Ledger, name: SegmentName) -> Snapshot:
    def copied() -> tuple[Roster, Learner, Roster, Seen, Floats]:
        learner = _believer(ledger, name)
        state, tally, _, _ = learner.run
        seen = seen_by(state, int(tally.clock[STEP]))
        return ledger.roster, learner, learner.roster, seen, tally.experience.copy()

    roster, learner, own, seen, experience = ledger.read(copied)
    told = cast(Foresight, learner.policy)._told(own.setting(learner.scope, learner.width, 0))
    return Snapshot(roster, own, told, seen, experience, [], learner.mode)


def beliefs(
    ledger: Ledger, name: SegmentName, context: Any, case_type: Any, by: Any, at: float
) -> pd.DataFrame:
    copy = snapshot_of(ledger, name)
    roster, groups = copy.roster, None if by is None else _groups(ledger, copy, context, by)
    found = _draws(copy, at, context, case_type, None, _DRAWS, groups and list(groups.values()))
    if roster.width is None:
        warn(
            "beliefs leaves array contexts out, so an arm that got easier cases looks better; "
            "predict(context) allows for them"
        )
    warn_of_wild_outcomes(copy.fit(at))
    if found[0].unexplained > NOTABLE_SHARE:
        warn(
            f"At least {found[0].unexplained:.0%} of cases are overdue, and the data cannot say "
            "how they ended, so the intervals allow for each possibility. To settle it, report "
            f"them, or say how an unreported case counts, with {option('matures')} and "
            f"{option('default_outcome')}."
        )
    if groups is None:
        return _table(roster, found[0])
    tables = [_table(roster, each) for each in found]
    return pd.concat(tables, keys=list(groups) or [""], names=[by]).iloc[
        : len(groups) * len(roster.arms)
    ]


def warn_of_wild_outcomes(fit: Fit) -> None:
    if len(wild := fit.evidence.extremes.values):
        warn(
            f"An outcome lies far beyond all others in {counted(len(wild), 'case')}, such as "
            f"{wild[np.abs(wild).argmax()]:,.15g}. The estimates take it for a typo, and the "
            "intervals allow that it is real. If it is a typo, correct it."
        )


def _groups(ledger: Ledger, copy: Snapshot, context: Any, by: Any) -> dict[str, Floats]:
    """A sample of the cases in each band of the feature, with the context laid over them."""
    features, rows = copy.believer.features, copy.seen.features
    place = place_of(features, by)
    given = checked_question(copy.believer, (None, _any_kind(copy), context, None)).matrix[0]
    is_given = ~np.isnan(given[: len(copy.told.frame.feature_kinds)])
    if is_given[place]:
        raise InputError(f"{brief(by)} cannot be in the context too", field="by")
    rows, found = rows[copy.seen.rows["status"] != CANCELLED], {}
    for band, cases in bands(ledger, cast(Features, features), by, rows[:, place]).items():
        at = np.flatnonzero(cases)
        found[band] = sample = rows[at[:: len(at) // _BAND_SAMPLE + 1]]
        sample[:, np.flatnonzero(is_given)] = given[np.flatnonzero(is_given)]
    return found


def _any_kind(copy: Snapshot) -> Any:
    return next(iter(copy.roster.spec.case_types), None)


def _table(roster: Roster, found: Draws) -> pd.DataFrame:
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
    """With no case type, it averages over them. Rows of `experience` replace today's."""
    copy = snapshot_of(ledger, name)
    return copy.roster, _draws(copy, at, context, case_type, experience, count, None)[0]


def _draws(
    copy: Snapshot,
    at: float,
    context: Any,
    case_type: Any,
    experience: Floats | None,
    count: int,
    groups: Any,
) -> list[Draws]:
    _, own, told, seen, today, *_ = copy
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
        else np.pad(experience, ((0, 0), (0, len(today) - experience.shape[1])))
    )
    size = len(today) * len(kinds) * len(groups or [0]) * (len(experience) + 2) // 3
    count = max(min(count, _MOST_NUMBERS // size), min(count, _LEAST_DRAWS))
    asked = groups or questions[0].matrix[0], [question.case_type for question in questions]
    with copy.mode():
        return draw_beliefs(told, seen, copy.fit(at), *asked, experience, count)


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
