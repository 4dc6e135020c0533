"""The ridge of gain against pace: a large slow gain looks like a small quick one at first.

A precise log pins down the rise that it has seen, and leaves a long, thin, curved ridge. A straight
step falls off it, so the sampler changes an arm's pace or shape and lets the gain follow.
"""

import numpy as np

from upcurve._arrays import Booleans, Floats
from upcurve._model.families import BERNOULLI, GAUSSIAN
from upcurve._model.sampled.model import LEAN, Model, State, half_life_logs
from upcurve._model.shapes import SHAPES, progress

_STEP, _STEPS = 0.1, 200  # The table's log half-lives.
_CLEAR = 2.5  # In standard errors.
_STRETCHED = 0.5
_EDGE = 1e-9


class Ridge:
    """Arrays are chains × arms."""

    def __init__(self, model: Model) -> None:
        self._model, cells = model, model.cells
        half_lives = np.exp(_STEP * np.arange(_STEPS + 1))[:, None]
        self._table = np.empty((len(cells.cases), len(SHAPES), _STEPS + 1, 2))
        for code, shape in enumerate(SHAPES):
            done = progress(shape, half_lives, cells.experience[:, None])
            mean = done @ model.cell_shares[..., None]
            variance = (done - mean) ** 2 @ model.cell_shares[..., None]
            self._table[:, code] = np.concatenate([mean, np.log(variance + _EDGE) / 2], axis=2)
        self._precision = cells.information.sum(axis=1) / model.streaks.noise[0]

    def firmness(self, state: State) -> tuple[Floats, Floats]:
        """By arm: how far it is on a ridge, from 0 to 1; and the relative error of its rise."""
        done, log_spread = self._seen(state)
        rise, _, stretch = self._rise(state, done)
        seen = rise * np.exp(log_spread) / self._model.family.slope(self._model.average)
        evidence = seen**2 * self._precision + _CLEAR**2
        # Near the end of the scale a slower curve cannot make up for it with a larger gain.
        firm = (1 - _CLEAR**2 / evidence) * np.exp(-2 * (stretch - _STRETCHED).clip(0))
        rising = state.rising
        return (rising * firm).sum(axis=0) / rising.sum(axis=0).clip(1), evidence.mean(
            axis=0
        ) ** -0.5

    def follow(
        self, old: State, new: State, firm: Booleans, nudge: Floats | float = 0.0
    ) -> tuple[Floats, Floats]:
        """The log gains with which the `firm` arms' new curves show the old rise, times e^nudge.

        Also the log Jacobian of that change, which is −∞ where no gain would do.
        """
        model, family = self._model, self._model.family
        (old_done, old_spread), (done, spread) = self._seen(old), self._seen(new)
        rise, old_gain, old_stretch = self._rise(old, old_done)
        rise = rise * np.exp(old_spread - spread + nudge)
        ends = model.average + rise * np.array([-done, 1 - done])
        inside = ends.clip(*self._range())
        gain = np.abs(np.subtract(*family.link(inside))).clip(_EDGE)
        possible = (inside == ends).all(axis=0) & (np.maximum(gain, old_gain) < family.largest_gain)
        stretch = self._stretch(inside, done, gain)
        log_gain = np.log(gain) - new.population[:, LEAN, None] * model.own_standing
        jacobian = np.where(possible, stretch - old_stretch, -np.inf)
        return np.where(firm & possible, log_gain, new.log_gain), np.where(firm, jacobian, 0)

    def _range(self) -> tuple[float, float]:
        family = self._model.family
        return (
            -np.inf if family is GAUSSIAN else _EDGE,
            1 - _EDGE if family is BERNOULLI else np.inf,
        )

    def _seen(self, state: State) -> tuple[Floats, Floats]:
        """The mean of the progress over each arm's cases, and the logarithm of its spread."""
        place = (half_life_logs(state) / _STEP).clip(max=_STEPS - 1)
        left, arms = place.astype(np.int64), np.arange(place.shape[1])
        below, above = (self._table[arms, state.shape, left + side] for side in (0, 1))
        found = below + (above - below) * (place - left)[..., None]
        return found[..., 0], found[..., 1]

    def _rise(self, state: State, done: Floats) -> tuple[Floats, Floats, Floats]:
        """From start to plateau in the outcome's units; on the link scale; and the stretch."""
        model, family = self._model, self._model.family
        gain = model.gain(state, model.own_standing).clip(_EDGE)
        plateau = family.plateau(model.average, done, model.direction * gain)
        ends = family.mean(np.array([plateau - model.direction * gain, plateau]))
        return ends[1] - ends[0], gain, self._stretch(ends, done, gain)

    def _stretch(self, ends: Floats, done: Floats, gain: Floats) -> Floats:
        """The logarithm of d log gain / d log rise."""
        start, plateau = self._model.family.slope(ends)
        per_rise = done / start + (1 - done) / plateau
        return np.asarray(np.log((np.abs(ends[1] - ends[0]) * per_rise / gain).clip(1e-300)))
