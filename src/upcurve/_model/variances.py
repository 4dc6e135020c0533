"""How large each term of the regression is, learned from the fit.

A term is absent, or has a log-normal standard deviation. Dividing the prior out of the posterior
leaves what the cases say of the term: along each of its axes, a precision J and a shift b. The log
marginal likelihood of a variance ρ times the present one is then

    ½ Σ (b²ρ / (1 + ρJ) − log(1 + ρJ)),

which is weighed on a grid. The same formula, for one step of an arm's drift, gives the chance that
the arm changed suddenly there.
"""

from typing import NamedTuple

import numpy as np

from upcurve._arrays import Floats, Integers
from upcurve._compile.records import Records
from upcurve._model.columns import WAVE
from upcurve._model.laplace import Gaussian, Spreads, Sums, Ties, solve
from upcurve._model.priors import PRIORS
from upcurve._model.terms import WALK_CASES, Layout

LEVEL, PRACTICE, OWN_PRACTICE, CALENDAR, DRIFT, EFFECTS = range(6)
# The first of several: for each kind of curved column, and for a level, practice and effects.
CURVED, OWN_CURVED, TRAITS, OWN_EFFECTS = 6, 10, 14, 17
_ABSENT, _TYPICAL = np.array(
    [
        *(PRIORS.level, PRIORS.practice, PRIORS.own_practice, PRIORS.calendar, PRIORS.drift),
        *(PRIORS.effects, *[PRIORS.curved] * (TRAITS - CURVED)),
        *(PRIORS.traits, PRIORS.own_practice, PRIORS.traits, PRIORS.own_effects),
    ]
).T
_LOG_SIZES = np.linspace(-2.5, 3, 12)
# For each term, the variances that are tried and their prior chances.
GRID = np.column_stack([0 * _TYPICAL, (_TYPICAL[:, None] * np.exp(_LOG_SIZES)) ** 2])
_BELL = np.exp(-0.5 * (_LOG_SIZES / PRIORS.size_doubt) ** 2)
_PRIOR = np.column_stack([_ABSENT, np.outer(1 - _ABSENT, _BELL / _BELL.sum())])
# No outcome that is typical after scaling is further than this from 0, on the link scale.
_FREE = 3.0


class Variances(NamedTuple):
    """In the family's units. Rows up to `OWN_EFFECTS` are terms, and the rest are features."""

    values: Floats
    chances: Floats
    """Of each entry of `GRID`."""

    @classmethod
    def prior(cls, features: int) -> "Variances":
        terms = _terms(features)
        return cls((_PRIOR[terms] * GRID[terms]).sum(axis=1), _PRIOR[terms])


def _terms(features: int) -> Integers:
    return np.minimum(np.arange(OWN_EFFECTS + features), OWN_EFFECTS)


class Rows(NamedTuple):
    """The row of `Variances` that each effect has."""

    shared: Integers
    """From the first shared effect to the last of the ties."""
    own: Integers

    @classmethod
    def of(cls, records: Records, layout: Layout, ties: Ties | None) -> "Rows":
        curved, shared = records["kind"] - WAVE, np.full(layout.effects.stop, EFFECTS)
        shared = shared[layout.effects]
        shared[: len(records)] = np.where(curved < 0, EFFECTS, CURVED + curved)
        own = np.where(curved < 0, OWN_EFFECTS + records["feature"], OWN_CURVED + curved)
        if ties:
            shared = np.r_[shared, TRAITS + (ties.places > 0) + (ties.places >= layout.drift.stop)]
        return cls(shared, own[: layout.own_effects.stop - layout.own_effects.start])


def spreads_of(
    values: Floats,
    layout: Layout,
    rows: Rows,
    arms: int,
    unit: float,
    has_baseline: bool,
    is_segment: bool,
) -> Spreads:
    sd = np.sqrt(values)
    shared = np.append(np.empty(layout.effects.start), sd[rows.shared])
    own = np.append(np.empty(layout.own_effects.start), sd[rows.own])
    shared[0], own[0] = _TYPICAL[LEVEL] if has_baseline else _FREE, sd[LEVEL]
    if has_baseline and is_segment:
        # What holds of all customers may be far from true of this one.
        own[0] = np.hypot(own[0], PRIORS.jump[1])
    shared[layout.practice] = sd[PRACTICE]
    own[layout.practice] = np.sqrt(values[OWN_PRACTICE] + _least_own_practice(values, layout))
    shared[layout.calendar], own[layout.drift] = sd[CALENDAR], sd[DRIFT]
    shared[layout.positions] = _TYPICAL[EFFECTS]
    return Spreads(unit * shared, np.tile(unit * own, (arms, 1)))


def _least_own_practice(values: Floats, layout: Layout) -> float:
    """Arms that learn do not all learn alike."""
    return float(PRIORS.practice_varies * values[PRACTICE] * (not layout.pooled))


def _log_likelihoods(variances: Floats, means: Floats, ratios: Floats) -> Floats:
    """For each axis, from its scaled posterior, and for each of the `ratios` ρ."""
    variances = np.minimum(np.maximum(variances, 1e-12), 1)[..., None]
    growth = 1 + ratios * (1 / variances - 1)
    return np.asarray((means[..., None] / variances) ** 2 * ratios / growth - np.log(growth)) / 2


def log_ratios(scores: Floats, informations: Floats, variances: Floats) -> Floats:
    """The same from b and J, for each of these variances against none."""
    growth = 1 + informations[..., None] * variances
    return np.asarray(scores[..., None] ** 2 * variances / growth - np.log(growth)) / 2


def chances_of(term: int, log_likelihoods: Floats) -> Floats:
    """The posterior of the term's entries in `GRID`."""
    return _normalised(_PRIOR[term], log_likelihoods)


def _of_block(covariance: Floats, means: Floats, ratios: Floats) -> Floats:
    variances, axes = np.linalg.eigh(covariance)
    turned = (means[..., None, :] @ axes)[..., 0, :]
    return np.asarray(_log_likelihoods(variances.ravel(), turned.ravel(), ratios).sum(axis=0))


def _normalised(prior: Floats, log_likelihoods: Floats) -> Floats:
    chances = prior * np.exp(log_likelihoods - log_likelihoods.max(axis=-1, keepdims=True))
    return np.asarray(chances / chances.sum(axis=-1, keepdims=True))


def revised(
    sums: Sums,
    found: Gaussian,
    own_covariance: Floats,
    old: Floats,
    layout: Layout,
    rows: Rows,
) -> Variances:
    """Each term's posterior, with the others as they are. Arms count as independent."""
    terms = _terms(len(old) - OWN_EFFECTS)
    ratios, fits = GRID[terms] / old[:, None], np.zeros((len(old), GRID.shape[1]))
    for term, at in (PRACTICE, layout.practice), (CALENDAR, layout.calendar):
        fits[term] = _of_block(found.shared_covariance[at, at], found.shared[at], ratios[term])
    at, least = layout.practice, _least_own_practice(old, layout)
    ratios[OWN_PRACTICE] = (GRID[OWN_PRACTICE] + least) / (old[OWN_PRACTICE] + least)
    fits[OWN_PRACTICE] = _of_block(
        own_covariance[:, at, at], found.own[:, at], ratios[OWN_PRACTICE]
    )
    own_variances, arms = own_covariance.diagonal(axis1=1, axis2=2), len(found.own)
    # Levels are known only by their differences, of which there is one fewer.
    levels = _log_likelihoods(own_variances[:, 0], found.own[:, 0], ratios[LEVEL])
    fits[LEVEL], prior = levels.sum(axis=0) * (1 - 1 / arms), _PRIOR[terms]
    for term in set(rows.shared.tolist()):
        these = layout.effects.start + np.flatnonzero(rows.shared == term)
        block = found.shared_covariance[these[:, None], these]
        fits[term] = _of_block(block, found.shared[these], ratios[term])
    if len(rows.own):
        at = layout.own_effects
        each = _log_likelihoods(own_variances[:, at], found.own[:, at], ratios[rows.own])
        np.add.at(fits, rows.own, each.sum(axis=0) * (1 - 1 / arms))
        # A feature is expected to be like the others.
        used = np.unique(np.append(rows.own[rows.own >= OWN_EFFECTS], len(old) - 1))
        alone = _normalised(prior[used], fits[used])
        prior[used] = 2 * prior[used] + alone.sum(axis=0) - alone + 1e-12
    chances = _normalised(prior + 1e-300, fits)
    chances[[CALENDAR, DRIFT]] = _together(
        sums, found, own_covariance, layout, fits[CALENDAR], ratios[DRIFT]
    )
    values = (chances * GRID[terms]).sum(axis=1)
    # Each kind of practice would take over all that the other gave up, and then give it back.
    # So would straight and curved effects.
    halved = [PRACTICE, OWN_PRACTICE, *range(CURVED, TRAITS)]
    values[halved] = np.sqrt(values * old)[halved]
    return Variances(np.maximum(values, GRID[terms, 1] / 100), chances)


def _together(
    sums: Sums,
    found: Gaussian,
    own_covariance: Floats,
    layout: Layout,
    calendar: Floats,
    ratios: Floats,
) -> Floats:
    """The chances for the calendar and for drift, either of which can explain a leader that moves.

    Drift is weighed twice: beside the calendar as it is, and in a second fit without one.
    """
    shared, at = found.spreads.shared.copy(), layout.drift
    shared[layout.calendar] = 0
    still = solve(sums, found.spreads._replace(shared=shared))
    # A step that has a jump says nothing of drift.
    is_plain = found.spreads.own[:, at] == found.spreads.own[:, at].min()
    pairs = is_plain[:, None] & is_plain[..., None]
    jumped = np.eye(is_plain.shape[1]) * ~is_plain[:, None]
    without, beside = (
        _of_block(
            covariance[:, at, at] * pairs + jumped, it.own[:, at] * is_plain, np.append(ratios, 1)
        )
        for it, covariance in ((still, still.marginal_own_covariance()), (found, own_covariance))
    )
    fits = calendar[:, None] + beside[:-1] - beside[-1]
    fits[0] = calendar[0] + without[:-1] - without[-1]
    joint = np.outer(_PRIOR[CALENDAR], _PRIOR[DRIFT]) * np.exp(fits - fits.max())
    joint /= joint.sum()
    return np.array([joint.sum(axis=1), joint.sum(axis=0)])


def jump_chances(
    found: Gaussian, own_covariance: Floats, plain: Spreads, layout: Layout, unit: float
) -> Floats:
    """By arm, the chance of a sudden change in each step of its drift, given at most one.

    `plain` are the spreads without the jumps that `found` may have.
    """
    at, lengths = layout.drift, np.diff(layout.drift_ages)
    variances = plain.own[:, at, None] ** 2 + jump_variances(layout, unit)[:, None] * [1, 0]
    ratios = variances / found.spreads.own[:, at, None] ** 2
    seen = own_covariance.diagonal(axis1=1, axis2=2)[:, at], found.own[:, at]
    both = _log_likelihoods(*seen, ratios)
    fits = np.column_stack([both[..., 0] - both[..., 1], np.zeros(len(ratios))])
    return _normalised(np.append(lengths * jump_rate(layout.cases), 1), fits)[:, :-1]


def jump_rate(cases: int) -> float:
    """For one arm and one case. The longer nothing has changed, the less a change is expected."""
    return PRIORS.jump[0] / (cases + WALK_CASES)


def jump_variances(layout: Layout, unit: float) -> Floats:
    return np.asarray((unit * PRIORS.jump[1]) ** 2 * WALK_CASES / np.diff(layout.drift_ages))


def drawn(variances: Variances, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Settings of all variances, evenly spread over each term's posterior, and for each the log of
    its prior chance over its chance of being drawn. The features' stay at their means."""
    values, log_odds = np.tile(variances.values, (count, 1)), np.zeros(count)
    for term in range(EFFECTS):
        # Terms can stand in for one another, so each is less sure than it seems alone.
        chances = 0.85 * variances.chances[term] + 0.15 * _normalised(
            np.sqrt(variances.chances[term]), np.zeros(1)
        )
        points = (rng.permutation(count) + 0.5) / count
        chosen = np.searchsorted(np.cumsum(chances), points)
        values[:, term] = GRID[term, chosen]
        log_odds += np.log(_PRIOR[term, chosen] / chances[chosen])
    return values, log_odds
