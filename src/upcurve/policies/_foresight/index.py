"""An arm's index: the steady rate at which trying it for a while would just break even.

With h cases left, try the arm for m more, and keep it only if its latest outcomes clear a bar. The
rate of that plan is its expected total over its expected number of cases. The index is the best
rate over m and the bar, as Gittins' is over all stopping rules, and at least the mean over all h.
"""

import math
from typing import NamedTuple

from numpy import float32

from upcurve._compile.decorators import kernel, routine
from upcurve._compile.lanes import lanes, summed
from upcurve._compile.separate_compilation import separate
from upcurve._engine.vector_math import Singles, at_most, quick_exp
from upcurve._model.curves.candidates import Candidates, repeat_rounds
from upcurve._model.curves.posterior import KnownCurve
from upcurve._model.curves.shape_table import mean_progress
from upcurve._model.priors import TUNING

# A logistic curve this steep is within 0.01 of the normal distribution function.
_LOGISTIC = 1.7
# Keeps a bar's odds within float32 where a trial leaves almost no doubt.
_LEAST_BLUR = 0.03
# The grid of plans. Trials start at this fraction of the arm's experience, and grow by a factor.
_SHORTEST_TRIAL, _TRIAL_GROWTH = 8, 3
# Bars are this many standard deviations apart, from the outcome expected.
_BARS, _BAR_STEP = 5, 0.7


class IndexInputs(NamedTuple):
    experience: float
    remaining: float
    seen: float
    """The outcomes of all arms so far."""
    share: float
    """The share of cases that are of this type, and so say something of this curve."""
    noise: float
    binary: bool


@routine(inner=True, vector=True)
def _rates(found: Candidates, progress: Singles, out: Singles) -> tuple[float, float]:
    """Each candidate's mean over a stretch, less the mean of all; that mean; and the variance."""
    start, gain, weight = found.start, found.gain, found.weight
    repeat_rounds(progress, out)
    mean = variance = float32(0)
    for i in lanes(len(out)):
        out[i] = start[i] + gain[i] * out[i]
        mean += summed(weight[i] * out[i])
    for i in lanes(len(out)):
        out[i] -= mean
        variance += summed(weight[i] * out[i] * out[i])
    return float(mean), float(variance)


@routine(inner=True, vector=True)
def _to_odds_against(margins: Singles, steepness: float) -> None:
    slope = float32(-steepness)
    for i in lanes(len(margins)):
        margins[i] = quick_exp(at_most(slope * margins[i], float32(40)))


@routine(inner=True, vector=True)
def _kept(
    weight: Singles, odds: Singles, bar: float, overall: Singles, trial: Singles
) -> tuple[float, float, float]:
    """The chance of clearing the bar, and the two rates summed over the candidates that do."""
    height, chance, whole, early = float32(bar), float32(0), float32(0), float32(0)
    for i in lanes(len(weight)):
        kept = weight[i] / (float32(1) + height * odds[i])
        chance += summed(kept)
        whole += summed(kept * overall[i])
        early += summed(kept * trial[i])
    return float(chance), float(whole), float(early)


@kernel(inner=True)
def _unknown(variance: float, rise: float) -> float:
    """From 0 for a curve that is known to 1 for one that is not."""
    return variance / (variance + (TUNING.known_curve_doubt * rise) ** 2 + 1e-30)


@kernel(inner=True)
def _patience(inputs: IndexInputs, cases: float, unknown: float) -> float:
    fading = (1 + inputs.seen / TUNING.patience_outcomes) * (
        1 + inputs.remaining / TUNING.patience_remaining
    )
    most = TUNING.patience if inputs.binary else TUNING.continuous_patience
    return 1 + unknown * most / (fading * math.pow(cases / 10, TUNING.patience_trial_power))


@separate
def break_even(
    found: Candidates, known: KnownCurve, inputs: IndexInputs
) -> tuple[float, float, float]:
    """The index; and the arm's mean over what remains, with its standard deviation."""
    since, remaining, progress = inputs.experience, inputs.remaining, found.by_slot[0]
    overall, trial, odds = found.by_candidate[0], found.by_candidate[1], found.by_candidate[2]
    mean_progress(known.table, known.span, since, remaining, progress)
    mean, variance = _rates(found, progress, overall)
    mean_progress(known.table, known.span, since, 1.0, progress)
    index, rise = mean, mean - _rates(found, progress, trial)[0]
    cases = max(since // _SHORTEST_TRIAL, 1.0) if since < 4 * remaining else 1.0
    while cases < remaining:
        mean_progress(known.table, known.span, since, cases, progress)
        now = _rates(found, progress, trial)[0]
        watched = max(TUNING.watched_share * cases, 1.0)
        mean_progress(known.table, known.span, since + cases - watched, watched, progress)
        latest, spread = _rates(found, progress, odds)
        noise = max(latest * (1 - latest) - spread, 1e-9) if inputs.binary else inputs.noise
        blur = noise / (cases * inputs.share) + _LEAST_BLUR * spread
        steepness = _LOGISTIC / math.sqrt(blur)
        _to_odds_against(odds, steepness)
        patience, best = _patience(inputs, cases, _unknown(variance, mean - now)), -math.inf
        for height in range(_BARS):
            bar = math.exp(steepness * height * _BAR_STEP * math.sqrt(spread + blur))
            chance, whole, early = _kept(found.weight, odds, bar, overall, trial)
            rest = (chance * mean + whole) * remaining - (chance * now + early) * cases
            rate = (cases * now + patience * rest) / (
                cases + patience * chance * (remaining - cases)
            )
            if rate <= best:
                break
            best = rate
        index = max(index, best)
        cases *= _TRIAL_GROWTH
    doubt = math.sqrt(variance + 1e-18)
    index = index + TUNING.optimism * doubt - TUNING.caution * _unknown(variance, rise) * rise
    return index, mean, doubt
