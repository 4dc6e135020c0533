"""Values that people type, on a command line or in a form."""

import re

from upcurve._descriptions import brief
from upcurve._errors import InputError

_NUMBER = re.compile(r"[+-]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][+-]?[0-9]+)?")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}")
_WORDS = {"yes": 1, "no": 0}


def number_in(text: str, what: str, field: str | None = None) -> int | float:
    """A number with either decimal mark. One that could be read in two ways is refused."""
    typed = text.strip().replace("−", "-")
    if _MAYBE_THOUSANDS.fullmatch(typed):
        readings = typed.replace(",", ""), typed.replace(",", ".")
        raise InputError(f"{what} could be {' or '.join(readings)}; type one of those", field=field)
    if not _NUMBER.fullmatch(typed):
        raise InputError(
            f"{what} must be a number, such as 12 or 0.5, not {brief(text)}", field=field
        )
    is_whole = typed.lstrip("+-").isdigit() and len(typed) < 19
    return int(typed) if is_whole else float(typed.replace(",", "."))


def outcome_in(text: str, what: str = "the outcome") -> float:
    word = text.strip().lower()
    return _WORDS[word] if word in _WORDS else number_in(text, what, "outcome")


def vector_in(text: str, what: str, field: str | None = None) -> list[int | float]:
    """Numbers with decimal points, between commas or spaces, with or without brackets."""
    return [number_in(it, f"each entry of {what}", field) for it in re.findall(r"[^][,;\s]+", text)]
