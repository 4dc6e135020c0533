"""A fitted curve read at the experience, and for the cases, that the user names."""

import reprlib
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from upcurve._analysis.fit.case_log import CaseLog
from upcurve._analysis.fit.effects import column_effects
from upcurve._analysis.fit.findings import Findings
from upcurve._arrays import Floats, Integers
from upcurve._errors import InputError
from upcurve._limits import MAX_HORIZON
from upcurve._model.case_mix import Effect
from upcurve._model.sampled.case_mix import Covariate
from upcurve._model.sampled.curves import Curves
from upcurve._tables.cells import listed, name_key
from upcurve._tables.words import YES_OR_NO

_AT_ONCE = 500


def predict(findings: Findings, arm: object, experience: object, context: object) -> pd.DataFrame:
    posterior, position = findings.posterior, findings.log.position(arm, "the arm")
    points = _numbers(experience, "experience")
    if not ((points >= 0) & (points <= MAX_HORIZON)).all():
        raise InputError(
            f"experience is {reprlib.repr(experience)}; give numbers of earlier cases, "
            f"from 0 to {MAX_HORIZON:,}."
        )
    offsets: list[Floats] = []
    for part in posterior.parts:
        effects = column_effects(findings.log, part)
        offsets.append(_offsets(findings.log, effects, context, len(points), warn=not offsets))
    columns = [] if context is None else findings.log.case_mix
    values = [np.resize(_as_fitted(it, context[it.name]), len(points)) for it in columns]  # type: ignore[index]
    kinds = (
        np.full(len(points), -1)
        if not values or posterior.case_type is None
        else values[posterior.case_type]
    )
    found = np.empty((len(points), 3))
    for start in range(0, len(points), _AT_ONCE):
        some = slice(start, start + _AT_ONCE)
        draws = posterior.outcome(
            _links(part, position, points[some], kinds[some], [it[some] for it in values])
            + offset[some]
            for part, offset in zip(posterior.parts, offsets, strict=True)
        )
        found[some] = np.c_[draws.mean(axis=0), np.quantile(draws, [0.05, 0.95], axis=0).T]
    return pd.DataFrame(found, pd.Index(points, name="experience"), ["mean", "low", "high"])


def _as_fitted(column: Covariate, given: Any) -> Any:
    """Numbers, or positions among the log's labels with −1 for a new one."""
    values = np.asarray(given, dtype=object).ravel()
    if column.labels is not None:
        codes = {name_key(label): code for code, label in enumerate(column.labels)}
        return np.array([codes.get(name_key(value), -1) for value in values], np.int64)
    if column.is_yes_or_no:
        given = [YES_OR_NO.get(name_key(word), word) for word in values]
    return _numbers(given, f"context[{column.name!r}]")


def _links(
    part: Curves, arm: int, experience: Floats, kinds: Integers, values: list[Any]
) -> Floats:
    links = part.links(arm, experience) + (part.suited(arm, values) if values else 0)
    for kind in np.unique(kinds[kinds >= 0]):
        links[:, kinds == kind] += part.skill(arm, kind, experience[kinds == kind])
    return links


def _offsets(
    log: CaseLog, effects: dict[str, Effect], context: object, count: int, warn: bool
) -> Floats:
    if context is None:
        return np.zeros(count)
    columns = list(effects)
    if not isinstance(context, Mapping) or set(context) != set(columns):
        raise InputError(
            f"context is {reprlib.repr(context)}; it must be a mapping with all the columns "
            f"that the fit adjusts for: {listed(columns) or 'none'}, and no others."
        )
    offset = np.zeros(count)
    for column, effect in zip(log.adjust_for, effects.values(), strict=True):
        what, given = f"context[{column.name!r}]", context[column.name]
        values = np.asarray(given, dtype=object).ravel()
        if len(values) not in (1, count):
            raise InputError(f"{what} has {len(values):,} values; give 1, or {count:,}.")
        if effect.levels is not None:
            new = dict.fromkeys(str(value) for value in values if effect._is_new(value))
            if new and warn:
                warnings.warn(
                    f"{what} holds {listed(new, 20)}, but the log has only "
                    f"{listed(effect.levels, 20)}. A new category counts as an average case.",
                    stacklevel=4,
                )
            offset += [effect._of(value, column.name) for value in values]
        else:
            offset += effect._at(_as_fitted(column, given))
    return offset


def _numbers(given: object, what: str) -> Floats:
    try:
        return np.asarray(given, dtype=np.float64).ravel()
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{what} is {reprlib.repr(given)}; give numbers.") from error
