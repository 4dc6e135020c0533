"""Gathers what the plan's report shows, as plain text and arrays."""

import os
from itertools import pairwise

import numpy as np

from upcurve._analysis.fit.findings import Findings
from upcurve._analysis.plan.proposal import Proposal
from upcurve._analysis.plan.wording import Wording, chance, in_words, rounded
from upcurve._arrays import Floats, Integers
from upcurve._model.case_mix import Effect
from upcurve._model.families import BERNOULLI, COUNTS, GAUSSIAN
from upcurve._model.sampled.case_mix import Covariate
from upcurve._reports import plan_charts
from upcurve._reports.page import render, write_page
from upcurve._reports.small_charts import ONE_SCALE_UP_TO
from upcurve._tables.cells import counted

_MOST_PANELS = 60
_FAMILY_WORDS = {
    "bernoulli": "yes or no, shown as the share of yes (1)",
    "gaussian": "a measurement with an even spread",
    "exponential": "a duration or amount, skewed to the right, shown as its mean",
    "poisson": "a count, shown as its mean",
}


def save_report(proposal: Proposal, path: str | os.PathLike[str]) -> None:
    words, findings, log = Wording(proposal), proposal.findings, proposal.findings.log
    drawn = words.ranking[:_MOST_PANELS]
    expected, variance = _for_an_average_arm(findings)
    panels = [_panel(words, arm, expected, variance) for arm in drawn]
    axis = plan_charts.OutcomeAxis(words.outcome, words.is_rate, log.lower_is_better)
    by_plateau = sorted(
        drawn, key=lambda arm: -findings.direction * words.arms["plateau"].iloc[arm]
    )
    least = proposal.limits.least
    page = render(
        "plan.html",
        words=words,
        log=log,
        proposal=proposal,
        cautions=[*findings.cautions, *proposal.cautions],
        rows=[_row(words, arm) for arm in words.ranking],
        gains=[_gain(words, str(over)) for over in proposal.gains.index],
        left_out=int((proposal.split == 0).sum()),
        not_drawn=len(log.names) - len(drawn),
        own_scales=len(drawn) > ONE_SCALE_UP_TO,
        reading=_reading(words),
        curves=plan_charts.curves(panels, axis),
        cusums=plan_charts.cusums(panels),
        plateaus=plan_charts.plateaus(words.arms.iloc[by_plateau], axis),
        prices=None
        if len(least) == 1
        else plan_charts.prices(
            *proposal.prices(),
            axis,
            floor=least[0] / proposal.next_cases if np.ptp(least) == 0 else None,
            price=proposal.price_of_fairness,
        ),
    )
    write_page(path, page)


def _row(words: Wording, arm: int) -> dict[str, object]:
    row, proposal = words.arms.iloc[arm], words.proposal
    limits = "not eligible"
    if row["eligible"]:
        place = int(np.searchsorted(proposal.eligible, arm))
        limits = f"{proposal.limits.least[place]:,} to {proposal.limits.most[place]:,}"
    return {
        "name": words.log.names[arm],
        "next_cases": f"{row['next_cases']:,}",
        "bar": f"{row['next_cases'] / proposal.split.max():.0%}",
        "at_recent_share": f"{row['recent_share'] * proposal.next_cases:,.0f}",
        "limits": limits,
        "cases": f"{row['cases']:,}",
        "observed": words.level(row["observed"]),
        "current": words.level_range(arm, "current"),
        "plateau": words.level_range(arm, "plateau"),
        "to_go": words.cases_to_go(arm),
        "trend": words.trend(arm),
        "p_best": chance(row["p_best"]),
    }


def _gain(words: Wording, over: str) -> dict[str, str]:
    gains = {column: values[over] for column, values in words.proposal.gains.to_dict().items()}
    return {
        "over": over,
        "amount": words.amount(gains["gain"]),
        "range": f"{rounded(gains['gain_low'])} to {rounded(gains['gain_high'])}",
        "p_better": chance(gains["p_better"]),
    }


def _for_an_average_arm(findings: Findings) -> tuple[Floats, Floats]:
    """Each case's expected outcome and variance, from its difficulty alone."""
    cases, offset = findings.posterior.cases, findings.posterior.case_mix.offset
    family = cases.family
    expected = family.mean(cases.average_level() + offset)
    return expected, family.variance(expected) * findings.posterior.cells.dispersion


def _panel(words: Wording, arm: int, expected: Floats, variance: Floats) -> plan_charts.Panel:
    findings = words.findings
    posterior, cases, log = findings.posterior, findings.posterior.cases, findings.log
    now = float(words.arms["experience"].iloc[arm])
    first = float(log.experience[log.arm == arm].min())
    experience = np.linspace(0, 1, 40) ** 1.5 * max(1.5 * (now - first), 10) + first
    band = np.quantile(posterior.means(arm, experience, every=5), [0.05, 0.5, 0.95], axis=0)

    own = np.flatnonzero(cases.arm == arm)
    own = own[np.argsort(cases.experience[own], kind="stable")]
    # Dots are observed averages, moved by as much as their cases were easier than the average.
    outcome, usual = cases.outcome[own], expected.mean()
    size = 8 if cases.family in (BERNOULLI, COUNTS) else 3
    starts = np.linspace(0, len(own), np.clip(len(own) // size, 1, 12) + 1).astype(np.int64)
    groups = [slice(a, b) for a, b in pairwise(starts) if b > a]
    dots = np.array(
        [_adjusted(findings, outcome[g].mean(), expected[own[g]].mean(), usual) for g in groups]
    )

    kept = np.unique(np.linspace(0, len(own), 200).round().astype(np.int64))
    surplus = np.append(0, np.cumsum(outcome - expected[own])) * cases.unit * findings.direction
    spread = _cusum_spread(findings, own, expected, variance) * cases.unit
    return plan_charts.Panel(
        name=words.name(arm),
        now=now,
        experience=experience,
        band=band,
        dot_experience=np.array([cases.experience[own[group]].mean() for group in groups]),
        dots=cases.origin + cases.unit * dots,
        outcomes=kept.astype(np.float64),
        cusum=surplus[kept],
        by_chance=1.645 * spread[kept],
    )


def _cusum_spread(findings: Findings, own: Integers, expected: Floats, variance: Floats) -> Floats:
    """The standard deviation of an average arm's CUSUM, after each of the cases `own`.

    Those cases also pull the log's average towards themselves, by their share of its slope.
    """
    slope = findings.log.family.slope(expected)
    share = np.append(0, np.cumsum(slope[own])) / slope.sum()
    inside = np.append(0, np.cumsum(variance[own]))
    outside = (variance.sum() - inside).clip(0)
    return np.asarray(np.sqrt((1 - share) ** 2 * inside + share**2 * outside))


def _adjusted(findings: Findings, observed: float, expected: float, usual: float) -> float:
    family = findings.log.family
    if family is GAUSSIAN:
        return observed - expected + usual
    if family is BERNOULLI:
        yes, no = observed * usual / expected, (1 - observed) * (1 - usual) / (1 - expected)
        return yes / (yes + no)
    return observed * usual / expected


def _reading(words: Wording) -> list[str]:
    log, roles = words.log, words.log.roles
    better = "Lower" if log.lower_is_better else "Higher"
    lines = [
        *log.notes,
        f"‘{roles.arm}’ says who had each case: {counted(len(log.names), 'arm')}.",
        f"‘{words.outcome}’ is the outcome: {_FAMILY_WORDS[log.family.name]}. {better} is better.",
    ]
    if pending := int(words.arms["pending"].sum()):
        lines.append(
            f"Pending, with a blank outcome: {counted(pending, 'case')}. A pending case counts as "
            "experience, never as a failure."
        )
    lines.append(words.experience())
    return lines + [_effect(words, *each) for each in words.findings.posterior.case_mix.effects]


def _effect(words: Wording, column: Covariate, effect: Effect) -> str:
    weights = effect.effects if effect.levels is None else list(effect.levels.values())
    effects = words.findings.direction * np.array(weights)
    blanks = int((np.isnan(column.values) if column.labels is None else column.values < 0).sum())
    text = f"Adjusted for ‘{column.name}’"
    if len(effects) < 2 or np.ptp(effects) < 1e-6:
        text += ", which does not vary."
    elif column.labels is None:
        text += f": outcomes were {'better' if effects[-1] > effects[0] else 'worse'} at its "
        text += "highest values than at its lowest."
    else:
        ranked = [f"‘{column.labels[code]}’" for code in np.argsort(-effects)]
        text += f": from best outcomes to worst, {in_words(ranked, most=8)}."
    return f"{text} Its blanks ({blanks:,}) form a group of their own." if blanks else text
