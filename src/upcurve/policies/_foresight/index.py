"""An arm's index: the steady rate at which trying it for a while would just break even.

With h cases left, try the arm for m more, and keep it only if its latest outcomes clear a bar. The
rate of that plan is its expected total over its expected number of cases. The index is the best
rate over m and the bar, as Gittins' is over all stopping rules, and at least the mean over all h.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import float32

from upcurve._compile.decorators import kernel, routine
from upcurve._compile.separate_compilation import separate
from upcurve._engine.vector_math import Singles, quick_exp
from upcurve.policies._foresight.candidates import Candidates, repeat_rounds
from upcurve.policies._foresight.posterior import Known
from upcurve.policies._foresight.shapes import mean_progress

# The trials compared: the shortest as a part of the arm's experience, and each next one's length.
_SHORTEST_TRIAL, _TRIAL_GROWTH = 8, 3
# The bars compared, in standard deviations above the outcome expected.
_BARS, _BAR_STEP = 5, 0.7
# A logistic curve this steep is within 0.01 of the normal distribution function.
_LOGISTIC = 1.7
# The share of a trial that its verdict looks at, and how much noisier that is than the whole.
_WATCHED, _WATCHED_NOISE = 0.6, 1.2
# Keeps a bar's odds within float32 where a trial leaves almost no doubt.
_LEAST_BLUR = 0.03

# A trial wins more than the plan says: it can be stopped early, and it teaches about the other
# arms. So the cases after it count for more, most of all while little has been seen.
_PATIENCE = 28.0
_FADES_WITH_SEEN, _FADES_WITH_REMAINING, _FADES_WITH_TRIAL = 500.0, 7000.0, 0.25
# A known curve teaches nothing, and patience would only hide what its slow start costs. So it
# lapses where the doubt about an arm is below this share of the rise ahead.
_DOUBT_TO_A_RISE = 0.1
# One test undervalues an arm that is partly tried, beside one whose rise is still all ahead. So the
# index gains this much of its standard deviation, and loses this much of an uncertain rise.
_HOPE, _CAUTION = 0.08, 0.04


class Outlook(NamedTuple):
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
    for i in range(len(out)):
        out[i] = start[i] + gain[i] * out[i]
        mean += weight[i] * out[i]
    for i in range(len(out)):
        out[i] -= mean
        variance += weight[i] * out[i] * out[i]
    return float(mean), float(variance)


@routine(inner=True, vector=True)
def _to_odds_against(margins: Singles, steepness: float) -> None:
    slope = float32(-steepness)
    for i in range(len(margins)):
        margins[i] = quick_exp(np.minimum(slope * margins[i], float32(40)))


@routine(inner=True, vector=True)
def _kept(
    weight: Singles, odds: Singles, bar: float, overall: Singles, trial: Singles
) -> tuple[float, float, float]:
    """The chance of clearing the bar, and the two rates summed over the candidates that do."""
    height, chance, whole, early = float32(bar), float32(0), float32(0), float32(0)
    for i in range(len(weight)):
        kept = weight[i] / (float32(1) + height * odds[i])
        chance += kept
        whole += kept * overall[i]
        early += kept * trial[i]
    return float(chance), float(whole), float(early)


@kernel(inner=True)
def _unknown(variance: float, rise: float) -> float:
    """From 0 for a curve that is known to 1 for one that is not."""
    return variance / (variance + (_DOUBT_TO_A_RISE * rise) ** 2 + 1e-30)


@kernel(inner=True)
def _patience(outlook: Outlook, cases: float, unknown: float) -> float:
    fading = (1 + outlook.seen / _FADES_WITH_SEEN) * (1 + outlook.remaining / _FADES_WITH_REMAINING)
    return 1 + unknown * _PATIENCE / (fading * math.pow(cases / 10, _FADES_WITH_TRIAL))


@separate
def break_even(found: Candidates, known: Known, outlook: Outlook) -> tuple[float, float]:
    """The index, and the standard deviation of the arm's mean over what remains."""
    since, remaining, progress = outlook.experience, outlook.remaining, found.by_slot[0]
    overall, trial, odds = found.by_candidate[0], found.by_candidate[1], found.by_candidate[2]
    mean_progress(known.table, known.span, since, remaining, progress)
    mean, variance = _rates(found, progress, overall)
    mean_progress(known.table, known.span, since, 1.0, progress)
    index, rise = mean, mean - _rates(found, progress, trial)[0]
    cases = max(since // _SHORTEST_TRIAL, 1.0) if since < 4 * remaining else 1.0
    while cases < remaining:
        mean_progress(known.table, known.span, since, cases, progress)
        now = _rates(found, progress, trial)[0]
        watched = max(_WATCHED * cases, 1.0)
        mean_progress(known.table, known.span, since + cases - watched, watched, progress)
        latest, spread = _rates(found, progress, odds)
        noise = max(latest * (1 - latest) - spread, 1e-9) if outlook.binary else outlook.noise
        blur = _WATCHED_NOISE * noise / (cases * outlook.share) + _LEAST_BLUR * spread
        steepness = _LOGISTIC / math.sqrt(blur)
        _to_odds_against(odds, steepness)
        patience, best = _patience(outlook, cases, _unknown(variance, mean - now)), -math.inf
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
    return index + _HOPE * doubt - _CAUTION * _unknown(variance, rise) * rise, doubt
