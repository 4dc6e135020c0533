"""Which name a piece of text means. Files, forms and command lines hold nothing but text."""

import re
from collections.abc import Callable, Iterable

from upcurve._model.labels import name_key

_DIGITS = re.compile(r"-?(?:[0-9]+|[1-9][0-9]{0,2}(?:[.,' ][0-9]{3})+)")


def matcher(known: Iterable[str | int]) -> Callable[[str], str | int | None]:
    """For arms and case types: the name that is spelled so, or else the only one like it."""
    exact: dict[str, str | int] = {}
    alike: dict[str, str | int | None] = {}
    for name in known:
        if isinstance(name, str) or str(name) not in exact:
            exact[str(name)] = name
        alike[name_key(name)] = None if name_key(name) in alike else name
    return lambda text: exact[text] if text in exact else alike.get(name_key(text))


def meant(text: str, known: Iterable[str | int]) -> str | int:
    """An unknown name stays as it is, for the bandit to refuse or to add."""
    found = matcher(known)(text)
    return text if found is None else found


def as_number(text: str) -> int | None:
    """For segments and people, whose names are exact: the number that is written just so."""
    is_number = text.removeprefix("-").isdecimal() and len(text) < 19 and str(int(text)) == text
    return int(text) if is_number else None


def loosely(name: str | int) -> str:
    """What is left of a name whatever a person or a spreadsheet has done to it."""
    key = name_key(name)
    return str(int(re.sub(r"[^-0-9]", "", key))) if _DIGITS.fullmatch(key) else key
