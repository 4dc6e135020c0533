"""The curves' evidence from a fit: its fractional cases, as the usual case would have had them."""

import numpy as np
from scipy.special import expit

from upcurve._arrays import Floats
from upcurve._compile.records import Records
from upcurve._compile.separate_compilation import link
from upcurve._model.bins import fixed_bins
from upcurve._model.curves.curve_means import write_means
from upcurve._model.curves.evidence import Points, binned
from upcurve._model.curves.state import Curves
from upcurve._model.draws import draw_contrasts
from upcurve._model.families import BERNOULLI, GAUSSIAN
from upcurve._model.refit import Fit
from upcurve._model.terms import slopes_of


def case_effects(fit: Fit) -> Floats:
    """By group, what its features, its position and a case mix add to its link."""
    found, named = fit.outcome, fit.columns.is_named
    shared, own = found.found.coefficients
    slopes, positions = slopes_of(found.layout, shared, own) * named, shared[found.layout.positions]
    effects = found.design.effects(slopes) - (slopes @ fit.usual)[found.design.arm]
    effects += found.labels - found.label_effects()[0, 0, found.design.arm]
    position = found.design.position[found.design.cell]
    return np.asarray(effects + np.append(0, np.cumsum(positions))[position] + found.case_mix)


def draw_case_effects(fit: Fit, columns: Floats, keys: Floats | None, count: int) -> Floats:
    """By draw and arm, what a case with these columns adds to the usual case's link."""
    found, layout, rng = fit.outcome, fit.outcome.layout, np.random.default_rng(0)
    away, arms = (columns - fit.usual) * fit.columns.is_named, fit.frame.arms
    shared, own = (np.zeros((arms, 1, it.stop)) for it in (layout.effects, layout.own_effects))
    shared[..., layout.effects], own[..., layout.own_effects] = away, away[: len(found.rows.own)]
    effects = draw_contrasts(found.found, shared, own, count, rng)[:, 0].T
    if found.tables and keys is not None:
        means, doubts = found.label_effects([keys])[:, 0]
        effects += rng.normal(means - found.label_effects()[0, 0], np.sqrt(doubts), effects.shape)
    return effects


def bins_of(fit: Fit, effects: Floats, sign: float, prior: Points | None) -> Records:
    found, frame = fit.outcome, fit.frame
    curves = found.case_types * frame.arms + found.design.arm
    nothing = np.zeros(len(curves))
    if found.family is BERNOULLI:
        parts = [
            Points(
                curves, found.experience, cases, means if sign > 0 else 1 - means, nothing, early
            )
            for cases, means, early in _rates(fit, effects)
        ]
    else:
        cases, means, scatter = _amounts(fit, effects)
        parts = [Points(curves, found.experience, cases, sign * means, scatter, nothing)]
    parts += [prior] if prior else []
    points = parts[0] if len(parts) == 1 else Points(*map(np.concatenate, zip(*parts, strict=True)))
    bins = binned(points, frame.case_types, frame.arms)
    bins["scatter"] *= found.family is not BERNOULLI
    return bins


def _rates(fit: Fit, effects: Floats) -> list[tuple[Floats, Floats, Floats]]:
    """Silence counts as the share of a 0, or of a 1, that would pull the rate as hard."""
    found, part, at = fit.outcome, fit.outcome.part, fit.outcome.open
    ones, zeros = found.totals.copy(), found.counts - found.totals
    kinds, early = (found.states[at] - 1) % 3, np.zeros((2, len(ones)))
    if len(at):
        rate = found.fractions.means[at]
        odds = np.exp(part.by_state[found.states[at]] - part.early[kinds])
        pull = rate * odds / (1 - rate + rate * odds) - rate
        cases = found.counts[at] * (1 - np.ptp(fit.evidence.ones_if) ** 2 * (kinds > 0))
        ones[at], zeros[at] = cases * pull.clip(0) / (1 - rate), cases * (-pull).clip(0) / rate
        early[:, at] = found.counts[at] * [kinds == 2, kinds == 1]
    # Mantel and Haenszel's weights give the usual case's rate, whatever that rate is.
    ease, out = 2 * expit(effects), []
    for is_early, (one, zero) in enumerate([(ones, zeros), tuple(early)][: 1 + bool(kinds.any())]):
        cases = one * (2 - ease) + zero * ease
        out.append((cases, one * (2 - ease) / cases.clip(1e-300), np.full(len(cases), is_early)))
    return out


def _amounts(fit: Fit, effects: Floats) -> tuple[Floats, Floats, Floats]:
    found, part, at = fit.outcome, fit.outcome.part, fit.outcome.open
    cases, means, scatter = found.counts.copy(), found.totals / found.counts, found.scatter.copy()
    if len(at):
        usual = found.fractions.means[at]
        expected, slopes = found.expect(usual, found.states[at])
        noise = found.noise[found.design.arm[at]] * found.family.variance(usual)
        # A pending case that is worth little can still pull hard, and must then stay plausible.
        worth = np.maximum(1 - slopes, np.abs(expected - usual) / np.sqrt(9 * noise)).clip(1e-9, 1)
        cases[at], means[at] = cases[at] * worth, usual + (expected - usual) / worth
    if found.family is GAUSSIAN:
        return cases, found.in_units(means - effects), scatter * part.scale**2
    factors = part.scale * np.exp(-effects)
    return cases, means * factors, scatter * factors**2


def advantage(fit: Fit, effects: Floats, curves: Curves) -> float:
    """How much better the curves explain the cases than the regression does, in log likelihood.

    The regression pays for what it spent on the calendar and on drift, as in Akaike's criterion.
    """
    found, layout, means = fit.outcome, fit.outcome.layout, np.zeros(curves.sums.shape)
    wanted = found.case_types, found.design.arm, fixed_bins(found.experience)
    means[wanted] = 1
    link(write_means, curves, means)(curves, means)
    links = found.link((means[wanted] - found.part.centre) / found.part.scale) + effects
    theirs = found.losses(found.fractions, found.means(links)).sum()
    own = found.found.marginal_own_covariance().diagonal(axis1=1, axis2=2)
    shared = found.found.shared_covariance.diagonal()
    spent = (1 - shared[layout.calendar]).sum() + (1 - own[:, layout.drift]).sum()
    return float(found.losses(found.fractions, found.fractions.means).sum() + spent - theirs)
