"""Checking a decision's arguments against the bandit as it is now."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from upcurve._arms import Arm, checked_name, position_of, positions
from upcurve._arrays import Booleans, Floats
from upcurve._descriptions import brief, checked, listing
from upcurve._errors import InputError, option
from upcurve._live.ledger.events import Values
from upcurve._live.roster import Roster
from upcurve._live.spec import Spec
from upcurve._live.values import checked_number
from upcurve.curves import Flat
from upcurve.policies import LUCB, LThompson
from upcurve.policies._runtime import require

_ARM = np.dtype("<u4")

# A caller's eligible arms, case type, context and threshold, not yet checked; None for none.
Asked = tuple[Any, Any, Any, Any] | None


class Question(NamedTuple):
    """The checked arguments of a decision."""

    eligible: Booleans
    matrix: Floats
    terms: tuple[int, bool, int, float, bool, int, float, bool, bool, bool]
    """As `Terms` lists them."""
    values: Values | None
    columns: tuple[str, ...] | None
    """Names of an array context's columns that the ledger has yet to note."""

    @property
    def eligible_count(self) -> int:
        return self.terms[0]

    @property
    def case_type(self) -> int:
        return self.terms[2]

    @property
    def offered(self) -> bytes | None:
        """What a case keeps of its eligible arms."""
        return _packed_arms(self.eligible) if self.terms[1] else None

    def about(
        self, newcomer: bool, position: int, at: float | None, timed: bool, may_fit: bool, rank: int
    ) -> "Question":
        moment = math.nan if at is None else at
        terms = *self.terms[:4], newcomer, position, moment, timed, may_fit, rank > 0
        return Question(self.eligible, self.matrix, terms, self.values, self.columns)

    def without(self, arm: int) -> "Question":
        eligible = self.eligible.copy()
        eligible[arm] = False
        return self._replace(eligible=eligible, terms=(self.eligible_count - 1, *self.terms[1:]))


class Given(NamedTuple):
    """What is settled of a decision before the policy is asked."""

    arm: int | None
    chances: Floats | None
    holdout: int


class CaseFacts(NamedTuple):
    """The context of a case whose arm is known."""

    features: bytes | None
    values: Values | None
    columns: tuple[str, ...] | None


def asked_with(eligible: Any, case_type: Any, context: Any, threshold: Any) -> Asked:
    return eligible if eligible is None else listed(eligible), case_type, context, threshold


def listed(eligible: Any) -> Any:
    """Arguments may be checked more than once, which would use up an iterator."""
    if type(eligible) is not list and isinstance(eligible, Iterator):
        return checked(eligible, tuple[Any, ...], "eligible", "eligible")
    return eligible


def checked_outcome(value: object, roster: Roster) -> float:
    outcome, policy = checked_number(value, "an outcome", "outcome"), roster.spec.policy
    if not roster.lowest <= outcome <= roster.highest:
        hint = "; for others, set its family" if hasattr(policy, "family") else ""
        raise InputError(
            f"{policy!r} takes outcomes {range_of(roster)}, not {brief(value)}{hint}",
            field="outcome",
        )
    return outcome


def range_of(roster: Roster) -> str:
    low, high = roster.spec.policy.outcome_range()
    return f"from {low:g} to {high:g}" if high < math.inf else f"of {low:g} or more"


def require_starts(spec: Spec, arms: Sequence[Arm]) -> None:
    """These policies read a plateau off the start, and a start of 0 would have practice do harm."""
    if not (spec.lower_is_better and isinstance(spec.policy, LUCB | LThompson)):
        return
    for arm in arms if spec.policy._uses_shapes(arms) else ():
        curve = arm.curve
        if curve and not isinstance(curve, Flat) and curve.start == 0 and curve.plateau is None:
            raise InputError(
                f"lower is better, but the curve of {brief(arm.name)} starts at 0; give it a "
                "start, which is the arm's mean outcome before any practice",
                field="arms",
            )


def checked_person(person: object, spec: Spec) -> str | int | None:
    if person is None:
        return None
    require(spec.policy, "person", "person")
    return checked_name(person, "person", "person")


def checked_case_type(case_type: object, spec: Spec) -> int:
    if not spec.case_types:
        if case_type is not None:
            raise InputError(
                f"the bandit was made with no case types, so it cannot use {brief(case_type)}"
                + f"; its features go in {option('context')}" * bool(spec.features),
                field="case_type",
            )
        return 0
    if case_type is None:
        advice = f"give {option('case_type')}, one of {listing(spec.case_types)}"
        raise InputError(advice, field="case_type")
    return position_of(case_type, positions(spec.case_types, "case type"), "case type", "case_type")


def checked_question(roster: Roster, asked: Asked) -> Question:
    if asked is None:
        roster.plain = roster.plain or checked_question(roster, (None,) * 4)
        return roster.plain
    eligible, case_type, context, threshold = asked
    policy, allowed, count = roster.spec.policy, roster.active, roster.active_count
    if eligible is not None:
        allowed = roster.eligible(eligible)
        count = int(np.count_nonzero(allowed))
    values = columns = None
    if roster.features:
        values = roster.features.checked(context)
        row = roster.row_of(values)
        matrix = row[np.newaxis] if len(row) else np.empty((len(allowed), 0))
    else:
        if roster.width is None:
            context, columns = _in_known_order(roster, context)
        matrix = _checked_matrix(roster, context, allowed)
    if threshold is not None:
        require(policy, "threshold", "a threshold")
        threshold = checked_number(threshold, "threshold", "threshold")
    elif policy._needs_threshold():
        raise InputError(
            f"{type(policy).__name__} needs a threshold: give one with the decision, "
            "or give the policy one for everybody",
            field="threshold",
        )
    is_typed = case_type is not None or roster.spec.case_types
    kind = checked_case_type(case_type, roster.spec) if is_typed else 0
    level = math.nan if threshold is None else threshold
    terms = count, eligible is not None, kind, level, True, 0, math.nan, False, True, False
    return tuple.__new__(Question, (allowed, matrix, terms, values, columns))


def checked_facts(roster: Roster, arm: int, context: Any) -> CaseFacts:
    """The context of a recorded case. Only its own arm needs a row."""
    if roster.features:
        return CaseFacts(None, roster.features.checked(context), None)
    columns = None
    if roster.width is None:
        context, columns = _in_known_order(roster, context)
        if not isinstance(context, Mapping) and _is_one_row(context):
            context = [context]
    alone = np.arange(len(roster.arms)) == arm
    return CaseFacts(_checked_matrix(roster, context, alone)[arm].tobytes() or None, None, columns)


def other_width(width: int, earlier: int) -> InputError:
    return InputError(
        f"the context has {width} features, but earlier ones had {earlier}", field="context"
    )


def _packed_arms(eligible: Booleans) -> bytes:
    """The number of arms, then the positions of the eligible ones."""
    return np.append(len(eligible), np.flatnonzero(eligible)).astype(_ARM).tobytes()


def unpack_arms(packed: bytes, eligible: Booleans) -> None:
    """Arms that were added since count as eligible."""
    numbers = np.frombuffer(packed, _ARM)
    eligible[: numbers[0]], eligible[numbers[0] :] = False, True
    eligible[numbers[1:]] = True


def _in_known_order(roster: Roster, context: Any) -> tuple[Any, tuple[str, ...] | None]:
    """A frame or a series is matched by name to the first one that had the same names."""
    if isinstance(context, Mapping):
        new, ordered = None, {}
        for arm, row in context.items():
            ordered[arm], names = _in_known_order(roster, row) if _has_labels(row) else (row, None)
            if names:
                new, roster = names, roster.naming(names)
        return ordered, new
    if not _has_labels(context):
        return context, None
    labels = context.columns if context.ndim == 2 else context.index
    if not all(isinstance(label, str) for label in labels):
        return context, None
    order, new = roster.column_order(tuple(labels))
    return (context if order is None else context[list(order)]), new


def _has_labels(context: Any) -> bool:
    return hasattr(context, "iloc")


def _is_one_row(context: Any) -> bool:
    try:
        return np.ndim(context) == 1
    except ValueError:
        return False


def _checked_matrix(roster: Roster, context: Any, eligible: Booleans) -> Floats:
    policy = roster.spec.policy
    if context is None:
        if roster.width is not None:
            return np.empty((len(eligible), 0))
        raise InputError(
            f"{type(policy).__name__} needs a context: features for each arm", field="context"
        )
    if policy._needs_context() and roster.width is not None:
        raise InputError("with arm_features, a context needs named features", field="context")
    if "context" not in policy.supports:
        require(policy, "context", "a context")
    return policy._features(context, roster.names, eligible)
