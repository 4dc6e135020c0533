"""The bounds of Liu's dissertation, and the lower bound that they are compared with."""

import math
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field
from scipy.special import kl_div, rel_entr

from upcurve._arms import Arm
from upcurve._descriptions import checked
from upcurve._engine.families import CODES, outcome_range
from upcurve._errors import InputError
from upcurve._limits import MAX_MAGNITUDE
from upcurve.policies import BMLE, HRUCB, Setting
from upcurve.policies._classic.biased_likelihood import critical_ratio
from upcurve.policies._contextual.hrucb import SigmaMaxUCB
from upcurve.policies._contextual.lifetimes import Theory, theoretical_width
from upcurve.worlds import Reneging, World
from upcurve.worlds._stationary import Stationary

_Horizon = Annotated[float, Field(ge=1, le=MAX_MAGNITUDE)]
# A value quoted to six digits in an error must be accepted.
_ROUNDED_ONE = 1 + 1e-5
# Nearer to 0 than this, rounding spoils a cumulant.
_NEAR_ZERO = 1e-4
_MOST_EXPONENT = 700.0


class _Instance(NamedTuple):
    family: str
    means: list[float]
    parameters: list[float]
    """Each arm's standard deviation, trials or shape."""
    sign: float

    @property
    def best(self) -> float:
        return max(self.means) if self.sign > 0 else min(self.means)

    @property
    def gaps(self) -> list[float]:
        """Of the arms that are not the best."""
        return [abs(self.best - mean) for mean in self.means if mean != self.best]


def lai_robbins(world: World, horizon: float, *, lower_is_better: bool = False) -> float:
    """Σ gap / KL(arm, best) · log T: the least regret, as T grows, of any consistent policy.

    It is a limit, so at a finite horizon a good policy can be below it.

    Parameters
    ----------
    world : World
        One whose arms do not learn, such as `Bernoulli`.
    horizon : float
        The number of decisions.
    lower_is_better : bool, default False
        Whether lower outcomes are the better ones.

    Examples
    --------
    >>> from upcurve.worlds import Bernoulli
    >>> round(lai_robbins(Bernoulli([0.5, 0.6]), 10_000), 1)
    45.1
    """
    instance, total = _instance(world, lower_is_better), 0.0
    for mean, parameter in zip(instance.means, instance.parameters, strict=True):
        if mean != instance.best:
            divergence = _divergence(instance.family, parameter, mean, instance.best)
            total += abs(instance.best - mean) / divergence if divergence else math.inf
    log_time = math.log(checked(horizon, _Horizon, "horizon"))
    return total * log_time if log_time else 0.0


def bmle_bias(world: World, policy: BMLE | None = None) -> float:
    """The least `BMLE(bias=)` for which `bmle` holds. It is far above what works in practice.

    Parameters
    ----------
    world : World
        One whose arms do not learn, such as `Bernoulli`.
    policy : BMLE, optional
        Selects the proposition, as for `bmle`. By default it has the world's family.
    """
    instance = _instance(world)
    policy = _suited(policy, instance)
    gap = min(instance.gaps)
    if _is_sub_gaussian(policy):
        return 256 * policy.scale / gap
    near_best, worst = instance.best - policy.epsilon * gap / 2, policy.worst_mean or 0.0
    if worst > min(instance.means):
        raise InputError(f"an arm's mean is {min(instance.means):g}, below worst_mean ({worst:g})")
    ratio = _critical_ratio(policy, near_best, worst)
    if ratio == 0:
        raise InputError(
            f"no bias is enough while the {policy.family} mean can be near 0; "
            "give BMLE a worst_mean above 0"
        )
    return _cases(policy, instance, gap, gap, instance.best, near_best) / ratio / policy.scale


def bmle(world: World, horizon: float, policy: BMLE | None = None) -> float:
    """The most expected regret of BMLE with a fixed bias, where higher outcomes are better.

    Parameters
    ----------
    world : World
        One whose arms do not learn, such as `Bernoulli`.
    horizon : float
        The number of decisions.
    policy : BMLE, optional
        Selects among Liu's propositions: 5 with `sub_exponential`, otherwise 3 and 4 for the
        Gaussian index and 2 for the rest. By default it has the world's family. If it has no
        `bias`, the bound is for the least that is allowed, `bmle_bias`.
    """
    instance, log_time = _instance(world), math.log(checked(horizon, _Horizon, "horizon"))
    policy = _suited(policy, instance)
    least = bmle_bias(world, policy)
    if policy.bias is not None and policy.bias * _ROUNDED_ONE < least:
        raise InputError(f"the bound needs a bias of at least {least:.6g}, not {policy.bias:g}")
    constant, gaps, total = policy.scale * (policy.bias or least), instance.gaps, 0.0
    if _is_sub_gaussian(policy):
        return sum(2 * constant * log_time + gap * 2 * math.pi**2 / 3 for gap in gaps)
    smallest = min(gaps)
    for gap in gaps:
        mean, slack = instance.best - gap, policy.epsilon * gap / 2
        # As in the proofs (A.72, A.118); the propositions misprint the arm's mean as the best one.
        explored = constant * _critical_ratio(policy, instance.best - slack, mean + slack)
        cases = max(_cases(policy, instance, smallest, gap, mean, mean + slack), explored)
        total += gap * (cases * log_time + 1 + math.pi**2 / 3)
    return total


def hrucb(world: Reneging, horizon: float, policy: HRUCB) -> float:
    """Theorem 3: HR-UCB's most regret, with probability 1 − 3 · `policy.delta`.

    It holds only if the policy's constants are large enough: the dissertation gives them no values.

    Parameters
    ----------
    world : Reneging
        Without scales or shifts, and one that tells its thresholds.
    horizon : float
        The number of people.
    policy : HRUCB
        With the theoretical width: it needs `link`, `constants` and `growth`.
    """
    world, policy = checked(world, Reneging, "world"), checked(policy, HRUCB, "policy")
    people, features = checked(horizon, _Horizon, "horizon"), len(world.mean_weights)
    if policy.link is None or policy.constants is None or policy.growth is None:
        raise InputError("the bound is for an HRUCB that has link, constants and growth")
    theory = policy.start(Setting(arms=(Arm(0),), features=features)).theory
    _check_theorem_3(world, policy, theory, intercept=policy.link[1])
    # As in the proof (B.111), the width is the one that the policy uses, and three events may fail.
    width = theoretical_width(theory, policy.growth * people)
    volume = features * math.log1p(people / (policy.ridge * features))
    return width * math.sqrt(8 * people * volume)


def _check_theorem_3(world: Reneging, policy: HRUCB, theory: Theory, intercept: float) -> None:
    units = world.feature_scale, world.outcome_scale, world.feature_shift, world.outcome_shift
    length = math.hypot(*world.variance_weights) / theory.slope
    conditions = {
        "a policy that estimates the variance": not isinstance(policy, SigmaMaxUCB),
        "the lifetime objective": world.objective == policy.objective == "lifetime",
        "constants above 0": theory.c3 > 0 and theory.c4 > 0,
        "a delta below 1/3": 3 * policy.delta < 1,
        "a world that tells its thresholds": world.tell_thresholds,
        "a world without scales or shifts": units == (1, 1, 0, 0),
        "mean_weights no longer than 1": math.hypot(*world.mean_weights) <= _ROUNDED_ONE,
        f"a link whose intercept is {world.base_variance:g}": intercept == world.base_variance,
        f"a weight_bound of {length:g} or more": length <= theory.weight_bound * _ROUNDED_ONE,
    }
    if unmet := [condition for condition, holds in conditions.items() if not holds]:
        raise InputError(f"the bound needs {', and '.join(unmet)}")


def _instance(world: World, lower_is_better: bool = False) -> _Instance:
    world = checked(world, World, "world")
    if not isinstance(world, Stationary):
        raise InputError(
            "this bound is for a world whose arms do not learn, such as Bernoulli, "
            f"not {type(world).__name__}"
        )
    if np.any(world.bonus):
        raise InputError("this bound is for a world without a bonus")
    sign = -1.0 if checked(lower_is_better, bool, "lower_is_better") else 1.0
    return _Instance(world._family(), list(world.means), world._parameters().tolist(), sign)


def _suited(policy: BMLE | None, instance: _Instance) -> BMLE:
    """The policy, if the propositions' conditions hold for it, or else an error."""
    if len(instance.gaps) != len(instance.means) - 1 or not instance.gaps:
        raise InputError("BMLE's bounds need two or more arms, and one alone that is the best")
    family, parameter = instance.family, max(instance.parameters)
    setting = {"gaussian": "scale", "binomial": "trials", "gamma": "shape"}.get(family)
    own = BMLE.from_dict({"family": family, **({setting: parameter or 1} if setting else {})})
    chosen: BMLE = checked(policy, BMLE | None, "policy") or own
    if _is_sub_gaussian(chosen):
        bounded = math.sqrt(parameter) / 2 if family in ("bernoulli", "binomial") else math.inf
        sigma = parameter if family == "gaussian" else bounded
        if sigma == math.inf:
            raise InputError(f"{family} outcomes are not sub-Gaussian; give BMLE sub_exponential")
        if chosen.scale < sigma:
            raise InputError(f"the bound needs a scale of {sigma:g} or more, not {chosen.scale:g}")
    elif chosen.sub_exponential is None:
        if (chosen.family, chosen.trials, chosen.shape) != (family, own.trials, own.shape):
            raise InputError(f"the bound is for the world's own family, {own}, not {chosen}")
    else:
        _check_sub_exponential(chosen, instance, *chosen.sub_exponential)
    return chosen


def _check_sub_exponential(policy: BMLE, instance: _Instance, rho: float, kappa: float) -> None:
    family, most = instance.family, policy.outcome_range()[1]
    least_outcome, greatest_outcome = outcome_range(family, max(instance.parameters))
    if least_outcome < 0 or greatest_outcome > most or instance.best >= most:
        raise InputError(
            f"the sub-exponential bound needs outcomes that are never negative, and that "
            f"the {policy.family} index can take"
        )
    arms = zip(instance.means, instance.parameters, strict=True)
    least = max(_least_rho(family, mean, parameter, kappa) for mean, parameter in arms)
    if least == math.inf:
        raise InputError(f"these outcomes are not sub-exponential with a κ as small as {kappa:g}")
    if rho * _ROUNDED_ONE < least:
        raise InputError(
            f"with κ = {kappa:g} the bound needs a ρ of {least:g} or more, not {rho:g}"
        )


def _least_rho(family: str, mean: float, parameter: float, kappa: float) -> float:
    """The least ρ for which an arm's outcomes meet (2.27)."""
    if mean == 0:
        return 0.0
    reach = 1 / kappa if kappa else math.inf
    if family in ("bernoulli", "binomial"):
        chance = min(mean, parameter - mean) / parameter
        if chance == 0:
            return 0.0
        # The cumulant over λ² peaks at twice the log odds (Kearns and Saul, 1998).
        reach = max(min(reach, 2 * math.log(1 / chance - 1), _MOST_EXPONENT), _NEAR_ZERO)
        cumulant = parameter * (math.log1p(chance * math.expm1(reach)) - chance * reach)
    elif family == "poisson":
        reach = max(reach, _NEAR_ZERO)
        cumulant = mean * (math.expm1(reach) - reach) if reach < _MOST_EXPONENT else math.inf
    else:
        reach = max(reach, _NEAR_ZERO * parameter / mean)
        share = reach * mean / parameter
        cumulant = -parameter * (math.log1p(-share) + share) if share < 1 else math.inf
    return math.sqrt(2 * cumulant) / reach if cumulant < math.inf else math.inf


def _is_sub_gaussian(policy: BMLE) -> bool:
    return policy.family == "gaussian" and policy.sub_exponential is None


def _critical_ratio(policy: BMLE, better: float, worse: float) -> float:
    return critical_ratio(CODES[policy.family], float(policy.trials or 1), 1.0, better, worse)


def _cases(
    policy: BMLE, instance: _Instance, smallest: float, gap: float, mean: float, strayed: float
) -> float:
    """The cases, for each unit of log t, after which an arm's average hardly strays that far."""
    if policy.sub_exponential:
        rho, kappa = policy.sub_exponential
        return 16 * (kappa * policy.epsilon * smallest + 2 * rho**2) / (policy.epsilon * gap) ** 2
    divergence = _divergence(instance.family, instance.parameters[0], strayed, mean)
    return 4 / divergence if divergence else math.inf


def _divergence(family: str, parameter: float, mean: float, other: float) -> float:
    if family == "gaussian":
        return (mean - other) ** 2 / (2 * parameter**2) if parameter**2 else math.inf
    if family == "poisson":
        return max(float(kl_div(mean, other)), 0.0)
    if family in ("bernoulli", "binomial"):
        return max(float(rel_entr(mean, other) + rel_entr(parameter - mean, parameter - other)), 0)
    if mean == 0 or other == 0:
        return math.inf
    return parameter * (mean / other - 1 - math.log(mean / other))
