"""An arm's posterior mean at any experience, kept from one digest to the next."""

from upcurve._arrays import Floats
from upcurve._compile.decorators import kernel, routine
from upcurve._compile.lanes import lanes, summed
from upcurve._compile.separate_compilation import separate
from upcurve._model.bins import BIN_CENTRES
from upcurve._model.curves.candidates import ROUNDS, Candidates
from upcurve._model.curves.pooling import infer_arm
from upcurve._model.curves.scale import Scale
from upcurve._model.curves.shape_table import SLOTS, mean_progress
from upcurve._model.curves.state import MEAN_START, OWN_EDITION, POOLED_EDITION, Curves


@routine(inner=True, vector=True)
def _summarise(found: Candidates, scale: Scale, line: Floats) -> None:
    for slot in lanes(SLOTS):
        line[slot] = 0
    start = 0.0
    for turn in range(ROUNDS):
        first = turn * SLOTS
        weight, starts, gain = found.weight[first:], found.start[first:], found.gain[first:]
        for slot in lanes(len(found.weight) // ROUNDS):
            start += summed(weight[slot] * starts[slot])
            line[slot] += scale.unit * weight[slot] * gain[slot]
    line[MEAN_START] = scale.centre + scale.unit * start


@separate
def summarise_arm(model: Curves, kind: int, arm: int) -> tuple[float, float, float]:
    """Leave the posterior in the candidates; return their centre and unit, and the noise."""
    scale, noise = infer_arm(model, kind, arm)
    line = model.cache.mean_curves[kind, arm]
    _summarise(model.cache.candidates, scale, line)
    line[POOLED_EDITION] = model.digests.pooled_edition[0]
    line[OWN_EDITION] = model.digests.own_editions[kind, arm]
    return scale.centre, scale.unit, noise


@kernel(inner=True)
def curve_mean(model: Curves, kind: int, arm: int, experience: float) -> float:
    """In the outcome's units."""
    line, progress = model.cache.mean_curves[kind, arm], model.cache.candidates.by_slot[0]
    if (
        line[POOLED_EDITION] != model.digests.pooled_edition[0]
        or line[OWN_EDITION] != model.digests.own_editions[kind, arm]
    ):
        summarise_arm(model, kind, arm)
    mean_progress(model.known.shapes, model.known.spans[arm], experience, 1.0, progress)
    mean = line[MEAN_START]
    for slot in lanes(SLOTS):
        mean += summed(line[slot] * progress[slot])
    return float(model.sign * mean + (model.binary and model.sign < 0))


@separate
def write_progress(model: Curves, arm: int, since: float, cases: float) -> None:
    """Leave each slot's mean progress over these cases in the first row of `by_slot`."""
    known = model.known
    mean_progress(known.shapes, known.spans[arm], since, cases, model.cache.candidates.by_slot[0])


@separate
def write_means(model: Curves, means: Floats) -> None:
    """Replace each entry that is not 0 by the mean of that case type, arm and bin."""
    for kind in range(len(means)):
        for arm in range(means.shape[1]):
            for place in range(means.shape[2]):
                line = model.sums[kind, arm, place]
                at = line.experience if line.cases + line.provisional_cases else BIN_CENTRES[place]
                if means[kind, arm, place]:
                    means[kind, arm, place] = curve_mean(model, kind, arm, at)
