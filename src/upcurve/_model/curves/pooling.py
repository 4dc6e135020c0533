"""What all arms say of their scale and their population, and one arm's posterior given that."""

import math

from upcurve._compile.decorators import kernel
from upcurve._compile.separate_compilation import separate
from upcurve._model.curves.evidence import cases_in
from upcurve._model.curves.hyperprior import (
    FACTORS,
    PLATEAU,
    SHAPE,
    START,
    add_log_marginals,
    write_log_hyperprior,
    write_prior,
)
from upcurve._model.curves.posterior import KnownCurve, infer, write_likelihoods
from upcurve._model.curves.scale import Scale, binary_scale, continuous_scale
from upcurve._model.curves.state import Curves, KnownCurves, Population
from upcurve._model.priors import NOISE_PRIOR_CASES


@kernel(inner=True)
def known_curve(known: KnownCurves, arm: int, scale: Scale) -> KnownCurve:
    start = (known.starts[arm] - scale.centre) / scale.unit
    plateau = (known.plateaus[arm] - scale.centre) / scale.unit
    # No outcome could tell a start this far out from one further still.
    start = math.copysign(1e6, start) if abs(start) > 1e6 else start
    return KnownCurve(known.shapes, known.spans[arm], start, plateau)


@separate
def pool_arms(model: Curves, kind: int) -> None:
    """Each arm's marginal likelihoods are taken under the prior that those before it gave.

    Under the plain prior a run of early failures would be blamed three times: on the start, on the
    plateau and on the pace.
    """
    cache, grid, digests = model.cache, model.grid, model.digests.pooled[kind]
    log_posterior = cache.log_posteriors[kind]
    outcomes, any_start_unknown, typical = 0.0, False, 0.0
    for arm in range(len(digests)):
        outcomes += cases_in(digests[arm], (model.ones_if[1] - model.ones_if[0]) ** 2)
        any_start_unknown |= math.isnan(model.known.starts[arm])
    if model.binary:
        scale = binary_scale(digests, model.ones_if[0], model.ones_if[1])
        # Early outcomes say little of plateaus where every arm is known to start elsewhere.
        if any_start_unknown:
            ones, steadying = scale.typical * outcomes, NOISE_PRIOR_CASES
            typical = math.log((ones + steadying) / (outcomes - ones + steadying))
    else:
        scale = continuous_scale(digests, model.known.plateaus)
    write_log_hyperprior(grid, log_posterior, typical, scale.binary)
    for arm in range(len(digests)):
        own = cache.log_marginals[kind, arm]
        for factor in range(FACTORS):
            for point in range(own.shape[1]):
                own[factor, point] = 0
        if cases_in(digests[arm], 1.0) == 0:
            continue
        known = known_curve(model.known, arm, scale)
        write_prior(grid, log_posterior, own, cache.grid_weights, cache.prior)
        # Shifted points keep the errors of like arms from adding up.
        infer(cache.candidates, digests[arm], known, scale, cache.prior, 0.6180339887 * arm)
        free_start, free_plateau = math.isnan(known.start), math.isnan(known.plateau)
        write_likelihoods(cache.candidates, cache.prior, free_start, cache.likelihoods)
        free_shape = known.span[0] == 0 and free_plateau
        for factor, free in ((START, free_start), (PLATEAU, free_plateau), (SHAPE, free_shape)):
            if free:
                likelihood = cache.likelihoods[factor]
                add_log_marginals(grid, factor, likelihood, own[factor], log_posterior[factor])
    population: Population = cache.populations[kind]
    population.edition, population.outcomes = model.digests.pooled_edition[0], outcomes
    population.centre, population.unit = scale.centre, scale.unit
    population.typical, population.noise = scale.typical, scale.noise


@kernel(inner=True)
def infer_arm(model: Curves, kind: int, arm: int) -> tuple[Scale, float]:
    """Leave the arm's posterior in `model.cache.candidates`.

    Return the candidates' units, and the variance of one outcome.
    """
    cache, digests = model.cache, model.digests
    pooled: Population = cache.populations[kind]
    if pooled.edition != digests.pooled_edition[0]:
        pool_arms(model, kind)
    units = pooled.centre, pooled.unit, pooled.typical, pooled.noise
    scale = Scale(model.binary, model.ones_if[0], model.ones_if[1], *units)
    known, own = known_curve(model.known, arm, scale), cache.log_marginals[kind, arm]
    write_prior(model.grid, cache.log_posteriors[kind], own, cache.grid_weights, cache.prior)
    noise = infer(cache.candidates, digests.own[kind, arm], known, scale, cache.prior, 0.0)
    return scale, noise


@kernel(inner=True)
def is_blank(model: Curves, kind: int, arm: int) -> bool:
    """Whether the arm's posterior is the population's, and so the same as any other such arm's."""
    return bool(
        model.known.spans[arm, 0] == 0
        and math.isnan(model.known.starts[arm])
        and math.isnan(model.known.plateaus[arm])
        and cases_in(model.digests.own[kind, arm], 1.0) == 0
        and cases_in(model.digests.pooled[kind, arm], 1.0) == 0
    )
