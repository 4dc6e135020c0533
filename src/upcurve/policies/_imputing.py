"""With `matures`, what a policy that knows nothing of delays is told.

Left to itself it would hear the quick kind of outcome first. So the model stands between. At each
fit, every pending case is given to the policy as a provisional value: the outcome expected of it.
Between fits, outcomes are passed on only in the order of their cases.
"""

import copy
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from upcurve._arrays import Floats, with_arrays
from upcurve._compile import hooks
from upcurve._compile.cache import entry
from upcurve._compile.decorators import shared
from upcurve._compile.records import Record, Records
from upcurve._engine.protocol import Ask, Case
from upcurve._engine.samplers import Stream
from upcurve._model import cases as c
from upcurve._model.families import FAMILIES
from upcurve._model.refit import QUICK, Fit, fitted_or_none
from upcurve._model.threads import one_thread
from upcurve.policies import _refits as refits
from upcurve.policies._base import Policy, Refit, Setting


class Passed(Record):
    """A case as the policy knows it."""

    pull: int
    mark: int
    value: float
    """NaN for none."""
    is_provisional: bool
    newcomer: bool


class Imputing(NamedTuple):
    policy: Any
    cases: c.Cases
    passed: Records
    schedule: Records


def around(policy: Policy, setting: Setting, held: Any) -> Any:
    frame = _frame(policy, setting)
    cases, schedule = c.new_cases(setting.features), refits.new_schedule(frame)
    refits.link_fit(frame, cases, schedule)
    state = Imputing(held, cases, Passed.zeros(len(cases.rows)), schedule)
    if isinstance(held, hooks.Interpreted):
        return hooks.Interpreted(_KERNELS, state)
    state = hooks.bind(Imputing, state, _KERNELS, held)
    entry(_pass_all_on, state, np.zeros(0), np.zeros(0, bool), state=state)
    return state


def within(state: Any) -> Any:
    """The policy's own state."""
    own = state.state if isinstance(state, hooks.Interpreted) else state
    return own.policy if isinstance(own, Imputing) else state


def _frame(policy: Policy, setting: Setting) -> c.Frame:
    family = getattr(policy, "family", None)
    is_rate = policy.outcome_range() == (0, 1)
    return refits.frame_of(
        setting, family if family in FAMILIES else "bernoulli" if is_rate else "gaussian"
    )


@shared(inline=False)
def _pass_on(state: Imputing, place: int, value: float, is_provisional: bool) -> None:
    """In place of the value that the policy has for this case. NaN is none."""
    row, passed = state.cases.rows[place], state.passed[place]
    if value == passed["value"] and is_provisional == passed["is_provisional"]:
        return
    case = _case(state, place)
    if not math.isnan(passed["value"]):
        old = float(passed["value"])
        hooks.learn(state.policy, case, old, bool(passed["is_provisional"]), -1.0)
    if not math.isnan(value) and row["status"] != c.CANCELLED:
        hooks.learn(state.policy, case, value, is_provisional, 1.0)
    passed["value"], passed["is_provisional"] = value, is_provisional


@shared
def _case(state: Imputing, place: int) -> Case:
    row, passed = state.cases.rows[place], state.passed[place]
    return Case(
        int(row["arm"]),
        int(passed["pull"]),
        float(row["experience"]),
        int(row["case_type"]),
        state.cases.features[place],
        bool(passed["newcomer"]),
        int(passed["mark"]),
        int(row["position"]),
    )


@shared
def _pass_on_in_turn(state: Imputing) -> None:
    schedule = state.schedule[0]
    while schedule["cursor"] < state.cases.head[0]["count"]:
        row = state.cases.rows[schedule["cursor"]]
        if row["status"] < c.FINAL:
            break
        _pass_on(state, int(schedule["cursor"]), float(row["outcome"]), False)
        schedule["cursor"] += 1
        schedule["uncounted"] -= 1


def _score(state: Imputing, ask: Ask, scores: Floats, stream: Stream) -> None:
    hooks.score(state.policy, ask, scores, stream)


def _merits(state: Imputing, ask: Ask, merits: Floats) -> bool:
    return bool(hooks.merits(state.policy, ask, merits))


def _mark(state: Imputing, case: Case) -> int:
    return int(state.cases.head[0]["count"])


def _use(state: Imputing, case: Case, weight: float) -> None:
    place, passed = case.mark, state.passed[case.mark]
    if weight > 0:
        c.add_case(state.cases, case)
        refits.note_case(state.schedule, state.cases)
        passed["pull"], passed["newcomer"], passed["value"] = case.pull, case.newcomer, math.nan
        passed["mark"] = hooks.mark(state.policy, _case(state, place))
    else:
        c.cancel_case(state.cases, place)
        _pass_on(state, place, math.nan, False)
    hooks.use(state.policy, _case(state, place), weight)


def _learn(state: Imputing, case: Case, outcome: float, provisional: bool, weight: float) -> None:
    c.set_outcome(state.cases, case.mark, outcome, provisional, weight)
    refits.note_report(state.schedule, case.mark, not provisional, weight)
    _pass_on_in_turn(state)


def _stamp(state: Imputing, at: float, flags: int) -> None:
    c.stamp(state.cases, at, flags)


def _is_due(state: Imputing, at: float, deciding: bool) -> bool:
    cases = state.cases
    return refits.is_full(cases) or (deciding and refits.is_due(state.schedule, cases, at))


_KERNELS: dict[str, Callable[..., Any]] = {
    "score": _score,
    "use": _use,
    "learn": _learn,
    "_mark": _mark,
    "_merits": _merits,
    "_stamp": _stamp,
    "_is_due": _is_due,
    "_offered": Policy._offered,
    "_explain": Policy._explain,
    "_leave": Policy._leave,
    "_leaders": Policy._leaders,
}


def _pass_all_on(state: Imputing, values: Floats, are_provisional: Any) -> None:
    for place in range(len(values)):
        _pass_on(state, place, values[place], bool(are_provisional[place]))


def refitter(policy: Policy, setting: Setting) -> Refit:
    return functools.partial(_refit, _frame(policy, setting), policy.outcome_range())


def _refit(frame: c.Frame, bounds: tuple[float, float], held: Any, at: float | None) -> Any:
    is_plain = isinstance(held, hooks.Interpreted)
    state: Imputing = held.state if is_plain else held
    if (cases := c.with_room(state.cases)) is not state.cases:
        state = state._replace(cases=cases, passed=c.doubled(state.passed))
    if at is not None and refits.is_fit_due(state.schedule, cases, at):
        rows, features = c.in_use(cases)
        finals = rows["outcome"][rows["status"] >= c.FINAL]
        is_rate = frame.family.name == "gaussian" and np.isin(finals, (0, 1)).all()
        frame = frame._replace(family=FAMILIES["bernoulli"]) if is_rate else frame
        with one_thread():
            fit = fitted_or_none(frame, rows, features, at, QUICK._replace(rounds=2))
        values, are_provisional = _expected(fit, rows)
        schedule = refits.after_fit(state.schedule, cases, at, bool(are_provisional.any()))
        state = state._replace(
            policy=copied(state.policy), passed=state.passed.copy(), schedule=schedule
        )
        given = state, values.clip(*bounds), are_provisional
        entry(_pass_all_on, *given, state=held)(*given)
    return held._replace(state=state) if is_plain else state


def _expected(fit: Fit | None, rows: Records) -> tuple[Floats, Any]:
    """Without a fit, pending cases are held back."""
    values, are_provisional = rows["outcome"].copy(), rows["status"] < c.FINAL
    if fit is not None:
        with np.errstate(all="ignore"):
            values[fit.numbers] = np.where(
                are_provisional[fit.numbers], fit.expected(), values[fit.numbers]
            )
    return values, are_provisional


def copied(state: Any) -> Any:
    if isinstance(state, hooks.Interpreted):
        return state._replace(state=copy.deepcopy(state.state))
    return with_arrays(state, np.copy)
