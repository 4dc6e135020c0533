"""Arms, their names, and the experience that they pass to each other."""

import decimal
import enum
import numbers
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any

import numpy as np
import pydantic

from upcurve._arrays import Floats
from upcurve._descriptions import (
    CheckedAs,
    Description,
    NonNegative,
    Number,
    Pairs,
    brief,
    listing,
)
from upcurve._errors import InputError
from upcurve._limits import MAX_ARMS, MAX_NAME_LENGTH, MAX_SHARING_ARMS
from upcurve.curves import Curve

_UNSTORABLE = re.compile(r"[\x00\ud800-\udfff]")


def checked_name(
    value: object, what: str = "a name", field: str | None = None, longest: int = MAX_NAME_LENGTH
) -> str | int:
    """A name is text or a whole number, and `7` is not `"7"`."""
    if type(value) is int and abs(value) < 2**63:
        return value
    if type(value) is not str and isinstance(value, enum.Enum):
        value = value.value
    if isinstance(value, str):
        if not value.strip() or len(value) > longest or _UNSTORABLE.search(value):
            raise InputError(
                f"{what} must be text of 1 to {longest:,} characters, not blank and "
                f"without NUL, not {brief(value)}",
                field=field,
            )
        return str(value)
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        if abs(int(value)) >= 2**63:
            raise InputError(f"{what} is a number beyond 64 bits; give it as text", field=field)
        return int(value)
    raise InputError(f"{what} must be text or a whole number, not {brief(value)}", field=field)


Name = Annotated[str | int, pydantic.PlainValidator(lambda value: checked_name(value))]
# {practised arm: {other arm: the experience that it gains from each of those cases}}
SharedExperience = Annotated[
    Mapping[Any, Mapping[Any, float]],
    CheckedAs(Annotated[Mapping[Name, Annotated[Mapping[Name, NonNegative], Pairs]], Pairs]),
]


def _plain_features(given: Any) -> dict[str, Any]:
    """As JSON holds them, without those that are missing. The bandit checks what they mean."""
    if not hasattr(given, "items") or not all(isinstance(name, str) for name, _ in given.items()):
        raise InputError(f"an arm's features must map names to values, not be {brief(given)}")
    found: dict[str, Any] = {}
    for name, value in given.items():
        value = value.value if isinstance(value, enum.Enum) else value
        value = value.tolist() if hasattr(value, "tolist") else value
        if isinstance(value, list | tuple):
            found[name] = tuple(it.item() if isinstance(it, np.generic) else it for it in value)
        elif isinstance(value, decimal.Decimal):
            found[name] = float(value)
        elif not isinstance(value, str | int | float | None):
            raise InputError(
                f"the arm feature {brief(name)} must be a number, text or a list of numbers, not "
                + brief(value)
            )
        elif value is not None and value == value:
            found[name] = value
    return found


class Arm(Description):
    """An option, and what is known of it beforehand.

    Parameters
    ----------
    name : str or int
        What decisions and reports call it.
    curve : Curve, optional
        Its learning curve, with `None` for each parameter that is to be learned.
    experience : float, default 0
        The cases that it has already had.
    bonus : float, default 0
        Added to its value, in the outcome's units. A positive one always favours it.
    features : mapping, optional
        Its values of the bandit's `arm_features`, by name.

    Examples
    --------
    >>> Arm("veteran", experience=500)
    Arm(name='veteran', experience=500.0)
    """

    name: Name
    curve: Curve | None = None
    experience: NonNegative = 0
    bonus: Number = 0
    features: Annotated[Mapping[str, Any], pydantic.PlainValidator(_plain_features)] | None = None


def checked_arms(given: Any) -> tuple[Arm, ...]:
    """Arms from names, `Arm` objects or their descriptions."""
    if isinstance(given, str | bytes | Mapping) or not isinstance(given, Iterable):
        raise InputError(f"arms must be a list of names or Arm objects, not {brief(given)}")
    items = [item for item, _ in zip(given, range(MAX_ARMS + 1), strict=False)]
    if not items:
        raise InputError("there are no arms; give at least one")
    if len(items) > MAX_ARMS:
        raise InputError(f"there are more than {MAX_ARMS:,} arms, which is the limit")
    arms = tuple(map(as_arm, items))
    positions([arm.name for arm in arms], "arm")
    return arms


def as_arm(given: Any) -> Arm:
    if isinstance(given, Mapping):
        return Arm.from_dict(given)
    return given if isinstance(given, Arm) else Arm(checked_name(given, "an arm's name"))


def positions(names: Sequence[str | int], what: str) -> dict[str | int, int]:
    """Each name's position; refuses duplicates."""
    found: dict[str | int, int] = {}
    for position, name in enumerate(names):
        if found.setdefault(name, position) != position:
            raise InputError(f"duplicate {what} name {brief(name)}; each needs its own")
    return found


def position_of(
    name: Any, known: Mapping[str | int, int], what: str = "arm", field: str | None = None
) -> int:
    name = name.value if isinstance(name, enum.Enum) else name
    # 1.0 and True would otherwise find the arm 1.
    is_name = isinstance(name, str | numbers.Integral) and not isinstance(name, bool)
    position = known.get(name) if is_name else None
    if position is None:
        message = f"unknown {what} {brief(name)}; there are {listing(known) or 'none'}"
        raise InputError(message, field=field)
    return position


def sharing_matrix(shared: SharedExperience | None, names: Sequence[str | int]) -> Floats:
    """Row j is what every arm gains when arm j takes a case (Tang et al., EC.14).

    An arm gains 1 from its own case unless told otherwise. Without sharing the matrix is empty.
    """
    if not shared:
        return np.empty((0, 0))
    if len(names) > MAX_SHARING_ARMS:
        raise InputError(
            f"shared_experience works with at most {MAX_SHARING_ARMS:,} arms, not {len(names):,}"
        )
    known = positions(names, "arm")
    matrix = np.eye(len(names))
    for practised, gains in shared.items():
        row = position_of(practised, known, "arm in shared_experience")
        for other, gain in gains.items():
            matrix[row, position_of(other, known, "arm in shared_experience")] = gain
    return matrix
