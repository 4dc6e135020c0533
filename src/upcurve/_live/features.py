"""Named features: their values as the ledger keeps them, and as the row that a policy sees."""

import contextlib
import functools
import itertools
import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from upcurve._arms import checked_name
from upcurve._arrays import Floats
from upcurve._descriptions import brief, listing
from upcurve._errors import InputError
from upcurve._limits import MAX_MAGNITUDE, MAX_VECTOR_ENTRIES, MAX_VECTOR_LENGTH
from upcurve._live.ledger.events import Values
from upcurve._live.values import PLAIN_NUMBERS, checked_number, is_missing
from upcurve._model.labels import name_key
from upcurve.policies._base import Policy, label_number

FeatureKind = Literal["number", "category", "vector"]
# Of an offset in log odds or in a logarithm: no case is a billion times easier than the usual.
_LARGEST_LOG_OFFSET = 20.0
# With random signs, folding a long vector keeps its lengths and angles on average.
_SIGNS = np.random.PCG64(0).random_raw(MAX_VECTOR_LENGTH) % 2 * 2.0 - 1


class CheckedValues(tuple[Any, ...]):
    """`Values` that were checked before the transaction, and may stand for a context."""

    __slots__ = ()


class Features:
    """Of cases, or with no `policy` of arms. A vector with no known length counts as missing."""

    def __init__(
        self, kinds: Mapping[str, FeatureKind], lengths: Mapping[str, int], policy: Policy | None
    ) -> None:
        self.named, self.names, self.kinds = kinds, tuple(kinds), tuple(kinds.values())
        self._places, self.lengths = {name: at for at, name in enumerate(kinds)}, lengths
        self._what, self._field = ("feature", "context") if policy else ("arm feature", "arm")
        self._case_mix = case_mix_of(policy)
        is_linear = getattr(policy, "family", None) == "gaussian"
        self._largest_offset = math.inf if is_linear else _LARGEST_LOG_OFFSET
        if unlisted := [name for name in self._case_mix if kinds.get(name, "vector") == "vector"]:
            raise InputError(f"the prior adjusts for {listing(unlisted)}; list each in features")
        sizes = [min(lengths.get(name, 1), MAX_VECTOR_ENTRIES) for name in kinds]
        ends = list(itertools.accumulate(sizes, initial=0))
        # Each feature's places in a row, and the kind of each place.
        self.entries = list(map(range, ends, ends[1:]))
        of_kinds = list(zip(self.entries, self.kinds, strict=True))
        self.vectors = tuple(places for places, kind in of_kinds if kind == "vector")
        self.entry_kinds: tuple[Literal["number", "category"], ...] = tuple(
            "category" if kind == "category" else "number" for at, kind in of_kinds for _ in at
        )
        places = zip(self.names, self.kinds, ends, strict=False)
        self.categories = {name: at for name, kind, at in places if kind == "category"}
        self._labelled = [at for at, kind in enumerate(self.kinds) if kind == "category"]
        self.width = ends[-1] + bool(self._case_mix)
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
                    f"unknown {self._what} {brief(name)}; the bandit's are {listing(self.names)}",
                    field=self._field,
                )
            kind = self.kinds[place]
            if type(value) in PLAIN_NUMBERS and abs(value) <= MAX_MAGNITUDE and kind != "vector":
                values[place] = value
            elif type(value) is str and kind == "category":
                values[place] = _text_label(value, name)
            else:
                values[place] = self._checked(value, name, kind)
        return tuple(values)

    def _checked(self, value: Any, name: str, kind: FeatureKind) -> Any:
        if isinstance(value, str) and kind == "number" and name in self._case_mix:
            value = _as_in_a_log(value)
        if is_missing(value):
            return None
        if kind == "vector":
            return checked_vector(value, name, self.lengths.get(name))
        return _number(value, name) if kind == "number" else _label(value, name)

    def new_lengths(self, cases: list[Values]) -> dict[str, int]:
        """Of the vectors that these are the first to have. Refuses one of another length."""
        lengths = dict(self.lengths)
        for values in cases:
            for name, value in zip(self.names, values, strict=True):
                if type(value) is bytes and lengths.setdefault(name, len(value) // 8) * 8 != len(
                    value
                ):
                    raise _other_length(name, len(value) // 8, lengths[name])
        return {name: length for name, length in lengths.items() if name not in self.lengths}

    def row(self, values: Values) -> Floats:
        # An outcome often follows its decision at once.
        if (latest := self._latest)[0] is values:
            return latest[1]
        row: list[Any] = list(values)  # NumPy makes NaN of None.
        for place in self._labelled:
            if row[place] is not None:
                row[place] = label_number(row[place])
        if self._case_mix:
            row.append(self._offset(values))
        self._latest = latest = values, self._spread(row) if self.vectors else np.array(row, float)
        return latest[1]

    def rows(self, cases: Sequence[Values]) -> Floats:
        """`row` for each of one or more cases."""
        if self.vectors or self._case_mix:
            return np.array(list(map(self.row, cases)))
        columns: list[Any] = list(zip(*cases, strict=True))
        for place in self._labelled:
            columns[place] = [it if it is None else label_number(it) for it in columns[place]]
        return np.ascontiguousarray(np.array(columns, float).T)

    def _spread(self, cells: list[Any]) -> Floats:
        row = np.full(self.width, cells[-1] if self._case_mix else math.nan)
        for name, places, cell in zip(self.names, self.entries, cells, strict=False):
            if type(cell) is bytes:
                cell = _folded(np.frombuffer(cell)) if name in self.lengths else math.nan
            row[places.start : places.stop] = cell
        return row

    def _offset(self, values: Values) -> float:
        effects = (it._of(values[self._places[name]], name) for name, it in self._case_mix.items())
        return min(max(math.fsum(effects), -self._largest_offset), self._largest_offset)


def case_mix_of(policy: Policy | None) -> Mapping[str, Any]:
    return getattr(policy, "case_mix", None) or {}


def features_for(policy: Policy) -> dict[str, FeatureKind]:
    """The features that the policy's case mix adjusts for."""
    case_mix = case_mix_of(policy).items()
    return {name: "number" if it.levels is None else "category" for name, it in case_mix}


def checked_vector(value: Any, name: str, length: int | None = None) -> bytes:
    vector = np.empty((0, 0))
    if not isinstance(value, str | bytes | Mapping):
        with contextlib.suppress(TypeError, ValueError):
            vector = np.asarray(value)
    if (
        vector.ndim != 1
        or vector.dtype.kind not in "biuf"
        or not 0 < len(vector) <= MAX_VECTOR_LENGTH
    ):
        found = f"is {brief(value)}"
        if vector.ndim and vector.dtype.kind in "biuf":
            found = f"has {len(vector):,}" if vector.ndim == 1 else f"has the shape {vector.shape}"
        raise InputError(
            f"the vector {brief(name)} must be a list of 1 to {MAX_VECTOR_LENGTH:,} numbers, but "
            + found,
            field="context",
        )
    vector = vector.astype(np.float64, copy=False)
    if not np.abs(vector).max() <= MAX_MAGNITUDE:
        place = int(np.argmin(np.abs(vector) <= MAX_MAGNITUDE))
        raise InputError(
            f"the vector {brief(name)} must hold finite numbers within ±{MAX_MAGNITUDE:g}, but "
            f"has {vector[place]} at index {place}",
            field="context",
        )
    if length not in (None, len(vector)):
        raise _other_length(name, len(vector), length or 0)
    return vector.tobytes()


def _other_length(name: str, length: int, earlier: int) -> InputError:
    message = f"the vector {brief(name)} has {length:,} numbers, but earlier ones had {earlier:,}"
    return InputError(message, field="context")


def _folded(vector: Floats) -> Floats:
    if len(vector) <= MAX_VECTOR_ENTRIES:
        return vector
    places = np.arange(len(vector)) % MAX_VECTOR_ENTRIES
    return np.asarray(np.bincount(places, vector * _SIGNS[: len(vector)]), float)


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
