"""What the curves hold. Arrays by case type and arm have those axes in that order."""

from typing import NamedTuple

import numpy as np

from upcurve._arrays import Booleans, Floats, Integers
from upcurve._compile.by_reference import by_reference
from upcurve._compile.decorators import routine
from upcurve._compile.records import Record, Records
from upcurve._compile.separate_compilation import separate
from upcurve._engine.vector_math import Singles
from upcurve._model.bins import FIXED_BINS
from upcurve._model.cases import Frame
from upcurve._model.curves.candidates import Candidates, new_candidates
from upcurve._model.curves.evidence import Bin
from upcurve._model.curves.hyperprior import FACTORS, GRID_POINTS, HyperpriorGrid, hyperprior_grid
from upcurve._model.curves.scale import BANDS
from upcurve._model.curves.shape_table import SLOTS
from upcurve._model.families import BERNOULLI, GAUSSIAN
from upcurve._model.late.provisional import chances_of_a_one

# In a mean curve, after each slot's mean gain: the mean start, and the digests that it is from.
MEAN_START, POOLED_EDITION, OWN_EDITION = range(SLOTS, SLOTS + 3)


@by_reference
class Digests(NamedTuple):
    """The sums as the posterior sees them. An edition numbers each taking."""

    own: Records
    """The bins that each arm's posterior reads."""
    pooled: Records
    """The bins that the population reads: all arms at one moment."""
    own_editions: Integers
    pooled_edition: Integers


class Population(Record):
    """One case type's arms together. The last four fields are its `Scale`."""

    edition: int
    outcomes: float
    centre: float
    unit: float
    typical: float
    noise: float


@by_reference
class Workspace(NamedTuple):
    """Follows from the digests alone, and is worked out when a posterior needs it."""

    populations: Records
    log_posteriors: Singles
    """By case type, factor and point of the hyperprior grid."""
    log_marginals: Singles
    """Each arm's part of those."""
    prior: Singles
    likelihoods: Singles
    grid_weights: Singles
    candidates: Candidates
    mean_curves: Floats


@by_reference
class KnownCurves(NamedTuple):
    """What is known of the arms beforehand."""

    shapes: Singles
    spans: Integers
    starts: Floats
    plateaus: Floats
    """These and `starts` are NaN where unknown, and turned so that higher is better."""
    has_level: Booleans
    """Whether a plateau or a fitted prior says how good the arm is."""


@by_reference
class Curves(NamedTuple):
    sums: Records
    """By case type, arm and bin."""
    digests: Digests
    cache: Workspace
    grid: HyperpriorGrid
    known: KnownCurves
    binary: bool
    identity_link: bool
    sign: float
    """−1 where lower is better."""
    ones_if: Floats
    """The chance of a provisional success, if the case fails and if it succeeds."""


def new_curves(
    frame: Frame, sign: float, known: KnownCurves, ones_if: Floats | None = None
) -> Curves:
    """`ones_if` are the chances of a provisional 1, if the outcome is 0 and if it is 1."""
    case_types, arms = frame.case_types, frame.arms
    if ones_if is None:
        ones_if = chances_of_a_one(np.zeros(0), np.zeros(0), frame.accuracy)
    return Curves(
        sums=Bin.zeros(case_types, arms, FIXED_BINS),
        digests=Digests(
            own=Bin.zeros(case_types, arms, FIXED_BINS),
            pooled=Bin.zeros(case_types, arms, FIXED_BINS),
            own_editions=np.zeros((case_types, arms), np.int64),
            pooled_edition=np.ones(1, np.int64),
        ),
        cache=Workspace(
            populations=Population.zeros(case_types),
            log_posteriors=np.zeros((case_types, FACTORS, GRID_POINTS), np.float32),
            log_marginals=np.zeros((case_types, arms, FACTORS, GRID_POINTS), np.float32),
            prior=np.zeros((FACTORS + 1, BANDS), np.float32),
            likelihoods=np.zeros((FACTORS + 1, BANDS), np.float32),
            grid_weights=np.zeros(GRID_POINTS, np.float32),
            candidates=new_candidates(),
            mean_curves=np.zeros((case_types, arms, OWN_EDITION + 1)),
        ),
        grid=hyperprior_grid(),
        known=known,
        binary=frame.family is BERNOULLI,
        identity_link=frame.family is GAUSSIAN,
        sign=float(sign),
        ones_if=ones_if if sign > 0 else 1 - ones_if[::-1],
    )


@routine(inner=True)
def digest_arm(model: Curves, kind: int, arm: int) -> None:
    for place in range(FIXED_BINS):
        model.digests.own[kind, arm, place] = model.sums[kind, arm, place]
    model.digests.own_editions[kind, arm] += 1


@separate
def digest_population(model: Curves) -> None:
    """Digest every arm, for itself and for the others."""
    for kind in range(len(model.sums)):
        for arm in range(model.sums.shape[1]):
            digest_arm(model, kind, arm)
            for place in range(FIXED_BINS):
                model.digests.pooled[kind, arm, place] = model.sums[kind, arm, place]
    model.digests.pooled_edition[0] += 1
