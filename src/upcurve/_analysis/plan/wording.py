"""A plan's findings in plain words and rounded figures, for the terminal and the report."""

import math

import numpy as np

from upcurve._analysis.plan.proposal import Proposal
from upcurve._model.families import BERNOULLI
from upcurve._tables.cells import counted

_SURE = 0.9
_LIKELY = 0.75
_UNLIKELY = 0.35
_TOSS_UP = 0.6
_STILL_IMPROVING = "still improving"


def chance(probability: float) -> str:
    if probability > 0.99:
        return "over 99%"
    return "under 1%" if probability < 0.01 else f"{probability:.0%}"


def rounded(value: float, digits: int = 2) -> str:
    """To this many significant digits, written out in full."""
    if abs(value) < 1e-12:
        return "0"
    places = digits - 1 - math.floor(math.log10(abs(value)))
    return f"{round(value, places):,.{max(places, 0)}f}".replace("-", "−")


def in_words(names: list[str], most: int = 5) -> str:
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1:,} others"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


class Wording:
    def __init__(self, proposal: Proposal) -> None:
        self.proposal = proposal
        self.findings = proposal.findings
        self.log = proposal.findings.log
        self.arms = arms = proposal.arms
        self.is_rate = self.log.family is BERNOULLI
        self.outcome = str(self.log.roles.outcome)
        if self.log.successes:
            self.outcome += f" = {' or '.join(self.log.successes)}"
        self.learning = self.findings.posterior.learning_probability
        ranked = proposal.outlook.ranking(proposal.limits.caps / proposal.next_cases)
        ineligible = np.flatnonzero(~arms["eligible"])
        self.ranking: list[int] = np.append(proposal.eligible[ranked], ineligible).tolist()
        """The arms in the order shown: the best over the horizon first, the ineligible last."""
        # Show levels just finely enough for the typical interval.
        width = float((arms["current_high"] - arms["current_low"]).median())
        width = max(width * (100 if self.is_rate else 1), 1e-12)
        self._places = max(0, math.ceil(math.log10(5 / width)))

    def name(self, arm: int) -> str:
        """A bare number would read badly in a sentence, so it follows its column's name."""
        name = str(self.log.names[arm])
        return f"{self.log.roles.arm} {name}" if name.isdigit() else name

    def level(self, value: float) -> str:
        if math.isnan(value):
            return "none yet"
        text = f"{value:.{self._places}%}" if self.is_rate else f"{value:z,.{self._places}f}"
        return text.replace("-", "−")

    def level_range(self, arm: int, column: str) -> tuple[str, str]:
        value, low, high = (self.level(self.arms[column + end].iloc[arm]) for end in _ENDS)
        return value, f"{low.removesuffix('%')} to {high}"

    def cases_to_go(self, arm: int) -> tuple[str, str]:
        counts = [self.arms["cases_to_plateau" + end].iloc[arm] for end in _ENDS]
        value, low, high = (f"{n:.0f}" if n < 100 else rounded(n) for n in counts)
        return value, f"{low} to {high}" if counts[2] else ""

    def trend(self, arm: int) -> str:
        learner, rising = self.arms["p_learning"].iloc[arm], self.findings.p_still_improving[arm]
        if rising >= _LIKELY:
            return _STILL_IMPROVING
        if learner <= _UNLIKELY:
            return "no sign of change"
        if learner >= _LIKELY:
            return "levelled off" if rising <= 1 - _LIKELY else "may still improve"
        return "cannot tell"

    def amount(self, gain: float) -> str:
        """A gain over the horizon; a negative one is a loss."""
        up = gain * self.findings.direction >= 0
        size, outcome = rounded(abs(gain)), f"‘{self.outcome}’"
        if self.is_rate:
            return f"{size} {'more' if up else 'fewer'} {outcome} outcomes"
        each = rounded(abs(gain) / self.proposal.outlook.horizon)
        return f"{outcome} {'higher' if up else 'lower'} by {each} a case ({size} in all)"

    def headline(self) -> str:
        if self.learning >= _SURE:
            return "Results improve with practice."
        if self.learning >= _LIKELY:
            return "Results probably improve with practice."
        if self.learning > _UNLIKELY:
            return "This log cannot tell whether results improve with practice."
        return "This log shows no sign that results improve with practice."

    def summary(self) -> list[str]:
        return [self._learning(), self._best(), self._plan()]

    def doubts(self) -> list[str]:
        """What else could explain the learning, if the log shows any."""
        if self.learning < _LIKELY:
            return []
        return ["Calendar trends and drop-out can look like learning."]

    def _learning(self) -> str:
        text = f"The probability that there is any learning is {chance(self.learning)}."
        rising = [self.name(arm) for arm in self.ranking if self.trend(arm) == _STILL_IMPROVING]
        return f"{text} Still improving: {in_words(rising)}." if rising else text

    def _best(self) -> str:
        p_best = self.arms["p_best"].to_numpy()
        first, *others = np.argsort(-p_best, kind="stable").tolist()
        value, interval = self.level_range(first, "plateau")
        plateau = f"about {value} ({interval})"
        if not others:
            return f"The plateau of {self.name(first)}, the only arm, is {plateau}."
        if p_best[first] >= _LIKELY:
            return (
                f"The best in the long run is likely to be {self.name(first)} "
                f"({chance(p_best[first])} chance), with a plateau of {plateau}."
            )
        leaders = [f"{self.name(arm)} ({chance(p_best[arm])})" for arm in [first, *others[:2]]]
        return (
            "The log cannot yet tell who will be best in the long run. "
            f"The best chances are with {in_words(leaders)}."
        )

    def _plan(self) -> str:
        proposal, given = self.proposal, self.arms["next_cases"].to_numpy()
        takers = [arm for arm in self.ranking if given[arm]]
        shares = [f"{given[arm]:,} to {self.name(arm)}" for arm in takers]
        first = np.searchsorted(proposal.eligible, takers[0])
        if proposal.split[first] == proposal.limits.caps[first] < proposal.next_cases:
            shares[0] += " (as many as the cap allows)"
        if len(shares) > 4:
            rest = given[takers[3:]].sum()
            others = f", and the other {rest:,} as in the table"
            shares = [in_words(shares[:3]) + others]
        text = f"Of the next {proposal.next_cases:,} cases, give {in_words(shares)}."
        if proposal.next_cases == 1:
            text = f"Give the next case to {self.name(takers[0])}."
        gain, p_better = proposal.gains.iloc[0][["gain", "p_better"]]
        if gain == 0:
            return f"{text} Expect the same results as with the split so far."
        text += (
            f" Kept up for {counted(proposal.outlook.horizon, 'case')}, expect "
            f"{self.amount(gain)}, compared with the split so far."
        )
        if gain > 0 and p_better < _SURE:
            text += f" That is not sure: the chance that it does better is {chance(p_better)}."
        if gain > 0 and p_better < _TOSS_UP:
            text += " So the log gives little reason to change the split."
        return text

    def price(self) -> str:
        proposal = self.proposal
        if not proposal.limits.least.any() and proposal.limits.floors_met:
            return "This plan has no floors, so it pays no price for fairness."
        if proposal.price_of_fairness == 0:
            return "The floors cost nothing: the best plan meets them anyway."
        return (
            f"The price of the floors is {self.amount(-proposal.price_of_fairness)} over the "
            "horizon, compared with the best plan without them."
        )

    def terms(self) -> list[str]:
        """The horizon and the caps."""
        proposal, cap = self.proposal, self.proposal.cap
        horizon = proposal.outlook.horizon
        source = ", the length of the log" if horizon == len(self.log.arm) else ""
        if cap is None:
            caps = "There is no cap on any arm's share."
        elif isinstance(cap, str):
            recent = "the log" if self.log.recent is None else "the log's last tenth"
            caps = (
                f"No arm gets more than the larger of twice its recent share (of {recent}) and an "
                "even share, unless its floor is higher."
            )
        else:
            caps = f"No arm gets more than {counted(int(proposal.limits.caps.max()), 'case')}."
        return [
            f"The horizon is {counted(horizon, 'case')}{source}, and includes the next "
            f"{proposal.next_cases:,}.",
            caps,
        ]

    def experience(self) -> str:
        roles = self.log.roles
        if roles.experience is not None:
            return f"Experience is the column ‘{roles.experience}’, read as earlier cases."
        order = "the order of the rows" if roles.order is None else f"‘{roles.order}’"
        counting = f"Experience counts each arm's earlier cases, by {order}"
        if roles.prior_experience is None:
            return f"{counting}. No prior experience was given: everyone was taken for a novice."
        given = roles.prior_experience
        source = f"in ‘{given}’" if isinstance(given, str) else "given"
        return f"{counting}, on top of the prior experience {source} (0 where there is none)."


_ENDS = ("", "_low", "_high")
