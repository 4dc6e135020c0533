"""Named features: their values as the ledger keeps them, and as the row that a policy sees."""

import functools
import math
import numbers
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from upcurve._arms import checked_name
from upcurve._arrays import Floats
from upcurve._descriptions import brief, listing
from upcurve._engine.stream import key_for
from upcurve._errors import InputError
from upcurve._limits import MAX_MAGNITUDE
from upcurve._live.ledger.events import Values
from upcurve._live.values import PLAIN_NUMBERS, checked_number, is_missing
from upcurve._model.labels import name_key
from upcurve.policies import Policy

FeatureKind = Literal["number", "category"]
# Of an offset in log odds or in a logarithm: no case is a billion times easier than the usual.
_LARGEST_LOG_OFFSET = 20.0


class CheckedValues(tuple[Any, ...]):
    """`Values` that were checked before the transaction, and may stand for a context."""

    __slots__ = ()


class Features:
    def __init__(self, kinds: Mapping[str, FeatureKind], policy: Policy) -> None:
        self.names, self.kinds = tuple(kinds), tuple(kinds.values())
        self._places = {name: place for place, name in enumerate(kinds)}
        self._case_mix = case_mix_of(policy)
        is_linear = getattr(policy, "family", None) == "gaussian"
        self._largest_offset = math.inf if is_linear else _LARGEST_LOG_OFFSET
        if unlisted := [column for column in self._case_mix if column not in kinds]:
            raise InputError(f"the prior adjusts for {listing(unlisted)}; list each in features")
        self.width = len(kinds) + bool(self._case_mix)
        self.missing: Values = (None,) * len(kinds)
        self._latest: tuple[Values | None, Floats] = None, np.empty(0)

    def checked(self, context: Any) -> Values:
        if context is None:
            return self.missing
        if type(context) is CheckedValues:
            return context
        if type(context) is not dict and not isinstance(context, Mapping):
            if getattr(context, "ndim", 0) != 1 or not hasattr(context, "to_dict"):
                raise InputError(
                    f"the context must map the features' names ({listing(self.names)}) to their "
                    f"values, not be {brief(context)}",
                    field="context",
                )
            context = context.to_dict()
        values = list(self.missing)
        for name, value in context.items():
            place = self._places.get(name)
            if place is None:
                raise InputError(
                    f"unknown feature {brief(name)}; the bandit's are {listing(self.names)}",
                    field="context",
                )
            if type(value) in PLAIN_NUMBERS and abs(value) <= MAX_MAGNITUDE:
                values[place] = value
            elif type(value) is str and self.kinds[place] == "category":
                values[place] = _text_label(value, name)
            else:
                values[place] = self._checked(value, name, self.kinds[place])
        return tuple(values)

    def _checked(self, value: Any, name: str, kind: FeatureKind) -> str | int | float | None:
        if isinstance(value, str) and kind == "number" and name in self._case_mix:
            value = _as_in_a_log(value)
        return None if is_missing(value) else _CHECKS[kind](value, name)

    def row(self, values: Values) -> Floats:
        # An outcome often follows its decision at once.
        if (latest := self._latest)[0] is values:
            return latest[1]
        row = [
            math.nan if value is None else value if kind == "number" else _label_number(value)
            for value, kind in zip(values, self.kinds, strict=True)
        ]
        if self._case_mix:
            row.append(self._offset(values))
        self._latest = latest = values, np.array(row, np.float64)
        return latest[1]

    def _offset(self, values: Values) -> float:
        effects = (it._of(values[self._places[name]], name) for name, it in self._case_mix.items())
        return min(max(math.fsum(effects), -self._largest_offset), self._largest_offset)


def case_mix_of(policy: Policy) -> Mapping[str, Any]:
    return getattr(policy, "case_mix", None) or {}


def features_for(policy: Policy) -> dict[str, FeatureKind]:
    """The features that the policy's case mix adjusts for."""
    case_mix = case_mix_of(policy).items()
    return {name: "number" if it.levels is None else "category" for name, it in case_mix}


def _number(value: Any, name: str) -> int | float:
    number = checked_number(value, f"the feature {brief(name)}", "context")
    if isinstance(value, bool | np.bool_):
        return bool(value)
    is_whole = isinstance(value, numbers.Integral) and not isinstance(value, np.timedelta64)
    return int(value) if is_whole else number


def _as_in_a_log(text: str) -> str | float:
    """A fit's column of numbers may have been written as text, or as yes and no."""
    from upcurve._tables.words import YES_OR_NO  # Loads pandas.

    try:
        return float(text)
    except ValueError:
        return YES_OR_NO.get(name_key(text), text)


def _label(value: Any, name: str) -> str | int | float:
    if isinstance(value, bool | np.bool_ | float | np.floating):
        return _number(value, name)
    return checked_name(value, f"the feature {brief(name)}", "context")


@functools.lru_cache(maxsize=4096)
def _text_label(text: str, name: str) -> str | int | float | None:
    return None if is_missing(text) else _label(text, name)


_CHECKS = {"number": _number, "category": _label}


@functools.lru_cache(maxsize=4096, typed=True)
def _label_number(label: object) -> float:
    """A whole number that a float holds exactly. As in a table, "UK" is "uk" and 7 is "7"."""
    return float(key_for("label", name_key(label)) >> 10)
