"""One regression, fitted by Laplace's method.

Newton's method finds the posterior mode, and the curvature there gives a normal approximation. A
pending case counts as its expected outcome. It is worth 1 less the slope of that in the mean:
nothing if it merely repeats the mean, and a whole case if it has no doubt left.
"""

import math
from typing import NamedTuple

import numpy as np

from upcurve._arrays import Booleans, Floats, Integers
from upcurve._compile.records import Records
from upcurve._model import variances as v
from upcurve._model.bins import fixed_bins
from upcurve._model.cases import Frame
from upcurve._model.columns import Columns
from upcurve._model.evidence import Expect, Part, by_odds
from upcurve._model.families import BERNOULLI, GAUSSIAN
from upcurve._model.label_effects import LabelEffects
from upcurve._model.laplace import Gaussian, Spreads, Sums, solve
from upcurve._model.late.durations import Tails, tails_of
from upcurve._model.priors import NOISE_PRIOR_CASES
from upcurve._model.streaks import variance_factor
from upcurve._model.terms import POSITIONS, Design, Groups, Layout
from upcurve._model.traits import tied, ties_of

_MOST_STEPS, _TABLE_STEPS = 25, 5
# A step that moves no link further than this needs no line search.
_SAFE_MOVE = 1.0
_LEAST_NOISE = 1e-6
# Less than this changes an interval too little to be worth another fit.
_LEAST_WIDENING = 1.15


class Fractions(NamedTuple):
    """Each group as a number of whole cases and their total outcome, at these `means`."""

    cases: Floats
    totals: Floats
    means: Floats


def flattening(variance: Floats) -> Floats:
    """The factor on log odds that gives a chance's mean over normal noise (MacKay, 1992)."""
    return np.asarray(1 / np.sqrt(1 + math.pi / 8 * variance))


class Regression:
    """Arrays have an entry for each group of cases, unless they say otherwise."""

    found: Gaussian
    sums: Sums
    fractions: Fractions

    def __init__(
        self,
        frame: Frame,
        part: Part,
        rows: Records,
        features: Floats,
        numbers: Integers,
        columns: Columns,
        extra: Floats | None = None,
    ) -> None:
        """`extra` is one more column of shared effects, by case."""
        self.frame, self.part, self.family, count = frame, part, part.family, len(rows)
        rows = rows if len(part.places) == count else rows.take(part.places)
        width, ages = len(columns.records), count - 0.5 - part.places
        positions = min(int(rows["position"].max(initial=0)) + 1, POSITIONS)
        self.layout = layout = Layout.of(
            count, frame.pooled, frame.arms, positions, width + (extra is not None), width
        )
        differ = columns.is_named.any() or len(columns.tables) or frame.has_offset
        differ = differ or (rows["segment"] >= 0).any()
        kinds = None if differ else part.states * frame.case_types + rows["case_type"]
        self.groups = groups = Groups.of(rows, part.places, layout, kinds)
        first = groups.places
        self.places, self.states = part.places[first], part.states[first]
        self.case_types = rows["case_type"][first].astype(np.int64)
        self.counts = groups.total(part.weights)
        self.totals = groups.total(part.outcomes)
        self.scatter = np.zeros(len(first))
        if self.family is not BERNOULLI and len(first) < len(rows):
            means = (self.totals / self.counts)[groups.member]
            self.scatter = groups.total((part.outcomes - means) ** 2)
        age, self.experience = (
            groups.total(part.weights * it) / self.counts for it in (ages, rows["experience"])
        )
        encoded, keys = columns.encoded(features, self.case_types, numbers[self.places])
        if extra is not None:
            encoded = np.column_stack([encoded, extra[self.places]])
        self.design = Design(
            layout, frame.arms, groups.cells, self.counts, age, self.experience, encoded
        )
        self.tables = [LabelEffects(it, self.design.arm, frame.arms, part.unit) for it in keys.T]
        self.ties = None if frame.traits is None else ties_of(frame.traits, layout)
        self.rows = v.Rows.of(columns.records, layout, self.ties)
        self.open = np.flatnonzero(self.states)
        self.expect: Expect = by_odds(part.by_state)
        self.tails: Tails | None = None
        self.variances = v.Variances.prior(len(frame.feature_kinds) + 1)
        self.jumps = np.zeros((frame.arms, len(layout.drift_ages) - 1))
        # By arm, the variance of one outcome over the family's variance function.
        self.noise = np.full(frame.arms, part.sd**2)
        # By how much streaks widen the variance of a mean of cases.
        self.streaks = 1.0
        self.baseline: Floats | None = None
        # The case mix's and the tables' parts of each link. `offsets` has the baseline's too.
        self.case_mix = self.labels = self.offsets = np.zeros(len(first))
        self.tastes, self.taste_doubts = np.zeros((2, 1))
        self.links = np.zeros(len(first))

    def start_from(self, baseline: Floats | None, case_mix: Floats | None) -> None:
        """Both are in the outcome's units: means by arm and bin, and offsets by case."""
        part = self.part
        if case_mix is not None:
            self.case_mix = case_mix[self.places] / (part.scale if self.family is GAUSSIAN else 1)
        self.offsets = self.case_mix
        if baseline is not None:
            self.baseline = self.link((baseline - part.centre) / part.scale)
            self.offsets = (
                self.offsets + self.baseline[self.design.arm, fixed_bins(self.experience)]
            )

    def baseline_at(self, experience: Floats) -> Floats:
        """Each arm's mean baseline over its row of experiences."""
        if self.baseline is None:
            return np.zeros(len(experience))
        return np.asarray(np.take_along_axis(self.baseline, fixed_bins(experience), 1).mean(axis=1))

    def link(self, means: Floats) -> Floats:
        """Of a mean that may be at the edge of its range."""
        if self.family is not GAUSSIAN:
            means = means.clip(1e-4, 1 - 1e-4 if self.family is BERNOULLI else None)
        return self.family.link(means)

    def guess_links(self, earlier: Floats | None) -> None:
        """`earlier` are by case, with NaN where there is none. Others start at their arm's mean."""
        arm, arms = self.design.arm, self.frame.arms
        cases = np.where(self.states, 0, self.counts)
        if self.family is BERNOULLI and len(self.open):
            # Silence that speaks for one kind counts as that kind.
            odds = np.tanh(self.part.by_state[self.states] / 2)
            cases, totals = (
                cases + self.counts * abs(odds),
                self.totals + self.counts * odds.clip(0),
            )
        else:
            totals = self.totals
        usual = (totals.sum() + (self.family is not GAUSSIAN) / 2) / (cases.sum() + 1)
        means = (np.bincount(arm, totals, arms) + 4 * usual) / (np.bincount(arm, cases, arms) + 4)
        self.links = self.link(means)[arm] + self.case_mix
        # Earlier links include the tables' effects, which start again from 0.
        if earlier is not None and not self.tables:
            known = earlier[self.places]
            self.links = np.where(np.isnan(known), self.links, known)

    def means(self, links: Floats) -> Floats:
        """Each case's mean, over what is unknown of its customer's taste."""
        if self.family is BERNOULLI:
            return BERNOULLI.mean((links + self.tastes) * flattening(self.taste_doubts))
        spread = 0 if self.family is GAUSSIAN else self.taste_doubts / 2
        return self.family.mean(links + self.tastes + spread)

    def as_fractions(self, links: Floats, expect: Expect | None = None) -> Fractions:
        means, cases, totals, at = self.means(links), self.counts, self.totals, self.open
        if len(at):
            expected, slopes = (expect or self.expect)(means[at], self.states[at])
            signed, surplus = cases.copy(), totals - cases * means
            signed[at], surplus[at] = cases[at] * (1 - slopes), cases[at] * (expected - means[at])
            # Silence can have negative curvature, which the cases of its period then give up.
            cases, step = signed.clip(0), self.design.step[self.design.cell]
            kept = np.bincount(step, signed) / (np.bincount(step, cases) + 1e-300)
            cases = cases * kept.clip(0.1, 1)[step]
            totals = surplus + cases * means
        return Fractions(cases, totals, means)

    def precisions(self, means: Floats) -> Floats:
        """1 over each case's noise, to which a doubtful taste adds."""
        if self.family is BERNOULLI:
            return np.ones(1)
        from_taste = self.taste_doubts * self.family.information(means)
        return np.asarray(1 / (self.noise[self.design.arm] + from_taste))

    def losses(self, fractions: Fractions, means: Floats) -> Floats:
        """Minus the log quasi-likelihood of these means, up to a constant."""
        at_0, at_1 = (self.family.loss(np.array(outcome), means) for outcome in (0.0, 1.0))
        each = fractions.cases * at_0 + fractions.totals * (at_1 - at_0)
        return np.asarray(each * self.precisions(fractions.means) / self.streaks)

    def working(self, links: Floats, fractions: Fractions | None = None) -> tuple[Floats, Floats]:
        """The curvature and the slope of each group's log likelihood in its link."""
        cases, totals, means = fractions or self.as_fractions(links)
        slopes = self.family.slope(means)
        if self.family is BERNOULLI:
            slopes = slopes * flattening(self.taste_doubts)
        gains = slopes / self.family.variance(means) * (self.precisions(means) / self.streaks)
        return cases * slopes * gains, (totals - cases * means) * gains

    def _sums(self, links: Floats, fractions: Fractions) -> tuple[Sums, Floats]:
        weights, scores = self.working(links, fractions)
        sums = self.design.sums(weights, weights * (links - self.offsets) + scores)
        return tied(sums, self.ties) if self.ties else sums, weights

    def spreads(self, values: Floats) -> Spreads:
        given = self.layout, self.rows, self.frame.arms, self.part.unit
        return v.spreads_of(values, *given, self.baseline is not None, self.frame.one_segment)

    def with_jumps(self, spreads: Spreads, chances: Floats | Booleans) -> Spreads:
        own, at = spreads.own.copy(), self.layout.drift
        own[:, at] = np.sqrt(
            own[:, at] ** 2 + chances * v.jump_variances(self.layout, self.part.unit)
        )
        return Spreads(spreads.shared, own)

    def newton(
        self, spreads: Spreads, tolerance: float, expect: Expect | None = None
    ) -> tuple[Gaussian, Sums, Floats]:
        """From the present links to the mode, or until a step gains less than `tolerance`."""
        links, old = self.links, None
        for step in range(_MOST_STEPS):
            fractions = self.as_fractions(links, expect)
            sums, weights = self._sums(links, fractions)
            found = solve(sums, spreads)
            move = self.design.links(*found.coefficients) + self.offsets - links
            new, size = np.append(found.shared, found.own), 1.0
            furthest = np.abs(move).max(initial=0) * (self.family is not GAUSSIAN)
            if furthest > _SAFE_MOVE and old is not None:
                size = self._line_search(fractions, links, move, old, new)
                new = old + size * (new - old)
            elif furthest > 2 * _SAFE_MOVE and step < 3:
                # The first links come from no coefficients, so there is no line to search.
                links = links + move.clip(-2 * _SAFE_MOVE, 2 * _SAFE_MOVE)
                continue
            links, old = links + size * move, new
            # The next step's gain is of the order of the fourth power of this one's move.
            is_curved = self.family is not GAUSSIAN or len(self.open)
            squares = move * move
            if not is_curved or weights @ (squares * np.minimum(squares, 1)) / 8 < tolerance:
                break
        return found, sums, links

    def _line_search(
        self, fractions: Fractions, links: Floats, move: Floats, old: Floats, new: Floats
    ) -> float:
        before, size = self.losses(fractions, fractions.means).sum() + old @ old / 2, 1.0
        while size > 1e-3:
            between = old + size * (new - old)
            loss = self.losses(fractions, self.means(links + size * move)).sum()
            if loss + between @ between / 2 <= before:
                break
            size /= 2
        return size

    def fit(self, rounds: int, tolerance: float) -> None:
        """Each round finds the mode, and then the noise and the variances from it."""
        for turn in range(rounds + bool(self.tables)):
            if self.part.blur:
                self._fit_tails()
            self._fit_tables()
            plain, sure = self.spreads(self.variances.values), self.jumps > 0.5
            found, self.sums, self.links = self.newton(self.with_jumps(plain, sure), tolerance)
            if self.family is not BERNOULLI:
                self._fit_noise(found)
                self.sums = self._sums(self.links, self.as_fractions(self.links))[0]
                found = solve(self.sums, found.spreads)
            own, old = found.marginal_own_covariance(), self.variances.values
            self.jumps = v.jump_chances(found, own, plain, self.layout, self.part.unit)
            if turn < rounds - 1 and ((self.jumps > 0.5) > sure).any():
                # Drift would take the credit for a jump that the fit has not had yet.
                continue
            self.variances = v.revised(self.sums, found, own, old, self.layout, self.rows)
            if np.abs(np.log(self.variances.values / old)).max() < tolerance:
                break
        self.found = solve(
            self.sums, self.with_jumps(self.spreads(self.variances.values), self.jumps)
        )
        self.links = self.design.links(*self.found.coefficients) + self.offsets
        self.fractions = self.as_fractions(self.links)
        if not np.isfinite(self.links.sum() + self.found.shared_covariance.sum()):
            raise FloatingPointError("the fit is not finite")

    def allow_for_streaks(self, rounds: int, tolerance: float) -> None:
        """Drift takes up part of a streak, so each wider fit shows more of them."""
        member, at = self.groups.member, self.open
        for _ in range(rounds):
            means, expected = self.fractions.means, np.zeros(len(self.states))
            # News that comes first is often of one kind, so pending cases must balance it.
            expected[at] = self.expect(means[at], self.states[at])[0]
            scales = np.sqrt(self.precisions(means) / self.family.variance(means))
            residuals = (self.part.outcomes + (expected - means)[member]) * scales[member]
            factor = variance_factor(residuals, self.design.arm[member])
            if factor < _LEAST_WIDENING * self.streaks:
                break
            self.streaks = factor
            self.fit(rounds, tolerance)

    def _fit_tables(self) -> None:
        for step in range(_TABLE_STEPS):
            for table in self.tables:
                moves, levels = table.step(*self.working(self.links), step % 2 == 1)
                self.labels, self.offsets = self.labels + moves, self.offsets + moves
                self.links = self.links + moves + levels[self.design.arm]

    def label_effects(self, keys: list[Floats] | None = None) -> Floats:
        """Their means and variances by arm, on average over each group of cases, or over all."""
        found = np.zeros((2, 1 if keys is None else len(keys), self.frame.arms))
        for place, table in enumerate(self.tables):
            found += table.averaged(keys and [group[:, place] for group in keys])
        return found

    def odds_of_jump(self, jump: float) -> Floats:
        """By arm: the likelihood ratio of this change, summed over the cases at which it could have
        come. It grows while an arm is not watched."""
        design, lengths = self.design, np.diff(self.layout.calendar_ages)
        gains = self.losses(self.fractions, self.fractions.means)
        gains -= self.losses(self.fractions, self.means(self.links + jump))
        places = design.arm * len(lengths) + design.step[design.cell]
        steps = np.bincount(places, gains, self.frame.arms * len(lengths)).reshape(-1, len(lengths))
        return np.asarray(np.exp(np.minimum(steps.cumsum(axis=1) - steps / 2, 20)) @ lengths)

    def in_units(self, values: Floats) -> Floats:
        return self.part.centre + self.part.scale * values

    def _fit_tails(self) -> None:
        part, member = self.part, self.groups.member
        logs = np.log(self.in_units(self.means(self.links)).clip(1e-300))[member]
        values, is_open = self.in_units(part.outcomes), part.states > 0
        is_seen = ~is_open & (values > 0)
        bounds = part.by_state[part.states[is_open]] - logs[is_open]
        ratios = np.log(values[is_seen]) - logs[is_seen]
        self.tails = tails_of(ratios, bounds, part.weights[is_open], part.blur)
        self.expect = self.by_tails(self.tails, self.tails.mode)

    def by_tails(self, tails: Tails, parameters: Floats) -> Expect:
        part, in_units = self.part, tails.expected(parameters)

        def expect(means: Floats, states: Integers) -> tuple[Floats, Floats]:
            expected, slopes = in_units(self.in_units(means), part.by_state[states])
            return (expected - part.centre) / part.scale, slopes

        return expect

    def _fit_noise(self, found: Gaussian) -> None:
        """Pearson's estimate for each arm, shrunk towards that of all.

        Pending cases count by their fractions, which makes it the sandwich estimate.
        """
        cases, totals, means = self.as_fractions(self.links)
        arm, arms = self.design.arm, self.frame.arms
        misses = self.scatter + (totals - cases * means) ** 2 / self.counts
        misses *= self.precisions(means) / self.family.variance(means)
        misses = np.bincount(arm, misses, arms) * self.noise
        used = len(found.shared) - found.shared_covariance.trace()
        used += found.own.size - found.own_covariance.trace(axis1=1, axis2=2).sum()
        used += sum(table.used for table in self.tables)
        cases = np.bincount(arm, cases, arms).astype(float)
        cases *= max(1 - used / (cases.sum() + 1), 0.1)
        usual = (misses.sum() + self.part.sd**2) / (cases.sum() + 1)
        # Skewed outcomes need many cases to show their spread.
        lead = NOISE_PRIOR_CASES * (1 if self.family is GAUSSIAN else 4 * (1 + usual))
        self.noise = ((misses + lead * usual) / (cases + lead)).clip(_LEAST_NOISE)
