"""What the online model holds. Arrays by case type and arm have those axes in that order."""

from typing import NamedTuple

import numpy as np

from upcurve._arrays import Booleans, Floats, Integers
from upcurve._compile.by_reference import by_reference
from upcurve._engine.vector_math import Singles
from upcurve._model.bins import FIXED_BINS
from upcurve._model.families import BERNOULLI, GAUSSIAN, Family
from upcurve._model.online.candidates import Candidates, new_candidates
from upcurve._model.online.evidence import SUM_COLUMNS, Bin
from upcurve._model.online.hyperprior import FACTORS, GRID_POINTS, HyperpriorGrid, hyperprior_grid
from upcurve._model.online.provisional_accuracy import ProvisionalAccuracy, new_accuracy
from upcurve._model.online.records import Record, Records
from upcurve._model.online.scale import BANDS
from upcurve._model.online.shape_table import SLOTS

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
    provisional: ProvisionalAccuracy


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
class OnlineModel(NamedTuple):
    """The engine gives the names `fitted` and `cache` their meaning: see `policies.Policy`."""

    sums: Floats
    fitted: Digests
    cache: Workspace
    grid: HyperpriorGrid
    known: KnownCurves
    binary: bool
    identity_link: bool
    sign: float
    """−1 where lower is better."""
    learns_accuracy: bool


def new_model(
    family: Family, sign: float, case_types: int, known: KnownCurves, accuracy: float | None
) -> OnlineModel:
    """With `accuracy=None`, that of provisional 0s and 1s is learned."""
    arms, binary = len(known.spans), family is BERNOULLI
    return OnlineModel(
        sums=np.zeros((case_types, arms, FIXED_BINS, SUM_COLUMNS)),
        fitted=Digests(
            own=Bin.zeros(case_types, arms, FIXED_BINS),
            pooled=Bin.zeros(case_types, arms, FIXED_BINS),
            own_editions=np.zeros((case_types, arms), np.int64),
            pooled_edition=np.ones(1, np.int64),
            provisional=new_accuracy(1 if accuracy is None else accuracy),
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
        binary=binary,
        identity_link=family is GAUSSIAN,
        sign=float(sign),
        learns_accuracy=binary and accuracy is None,
    )
