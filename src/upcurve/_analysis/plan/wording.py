"""A plan's findings in plain words and rounded figures, for the terminal and the report."""

import math

import numpy as np

from upcurve._analysis.plan.phrases import case_count, chance, in_words, rounded
from upcurve._analysis.plan.proposal import OWN_SPLIT, Proposal
from upcurve._arrays import Booleans
from upcurve._descriptions import counted
from upcurve._model.families import BERNOULLI

SURE = 0.9
LIKELY = 0.75
_UNLIKELY = 0.35
_TOSS_UP = 0.6
_ENDS = ("", "_low", "_high")

STILL_IMPROVING, GOT_WORSE = "still improving", "has got worse"
_MAY_IMPROVE, _LEVELLED, _ALREADY_LEVEL = "may still improve", "levelled off", "already level"


class Wording:
    def __init__(self, proposal: Proposal) -> None:
        self.proposal = proposal
        self.findings = proposal.findings
        self.log = proposal.findings.log
        self.arms = arms = proposal.arms
        self.cautions = [*self.findings.cautions, *proposal.cautions]
        self.is_rate = self.log.family is BERNOULLI
        self.who = "arm" if self.log.roles.arm is None else str(self.log.roles.arm)
        self.outcome = str(self.log.roles.outcome)
        if self.log.successes:
            self.outcome += f" = {' or '.join(self.log.successes)}"
        if self.log.follow_up is not None:
            self.outcome += f" within {self.log.follow_up.window:,.0f} days"
        self.better = "lower" if self.log.lower_is_better else "higher"
        self.learning = self.findings.posterior.learning_probability
        self.alone = len(arms) == 1
        """There is one curve, and nothing to split."""
        self.present: list[int] = proposal.eligible[proposal.ranking].tolist()
        self.ranking: list[int] = self.present + np.flatnonzero(~arms["eligible"]).tolist()
        """The arms in the order shown: the best over the horizon first, the ineligible last."""
        # Show levels just finely enough for the typical interval.
        width = float((arms["current_high"] - arms["current_low"]).median())
        width = max(width * (100 if self.is_rate else 1), 1e-12)
        self._places = max(0, math.ceil(math.log10(5 / width)))

    def name(self, arm: int) -> str:
        """A bare number would read badly in a sentence, so it follows its column's name."""
        name = str(self.proposal.roster.names[arm])
        if self.log.roles.arm is None and arm == 0:
            return "the learner"
        return f"{self.who} {name}" if name.isdigit() else name

    def names(self, arms: list[int], most: int = 5) -> str:
        return in_words(list(map(self.name, arms)), most)

    def level(self, value: float) -> str:
        if math.isnan(value):
            return "none yet"
        text = f"{value:.{self._places}%}" if self.is_rate else f"{value:z,.{self._places}f}"
        return text.replace("-", "−")

    def step(self, value: float) -> str:
        """A difference between levels, in percentage points for a rate."""
        text = f"{value * (100 if self.is_rate else 1):z,.{self._places}f}".replace("-", "−")
        return text if text.startswith("−") or not text.strip("0.,") else f"+{text}"

    def interval(self, value: float, low: float, high: float) -> tuple[str, str]:
        return self.level(value), f"{self.level(low).removesuffix('%')} to {self.level(high)}"

    def level_range(self, arm: int, column: str) -> tuple[str, str]:
        return self.interval(*(self.arms[column + end].iloc[arm] for end in _ENDS))

    def cases_to_go(self, arm: int) -> tuple[str, str]:
        counts = [self.arms["cases_to_plateau" + end].iloc[arm] for end in _ENDS]
        if math.isnan(counts[0]):
            return "", ""
        value, low, high = map(case_count, counts)
        if counts[2] and not counts[0] and self.trend(arm) == _MAY_IMPROVE:
            return f"up to {high}", ""
        return value, f"{low} to {high}" if counts[2] else ""

    def trend(self, arm: int) -> str:
        if arm >= len(self.log.names):
            return "new hire"
        learner, rising = self.arms["p_learning"].iloc[arm], self.findings.p_still_improving[arm]
        if self.arms["p_setback"].iloc[arm] >= LIKELY:
            return GOT_WORSE
        if learner <= _UNLIKELY and not (self.log.groups and self.findings.separable is False):
            return "no sign of learning"
        if self.findings.separable is False:
            return "cannot tell"
        if rising >= LIKELY:
            return STILL_IMPROVING
        if learner < LIKELY:
            return "cannot tell"
        if self._improved_before_the_log(arm):
            return _ALREADY_LEVEL if rising <= 1 - LIKELY else "cannot tell"
        return _LEVELLED if rising <= 1 - LIKELY else _MAY_IMPROVE

    def _improved_before_the_log(self, arm: int) -> bool:
        """Such a veteran's rise is inferred from other arms, not seen."""
        own, forecast = self.log.experience[self.log.arm == arm], self.proposal.forecast
        points = np.array([0, own.min(), own.max()])
        start, first, last = forecast.curve(arm, points, forecast.thinning(200)).mean(axis=0)
        return bool(abs(first - start) > 3 * abs(last - first))

    def amount(self, gain: float) -> str:
        """A gain over the horizon; a negative one is a loss."""
        if gain == 0:
            return "the same results"
        up = gain * self.findings.direction >= 0
        size, outcome = rounded(abs(gain)), f"‘{self.outcome}’"
        if self.is_rate:
            return f"{size} {'more' if up else 'fewer'} {outcome} outcomes"
        each = rounded(abs(gain) / self.proposal.outlook.horizon)
        return f"{outcome} {'higher' if up else 'lower'} by {each} a case ({size} in all)"

    def headline(self) -> str:
        if self.findings.separable is False:
            finding = "This log cannot tell practice from other changes over time"
            has_moved = (self.findings.calendar_probability or 0) >= LIKELY or self.log.groups
            if self.learning <= _UNLIKELY and not has_moved:
                finding = (
                    "This log shows no sign that results improve with practice, though it cannot "
                    "tell practice from other changes over time"
                )
        elif self.learning >= SURE:
            finding = "Results improve with practice"
        elif self.learning >= LIKELY:
            finding = "Results probably improve with practice"
        elif self.learning > _UNLIKELY:
            finding = "This log cannot tell whether results improve with practice"
        else:
            finding = "This log shows no sign that results improve with practice"
        if self.log.groups is not None:
            finding = finding.replace("with practice", f"with each {self.who}'s own practice")
        return f"{finding} ({self.better} ‘{self.outcome}’ counts as better)."

    def summary(self) -> list[str]:
        """A sentence each, and with the headline no more than six."""
        found = [self._trends(), self._best()]
        if self.findings.separable is not False:
            found.insert(0, f"The chance that practice helps anyone is {chance(self.learning)}.")
        if self.log.groups is not None:
            found = [self._groups(), *found[-2:]]
        found += self._competence_alone() if self.alone else [self._split(), self._gain()]
        return list(filter(None, found))[:5]

    def warnings(self) -> list[str]:
        """What every form of the report must show beside the summary."""
        found, backtest = [*self.cautions, *self._alarms()], self.findings.backtest
        if backtest is not None and backtest.worse_than is not None:
            found.append(backtest.verdict)
        return found

    def details(self) -> list[str]:
        """Paragraphs that explain the summary."""
        found = [self._learning(), self._carry_over(), self._competence(), self._changes()]
        return list(filter(None, found + ([] if self.alone else [self._caps(), self._own_split()])))

    def is_alarmed(self) -> Booleans:
        """Whether each arm of the log is past its CUSUM's limit now."""
        table = self.proposal.monitoring.table
        return (table["cusum"] > table["cusum_limit"] * (1 + 1e-9) + 1e-12).to_numpy()

    def _alarms(self) -> list[str]:
        if self.alone:
            return []
        now, ever = self.is_alarmed(), self.proposal.monitoring.table["alarm_at"].notna().to_numpy()
        groups = {"has raised an alarm": now, "raised an alarm earlier, but not now,": ever & ~now}
        return [
            f"A run of results worse than average {when} for {self.names(arms, 12)}."
            for when, member in groups.items()
            if (arms := [arm for arm in self.ranking if arm < len(member) and member[arm]])
        ]

    def _changes(self) -> str:
        if (table := self.proposal.changes) is None:
            return ""
        found = [
            f"{kind.capitalize()}: {in_words(list(map(str, names)))}."
            for kind in ("better", "worse", "new", "gone")
            if len(names := table.index[table["change"] == kind])
        ]
        moved = (table["share"].fillna(0) - table["share_then"].fillna(0)).clip(0).sum()
        more = round(table["new_cases"].sum())
        cases = counted(abs(more), "more case" if more >= 0 else "fewer case")
        return " ".join(
            [
                f"Since the earlier plan the log has {cases}, and "
                f"{moved:.0%} of the next ones go to another arm.",
                *(found or ["No arm's level has clearly changed."]),
            ]
        )

    def _groups(self) -> str:
        ends = self.findings.direction * self.findings.change.loc["group"].to_numpy()
        if ends.min() > 0 and self.findings.separable is not False:
            return f"Results improve as each {self.log.roles.group} gains experience."
        return f"The log does not show whether each {self.log.roles.group} improves as a whole."

    def _carry_over(self) -> str:
        if (found := self.findings.carry_over) is None:
            return ""
        if found.low < 1 - LIKELY and found.high > LIKELY:
            return "The log cannot tell how much practice at one type of case helps with another."
        return (
            f"As practice, a case of another type is worth about {found.share:.0%} of one of the "
            f"same type ({found.low:.0%} to {found.high:.0%})."
        )

    def _learning(self) -> str:
        findings, found = self.findings, []
        if findings.separable is False:
            found.append(
                "Experience grew largely in step with time, so a change may come from practice or "
                "from something else that changed, such as tools or rules."
            )
        elif findings.separable is None:
            if self.learning >= LIKELY:
                found.append("The log has no dates, so a calendar trend would look like learning.")
        elif (moved := findings.calendar_probability or 0) >= LIKELY:
            found.append(
                f"Results {'also ' * (self.learning >= LIKELY)}moved with the calendar, for "
                f"everyone alike ({chance(moved)} chance); that is not counted as practice."
            )
        if findings.streak_probability >= LIKELY:
            found.append("Outcomes come in streaks, which is allowed for.")
        return " ".join(found)

    def _trends(self) -> str:
        trends = {arm: self.trend(arm) for arm in self.present}
        labels = {
            STILL_IMPROVING: "still improving",
            _MAY_IMPROVE: "improved, and may improve further",
            _LEVELLED: "improved, and levelled off",
            GOT_WORSE: "got worse",
            _ALREADY_LEVEL: "already level when the log began",
        }
        found = [
            f"{label}: {self.names(arms)}"
            for trend, label in labels.items()
            if (arms := [arm for arm in self.present if trends[arm] == trend])
        ]
        sure = self.learning >= LIKELY and self.findings.separable is not False
        known = [arm for arm in self.present if arm < len(self.log.names)]
        if sure and known and set(trends.values()).isdisjoint(list(labels)[:3]):
            p_learning = self.arms["p_learning"].to_numpy()
            likeliest = sorted(known, key=lambda arm: -p_learning[arm])[:3]
            each = [f"{self.name(arm)} ({chance(p_learning[arm])})" for arm in likeliest]
            found.insert(0, f"the likeliest to have improved: {in_words(each)}")
        text = "; ".join(found)
        return text and f"{text[0].upper()}{text[1:]}."

    def _best(self) -> str:
        if not (held := sorted(set(self.present) - set(self.proposal.contenders.tolist()))):
            return self._best_of(self.present)
        text = self._best_of(self.proposal.contenders.tolist())
        column = self.findings.guardrail and self.findings.guardrail.rule.column
        return (
            f"Leaving out {self.names(held)}, probably past the limit on ‘{column}’, "
            f"{text[0].lower()}{text[1:]}"
        )

    def _best_of(self, arms: list[int]) -> str:
        p_best = self.arms["p_best_eligible"].to_numpy()
        first, *others = sorted(arms, key=lambda arm: -p_best[arm])
        now, plateau = (
            "{} ({})".format(*self.level_range(first, c)) for c in ("current", "plateau")
        )
        if not others:
            whose = "" if self.alone else f" of {self.name(first)}, the only arm to choose from,"
            return f"The level{whose} is about {now} now, and the plateau about {plateau}."
        if p_best[first] >= LIKELY:
            return (
                f"The best in the long run is likely to be {self.name(first)} "
                f"({chance(p_best[first])} chance), with a plateau of about {plateau}."
            )
        leaders = [
            f"{self.name(arm)} ({'new, ' * (arm >= len(self.log.names))}{chance(p_best[arm])})"
            for arm in [first, *others[:2]]
        ]
        return (
            "The log cannot yet tell who will be best in the long run, but "
            f"the best chances are with {in_words(leaders)}."
        )

    def _competence_alone(self) -> list[str]:
        if (competence := self.proposal.competence) is None:
            return []
        row = competence.table.iloc[0]
        cases, low, high = (case_count(row["cases_to_target" + end]) for end in _ENDS)
        met = chance(row["p_competent"])
        now = f"The chance that the target of {self.target()} is met now is {met}."
        if cases == "never":
            return [
                now,
                f"The chance that practice will ever reach it is {chance(row['p_reached'])}.",
            ]
        return [now, f"Reaching it takes about {cases} cases in all ({low} to {high})."]

    def _competence(self) -> str:
        if (competence := self.proposal.competence) is None:
            return ""
        if self.alone:
            return (
                "The cases to the target are under today's conditions, and allow that some of the "
                "change was the calendar's. Leave out the dates to count all of it as practice."
            ) * (self.findings.separable is False)
        p_now, target = competence.table["p_competent"].to_numpy(), self.target()
        groups = {
            "Likely to meet it now": p_now >= LIKELY,
            "Too close to tell": (p_now < LIKELY) & (p_now > 1 - LIKELY),
            "Likely to fall short of it now": p_now <= 1 - LIKELY,
        }
        found = [
            f"{label}: {self.names(arms)}."
            for label, member in groups.items()
            if (arms := [arm for arm in self.present if member[arm]])
        ]
        return " ".join([f"The target is {target}.", *found])

    def target(self) -> str:
        assert self.proposal.competence is not None
        value = self.proposal.competence.target
        return f"{value * 100:.6g}%" if self.is_rate else f"{value:,.10g}"

    def at_cap(self, arm: int) -> bool:
        proposal = self.proposal
        place = np.searchsorted(proposal.eligible, arm)
        return arm in self.present and bool(
            0 < proposal.split[place] == proposal.limits.caps[place] < proposal.next_cases
        )

    def _split(self) -> str:
        given = self.arms["next_cases"].to_numpy()
        takers = sorted((arm for arm in self.present if given[arm]), key=lambda arm: -given[arm])
        if self.proposal.next_cases == 1:
            return f"Give the next case to {self.name(takers[0])}."
        shares = [f"{given[arm]:,} to {self.name(arm)}" for arm in takers]
        if len(shares) > 4:
            others = f", and the other {given[takers[3:]].sum():,} as in the table"
            shares = [in_words(shares[:3]) + others]
        return f"Of the next {self.proposal.next_cases:,} cases, give {in_words(shares)}."

    def _gain(self) -> str:
        proposal = self.proposal
        gain, p_better = proposal.gains.iloc[0][["gain", "p_better"]]
        if matched := self.findings.matched_columns:
            return (
                f"But arms suit different cases, by {in_words([f'‘{it}’' for it in matched])}, and "
                "so far they have had those that suit them. Handing out cases without regard to "
                "that may do worse, whatever the split."
            )
        if gain > 0 and p_better >= _TOSS_UP and not self._is_slight(gain):
            return (
                f"Kept up for {counted(proposal.outlook.horizon, 'case')}, expect "
                f"{self.amount(gain)}, compared with the split so far"
                f"{' among those in the plan' * (len(self.present) < len(self.arms))}"
                + f", with a chance of {chance(p_better)} that it does better"
                * bool(p_better < SURE)
                + "."
            )
        if proposal.breaks_limits and self.past_guardrail():
            past = in_words(list(map(str, self.past_guardrail())))
            return f"The reason to change is the guardrail, which is probably not met by {past}."
        if proposal.breaks_limits:
            return "The reason to change is that the split so far is outside this plan's limits."
        return "The log gives little reason to change the split so far."

    def past_guardrail(self) -> list[object]:
        if (found := self.findings.guardrail) is None:
            return []
        return [it for it in found.arms.index[found.is_past] if self.arms["eligible"][it]]

    def _caps(self) -> str:
        capped, gain = list(filter(self.at_cap, self.present)), self.proposal.gains["gain"].iloc[0]
        found = [f"The cap allows no more for {self.names(capped)}."] if capped else []
        if gain < 0 and self.proposal.breaks_limits and not self._is_slight(gain):
            found.append(f"Beside the split so far, the limits cost {self.amount(gain)}.")
        return " ".join(found)

    def _is_slight(self, gain: float) -> bool:
        """Among many equal arms, some always look a little better. A whole event always counts."""
        outcomes, each = self.log.outcome, abs(gain) / self.proposal.outlook.horizon
        if self.is_rate:
            # Laplace's rule, so that a log with no failure still has a scale.
            rate = (np.nansum(outcomes) + 1) / (np.isfinite(outcomes).sum() + 2)
            return bool(abs(gain) < 0.5 and each < 0.01 * min(rate, 1 - rate))
        return bool(each < 0.01 * min(abs(np.nanmean(outcomes)), 2 * np.nanstd(outcomes)))

    def _own_split(self) -> str:
        if self.proposal.own_split is None:
            return ""
        gain, p_better = (self.proposal.gains[column][OWN_SPLIT] for column in ("gain", "p_better"))
        text = f"Compared with your own split, expect {self.amount(gain)} from this plan."
        return f"{text} The chance that it does better is {chance(p_better)}." if gain else text

    def price(self) -> str:
        proposal = self.proposal
        has_least = bool(proposal.roster.least[proposal.eligible].any())
        given = " The roster's least cases are taken as given, and what they cost is not counted."
        if not proposal.has_floors:
            if has_least:
                return f"This plan has no floors beyond the roster's.{given}"
            return "This plan has no floors, so it pays no price for fairness."
        if proposal.price_of_fairness == 0:
            return f"The floors are expected to cost nothing.{given * has_least}"
        return (
            f"The price of the floors is {self.amount(-proposal.price_of_fairness)} over the "
            f"horizon, compared with the plan without them.{given * has_least}"
        )

    def terms(self) -> list[str]:
        """The horizon, the caps and the search."""
        proposal, ceilings = self.proposal, self.proposal.ceilings
        horizon = proposal.outlook.horizon
        source = ", the length of the log" if horizon == len(self.log.arm) else ""
        found = [
            f"The horizon is {counted(horizon, 'case')}{source}, and includes the next "
            f"{proposal.next_cases:,}."
        ]
        given = np.flatnonzero(np.isfinite(ceilings.given))
        if len(given) == len(ceilings.given) and np.ptp(ceilings.given) == 0:
            found.append(f"No arm gets more than {counted(proposal.limits.caps.max(), 'case')}.")
        elif len(given):
            each = [f"{ceilings.cases[a]:,} for {self.name(proposal.eligible[a])}" for a in given]
            found.append(f"The cap is {in_words(each, 8)}.")
        elif not ceilings.by_default:
            found.append("There is no cap on any arm's share.")
        if ceilings.by_default:
            recent = "the log" if self.log.recent is None else "the log's last tenth"
            found.append(
                f"No {'other ' * bool(len(given))}arm gets more than the larger of twice its "
                f"recent share (of {recent}) and an even share, unless its floor is higher."
            )
        if proposal.gap > 1e-6 * abs(proposal.gains["gain"]).max():
            found.append(
                "The search for the best split was not exact: an exact one could gain at most "
                f"{rounded(proposal.gap)} more in ‘{self.outcome}’ over the horizon."
            )
        return found

    def experience(self) -> str:
        roles = self.log.roles
        if roles.experience is not None:
            return f"Experience is the column ‘{roles.experience}’, read as earlier cases."
        order = "the order of the rows"
        if roles.order is not None:
            order = " and then ".join(f"‘{column}’" for column in (roles.order, *roles.then_by))
        within = "" if roles.segment is None else f" with the same ‘{roles.segment}’"
        counting = f"Experience counts each arm's earlier cases{within}, by {order}"
        if roles.segment is not None and roles.prior_experience is None:
            return f"{counting}."
        if roles.prior_experience is None:
            return f"{counting}. No prior experience was given: everyone was taken for a novice."
        given = roles.prior_experience
        source = f"in ‘{given}’" if isinstance(given, str) else "given"
        return f"{counting}, on top of the prior experience {source} (0 where there is none)."
