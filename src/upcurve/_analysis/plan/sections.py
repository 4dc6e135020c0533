"""The tables and sentences that the terminal and the report both show."""

import math
from dataclasses import dataclass, field

import numpy as np

from upcurve._analysis.plan.phrases import case_count, chance, rounded
from upcurve._analysis.plan.wording import Wording
from upcurve._descriptions import counted

Cell = str | tuple[str, str]
"""Text, or a figure and its range."""

_ENDS = ("", "_low", "_high")
_FAMILY_WORDS = {
    "bernoulli": "yes or no, shown as the share of yes (1)",
    "gaussian": "a measurement with an even spread",
    "exponential": "a duration or amount, skewed to the right, shown as its mean",
    "poisson": "a count, shown as its mean",
}


@dataclass(frozen=True)
class Listing:
    """A table whose first column names the rows."""

    headers: list[str]
    rows: list[list[Cell]]
    text: list[str] = field(default_factory=list)
    """The headers of the columns that hold words and not figures."""

    def in_parts(self, columns: int) -> list["Listing"]:
        """Tables of at most this many columns beside the names, so that none is cut off."""
        return [
            Listing(
                [self.headers[0], *self.headers[start : start + columns]],
                [[row[0], *row[start : start + columns]] for row in self.rows],
            )
            for start in range(1, len(self.headers), columns)
        ]


def levels(words: Wording) -> Listing:
    headers = ["Cases", "Observed", "Level now", "Plateau", "Cases to get near it", "Trend"]
    rows: list[list[Cell]] = [
        [
            str(row.name),
            f"{row['cases']:,}",
            words.level(row["observed"]),
            words.level_range(arm, "current"),
            words.level_range(arm, "plateau"),
            words.cases_to_go(arm),
            words.trend(arm),
            chance(row["p_best_eligible"]) if row["eligible"] else row["status"],
        ]
        for arm in words.ranking
        for row in [words.arms.iloc[arm]]
    ]
    kept = slice(-1 if words.alone else None)
    headers = [words.who, *headers, "Chance of best plateau"]
    return Listing(headers[kept], [row[kept] for row in rows], ["Trend"])


def gains(words: Wording) -> Listing:
    headers = ["Compared with", "Expected over the horizon", "Range of the gain"]
    rows: list[list[Cell]] = [
        [
            {"split so far": "the split so far", "even split": "an even split"}.get(
                str(over), str(over)
            ),
            words.amount(row["gain"]),
            f"{rounded(row['gain_low'])} to {rounded(row['gain_high'])}",
            chance(row["p_better"]) if row["gain"] else "–",
        ]
        for over, row in words.proposal.gains.to_dict("index").items()
    ]
    return Listing([*headers, "Chance that the plan is better"], rows, headers[1:2])


def case_types(words: Wording) -> Listing | None:
    """The next cases by type."""
    proposal = words.proposal
    if not proposal.case_types or words.alone:
        return None
    rows: list[list[Cell]] = [
        [str(words.arms.index[proposal.eligible[arm]]), *(f"{n:,}" for n in proposal.by_type[arm])]
        for arm in proposal.ranking
    ]
    return Listing([words.who, *map(str, proposal.case_types)], rows)


def skills(words: Wording) -> Listing | None:
    table, kinds = words.findings.skills, words.proposal.case_types
    if table is None or not kinds:
        return None
    found = table[["current" + end for end in _ENDS]].to_dict("index")
    rows: list[list[Cell]] = [
        [str(name), *(words.interval(*found[name, kind].values()) for kind in kinds)]
        for arm in words.ranking
        if arm < len(words.log.names)
        for name in [words.log.names[arm]]
    ]
    return Listing([words.who, *map(str, kinds)], rows)


def competence(words: Wording) -> Listing | None:
    if words.proposal.competence is None:
        return None
    table, rows = words.proposal.competence.table, list[list[Cell]]()
    for arm in words.ranking:
        row = table.iloc[arm]
        counts = [
            (value, f"{low} to {high}" if low != high else "")
            for column in ("cases_to_target", "cases_to_go")
            for value, low, high in [(case_count(row[column + end]) for end in _ENDS)]
        ]
        signal = "not shown" if math.isnan(row["signal_at"]) else f"at case {row['signal_at']:,.0f}"
        rows.append(
            [str(row.name), chance(row["p_competent"]), chance(row["p_reached"]), *counts, signal]
        )
    headers = ["Chance met now", "Chance ever met", "Cases in all", "Cases to go"]
    return Listing([words.who, *headers, "Competence by LC-CUSUM"], rows)


def change(words: Wording) -> Listing:
    rows: list[list[Cell]] = []
    for part, row in words.findings.change.iterrows():
        value, low, high = (row["change" + end] for end in _ENDS)
        verdict = "no clear change"
        if (low > 0 or high < 0) and words.step(value).strip("0.,"):
            verdict = "better" if value * words.findings.direction > 0 else "worse"
        if words.findings.separable is False and part in ("practice", "group", "calendar"):
            verdict = "cannot be told apart"
        # A change that is unlikely but large has its mean outside its interval.
        low, high = min(low, value), max(high, value)
        part = f"practice of the {words.log.roles.group}" if part == "group" else part
        rows.append(
            [str(part), (words.step(value), f"{words.step(low)} to {words.step(high)}"), verdict]
        )
    unit = "percentage points" if words.is_rate else f"‘{words.outcome}’"
    return Listing(["Cause", f"Change in {unit}", "Verdict"], rows, ["Verdict"])


def effects(words: Wording) -> Listing | None:
    table, rows = words.findings.effects, list[list[Cell]]()
    for _, row in table.iterrows():
        value, low, high = (rounded(row["effect" + end], 3) for end in _ENDS)
        contrast = " against ".join(filter(None, map(_value, row[["value", "against"]])))
        rows.append([str(row["column"]), contrast, row["measure"], (value, f"{low} to {high}")])
    headers = ["Column", "Cases compared", "Measure", "Effect"]
    return Listing(headers, rows, headers[1:3]) if rows else None


def survival(words: Wording) -> Listing | None:
    if (table := words.findings.survival) is None or words.log.follow_up is None:
        return None
    rows: list[list[Cell]] = [
        [str(name), f"{events:,}", f"{expected:,.1f}", "–" if math.isnan(share) else f"{share:.1%}"]
        for name, events, expected, share in table.itertuples()
    ]
    within = f"Within {words.log.follow_up.window:g} days (Kaplan–Meier)"
    return Listing([words.who, "Events in all", "Expected", within], rows)


def groups(words: Wording) -> Listing | None:
    if (table := words.findings.groups) is None:
        return None
    rows: list[list[Cell]] = [
        [str(name), f"{cases:,}", *(words.interval(*levels[at : at + 3]) for at in (0, 3, 6))]
        for name, cases, *levels in table.itertuples()
    ]
    return Listing([str(words.log.roles.group), "Cases", "At first", "Now", "Plateau"], rows)


def guardrail(words: Wording) -> Listing | None:
    if (found := words.findings.guardrail) is None:
        return None

    def level(value: float) -> str:
        return f"{value:.1%}" if "%" in found.rule.text else rounded(value, 3)

    rows: list[list[Cell]] = [
        [str(name), (level(now), f"{level(low)} to {level(high)}"), chance(p_past)]
        for name, now, low, high, p_past in found.arms.itertuples()
    ]
    headers = [f"‘{found.rule.column}’ now", f"Chance that it is past {found.rule.text}"]
    return Listing([words.who, *headers], rows)


def _value(value: object) -> str:
    return f"{value:,.6g}" if isinstance(value, float) else str(value)


def backtest(words: Wording) -> Listing | None:
    if (found := words.findings.backtest) is None:
        return None
    rows: list[list[Cell]] = [[str(by), rounded(error, 4)] for by, error in found.errors.items()]
    return Listing(["Forecast by", "Typical error (root mean square)"], rows)


def checks(words: Wording) -> list[str]:
    """What the backtest and the sampler say about the fit."""
    found, sampler = words.findings.backtest, words.findings.diagnostics
    state = "settled" if sampler.converged else "did not settle, so its figures are rough"
    return [
        "The log is too short for a backtest." if found is None else found.verdict,
        f"The sampler {state}: R-hat {sampler.r_hat:.3f}, and an effective size of "
        f"{sampler.effective_size:,.0f} from {sampler.draws:,} draws.",
    ]


def signals(words: Wording) -> list[str]:
    """Whose CUSUM has passed its limit."""
    table = words.proposal.monitoring.table
    arms = [arm for arm in words.ranking if arm < len(table)]
    over = words.is_alarmed()
    groups = {
        "Past the CUSUM's limit now": over,
        "Past the limit earlier, but not now": table["alarm_at"].notna().to_numpy() & ~over,
    }
    return [
        f"{label}: {words.names(found, 12)}."
        for label, member in groups.items()
        if (found := [arm for arm in arms if member[arm]])
    ] or ["No CUSUM has passed its limit."]


def outliers(words: Wording) -> list[str]:
    side = words.proposal.monitoring.table["funnel"].to_numpy()
    return [
        f"Outside the outer limits and {which} than average: {words.names(found, 12)}."
        for which in ("better", "worse")
        if (found := np.flatnonzero(side == which).tolist())
    ] or ["No arm is outside the outer limits."]


def reading(words: Wording) -> list[str]:
    """How the file was read."""
    log, roles = words.log, words.log.roles
    lines = [
        *log.notes,
        "No column says who had each case, so all are taken for one learner's."
        if roles.arm is None
        else f"‘{roles.arm}’ says who had each case: {counted(len(log.names), 'arm')}.",
        f"‘{words.outcome}’ is the outcome: {_FAMILY_WORDS[log.family.name]}. "
        f"{words.better.capitalize()} is better.",
    ]
    if pending := int(words.arms["pending"].sum()):
        lines.append(
            f"Pending, with no final outcome yet: {counted(pending, 'case')}. A pending case "
            "counts as experience, never as a failure."
        )
    return [*lines, words.experience(), *words.proposal.roster.notes]
