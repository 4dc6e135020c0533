"""The library's advice names options of the command line. Here it names the forms' fields."""

import re

LABELS = {
    "arm": "Who had the case",
    "outcome": "How it went",
    "lower_is_better": "Better outcomes are",
    "success": "What counts as a yes",
    "order": "When it was",
    "then_by": "Ties are settled by",
    "adjust_for": "What makes a case easy or hard",
    "category": "Numbers that are codes",
    "case_type": "The kind of case",
    "segment": "The customer",
    "experience": "Earlier cases, at each case",
    "prior_experience": "Cases before the log began",
    "matures": "Days until an outcome is complete",
    "family": "The kind of outcome",
    "where": "Keep only the rows where",
    "sheet": "Sheet",
    "encoding": "Encoding",
    "decimal": "Decimal mark",
    "day_first": "Dates are written",
}
_PLAN_LABELS = {"next": "Next cases", "target": "Target"}
# In order: an earlier pattern takes what a later one would match.
_PHRASES = [
    (r" \([^()]*=[^()]* in Python\)", ""),
    (r"(?:add|leave out) --lower-is-better", "say so under ‘{lower_is_better}’"),
    (r"with --day-first or --month-first", "under ‘{day_first}’"),
    (r"with --decimal \. or --decimal ,", "under ‘{decimal}’"),
    (r"--family exponential", "a duration as ‘{family}’"),
    (r"a second --order column", "a column under ‘{then_by}’"),
    (r"use --category", "tick it under ‘{category}’"),
    (r"name all who remain with --eligible or in a --roster", "tick them in the plan's roster"),
    (r"with --(?:exclude|eligible)", "in the plan's roster"),
]
_OPTION = re.compile(r"(?:\b(with) |(?<= ))--([a-z][a-z-]*)")
# Users' own text is quoted, and stays as it is.
_QUOTED = re.compile(r"""((?<!\w)'[^']*'(?!\w)|"[^"]*"|‘[^’]*’)""")


def reworded(message: str) -> str:
    pieces = _QUOTED.split(message)
    pieces[::2] = map(_reworded, pieces[::2])
    return "".join(pieces)


def field_asked(message: str) -> str | None:
    """The field of the columns' form that would settle what this message is about."""
    own = " ".join(_QUOTED.split(message)[::2])
    if "a second --order" in own:
        return "then_by"
    named = (option[2].replace("-", "_") for option in _OPTION.finditer(own))
    return next((name for name in named if name in LABELS), None)


def _reworded(text: str) -> str:
    def field(option: re.Match[str]) -> str:
        label = (LABELS | _PLAN_LABELS).get(option[2].replace("-", "_"))
        return option[0] if label is None else f"{'under ' * bool(option[1])}‘{label}’"

    for pattern, phrase in _PHRASES:
        text = re.sub(pattern, phrase.format_map(LABELS), text)
    return _OPTION.sub(field, text)
