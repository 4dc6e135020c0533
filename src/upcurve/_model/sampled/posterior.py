"""Equally likely sets of curves, in the outcome's own units."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from upcurve._arrays import Floats, Integers
from upcurve._model.sampled.case_mix import CaseMix, Covariate, estimate_case_mix
from upcurve._model.sampled.cases import Cases
from upcurve._model.sampled.cells import Cells, gather
from upcurve._model.sampled.model import Model, half_life_logs
from upcurve._model.sampled.sampler import sample
from upcurve._model.shapes import FLAT, SHAPES, progress

NEAR_PLATEAU = 0.9
"""The share of the way from start to plateau that counts as near it."""


@dataclass(frozen=True)
class Posterior:
    """The last four fields are draws × arms."""

    cases: Cases
    case_mix: CaseMix
    cells: Cells
    shape: Integers
    half_life: Floats
    start: Floats
    plateau: Floats

    @property
    def learning_probability(self) -> float:
        return float((self.shape != FLAT).any(axis=1).mean())

    def means(self, arm: int, experience: Floats, every: int = 1) -> Floats:
        """Draws × experience: the arm's mean outcome for the average case mix."""
        shapes, half_life = self.shape[::every, arm], self.half_life[::every, arm, None]
        done = np.empty((len(shapes), len(experience)))
        for code, name in enumerate(SHAPES):
            done[shapes == code] = progress(name, half_life[shapes == code], experience)
        start, plateau = self.start[::every, arm, None], self.plateau[::every, arm, None]
        return plateau - (plateau - start) * (1 - done)

    def with_offset(self, means: Floats, offset: Floats) -> Floats:
        """Means for the average case mix, turned into means for cases with these offsets."""
        cases, family = self.cases, self.cases.family
        levels = family.link((means - cases.origin) / cases.unit)
        return cases.origin + cases.unit * family.mean(levels + offset)

    def experience_near_plateau(self) -> Floats:
        """Draws × arms; 0 where the curve is flat."""
        ratios = np.concatenate([[0], np.geomspace(0.01, 1000, 5000)])
        reached = [np.argmax(progress(name, 1.0, ratios) >= NEAR_PLATEAU) for name in SHAPES]
        return np.asarray(ratios[reached][self.shape] * self.half_life)


def infer(
    cases: Cases, columns: Sequence[Covariate] = (), lower_is_better: bool = False, seed: int = 0
) -> Posterior:
    case_mix = estimate_case_mix(cases, columns)
    cells = gather(cases, case_mix)
    model = Model(cases, cells, case_mix.doubt, lower_is_better)
    draws = sample(model, seed)
    gain = np.concatenate([found.gain for _, found in draws])
    plateau = np.concatenate(
        [found.plateau - model.case_mix_error(state.population) for state, found in draws]
    )
    return Posterior(
        cases,
        case_mix,
        cells,
        shape=np.where(gain == 0, FLAT, np.concatenate([state.shape for state, _ in draws])),
        half_life=np.exp(np.concatenate([half_life_logs(state) for state, _ in draws])),
        start=cases.origin + cases.unit * cases.family.mean(plateau - gain),
        plateau=cases.origin + cases.unit * cases.family.mean(plateau),
    )
