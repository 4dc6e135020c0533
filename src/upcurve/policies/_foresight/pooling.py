"""Taking stock of all arms at once: the scale, and their votes on what they have in common."""

import math

from upcurve._arrays import Floats
from upcurve._compile.decorators import kernel
from upcurve._compile.separate_compilation import separate
from upcurve._engine.families import BERNOULLI
from upcurve.policies._foresight.evidence import CASES, HINTS
from upcurve.policies._foresight.hints import hint_worth
from upcurve.policies._foresight.population import (
    FACTORS,
    PLATEAU,
    SHAPE,
    START,
    open_ballot,
    vote,
    write_prior,
)
from upcurve.policies._foresight.posterior import Known, infer, write_likelihoods
from upcurve.policies._foresight.scale import Scale, binary_scale, continuous_scale
from upcurve.policies._foresight.state import (
    CENTRE,
    EDITION,
    NOISE,
    POOLED_EDITION,
    SEEN,
    TYPICAL,
    UNIT,
    ForesightState,
    Told,
)

# The typical rate is steadied by this many successes and as many failures.
_STEADYING = 8.0


@kernel(inner=True)
def cases_in(digest: Floats, each_hint: float) -> float:
    cases = 0.0
    for place in range(len(digest)):
        cases += digest[place, CASES] + each_hint * digest[place, HINTS]
    return cases


@kernel(inner=True)
def known_of(told: Told, arm: int, scale: Scale) -> Known:
    start = (told.starts[arm] - scale.centre) / scale.unit
    plateau = (told.plateaus[arm] - scale.centre) / scale.unit
    # No outcome could tell a start this far out from one further still.
    start = math.copysign(1e6, start) if abs(start) > 1e6 else start
    return Known(told.shapes, told.spans[arm], start, plateau)


@separate
def pool(state: ForesightState, kind: int) -> None:
    """Each arm votes under the prior that those before it gave.

    Under the plain prior a run of early failures would be blamed three times: on the start, on the
    plateau and on the pace.
    """
    cache, told, digests = state.cache, state.told, state.fitted.pooled[kind]
    tally, votes = cache.tallies[kind], cache.votes[kind]
    seen, any_start_unknown, typical = 0.0, False, 0.0
    for arm in range(len(digests)):
        seen += cases_in(digests[arm], hint_worth(state.fitted.hints))
        any_start_unknown |= math.isnan(told.starts[arm])
    if state.family == BERNOULLI:
        scale = binary_scale(digests, state.fitted.hints.accuracy[0])
        # Early outcomes say little of plateaus where every arm is known to start elsewhere.
        if any_start_unknown:
            ones = scale.typical * seen
            typical = math.log((ones + _STEADYING) / (seen - ones + _STEADYING))
    else:
        scale = continuous_scale(digests, told.plateaus)
    open_ballot(state.guesses, tally, typical, scale.binary)
    for arm in range(len(digests)):
        for factor in range(FACTORS):
            for guess in range(votes.shape[2]):
                votes[arm, factor, guess] = 0
        if cases_in(digests[arm], 1.0) == 0:
            continue
        known = known_of(told, arm, scale)
        write_prior(state.guesses, tally, votes[arm], cache.guess_weights, cache.prior)
        # Shifted points keep the errors of like arms from adding up.
        infer(cache.candidates, digests[arm], known, scale, cache.prior, 0.6180339887 * arm)
        free_start, free_plateau = math.isnan(known.start), math.isnan(known.plateau)
        write_likelihoods(cache.candidates, cache.prior, free_start, cache.likelihoods)
        free_shape = known.span[0] == 0 and free_plateau
        for factor, free in ((START, free_start), (PLATEAU, free_plateau), (SHAPE, free_shape)):
            if free:
                vote(
                    state.guesses,
                    factor,
                    cache.likelihoods[factor],
                    votes[arm, factor],
                    tally[factor],
                )
    pooled = cache.populations[kind]
    pooled[POOLED_EDITION], pooled[SEEN] = state.fitted.clock[EDITION], seen
    pooled[CENTRE], pooled[UNIT] = scale.centre, scale.unit
    pooled[TYPICAL], pooled[NOISE] = scale.typical, scale.noise
