"""The bounds of Tang et al.: Theorems 1 and 2, and Corollary 1.

They are for binary outcomes, and for an estimator whose bias is small enough (see `check_bias`).
With case types, each type's bound is added up (EC.5.2). Their regret is against an oracle that
ranks arms by plateau. Where a simulation's oracle does better, its regret can pass them.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field
from scipy.special import zeta

from upcurve._arrays import Floats, Integers
from upcurve._descriptions import checked
from upcurve._errors import InputError
from upcurve._fairness import Floors
from upcurve._limits import MAX_MAGNITUDE
from upcurve.curves._packed import PLATEAU
from upcurve.estimators import Discounted
from upcurve.policies import LUCB
from upcurve.worlds import Tabulated, World
from upcurve.worlds._base import ArmWorld

_Horizon = Annotated[float, Field(ge=1, le=MAX_MAGNITUDE)]

_PROMPT, _DELAYED = 2 * float(zeta(1.24)), 2 * float(zeta(1.063))
# The numbers of cases among which the least Cʷ is sought.
_SIZES = np.unique(np.geomspace(1, 2_000, 100).astype(np.int64))


class _Instance(NamedTuple):
    plateaus: Floats
    """By case type and arm, with the bonus, and signed so that higher is better."""
    cw: Floats
    log_time: float
    warm_up: int

    def cases(self, gaps: Floats, arms: Integers | slice) -> Floats:
        """8 log t / (Cʷ · gap²): the cases that these arms need to be told from better ones."""
        with np.errstate(divide="ignore", over="ignore"):
            needed = 8 * max(self.log_time, 1e-300) / (self.cw[arms] * gaps**2)
        return np.maximum(needed, self.warm_up)


def lucb_cases(
    world: World,
    horizon: float,
    policy: LUCB | None = None,
    *,
    delayed: bool = False,
    lower_is_better: bool = False,
) -> dict[str | int, float]:
    """The most cases that each arm is expected to get while another has a better plateau.

    Theorem 1: 8 log t / (Cʷ · gap²) + 2 ζ(1.24).

    Parameters
    ----------
    world : World
        With binary outcomes and fixed plateaus, such as `Rising` or `Bernoulli`.
    horizon : float
        The number of decisions.
    policy : LUCB, optional
        Its estimator gives Cʷ. By default `LUCB()`.
    delayed : bool, default False
        Use Corollary 1, which has ζ(1.063) and needs provisional values that move the estimate
        little (equation 17).
    lower_is_better : bool, default False
        Whether lower outcomes are the better ones.

    Examples
    --------
    >>> from upcurve.policies import LUCB
    >>> from upcurve.worlds import Bernoulli
    >>> round(lucb_cases(Bernoulli([0.4, 0.9]), 10_000, LUCB(cw=1))[0])
    304
    """
    instance = _instance(world, horizon, policy, lower_is_better)
    gaps = instance.plateaus.max(axis=1, keepdims=True) - instance.plateaus
    cases = instance.cases(gaps, slice(None)) + (_DELAYED if delayed else _PROMPT)
    cases[np.arange(len(gaps)), gaps.argmin(axis=1)] = 0
    return dict(zip(_arm_world(world)._names(), cases.sum(axis=0).tolist(), strict=True))


def lucb(
    world: World,
    horizon: float,
    policy: LUCB | None = None,
    *,
    delayed: bool = False,
    lower_is_better: bool = False,
) -> float:
    """L-UCB's most expected regret against the arm with the best plateau.

    Each of `lucb_cases` loses the outcomes' range, which is 1. Until that arm has overtaken the
    others, a simulation's oracle prefers another, and its regret can pass this bound.

    Parameters
    ----------
    world : World
        With binary outcomes and fixed plateaus, such as `Rising` or `Bernoulli`.
    horizon : float
        The number of decisions.
    policy : LUCB, optional
        Its estimator gives Cʷ. By default `LUCB()`.
    delayed : bool, default False
        Use Corollary 1, as for `lucb_cases`.
    lower_is_better : bool, default False
        Whether lower outcomes are the better ones.
    """
    cases = lucb_cases(world, horizon, policy, delayed=delayed, lower_is_better=lower_is_better)
    return sum(cases.values())


def flucb_mistakes(
    world: World,
    horizon: float,
    floors: Floors,
    policy: LUCB | None = None,
    *,
    lower_is_better: bool = False,
) -> float:
    """The most decisions at which FL-UCB is expected to use the wrong shares (Theorem 2a).

    Parameters
    ----------
    world : World
        With binary outcomes and fixed plateaus, such as `Rising` or `Bernoulli`.
    horizon : float
        The number of decisions.
    floors : Floors
        The floors that the policy keeps.
    policy : LUCB, optional
        Its estimator gives Cʷ. By default `LUCB()`.
    lower_is_better : bool, default False
        Whether lower outcomes are the better ones.
    """
    instance, total = _instance(world, horizon, policy, lower_is_better), 0.0
    ranks, arms = _ranks(world, floors), instance.plateaus.shape[1]
    for plateaus in instance.plateaus:
        order = np.argsort(-plateaus, kind="stable")
        contests = [(order[0], order[1:])]
        for rank in range(1, ranks):
            contests += [(order[rank], order[ranks:]), (order[rank - 1], order[rank : rank + 1])]
        for better, worse in contests:
            total += instance.cases(plateaus[better] - plateaus[worse], worse).sum()
        total += (2 * arms - ranks) * (ranks + 1) * _PROMPT / 2
    return float(total)


def flucb(
    world: World,
    horizon: float,
    floors: Floors,
    policy: LUCB | None = None,
    *,
    lower_is_better: bool = False,
) -> float:
    """FL-UCB's most expected regret against the fair shares by plateau (Theorem 2b).

    Parameters
    ----------
    world : World
        With binary outcomes and fixed plateaus, such as `Rising` or `Bernoulli`.
    horizon : float
        The number of decisions.
    floors : Floors
        The floors that the policy keeps.
    policy : LUCB, optional
        Its estimator gives Cʷ. By default `LUCB()`.
    lower_is_better : bool, default False
        Whether lower outcomes are the better ones.
    """
    instance, total = _instance(world, horizon, policy, lower_is_better), 0.0
    for plateaus in instance.plateaus:
        order = np.argsort(-plateaus, kind="stable")
        for rank in range(_ranks(world, floors)):
            worse = order[rank + 1 :]
            total += (
                instance.cases(plateaus[order[rank]] - plateaus[worse], worse) + _PROMPT
            ).sum()
    return float(total)


def _ranks(world: World, floors: Floors) -> int:
    floors = checked(floors, Floors, "floors")
    arms = len(floors._by_arm(_arm_world(world)._names()))
    return min(max(len(floors.best), 1), arms)


def _arm_world(world: World) -> ArmWorld:
    world = checked(world, World, "world")
    if not isinstance(world, ArmWorld) or isinstance(world, Tabulated):
        raise InputError(
            f"the bound needs each arm's plateau, which {type(world).__name__} does not fix; "
            "give a Rising or a Bernoulli world, such as one from world.draw(rng)"
        )
    if world._family() != "bernoulli":
        raise InputError(f"the bound is for binary outcomes, not {world._family()} ones")
    return world


def _instance(
    given: World, horizon: float, policy: LUCB | None, lower_is_better: bool
) -> _Instance:
    world, policy = _arm_world(given), checked(policy, LUCB | None, "policy") or LUCB()
    if policy.scale != 1:
        raise InputError(f"the bound is for LUCB with scale 1, not {policy.scale:g}")
    estimator, arms = policy.estimator, world._arms()
    if isinstance(estimator, Discounted):
        raise InputError("the bound needs a Cʷ that stays above 0, and Discounted's falls as 1 / n")
    sizes = np.unique(np.maximum(_SIZES, min(policy.warm_up, _SIZES[-1])))
    cw = np.full(len(arms), policy.cw or 0.0)
    for position, arm in enumerate(() if policy.cw else arms):
        path = estimator._cw_path(arm.experience + np.arange(sizes[-1]), arm.curve, sizes)
        # Until the shape has left 0, there is no estimate for Cʷ to describe.
        cw[position] = path[path > 0].min() if path.any() else 0
    sign = -1 if checked(lower_is_better, bool, "lower_is_better") else 1
    plateaus = sign * world._packed(0).rows[:, PLATEAU].reshape(-1, len(arms))
    log_time = math.log(checked(horizon, _Horizon, "horizon"))
    return _Instance(plateaus + [arm.bonus for arm in arms], cw, log_time, policy.warm_up)
