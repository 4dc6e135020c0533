"""How much harder or easier each case was than the log's average case.

A ridge-penalised GLM gives each column's effect on the link scale. It also holds a level and a
trend for every arm and a shared bend in experience, so the effects come from differences between
one arm's cases, and neither skill nor learning is put down to the cases.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, optimize, sparse

from upcurve._arrays import Floats, Integers
from upcurve._model.case_mix import Effect
from upcurve._model.families import BERNOULLI
from upcurve._model.priors import FIT_PRIORS
from upcurve._model.sampled.cases import Cases

_CASES_PER_KNOT = 100
_MOST_DOUBTS = 6


@dataclass(frozen=True)
class Covariate:
    """Numbers (NaN for a blank), or with `labels`, positions in them (−1 for a blank)."""

    name: str
    values: Floats | Integers
    labels: Sequence[object] | None = None

    @property
    def is_yes_or_no(self) -> bool:
        return self.labels is None and set(np.unique(self.values[~np.isnan(self.values)])) == {0, 1}


@dataclass(frozen=True)
class CaseMix:
    effects: list[tuple[Covariate, Effect]]
    """In the units of `Cases`."""
    offset: Floats
    """Each case's summed effects. A case at 0 goes as well as the log's cases do on average."""
    level: Floats
    """A rough estimate of the arm's link at each case, without the offset."""
    doubt: Floats
    """Arms × k: `doubt @ normal(k)` is the error in each arm's average offset."""


def estimate_case_mix(cases: Cases, columns: Sequence[Covariate]) -> CaseMix:
    count = len(cases.arm)
    if not columns:
        level = np.full(count, cases.average_level())
        return CaseMix([], np.zeros(count), level, np.zeros((cases.arms, 0)))
    encoded = [_encode(column) for column in columns]
    features = sparse.hstack([block for _, block in encoded], format="csr")
    skill, skill_sd = _skill_terms(cases)
    width = features.shape[1]
    design = sparse.hstack([features, skill], format="csr")
    prior_sd = np.concatenate([np.full(width, FIT_PRIORS.effect_sd), skill_sd])
    weights, precision, links = _solve(cases, design, prior_sd)

    fitted, offset, used = [], np.zeros(count), 0
    for column, (points, block) in zip(columns, encoded, strict=True):
        own = weights[used : used + block.shape[1]]
        used += len(own)
        own = own - (block @ own).mean()
        offset += block @ own
        if not block[:, [-1]].nnz:
            own[-1] = 0  # The log has no blank, so one counts as a usual case.
        fitted.append((column, points, own))
    shift = _shift_to_average(cases, offset)
    offset += shift
    share = shift / len(columns)
    effects = [(column, _effect(column, points, own + share)) for column, points, own in fitted]

    members = _indicators(cases.arm, cases.arms)
    mixes = (members.T @ features).toarray() / cases.by_arm().clip(1)[:, None]
    mixes -= features.sum(axis=0) / count
    mixes[cases.by_arm() == 0] = 0
    covariance = linalg.solve(precision, np.eye(len(precision), width), assume_a="pos")[:width]
    directions, sizes, _ = np.linalg.svd(mixes @ np.linalg.cholesky(covariance), False)
    doubt = (directions * sizes)[:, sizes > 1e-6][:, :_MOST_DOUBTS]
    return CaseMix(effects, offset, links - offset, doubt)


def _effect(column: Covariate, points: Floats, weights: Floats) -> Effect:
    *effects, blank = weights.tolist()
    if column.labels is None:
        return Effect(points.tolist(), effects, blank=blank)
    return Effect(levels=dict(zip(map(str, column.labels), effects, strict=True)), blank=blank)


def _shift_to_average(cases: Cases, offset: Floats) -> float:
    """Links are curved, so offsets that average 0 do not leave the average outcome as it is."""
    level, mean = np.array([cases.average_level()]), cases.family.mean
    reach = float(np.abs(offset).max()) + 1

    def excess(shift: float) -> float:
        return float(mean(level + shift + offset).mean() - mean(level)[0])

    return float(optimize.brentq(excess, -reach, reach))


def _encode(column: Covariate) -> tuple[Floats, sparse.csr_array]:
    """The column's points and its weights on them. The last weight marks a blank."""
    if column.labels is not None:
        width = len(column.labels) + 1
        return np.arange(width - 1.0), _indicators(column.values.astype(np.int64) % width, width)
    return _broken_line(column.values.astype(np.float64))


def _indicators(codes: Integers, width: int, values: Floats | None = None) -> sparse.csr_array:
    entries = np.ones(len(codes)) if values is None else values
    return sparse.csr_array((entries, codes, np.arange(len(codes) + 1)), (len(codes), width))


def _broken_line(values: Floats) -> tuple[Floats, sparse.csr_array]:
    blank = np.isnan(values)
    known = values[~blank] if not blank.all() else np.zeros(1)
    pieces = int(np.clip(len(known) // _CASES_PER_KNOT, 1, 4))
    points = np.unique(np.quantile(known, np.linspace(0, 1, pieces + 1)))
    width = len(points) + 1
    position = np.where(blank, width - 1, np.interp(values, points, np.arange(width - 1.0)))
    left = position.astype(np.int64)
    beyond = position - np.floor(position)
    right = np.minimum(left + 1, width - 1)
    return points, _indicators(left, width, 1 - beyond) + _indicators(right, width, beyond)


def _skill_terms(cases: Cases) -> tuple[sparse.csr_array, Floats]:
    practice = np.log1p(cases.experience)
    centred = practice - (cases.by_arm(practice) / cases.by_arm().clip(1))[cases.arm]
    blocks = [
        (_indicators(np.zeros_like(cases.arm), 1), FIT_PRIORS.intercept_sd),
        (
            _indicators(cases.arm, cases.arms),
            max(FIT_PRIORS.arm_sd, 2 * float(cases.outcome.std())),
        ),
        (_indicators(cases.arm, cases.arms, centred), FIT_PRIORS.trend_sd),
        (_broken_line(practice)[1], FIT_PRIORS.effect_sd),
    ]
    prior_sd = np.concatenate([np.full(block.shape[1], sd) for block, sd in blocks])
    return sparse.hstack([block for block, _ in blocks], format="csr"), prior_sd


def _solve(
    cases: Cases, design: sparse.csr_array, prior_sd: Floats
) -> tuple[Floats, Floats, Floats]:
    """Fisher scoring. Returns the weights, their precision and each case's link."""
    family, outcome = cases.family, cases.outcome
    transposed = design.T.tocsr()
    weights = np.zeros(design.shape[1])
    links = np.full(len(outcome), cases.average_level())
    dispersion = 1.0
    for _ in range(30):
        mean = family.mean(links)
        information = family.information(mean) / dispersion
        precision = (transposed @ (design * information[:, None]).tocsr()).toarray()
        precision += np.diag(prior_sd**-2)
        score = transposed @ (information * (outcome - mean) / family.slope(mean))
        step = linalg.solve(precision, score - weights / prior_sd**2, assume_a="pos")
        change = design @ step
        longest = float(np.abs(change).max())
        damping = 1.0 if family.link_name == "identity" else 2 / max(longest, 2)
        weights += damping * step
        links += damping * change
        previous = dispersion
        if family is not BERNOULLI:
            mean = family.mean(links)
            freedom = max(len(outcome) - cases.arms - 2, len(outcome) / 2)
            dispersion = max(np.sum((outcome - mean) ** 2 / family.variance(mean)) / freedom, 1e-4)
        if longest < 0.01 and abs(dispersion / previous - 1) < 0.05:
            break
    return weights, precision, links
