"""A policy that learns, replayed on a log (Li, Chu, Langford and Wang, 2011)."""

import dataclasses

import numpy as np

from upcurve._analysis.evaluate.estimates import thinned
from upcurve._analysis.evaluate.log import Log
from upcurve._analysis.evaluate.targets import Target
from upcurve._descriptions import checked
from upcurve._errors import InputError, option
from upcurve._fairness import Floors
from upcurve._live.bandit import Bandit
from upcurve.policies import Policy


def replay_policy(
    log: Log,
    policy: Policy,
    *,
    floors: Floors | None,
    lower_is_better: bool,
    segment: str | None,
    seed: int,
) -> Target:
    """Let the policy decide, and give it the next outcome that the log offers for that arm.

    A row is offered with chance least probability / its probability. Every arm is then offered
    equally often, whatever the logging policy preferred, so the policy meets the same run of
    cases as it would have live. Until then, its waiting choice is the target for each row.
    """
    if policy._needs_context():
        raise InputError(
            f"{type(policy).__name__} needs contexts, and a replay passes none. Put its choices "
            f"in a column, and name that with {option('target_arm')}.",
            field="policy",
        )
    offered = thinned(log.least_probability / log.probabilities, seed).tolist()
    segments = np.zeros(len(log), dtype=np.int64)
    if segment is not None:
        segments = log.table.names(segment).codes
    expected = len(log) * log.least_probability / len(np.unique(segments))
    code_of = {name: code for code, name in enumerate(log.arms.labels)}
    choices = np.empty(len(log), dtype=np.int64)
    replayed = np.zeros(len(log), dtype=bool)
    low, high = policy.outcome_range()
    log.table.require(
        log.outcome_column,
        (low <= log.outcomes) & (log.outcomes <= high),
        f"{policy!r} takes outcomes from {low:g} to {high:g}; give it the family that fits them",
    )
    waiting: dict[int, tuple[str, int]] = {}
    with Bandit(
        log.arms.labels,
        policy=policy,
        horizon=max(1, round(expected)),
        floors=_with_logged_names(log, floors),
        lower_is_better=lower_is_better,
        seed=seed,
    ) as bandit:
        for row, (group, arm) in enumerate(
            zip(segments.tolist(), log.arms.codes.tolist(), strict=True)
        ):
            if group not in waiting:
                decision = bandit.decide(segment=None if segment is None else str(group))
                waiting[group] = decision.id, code_of[decision.arm]
            decision_id, choice = waiting[group]
            choices[row] = choice
            if choice == arm and offered[row]:
                bandit.observe(decision_id, float(log.outcomes[row]))
                replayed[row] = True
                del waiting[group]
    if not replayed.any():
        raise InputError(
            f"No case of {log.table.label} could be replayed: a replay keeps about one case in "
            f"{1 / log.least_probability:,.0f}, since the least probability in the log is "
            f"{log.least_probability:.3g}. It needs a longer log, or one with higher floors."
        )
    description = f"{policy!r} over its first {replayed.sum():,} decisions"
    if floors:
        description += f", with {floors!r}"
    matches = (choices == log.arms.codes).astype(np.float64)
    return Target(description, matches, choices=choices, replayed=replayed)


def _with_logged_names(log: Log, floors: Floors | None) -> Floors | None:
    """The arm 7 is "7" once it has been through a file."""
    if floors is None:
        return None
    given: Floors = checked(floors, Floors, "floors")
    arms = {
        name if (code := log.arms.find(name)) is None else log.arms.labels[code]: floor
        for name, floor in given.arms.items()
    }
    return dataclasses.replace(given, arms=arms)
