"""What a policy is told, and what the engine keeps beside the policy's own state."""

from typing import Any, NamedTuple

from upcurve._arrays import Booleans, Floats, Integers
from upcurve._engine.samplers import Stream


class Ask(NamedTuple):
    """The decision to be made. Every array has one entry, or one row, for each arm."""

    step: int
    """The number of cases so far, with or without an outcome."""
    eligible: Booleans
    case_type: int
    context: Floats
    """With named features it has one row, which holds for every arm."""
    threshold: float
    """The outcome at which this person leaves; NaN where it is not known."""
    pulls: Integers
    """Cases so far, with or without an outcome."""
    experience: Floats


class Case(NamedTuple):
    """One use of an arm. The policy sees the same case when it is made and with its outcome."""

    arm: int
    pull: int
    """Numbers the arm's cases from 0. A cancelled case's number is not used again."""
    experience: float
    case_type: int
    features: Floats
    """The chosen arm's row of the context."""
    newcomer: bool
    """Whether this is a person's first case."""
    mark: int
    """What the policy noted of the case when it was made."""
    position: int = 0
    """Its place in a slate, from 0."""


# What `_stamp` says of the next event: the caller gave its time; its case was recorded, not
# decided; it is an expiry; its case names no segment; another case of its slate came before it.
TIMED, RECORDED, EXPIRING, NAMELESS, FOLLOWS = 1, 2, 4, 8, 16
# The bits from this one up are the case's holdout, in which a share is a number of these steps.
HOLDOUT_BIT, HOLDOUT_STEPS = 8, 1_000_000


class Tally(NamedTuple):
    """What has happened so far, whatever the policy."""

    pulls: Integers
    issued: Integers
    """Pulls, cancelled ones included."""
    outcomes: Integers
    experience: Floats
    clock: Integers
    """Indexed by `STEP` and `SERIAL`."""


# Cases so far, and cases ever made: the second addresses the random draws.
STEP, SERIAL = range(2)
# What is chosen where a policy's scores are unusable.
NO_ARM = -1
# In place of an arm: the policy must be refitted first.
DUE = -2


class Rules(NamedTuple):
    """What the engine lays over a policy's scores."""

    floors: Floats
    rank_floors: Floats
    caps: Floats
    """Empty where no arm is capped."""
    bonus: Floats
    sharing: Floats
    """Row j is the experience that each arm gains from a case of arm j; empty without sharing."""
    warm_up: int
    floored: bool
    gives_distribution: bool
    lazy: bool


class Bounds(NamedTuple):
    """The cache of lazy indices: see `lazy`."""

    tree: Floats
    window: Floats
    marks: Integers
    stale: Integers


class Work(NamedTuple):
    """Scratch space. Losing it changes no choice."""

    scores: Floats
    chances: Floats
    tied: Integers
    stream: Stream
    bounds: Bounds
    merits: Floats
    """Under caps, how a policy that gives weights ranks the arms."""
    open_arms: Booleans
    """Under caps, the eligible arms whose cap is not 0."""


class PolicyRun(NamedTuple):
    """One running copy of a policy: a segment of a bandit, or a trial of a simulation."""

    state: Any
    tally: Tally
    rules: Rules
    work: Work
