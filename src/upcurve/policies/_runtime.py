"""Starting a policy: checking it against its setting, and building what the engine runs."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from upcurve._arms import Arm
from upcurve._arrays import Floats, Integers
from upcurve._compile import hooks
from upcurve._engine.lazy import new_bounds
from upcurve._engine.lottery import link_lottery
from upcurve._engine.protocol import PolicyRun, Rules, Tally, Work
from upcurve._engine.samplers import Stream
from upcurve._engine.stream import key_for, keys_for, new_position
from upcurve._errors import InputError, UpcurveError
from upcurve._limits import MAX_CELLS
from upcurve.policies import _imputing as imputing
from upcurve.policies._base import Feature, Policy, Refit, Setting

_KERNELS = (
    "score",
    "use",
    "learn",
    "_mark",
    "_merits",
    "_explain",
    "_offered",
    "_leave",
    "_stamp",
    "_is_due",
    "_level",
    "_index",
    "_leaders",
)


def require(policy: Policy, feature: Feature, given_as: str) -> None:
    if feature not in policy.supports:
        able = sorted(kind.__name__ for kind in Policy._kinds.values() if feature in kind.supports)
        raise InputError(
            f"{type(policy).__name__} cannot use {given_as}; leave that out, or choose one of "
            + ", ".join(able)
        )


def decision_key(seed: int, copy: int | tuple[str | int]) -> int:
    """The key of a policy's draws in a trial, or in a segment given as `(name,)`."""
    return key_for(seed, "decisions", copy)


def segment_keys(seed: int, names: Iterable[object]) -> Integers:
    """`decision_key` for each of many segments."""
    return keys_for((seed, "decisions"), names)


def reach_of(arms: Sequence[Arm], sharing: Floats, cases: int) -> float:
    """The most experience that an arm can have after this many cases."""
    gain = float(sharing.max()) if sharing.size else 1.0
    return max(arm.experience for arm in arms) + gain * cases


def unusable_scores(policy: Policy) -> UpcurveError:
    return UpcurveError(
        f"{type(policy).__name__} gave an eligible arm a score of NaN, "
        "or weights that are negative or all 0"
    )


def check_setting(policy: Policy, setting: Setting) -> None:
    if setting.sign < 0:
        require(policy, "lower_is_better", "lower_is_better")
    if setting.case_types > 1:
        require(policy, "case_types", "case types")
    if "bonus" not in policy.supports and any(arm.bonus for arm in setting.arms):
        require(policy, "bonus", "an arm's bonus, as its scores are not in the outcome's units")
    low, high = policy.outcome_range()
    if setting.default_outcome is not None and not low <= setting.default_outcome <= high:
        allowed = f"from {low:g} to {high:g}" if high < math.inf else f"of {low:g} or more"
        given = f"default_outcome is {setting.default_outcome:g}"
        raise InputError(f"{given}, but {policy!r} takes outcomes {allowed}")
    if setting.pooled and _is_imputed(policy, setting):
        raise InputError("where segments are pooled, only Foresight can use matures")
    if len(setting.arms) * max(setting.case_types, setting.features) > MAX_CELLS:
        raise InputError(f"arms times case types or features may be {MAX_CELLS:,} at most")


def start_run(
    policy: Policy, setting: Setting, floors: Floats, rank_floors: Sequence[float], sharing: Floats
) -> PolicyRun:
    check_setting(policy, setting)
    policy, count = policy._runner(), len(setting.arms)
    kernels = {name: getattr(policy, name) for name in _KERNELS if hasattr(policy, name)}
    state = policy.start(setting)
    if policy.compiled:
        state = hooks.bind(type(policy), state, kernels)
    else:
        state = hooks.Interpreted(kernels, state)
    if is_imputed := _is_imputed(policy, setting):
        state = imputing.around(policy, setting, state)
    caps = np.array(setting.caps if min(setting.caps, default=1) < 1 else (), float)
    floored = bool(floors.any() or any(rank_floors))
    gives_distribution = policy.output == "distribution"
    # A policy that gives weights adds the bonus itself, before it makes them.
    bonus = np.zeros(count)
    if not gives_distribution and "bonus" in policy.supports:
        bonus[:] = [arm.bonus for arm in setting.arms]
    lazy = not is_imputed and policy._is_lazy(setting) and _scores_are_its_index(policy)
    tally = Tally(
        pulls=np.zeros(count, np.int64),
        issued=np.zeros(count, np.int64),
        outcomes=np.zeros(count, np.int64),
        experience=np.array([arm.experience for arm in setting.arms], float),
        clock=np.zeros(2, np.int64),
    )
    rules = Rules(
        floors=floors,
        rank_floors=np.array(rank_floors, float),
        caps=caps,
        bonus=bonus,
        sharing=sharing,
        warm_up=policy.warm_up,
        floored=floored,
        gives_distribution=gives_distribution,
        lazy=lazy and not floored and not caps.size,
    )
    work = Work(
        scores=np.full(count, math.nan),
        chances=np.zeros(count),
        tied=np.zeros(count, np.int64),
        stream=Stream(new_position()),
        bounds=new_bounds(count if rules.lazy else 0),
        merits=np.zeros(caps.size if gives_distribution else 0),
        open_arms=np.zeros(caps.size, bool),
    )
    run = PolicyRun(state, tally, rules, work)
    if policy.compiled:
        link_lottery(run)
    return run


def _is_imputed(policy: Policy, setting: Setting) -> bool:
    return setting.matures is not None and type(policy)._refitter is Policy._refitter


def refitter_of(policy: Policy, setting: Setting) -> Refit | None:
    if _is_imputed(policy, setting):
        return imputing.refitter(policy, setting)
    return policy._refitter(setting)


def _scores_are_its_index(policy: Policy) -> bool:
    """A subclass that rewrites `score` is no longer the index policy that it came from."""
    owner = next(kind for kind in type(policy).__mro__ if "score" in vars(kind))
    return "_leaders" in vars(owner)
