"""Joint draws of the arms' mean outcomes from their candidate curves."""

import numpy as np

from upcurve._arrays import Floats
from upcurve._compile.separate_compilation import link
from upcurve._model.curves.curve_means import summarise_arm, write_progress
from upcurve._model.curves.shape_table import SLOTS
from upcurve._model.curves.state import Curves


def draw_curves(
    model: Curves, kind: int, experience: Floats, remaining: float, count: int
) -> Floats:
    """By point, draw and arm. The points are each row of `experience`, then the plateau, and then
    the mean over the `remaining` cases from the first row."""
    summarise, progress = link(summarise_arm, model, 0, 0), link(write_progress, model, 0, 0.0, 0.0)
    found, rng = model.cache.candidates, np.random.default_rng(kind)
    means = np.empty((len(experience) + 2, count, experience.shape[1]))
    for arm, points in enumerate(experience.T.tolist()):
        centre, unit, _ = summarise(model, kind, arm)
        weights = found.weight.astype(float)
        chosen = rng.choice(len(weights), count, p=weights / weights.sum())
        start, gain = found.start[chosen].astype(float), found.gain[chosen].astype(float)
        means[-2, :, arm] = centre + unit * (start + gain)
        for point, since in (*enumerate(points), (-1, points[0])):
            progress(model, arm, since, remaining if point < 0 else 1.0)
            means[point, :, arm] = centre + unit * (start + gain * found.by_slot[0, chosen % SLOTS])
    return np.asarray(model.sign * means + (model.binary and model.sign < 0))
