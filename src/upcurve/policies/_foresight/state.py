"""What a running Foresight holds."""

from typing import NamedTuple

import numpy as np

from upcurve._arrays import Floats, Integers
from upcurve._engine.vector_math import Singles
from upcurve.policies._foresight.candidates import Candidates, new_candidates
from upcurve.policies._foresight.evidence import BINS, DIGEST_COLUMNS
from upcurve.policies._foresight.hints import Record, new_record
from upcurve.policies._foresight.population import FACTORS, GUESSES, Guesses
from upcurve.policies._foresight.scale import BANDS

# Rows of `counts`: cases given, final outcomes, provisional values.
GIVEN, FINAL, PROVISIONAL = range(3)
# Entries of `Fitted.clock`. LONGEST_WAIT is the most cases pending since none were.
HEARD, EDITION, WAITING, LONGEST_WAIT = range(4)
# Rows of `Fitted.arm_clock`. The last two flag a final or a provisional value just taken back.
ARM_HEARD, ARM_EDITION, CORRECTED, WITHDRAWN = range(4)
# Columns of `Cache.indices`: what an index was worked out from, and the result.
FROM_EDITION, FROM_ARM_EDITION, FROM_REMAINING, FROM_EXPERIENCE, UNTIL_EXPERIENCE = range(5)
INDEX, DOUBT, CASE_WORTH = range(5, 8)
# Columns of `Cache.populations`.
POOLED_EDITION, CENTRE, UNIT, TYPICAL, NOISE, SEEN, LAST_BLANK = range(7)


class Fitted(NamedTuple):
    """Digests of the sums, taken on a schedule. An edition numbers each."""

    own: Floats
    """What each arm's posterior reads."""
    pooled: Floats
    """What the population reads: all arms at one moment."""
    type_shares: Floats
    extremes: Floats
    """For each case type, the least and the greatest outcome that its scale allows for."""
    clock: Integers
    arm_clock: Integers
    hints: Record


class Cache(NamedTuple):
    """Follows from the digests alone, and is worked out when a score needs it."""

    indices: Floats
    populations: Floats
    tallies: Singles
    votes: Singles
    prior: Singles
    likelihoods: Singles
    guess_weights: Singles
    candidates: Candidates


class Told(NamedTuple):
    """What is known of the arms beforehand."""

    shapes: Singles
    spans: Integers
    starts: Floats
    plateaus: Floats
    """These and `starts` are NaN where unknown, and turned so that higher is better."""
    strangers: Integers
    """1 for an arm whose level nothing is known of."""


class ForesightState(NamedTuple):
    """Arrays by case type and arm have those axes in that order."""

    sums: Floats
    counts: Integers
    fitted: Fitted
    cache: Cache
    guesses: Guesses
    told: Told
    family: int
    sign: float
    learns_accuracy: bool
    horizon: int
    """0 where there is none."""
    adjusted: bool


def new_fitted(case_types: int, arms: int, accuracy: float) -> Fitted:
    return Fitted(
        own=np.zeros((case_types, arms, BINS, DIGEST_COLUMNS)),
        pooled=np.zeros((case_types, arms, BINS, DIGEST_COLUMNS)),
        type_shares=np.full(case_types, 1 / case_types),
        extremes=np.tile([np.inf, -np.inf], (case_types, 1)),
        clock=np.array([0, 1, 0, 0], np.int64),
        arm_clock=np.zeros((4, case_types, arms), np.int64),
        hints=new_record(accuracy),
    )


def new_cache(case_types: int, arms: int) -> Cache:
    return Cache(
        indices=np.zeros((case_types, arms, 8)),
        populations=np.zeros((case_types, 7)),
        tallies=np.zeros((case_types, FACTORS, GUESSES), np.float32),
        votes=np.zeros((case_types, arms, FACTORS, GUESSES), np.float32),
        prior=np.zeros((FACTORS + 1, BANDS), np.float32),
        likelihoods=np.zeros((FACTORS + 1, BANDS), np.float32),
        guess_weights=np.zeros(GUESSES, np.float32),
        candidates=new_candidates(),
    )
