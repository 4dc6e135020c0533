"""A posterior summed up: by arm, by cause of change, and for each case."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from upcurve._analysis.fit.backtest import Backtest, backtest
from upcurve._analysis.fit.case_log import CaseLog
from upcurve._analysis.fit.cautions import cautions
from upcurve._analysis.fit.change import is_separable, split_change
from upcurve._analysis.fit.effects import effect_table
from upcurve._analysis.fit.inference import extremes_of, posterior_of
from upcurve._analysis.fit.progress import Progress, reporting
from upcurve._analysis.fit.survival import expected_events, hazard_ratios, kaplan_meier
from upcurve._analysis.fit.timeline import DAY
from upcurve._arrays import Floats, Integers
from upcurve._model.sampled.carry_over import CarryOver
from upcurve._model.sampled.sampler import Effort

if TYPE_CHECKING:
    from upcurve._analysis.fit.guardrail import Guardrail

_SLUMP = 0.3  # In typical gains: a drift that counts as a setback.
_CALENDAR_POINTS = 60


class Findings:
    """`Fit` documents the tables."""

    def __init__(self, log: CaseLog, progress: Progress = False) -> None:
        self.log = log
        self.guardrail: Guardrail | None = None
        self._progress = progress
        self.direction = -1.0 if log.lower_is_better else 1.0
        now, cases, known = log.experience_now(), log.cases_by_arm(), ~np.isnan(log.outcome)
        with reporting(progress, "Fitting") as report:
            self.posterior = posterior = posterior_of(log, known, now, Effort(), report)
        self.diagnostics = posterior.diagnostics
        self.separable = is_separable(log, posterior)
        parts = posterior.parts
        self.streak_probability = float(np.any([p.has_streaks for p in parts], axis=0).mean())
        moving = float(np.any([part.has_calendar for part in parts], axis=0).mean())
        self.calendar_probability = None if log.time is None else moving

        outcomes, totals = (
            np.bincount(log.arm, known),
            np.bincount(log.arm, np.nan_to_num(log.outcome)),
        )
        if_real = extremes_of(log).draws(*posterior.learns.shape)
        current, plateau = posterior.current + if_real, posterior.plateau + if_real
        to_go = np.ceil(posterior.experience_near_plateau() - now).clip(0)
        set_back = [
            (self.direction * part.setback < 0)
            | (
                self.direction * (part.drift - part.first_drift)
                < -_SLUMP * part.cases.family.typical_gain
            )
            for part in parts
        ]
        self.p_still_improving: Floats = (to_go > 0).mean(axis=0)
        self.arms = pd.DataFrame(
            {
                "cases": cases,
                "pending": cases - outcomes.astype(np.int64),
                "experience": now,
                "observed": totals / np.where(outcomes > 0, outcomes, np.nan),
                **with_interval("current", current),
                **with_interval("plateau", plateau),
                **with_interval("cases_to_plateau", to_go),
                "p_learning": posterior.learns.mean(axis=0),
                "p_best": self._p_best(plateau),
                "p_best_now": self._p_best(current),
                "p_setback": np.any(set_back, axis=0).mean(axis=0),
            },
            index=pd.Index(log.names, name="arm"),
        )
        self.matched_columns = list(dict.fromkeys(it for p in parts for it in p.matched_columns()))
        self.cautions = cautions(log, posterior, self.arms, self.separable)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_progress": False}

    def _p_best(self, draws: Floats) -> Floats:
        best = (self.direction * draws).argmax(axis=1)
        return np.bincount(best, minlength=draws.shape[1]) / len(best)

    @cached_property
    def backtest(self) -> Backtest | None:
        with reporting(self._progress, "Backtesting") as report:
            return backtest(self.log, self.posterior, report)

    @cached_property
    def change(self) -> pd.DataFrame:
        parts = split_change(self.log, self.posterior)
        draws = np.column_stack(list(parts.values()))
        columns = with_interval("change", draws) | {"change": draws.mean(axis=0)}
        return pd.DataFrame(columns, index=pd.Index(parts, name="with"))

    @cached_property
    def effects(self) -> pd.DataFrame:
        if (follow_up := self.log.follow_up) is None:
            return effect_table(self.posterior)
        return hazard_ratios(follow_up, [self.log.arm_column, *self.log.case_mix])

    @cached_property
    def survival(self) -> pd.DataFrame | None:
        if (follow_up := self.log.follow_up) is None:
            return None
        arm, expected = self.log.arm, expected_events(follow_up, self.log.case_mix)
        curves = [kaplan_meier(follow_up.take(arm == it)) for it in range(arm.max() + 1)]
        columns = {
            "events": np.bincount(arm, follow_up.happened).astype(np.int64),
            "expected": np.bincount(arm, expected),
            "kaplan_meier": [
                shares[days <= follow_up.window][-1] if days[-1] >= follow_up.window else np.nan
                for days, shares in curves
            ],
        }
        return pd.DataFrame(columns, self.arms.index)

    @cached_property
    def calendar(self) -> pd.DataFrame | None:
        if self.log.time is None:
            return None
        parts, span = self.posterior.parts, np.quantile(self.log.time, [0, 1])
        steps = [step for part in parts for step in part.case_mix.calendar.steps]
        time = np.unique([*np.linspace(span[0], span[1], _CALENDAR_POINTS), *steps])
        draws = self.posterior.outcome(p.cases.average_level() + p.calendar(time) for p in parts)
        low, high = np.quantile(draws, [0.05, 0.95], axis=0)
        index = pd.to_datetime((time * DAY).round(), unit="s") if self.log.dated else time
        columns = {"mean": draws.mean(axis=0), "low": low, "high": high}
        return pd.DataFrame(columns, index=pd.Index(index, name="date"))

    @cached_property
    def skills(self) -> pd.DataFrame | None:
        log, kind = self.log, self.log.case_type
        if kind is None or kind.labels is None:
            return None
        tables = {}
        for code, label in enumerate(kind.labels):
            arms = range(len(log.names))
            draws = np.hstack([self.posterior.ahead(arm, np.zeros(1), 1, code) for arm in arms])
            cases = np.bincount(log.arm[kind.values == code], minlength=len(arms))
            columns = {"cases": cases, **with_interval("current", draws)}
            tables[label] = pd.DataFrame(
                columns | {"p_best_now": self._p_best(draws)}, self.arms.index
            )
        table = pd.concat(tables, names=["case_type"]).swaplevel()
        return table.iloc[np.arange(len(table)).reshape(len(tables), -1).T.ravel()]

    @cached_property
    def _usual_links(self) -> list[Floats]:
        """For each case, by part: the average arm's, given the case mix."""
        links = [
            np.full(len(self.log.arm), part.cases.average_level()) + part.offset(self.log.case_mix)
            for part in self.posterior.parts
        ]
        if customers := self.posterior.parts[0].case_mix.customers:
            links[0][~np.isnan(self.log.outcome)] += customers.offset
        return links

    @cached_property
    def _links_then(self) -> list[Floats]:
        time, pairs = self.log.time, zip(self.posterior.parts, self._usual_links, strict=True)
        return [link + (0 if time is None else part.mean_calendar(time)) for part, link in pairs]

    @cached_property
    def groups(self) -> pd.DataFrame | None:
        if (groups := self.log.groups) is None:
            return None
        columns: dict[str, Floats | Integers] = {"cases": np.bincount(groups.code)}
        for name, experience in ("start", 0), ("current", groups.now), ("plateau", np.inf):
            at = np.arange(len(groups.now)), np.zeros_like(groups.now) + experience
            links = (p.cases.average_level() + p.today + p.group(*at) for p in self.posterior.parts)
            columns |= with_interval(name, self.posterior.outcome(links))
        return pd.DataFrame(columns, pd.Index(self.log.group_names, name="group"))

    @property
    def carry_over(self) -> CarryOver | None:
        transfer = self.posterior.parts[0].transfer
        return transfer and transfer.carry_over

    def _matching_the_log(self, links: list[Floats]) -> Floats:
        means = self.posterior.outcome(links, None)
        if len(links) == 2:  # A mean of sizes from their logarithms need not be the log's own.
            means *= np.nanmean(self.log.outcome) / means[~np.isnan(self.log.outcome)].mean()
        return means

    @cached_property
    def expected(self) -> Floats:
        """For each case: the average arm's mean outcome, given the case mix."""
        return self._matching_the_log(self._usual_links)

    @cached_property
    def expected_then(self) -> Floats:
        """The same, given its date too."""
        return self._matching_the_log(self._links_then)

    @cached_property
    def variance(self) -> Floats:
        """Of each case's outcome about `expected_then`."""
        return self.posterior.variance(self._links_then)

    @cached_property
    def adjusted(self) -> Floats:
        """Each outcome, moved to the average case today."""
        log, parts = self.log, self.posterior.parts
        today = [np.array([part.cases.average_level() + part.today.mean()]) for part in parts]
        then, outcome = self._links_then, self.posterior.outcome
        if log.groups is not None:
            # Each outcome keeps its group's level, as the curves do, at the group's present skill.
            code, experience, now = log.groups[:3]
            then = [
                link + part.mean_group(code, experience) - part.mean_group(code, now[code])
                for part, link in zip(parts, then, strict=True)
            ]
        if log.family.link_name == "log":
            return log.outcome * outcome(today, None) / outcome(then, None)
        # A rate moves less near either end, so start from the arm's own rough level.
        own, known = np.zeros(len(log.arm)), ~np.isnan(log.outcome)
        own[known] = parts[0].case_mix.level + parts[0].case_mix.offset - then[0][known]
        return log.outcome + outcome([own + today[0]], None) - outcome([own + then[0]], None)


def with_interval(name: str, draws: Floats) -> dict[str, Floats]:
    """The median and the 90% interval of each column of draws."""
    middle, low, high = np.quantile(draws, [0.5, 0.05, 0.95], axis=0, method="inverted_cdf")
    return {name: middle, f"{name}_low": low, f"{name}_high": high}
