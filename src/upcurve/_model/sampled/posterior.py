"""What a log says about mean outcomes, as equally likely draws in the outcome's own units.

Most outcomes are one part. An amount that is mostly zero is two, whose means multiply: the chance
of any, and the size, which is fitted by its logarithm so that one huge order proves nothing.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from upcurve._arrays import Floats
from upcurve._model.families import BERNOULLI, DURATIONS, GAUSSIAN
from upcurve._model.priors import FIT_PRIORS
from upcurve._model.sampled.case_mix import Covariate
from upcurve._model.sampled.cases import Cases
from upcurve._model.sampled.curves import Curves, fit_curves
from upcurve._model.sampled.diagnostics import Diagnostics
from upcurve._model.sampled.sampler import Effort
from upcurve._model.sampled.stretch import log_stretches
from upcurve._model.shapes import FLAT, SHAPES, progress
from upcurve._model.threads import one_thread

NEAR_PLATEAU = 0.9
"""The share of the way from start to plateau that counts as near it."""
_MANY_ZEROS = 0.25


@dataclass(frozen=True)
class Posterior:
    """Arrays are draws × arms or draws × points, and `every` thins the draws."""

    parts: list[Curves]
    pace: Floats
    """The experience that a case adds to each arm: under 1 where customers share the cases."""
    case_type: int | None

    def outcome(self, links: Iterable[Floats], every: int | None = 1) -> Floats:
        """The mean outcome, from each part's link. With `every=None`, the links are not draws."""
        first, *size = (
            part.cases.origin + part.cases.unit * part.cases.family.mean(link)
            for part, link in zip(self.parts, links, strict=True)
        )
        if not size:
            return first
        stretch = self.parts[1].stretch
        return np.asarray(first * np.exp(size[0]) * (stretch[::every] if every else stretch.mean()))

    @property
    def learns(self) -> Floats:
        return np.asarray(np.any([part.shape != FLAT for part in self.parts], axis=0), np.float64)

    @property
    def learning_probability(self) -> float:
        return float(self.learns.max(axis=1).mean())

    @property
    def diagnostics(self) -> Diagnostics:
        r_hat, size, draws = zip(*(part.diagnostics for part in self.parts), strict=True)
        return Diagnostics(max(r_hat), min(size), min(draws))

    @property
    def current(self) -> Floats:
        return self.outcome(part.current() for part in self.parts)

    @property
    def plateau(self) -> Floats:
        return self.outcome(part.plateau() for part in self.parts)

    def means(self, arm: int, experience: Floats, every: int = 1) -> Floats:
        """The arm's mean outcome for the average case, today."""
        return self.outcome((part.links(arm, experience, every) for part in self.parts), every)

    def ahead(
        self, arm: int, cases: Floats, every: int = 1, case_type: int | None = None
    ) -> Floats:
        """The arm's mean outcome after it has had this many more cases."""
        experience = self.parts[0].now[arm] + self.pace[arm] * np.asarray(cases)
        links = [part.links(arm, experience, every) for part in self.parts]
        if case_type is not None and self.case_type is not None:
            for part, link in zip(self.parts, links, strict=True):
                difficulty = part.case_mix.columns[self.case_type].draws(len(part.shape))
                link += difficulty[::every, [case_type]]
                link += part.skill(arm, case_type, experience, every)
        return self.outcome(links, every)

    def newcomer(self, experience: Floats, every: int = 1, number: int = 0) -> Floats:
        """As `means`, for an arm that is not in the log. Each `number` is another such arm."""
        random = np.random.default_rng([2, number])
        return self.outcome(
            (part.newcomer(experience, random)[::every] for part in self.parts), every
        )

    def variance(self, links: Sequence[Floats]) -> Floats:
        """One outcome's, at each part's link."""
        first, mean = self.parts[0], self.outcome(links, None)
        scaled = first.cases.family.mean(links[0])
        if len(self.parts) == 1:
            return first.cases.family.variance(scaled) * first.dispersion * first.cases.unit**2
        return np.asarray(mean**2 * ((1 + self.size_dispersion()) / scaled - 1))

    def size_dispersion(self) -> float:
        """The squared coefficient of variation of the amounts that are not zero."""
        cases = self.parts[1].cases
        sizes = np.exp(cases.unit * _residuals(self.parts[1]))
        return float(max(sizes.var() / sizes.mean() ** 2, 1e-6))

    def experience_near_plateau(self) -> Floats:
        """0 where the curve is flat."""
        ratios = np.concatenate([[0], np.geomspace(0.01, 1000, 5000)])
        reached = ratios[
            [np.argmax(progress(name, 1.0, ratios) >= NEAR_PLATEAU) for name in SHAPES]
        ]
        return np.asarray(np.max([reached[p.shape] * p.half_life for p in self.parts], axis=0))


@one_thread()
def infer(
    cases: Cases,
    columns: Sequence[Covariate],
    now: Floats,
    pace: Floats,
    lower_is_better: bool = False,
    case_type: int | None = None,
    effort: Effort = Effort(),  # noqa: B008
    report: Callable[[float], None] = lambda share: None,
) -> Posterior:
    """`cases` are in the outcome's own units, and `case_type` is a position among the columns."""
    direction, some = -1.0 if lower_is_better else 1.0, cases.outcome > 0
    if cases.family is not DURATIONS or not 0 < some.mean() <= 1 - _MANY_ZEROS:
        whole = fit_curves(cases.scaled(), columns, case_type, now, direction, 0.5, effort, report)
        return Posterior([whole], pace, case_type)

    each = 1 - 0.5**0.5  # So that learning in either part has the usual prior chance.
    any_at_all = replace(cases, family=BERNOULLI, outcome=some.astype(np.float64))
    chance = fit_curves(
        any_at_all, columns, case_type, now, direction, each, effort, lambda done: report(done / 2)
    )
    sizes = replace(
        cases,
        family=GAUSSIAN,
        arm=cases.arm[some],
        experience=cases.experience[some],
        outcome=np.log(cases.outcome[some]),
        time=None if cases.time is None else cases.time[some],
        groups=cases.groups and cases.groups.take(some),
        customer=None if cases.customer is None else cases.customer[some],
    ).scaled(FIT_PRIORS.typical_log_gain / GAUSSIAN.typical_gain)
    columns = [column.take(some) for column in columns]
    size = fit_curves(
        sizes, columns, case_type, now, direction, each, effort, lambda done: report(0.5 + done / 2)
    )
    logs, count = size.cases.unit * _residuals(size), len(size.shape)
    shared, own = log_stretches(logs, size.cases.arm, cases.arms, count)
    size.stretch = np.exp(shared)
    size.add_to_levels(own / size.cases.unit)
    return Posterior([chance, size], pace, case_type)


def _residuals(size: Curves) -> Floats:
    """From each arm's own average, widened for the degrees of freedom that those take."""
    cases = size.cases
    adjusted, count = cases.outcome - size.case_mix.offset, cases.by_arm()
    residuals = adjusted - (cases.by_arm(adjusted) / count.clip(1))[cases.arm]
    freedom = len(adjusted) - np.count_nonzero(count)
    return np.asarray(residuals * np.sqrt(len(adjusted) / freedom) if freedom else adjusted)
