"""Which column plays which part, as far as names and values tell."""

import re
from collections.abc import Sequence

from upcurve._limits import MAX_ADJUSTED_CATEGORIES, MAX_FITTED_ARMS
from upcurve._server.app.analysis.records import Column, Columns
from upcurve._tables.redacting import is_reference, words_in


def _any_of(words: str) -> re.Pattern[str]:
    return re.compile(rf"\b({'|'.join(words.split())})s?\b")


_ARM = _any_of(
    "arm who surgeon operator agent team trainee resident doctor physician nurse rep employee "
    "worker staff technician driver student subject player variant centre center by owner assignee"
)
_PLACE = _any_of("site hospital clinic branch unit name option offer")
_DATE = _any_of("date day when timestamp datetime")
_COUNT = _any_of("repetition trial attempt session sequence seq round week month")
_PRIOR = re.compile(r"\b(prior|previous|earlier) (cases|experience|operations|procedures|calls)\b")
_EXPERIENCE = re.compile(r"^experience$")
_CASE_MIX = _any_of(
    "risk severity complexity difficulty age bmi asa parsonnet euroscore priority urgency topic"
)
_GOOD = _any_of(
    "success successful survived survival alive sale sold won win converted resolved passed "
    "correct revenue accuracy rating satisfaction clicked bought"
)
_BAD = _any_of(
    "died death dead mortality complication error mistake defect failed failure readmitted "
    "readmission infection churn complaint cost duration minute second hour ms mins latency"
)
_OUTCOME = _any_of("outcome result score output")
_RESULT = _any_of("outcome result")
_NEGATION = _any_of("no not non free without avoided until to since per fixed found saved")
_IDENTIFIER = _any_of("id code number")


def lower_is_better(name: str) -> bool | None:
    """None where the name does not say, so that the user must."""
    words = words_in(name)
    is_good, is_bad = bool(_GOOD.search(words)), bool(_BAD.search(words))
    return None if is_good == is_bad or _NEGATION.search(words) else is_bad


def guessed(columns: Sequence[Column], rows: int) -> Columns:
    """Only what a name marks as case mix is adjusted for: another column may follow the outcome."""
    free = [column for column in columns if column.kind not in ("empty", "unclear")]

    def take(*choices: Sequence[Column]) -> Column | None:
        found = next((column for choice in choices for column in choice if column in free), None)
        if found is not None:
            free.remove(found)
        return found

    def of(*kinds: str, named: re.Pattern[str] | None = None) -> list[Column]:
        return [
            column
            for column in free
            if column.kind in kinds and (named is None or named.search(words_in(column.name)))
        ]

    def groups(among: list[Column]) -> list[Column]:
        return [it for it in among if 1 < it.distinct <= min(MAX_FITTED_ARMS, rows / 2)]

    def amounts(among: list[Column]) -> list[Column]:
        return [it for it in among if not _IDENTIFIER.search(words_in(it.name))][::-1]

    own = [it for it in free if it.distinct == rows and is_reference(it.name)]
    reference = take(own)
    order = take(
        of("dates", named=_DATE),
        of("dates"),
        of("numbers", named=_DATE),
        of("numbers", named=_COUNT),
    )
    prior = take(of("numbers", named=_PRIOR))
    experience = None if prior else take(of("numbers", named=_EXPERIENCE))
    arm = take(*(groups(of("words", "numbers", named=words)) for words in (_ARM, _PLACE)))
    adjusted = [
        column
        for column in of("numbers", "words", named=_CASE_MIX)
        if column.kind == "numbers" or column.distinct <= MAX_ADJUSTED_CATEGORIES
        if not any(words.search(words_in(column.name)) for words in (_GOOD, _BAD, _RESULT))
    ]
    free = [column for column in free if column not in adjusted]
    outcome = take(
        of("yes or no", "numbers", named=_GOOD),
        [column for column in of("words", named=_RESULT) if column.values],
        of("yes or no", named=_RESULT),
        *(of("yes or no", "numbers", named=words) for words in (_BAD, _OUTCOME)),
        [column for column in of("words", named=_OUTCOME) if column.values],
        amounts(of("yes or no")),
        amounts(of("numbers")),
    )
    arm = arm or take(groups(of("words")), groups([it for it in of("numbers") if it is columns[0]]))
    return Columns(
        arm=_name(arm),
        outcome=_name(outcome),
        lower_is_better=None if outcome is None else outcome.lower_is_better,
        order=[order.name] if order else [],
        adjust_for=[column.name for column in adjusted[:5]],
        prior_experience=_name(prior),
        experience=_name(experience),
        reference=_name(reference),
    )


def _name(column: Column | None) -> str | None:
    return None if column is None else column.name
