"""The whole model, fitted to the cases as they stand at one moment."""

import contextlib
from typing import NamedTuple

import numpy as np

from upcurve._arrays import Floats, Integers
from upcurve._compile.records import Records
from upcurve._model import tastes as t
from upcurve._model.cases import CANCELLED, Frame
from upcurve._model.columns import Columns, straight_columns
from upcurve._model.curved import Detail, Term, with_terms
from upcurve._model.evidence import AMOUNT, CHANCE, LEAVING, Evidence
from upcurve._model.links import KINDS
from upcurve._model.regression import Regression
from upcurve._model.screening import terms_borne_out
from upcurve._model.variances import Variances


class Start(NamedTuple):
    """An earlier fit's answers, which only shorten the way. NaN stands for none."""

    links: Floats
    """By case and part."""
    variances: Floats
    """By part and term."""
    loadings: Floats
    terms: list[Term]
    screened: int
    """How many cases there were when the terms were chosen."""


class Effort(NamedTuple):
    rounds: int
    tolerance: float


# What NumPy and SciPy raise on numbers that are not finite.
_FAILURES = ArithmeticError, ValueError
THOROUGH, COLD, QUICK = Effort(8, 0.02), Effort(3, 0.1), Effort(1, 0.5)
# Curved terms are chosen anew once the cases have grown by this factor, from this many.
_SCREENING_GROWTH, _FIRST_SCREENING = 1.9, 60


class Fit:
    """`outcome` is the regression that has the tastes and that the curves are compared with."""

    def __init__(
        self,
        frame: Frame,
        rows: Records,
        features: Floats,
        now: float,
        effort: Effort = THOROUGH,
        start: Start | None = None,
    ) -> None:
        self.frame, self._features, self._start, room = frame, features, start, len(rows)
        self.numbers = np.flatnonzero(rows["status"] != CANCELLED)
        self.rows = rows if len(self.numbers) == room else rows.take(self.numbers)
        self.evidence = Evidence(frame, self.rows, self.numbers, now)
        straight = straight_columns(frame, features, self.numbers)
        self.regressions: dict[int, Regression] = {}
        self.tastes = t.new_tastes(frame.arms, room * frame.pooled)
        parts = self.evidence.parts
        self.first = CHANCE if CHANCE in parts else AMOUNT
        self.is_two_part = CHANCE in parts and AMOUNT in parts
        self.terms, self.screened = (start.terms, start.screened) if start else ([], 0)
        is_due = len(self.rows) >= max(_SCREENING_GROWTH * self.screened, _FIRST_SCREENING)
        # With no earlier fit, the early cases are looked at apart: they were given most at random.
        looks = [len(self.rows) >> shift for shift in ((0,) if self.screened else (4, 2, 0))]
        self.screened = len(self.rows) if is_due else self.screened
        self._fit_outcome(straight, effort)
        for first in looks if is_due and frame.feature_kinds else ():
            given = self.outcome, straight, features, self.numbers, self.terms, first
            if first >= _FIRST_SCREENING and (terms := terms_borne_out(*given)) != self.terms:
                self.terms = terms
                self._fit_outcome(straight, max(effort, COLD))
        # Decisions do well to follow a streak. An interval must not take one for the arm's level.
        if effort is THOROUGH:
            self.outcome.allow_for_streaks(*effort)
        outcome, sample = self.outcome, self.numbers[:: room // 4096 + 1]
        # The columns of the usual case.
        encoded = self.columns.encoded(features, rows["case_type"][sample], sample)[0]
        self.usual = encoded.sum(axis=0) / max(len(sample), 1)
        if self.is_two_part:
            self._prepared(AMOUNT).fit(*effort)
        # A case that is likely to go well is less likely to be someone's last.
        self.usual_link = (
            float(np.average(outcome.links, weights=outcome.counts)) if len(outcome.links) else 0.0
        )
        if LEAVING in parts:
            promise = np.zeros(len(self.rows))
            away = outcome.links + outcome.tastes - self.usual_link
            promise[outcome.part.places] = away[outcome.groups.member]
            self._prepared(LEAVING, promise).fit(*effort)

    def _fit_outcome(self, straight: Columns, effort: Effort) -> None:
        detail, self.columns = Detail.for_cases(self.screened), straight
        if self.terms:
            self.columns = with_terms(straight, self.terms, self._features, self.numbers, detail)
        self.outcome = self._prepared(self.first)
        if (self.rows["segment"] >= 0).any():
            self._fit_with_tastes(self.outcome, effort)
        else:
            self.outcome.fit(*effort)

    def _prepared(self, which: int, extra: Floats | None = None) -> Regression:
        frame, start, part = self.frame, self._start, self.evidence.parts[which]
        found = Regression(
            frame, part, self.rows, self._features, self.numbers, self.columns, extra
        )
        if which == self.first:
            case_mix = self._features[self.numbers, -1] if frame.has_offset else None
            found.start_from(
                None if self.is_two_part else frame.baseline, None if self.is_two_part else case_mix
            )
        elif which == AMOUNT and frame.has_offset and part.family is frame.family:
            found.start_from(None, self._features[self.numbers, -1])
        found.guess_links(start and start.links[self.numbers, which])
        if start and not np.isnan(start.variances[which, 0]):
            found.variances = Variances(start.variances[which], found.variances.chances)
        self.regressions[which] = found
        return found

    def _fit_with_tastes(self, found: Regression, effort: Effort) -> None:
        """The regression, the tastes and their covariance are each fitted in turn."""
        tastes, start, unit = self.tastes, self._start, found.part.unit
        whose = _by_customer(self.rows.take(found.places), found.places)
        is_warm = start is not None and bool(start.loadings.any())
        tastes.loadings[:] = (
            start.loadings if start and is_warm else t.prior_loadings(self.frame.arms, unit)
        )
        if not is_warm:
            found.fit(2, effort.tolerance)
        kind, arms = KINDS[found.family], found.design.arm

        def predict() -> None:
            cases, totals, _ = found.as_fractions(found.links)
            seen = np.array([found.links, cases, totals, found.noise[arms]])
            found.tastes, found.taste_doubts = t.predict_in_turn(tastes, kind, whose, arms, seen)

        # One case cannot tell a taste from noise.
        returning = whose[np.bincount(whose[:, 1])[whose[:, 1]] > 1]
        predict()
        for _ in range((effort.rounds + 1) // 2):
            if len(returning):
                for _ in range(2):
                    tastes.loadings[:] = t.revised_loadings(tastes, returning, unit)
                predict()
            found.fit(min(effort.rounds, 2), effort.tolerance)
            predict()

    def expected(self) -> Floats:
        """Each case's outcome, or what is expected of it; NaN where nothing is known of it."""
        evidence, values = self.evidence, []
        for found in self.regressions.values():
            means = found.fractions.means.copy()
            if len(found.open):
                means[found.open] = found.expect(means[found.open], found.states[found.open])[0]
            # A case that says nothing is like the others of its arm.
            arm, arms = found.design.arm, self.frame.arms
            usual = np.bincount(arm, found.counts * means, arms) / np.bincount(
                arm, found.counts, arms
            )
            values.append(usual[evidence.arms])
            values[-1][found.part.places] = means[found.groups.member]
            values[-1] = found.in_units(values[-1])
        if self.is_two_part:
            values[0] = evidence.usual + values[0] * (values[1] - evidence.usual)
        return np.where(evidence.is_open, values[0], evidence.outcomes)

    def share_lost_by_leaving(self) -> float:
        """The share of leavers who never come back. It is taken to be all until one does."""
        rows, left = self.rows, np.flatnonzero(self.rows["left"])
        segments = rows["segment"].astype(np.int64) + 1
        last = np.zeros(segments.max() + 1, np.int64)
        np.maximum.at(last, segments, self.numbers)
        is_known = (segments[left] > 0) | self.frame.one_segment
        returns = np.count_nonzero(is_known & (last[segments[left]] >= rows["outcome_after"][left]))
        prior = 1 / (1 + returns)
        return float((len(left) - returns + prior) / (len(left) + prior))


def fitted_or_none(
    frame: Frame,
    rows: Records,
    features: Floats,
    now: float,
    effort: Effort,
    start: Start | None = None,
) -> Fit | None:
    """A fit that fails from `start` is tried once more from nothing."""
    for first in (start, None)[start is None :]:
        with np.errstate(all="ignore"), contextlib.suppress(*_FAILURES):
            return Fit(frame, rows, features, now, effort, first)
    return None


def _by_customer(rows: Records, places: Integers) -> Integers:
    named = np.flatnonzero(rows["segment"] >= 0)
    order = named[np.argsort(rows["segment"][named].astype(np.int64) << 32 | places[named])]
    return np.column_stack([order, *(rows[name][order] for name in ("segment", "arm", "pair"))])
