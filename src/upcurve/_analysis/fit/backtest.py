"""A fit checked on the log's own last part, beside two simple rules."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from upcurve._analysis.fit.case_log import CaseLog
from upcurve._analysis.fit.inference import bounded_outcomes, posterior_of
from upcurve._arrays import Booleans, Floats, Integers
from upcurve._model.families import BERNOULLI, COUNTS, GAUSSIAN
from upcurve._model.sampled.curves import Curves
from upcurve._model.sampled.posterior import Posterior
from upcurve._model.sampled.regression import broken_line
from upcurve._model.sampled.sampler import Effort

_HELD_OUT = 0.2
_LEAST_HELD_OUT = 6
_LATEST = 20
_LEAST_BLOCK, _MOST_BLOCKS = 5, 4  # Cases to a block, and blocks to an arm.
_GRID = 20
_CLEAR_LEAD = 2.0  # In standard errors.
_EFFORT = Effort(warm_up=54, kept=30, doublings=0, chains=6)
_RIVALS = {
    "arm's mean": "each arm's mean so far",
    "last 20": "the mean of each arm's last 20 cases",
}


class Backtest(NamedTuple):
    """The last fifth of a log, forecast from the rest. Made by `Fit.backtest`.

    Attributes
    ----------
    cases : int
        The number of cases that were forecast.
    errors : Series
        The root mean squared error of the "model", the "arm's mean" and its "last 20".
    held : float
        The share of the model's 90% intervals that held.
    intervals : int
        Their number. Each is for the mean outcome of a run of one arm's cases.
    worse_than : str or None
        The rule that beat the model by more than chance.
    verdict : str
        All that, in words.
    """

    cases: int
    errors: "pd.Series[float]"
    held: float
    intervals: int
    worse_than: str | None
    verdict: str


def backtest(log: CaseLog, whole: Posterior, report: Callable[[float], None]) -> Backtest | None:
    """`whole` is the fit to all of the log."""
    outcome, known = bounded_outcomes(log), ~np.isnan(log.outcome)
    early = known & ~_last_part(log, known)
    # The simple rules say nothing of an arm that has had no case yet.
    late = np.flatnonzero(known & ~early & (np.bincount(log.arm, early) > 0)[log.arm])
    if len(late) < _LEAST_HELD_OUT:
        return None
    now = np.zeros(len(log.names))
    np.maximum.at(now, log.arm[early], log.experience[early] + 1)
    posterior = posterior_of(log, early, now, _EFFORT, report)
    customers = _customers(whole.parts[0], posterior.parts[0], known, early)

    late = late[np.argsort(log.arm[late], kind="stable")]
    random, forecasts, held, sizes = np.random.default_rng(0), [], [], []
    for rows in np.split(late, np.flatnonzero(np.diff(log.arm[late])) + 1):
        for block in np.array_split(rows, min(max(len(rows) // _LEAST_BLOCK, 1), _MOST_BLOCKS)):
            forecast, averages = _forecast(log, posterior, block, customers, random)
            actual = outcome[block].mean()
            # A tie is split at random, so that rates can hold exactly 90% too.
            ties = np.isclose(averages, actual, atol=0)
            place = np.mean((averages < actual) & ~ties) + random.random() * ties.mean()
            forecasts.append(forecast)
            held.append(0.05 <= place <= 0.95)
            sizes.append(len(block))
    past = pd.Series(outcome[early], log.arm[early]).groupby(level=0)
    latest = past.tail(_LATEST).groupby(level=0)
    guesses = {
        "model": np.concatenate(forecasts),
        "arm's mean": past.mean().reindex(log.arm[late]).to_numpy(),
        "last 20": latest.mean().reindex(log.arm[late]).to_numpy(),
    }
    squares = pd.DataFrame(guesses).sub(outcome[late], axis=0) ** 2
    return _judged(squares, np.repeat(np.arange(len(sizes)), sizes), np.array(held))


def _last_part(log: CaseLog, known: Booleans) -> Booleans:
    """By time, or each arm's own where the rows do not show time."""
    groups = log.arm if log.recent is None else np.zeros_like(log.arm)
    counted = pd.Series(known).groupby(groups)
    return np.asarray(counted.cumsum() > (1 - _HELD_OUT) * counted.transform("sum"))


def _customers(whole: Curves, part: Curves, known: Booleans, early: Booleans) -> Floats:
    """The customer's offset and its doubt, by case. Like a column, they are known beforehand."""
    found = np.zeros((1 + part.case_mix.customer_terms, len(known)))
    if (ours := part.case_mix.customers) and (every := whole.case_mix.customers):
        found[:, known] = every.offset, *every.doubt.T
        found -= found[:, early].mean(axis=1, keepdims=True)
        found[0] += ours.offset.mean()
    return found


def _forecast(
    log: CaseLog,
    posterior: Posterior,
    block: Integers,
    customers: Floats,
    random: np.random.Generator,
) -> tuple[Floats, Floats]:
    """Each case's expected outcome, and draws of the average outcome of them all."""
    links, blocks = [], []
    for part in posterior.parts:
        link, doubt = _links(log, part, posterior.case_type, block, random)
        if part is posterior.parts[0]:
            unsure, usual = customers[1:, block], part.selection.mean(axis=0)
            link = link + customers[0, block] + usual @ unsure
            doubt = doubt + (part.selection - usual) @ unsure.mean(axis=1)
        family = part.cases.family
        links.append(link)
        blocks.append((family.link(family.mean(link).mean(keepdims=True)) + doubt)[:, None])
    means, count, first = posterior.outcome(blocks)[:, 0], len(block), posterior.parts[0]
    noise = first.noise[:, log.arm[block[0]]]
    averages: Floats
    if len(posterior.parts) == 2:
        chance = BERNOULLI.mean(blocks[0][:, 0])
        shape = 1 / posterior.size_dispersion()
        averages = (
            random.gamma(shape * random.binomial(count, chance), means / chance / shape) / count
        )
    elif log.family is BERNOULLI:
        averages = random.binomial(count, means) / count
    elif log.family is GAUSSIAN:
        averages = random.normal(means, first.cases.unit * np.sqrt(noise / count))
    elif log.family is COUNTS:
        extra = (noise - 1).clip(1e-6)
        averages = random.poisson(random.gamma(count * means / extra, extra).clip(max=1e18)) / count
    else:
        averages = random.gamma(count / noise, means * noise / count)
    return posterior.outcome(links, None), averages


def _links(
    log: CaseLog, part: Curves, case_type: int | None, block: Integers, random: np.random.Generator
) -> tuple[Floats, Floats]:
    """Each case's expected link, and draws of the error in their mean."""
    arm, experience = int(log.arm[block[0]]), log.experience[block]
    grid = np.unique(np.quantile(experience, np.linspace(0, 1, _GRID), method="lower"))
    curve, weights = (
        part.practice(arm, grid) + part.own_change(arm, grid),
        broken_line(experience, grid)[:, :-1],
    )
    columns = [column.take(block) for column in log.case_mix]
    link = weights @ curve.mean(axis=0) + part.offset(columns)
    link += part.suited(arm, [column.values for column in columns], mean=True)[0]
    draws = curve @ weights.mean(axis=0)
    if log.time is not None:
        link += part.mean_calendar(log.time[block])
        draws += part.calendar(np.quantile(log.time[block], np.linspace(0, 1, _GRID))).mean(axis=1)
    if log.groups is not None:
        code, practised = log.groups.take(block)[:2]
        link += part.mean_group(code, practised)
        some = slice(None, None, len(block) // _GRID + 1)
        draws += part.group(code[some], practised[some]).mean(axis=1)
    if case_type is not None:
        kinds = columns[case_type].values
        for kind in np.unique(kinds):
            link += (kinds == kind) * (weights @ part.skill(arm, int(kind), grid).mean(axis=0))
    streaks = part.streak_sd(arm, max(experience[0] - part.now[arm], 0), len(block))
    return link, draws - draws.mean() + streaks * random.standard_normal(len(draws))


def _judged(squares: pd.DataFrame, block: Integers, held: Booleans) -> Backtest:
    errors = squares.mean() ** 0.5
    leads = {}
    for rival in _RIVALS:
        saved = squares[rival].to_numpy() - squares["model"].to_numpy()
        centred = saved - saved.mean()
        # Errors within a block go together.
        doubt = max(np.linalg.norm(centred), np.linalg.norm(np.bincount(block, centred)))
        leads[rival] = saved.sum() / doubt if doubt else 0.0
    rival = min(leads, key=leads.__getitem__)
    worse = leads[rival] < -_CLEAR_LEAD and errors["model"] > 1.01 * errors[rival] > 0
    verdict = f"Forecasting the log's last {len(block):,} cases from the rest, the model did "
    if worse:
        verdict += f"worse than a simple rule, {_RIVALS[rival]}: treat its forecasts with caution."
    elif leads[rival] > _CLEAR_LEAD:
        verdict += f"better than {' and than '.join(_RIVALS.values())}."
    else:
        verdict += f"neither clearly better nor clearly worse than {_RIVALS[rival]}."
    verdict += f" Its 90% intervals held in {held.sum():,} of {len(held):,} runs of cases"
    too_few = held.mean() < 0.9 - 2.5 * np.sqrt(0.09 / len(held))
    verdict += ", which is too few: it was surer than it should be." if too_few else "."
    return Backtest(
        len(block), errors, float(held.mean()), len(held), rival if worse else None, verdict
    )
