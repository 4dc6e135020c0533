"""What a running Foresight holds. Arrays by case type and arm have those axes in that order."""

from typing import NamedTuple

import numpy as np

from upcurve._arrays import Floats, Integers
from upcurve._compile.by_reference import by_reference
from upcurve._compile.records import Record, Records
from upcurve._model.cases import Cases, Frame
from upcurve._model.curved import most_room
from upcurve._model.curves.state import Curves
from upcurve._model.predictor import Predictor
from upcurve._model.tastes import Tastes
from upcurve.policies._foresight.practice import Practice

# In `own`: the segment's number plus 1, and then for each arm its pair's place plus 1.
SEGMENT, FIRST_PAIR = range(2)
# In a case's notes, after its link in each regression: the taste expected, and its variance.
TASTE, TASTE_DOUBT, NOTES = range(3, 6)


class Clock(Record):
    outcomes: int
    """Those that the curves have counted."""
    decisions: int
    segments: int
    scarcity: float
    """The running mean of 1 over the share of decisions that the chosen arm is open to."""


class Tallies(Record):
    """Of one arm and case type."""

    given: int
    counted: int
    uncounted: int
    awaited: float
    """How many outcomes' worth are still to be learned from its cases."""


class Availability(Record):
    """The share of cases that an arm can take."""

    cap: float
    offered: float
    """Its running share of the decisions."""
    share: float
    """All things considered, as of the last digest."""


class Verdict(Record):
    """What the last fit found, besides its predictor."""

    screened: int
    """How many cases there were when its curved terms were chosen."""
    keeps_curves: bool
    trust: float
    """The curves' share of a score."""
    training: float
    """The share of what they would pay for training that holds where the regression scores."""
    retests: float
    """How often an arm is tested for a sudden gain, in as many cases as there have been."""
    has_amounts: bool
    """Whether a second regression has the amounts of the outcomes that are not `usual`."""
    usual: float
    leaving: int
    """The place of the regression of leaving, or 0."""
    lost: float
    """The share of leavers who never come back."""
    lowest: float
    highest: float
    """An outcome outside these waits for a fit."""
    takes_provisional: bool


@by_reference
class Learned(NamedTuple):
    cases: Cases
    notes: Floats
    schedule: Records
    clock: Records
    tallies: Records
    type_shares: Floats
    availability: Records
    curves: Curves
    predictor: Predictor
    tastes: Tastes
    variances: Floats
    terms: Integers
    verdict: Records
    practice: Practice


class CachedIndex(Record):
    """An arm's index, and in the last five fields what it holds for."""

    index: float
    now: float
    """The mean outcome, in the outcome's own units."""
    ahead: float
    """The mean over the cases that remain, as a score."""
    sd: float
    case_worth: float
    """What one more outcome would tell, as a share of what is known."""
    pooled_edition: int
    own_edition: int
    remaining: int
    from_experience: float
    until_experience: float


class Value(Record):
    """An arm on one case, by the regression. Scores are in the outcome's units."""

    score: float
    plain: float
    """The score of its mean alone."""
    loss: float
    """What it is expected to lose by leaving."""
    shift: float
    """What this case's features, and the doubt about them, add to its link."""
    link: float
    taste_doubt: float
    rise: float
    """What practice is expected to add to the link."""
    total: float
    """The arm's score, with the curves' part in it."""


@by_reference
class Cache(NamedTuple):
    indices: Records
    last_blank: Integers
    """By case type, the arm without data whose index others like it may copy."""
    values: Records
    features: Floats
    row: Floats
    reach: Floats
    experience: Floats
    """Each arm's at the type of the case in hand, where that counts."""


class ForesightState(NamedTuple):
    fitted: Learned
    own: Floats
    """Where segments are pooled, the one in hand."""
    cache: Cache
    horizon: int
    """0 where there is none."""
    adjusted: bool
    """Whether a case's last feature is the offset of a case mix."""


def new_cache(frame: Frame) -> Cache:
    kinds, arms, named = frame.case_types, frame.arms, frame.feature_kinds
    columns = 1 + most_room(frame)
    indices, values = CachedIndex.zeros(kinds, arms), Value.zeros(arms)
    rows = np.zeros(len(named)), np.ones(columns), np.zeros(columns), np.zeros(arms)
    return Cache(indices, np.zeros(kinds, np.int64), values, *rows)
