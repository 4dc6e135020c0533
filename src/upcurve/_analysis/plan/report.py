"""A plan's report as one page."""

import numpy as np

from upcurve._analysis.plan import charts, sections
from upcurve._analysis.plan.cusum import FALSE_ALARMS
from upcurve._analysis.plan.proposal import Proposal
from upcurve._analysis.plan.wording import GOT_WORSE, LIKELY, STILL_IMPROVING, Wording
from upcurve._model.families import BERNOULLI, GAUSSIAN
from upcurve._reports.page import render

_TAGS = {STILL_IMPROVING: "good", GOT_WORSE: "bad"}


def report_html(proposal: Proposal) -> str:
    words = Wording(proposal)
    outcomes = proposal.monitoring.outcomes
    return render(
        "plan.html",
        words=words,
        log=words.log,
        proposal=proposal,
        sections=sections,
        charts=charts,
        shares=[_share(words, arm) for arm in words.ranking],
        ranges=_ranges(words),
        tags=_TAGS,
        not_drawn=max(len(words.arms) - charts.MOST_PANELS, 0),
        false_alarms=f"{FALSE_ALARMS:.0%}",
        worsening=_worsening(words),
        watched=outcomes.watched if max(map(len, outcomes.by_arm)) > outcomes.watched else None,
        streaks=words.findings.streak_probability >= LIKELY,
    )


def _share(words: Wording, arm: int) -> dict[str, object]:
    row, proposal = words.arms.iloc[arm], words.proposal
    limits, own = row["status"], "0"
    if row["eligible"]:
        place = int(np.searchsorted(proposal.eligible, arm))
        limits = f"{proposal.limits.least[place]:,} to {proposal.limits.most[place]:,}"
        if proposal.own_split is not None:
            own = f"{proposal.own_split[place] * proposal.next_cases:,.0f}"
    return {
        "name": row.name,
        "tag": "at cap" if words.at_cap(arm) else "",
        "new": row["status"] == "new hire",
        "next_cases": f"{row['next_cases']:,}",
        "bar": f"{row['next_cases'] / proposal.split.max():.0%}",
        "at_recent_share": f"{row['recent_share'] * proposal.next_cases:,.0f}",
        "own": own,
        "limits": limits,
    }


def _ranges(words: Wording) -> dict[str, object]:
    """Each arm's plateau and present level, as percentages of one scale."""
    columns = ["plateau_low", "plateau", "plateau_high", "current"]
    arms = words.arms.iloc[words.ranking[: charts.MOST_PANELS]][columns]
    arms = arms.sort_values("plateau", ascending=words.log.lower_is_better, kind="stable")
    low, high = arms.to_numpy().min(), arms.to_numpy().max()
    places = (100 * (arms - low) / (high - low or 1)).round(1)
    return {"rows": list(places.itertuples()), "ends": [words.level(low), words.level(high)]}


def _worsening(words: Wording) -> str:
    """The change that the risk-adjusted CUSUM looks for."""
    outcomes = words.proposal.monitoring.outcomes
    step = -outcomes.direction * outcomes.noise.step(outcomes.average)
    if outcomes.family is BERNOULLI:
        return f"the odds of ‘{words.outcome}’ {'doubling' if step > 0 else 'halving'}"
    size = words.level(abs(step)) if outcomes.family is GAUSSIAN else f"{abs(np.expm1(step)):.0%}"
    return f"‘{words.outcome}’ {'rising' if step > 0 else 'falling'} by {size}"
