"""The size of each adjusted column's effect, in the terms that a paper would report."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from upcurve._analysis.fit.case_log import CaseLog
from upcurve._analysis.fit.timeline import DAY
from upcurve._arrays import Floats
from upcurve._model.case_mix import Effect
from upcurve._model.families import BERNOULLI, GAUSSIAN
from upcurve._model.sampled.case_mix import FittedColumn
from upcurve._model.sampled.curves import Curves
from upcurve._model.sampled.posterior import Posterior
from upcurve._model.sampled.regression import broken_line

_COLUMNS = ["column", "value", "against", "measure", "effect", "effect_low", "effect_high"]
_ENDS = np.array([0, ndtri(0.05), ndtri(0.95)])


def effect_table(posterior: Posterior) -> pd.DataFrame:
    rows = []
    for number, part in enumerate(posterior.parts):
        cases = part.cases
        measure = {BERNOULLI: "odds ratio", GAUSSIAN: "difference"}.get(cases.family, "ratio")
        measure = "ratio" if number else measure
        for fitted in part.case_mix.columns:
            for value, against, contrast in _contrasts(fitted):
                sd = np.sqrt(max(float(contrast @ fitted.covariance @ contrast), 0))
                ends = contrast @ fitted.weights + sd * _ENDS
                ends *= cases.unit if cases.family is GAUSSIAN else 1
                ends = ends if measure == "difference" else np.exp(ends)
                rows.append([fitted.column.name, value, against, measure, *ends])
    return pd.DataFrame(rows, columns=_COLUMNS)


def _contrasts(fitted: FittedColumn) -> list[tuple[object, object, Floats]]:
    """Each category against the commonest; a number's upper quartile against its lower."""
    column = fitted.column
    if column.labels is not None:
        labels, usual = [*column.labels, "(blank)"], int(fitted.shares.argmax())
        places = np.arange(len(labels))
        return [
            (labels[code], labels[usual], (places == code) * 1.0 - (places == usual))
            for code in np.flatnonzero(fitted.shares)
            if code != usual
        ]
    known = column.values[~np.isnan(column.values)]
    if not known.size or np.ptp(known) == 0:
        return []
    low, high = np.quantile(known, [0.25, 0.75], method="nearest").tolist()
    if low == high:
        low, high = float(known.min()), float(known.max())
    at = broken_line(np.array([low, high, np.nan]), fitted.points).toarray()
    blank = [("(blank)", low, at[2] - at[0])] if fitted.shares[-1] else []
    return [(high, low, at[1] - at[0]), *blank]


def column_effects(log: CaseLog, part: Curves) -> dict[str, Effect]:
    """On the part's link scale. That of an adjusted date is the calendar, from today."""
    effects = {fitted.column.name: fitted.effect for fitted in part.case_mix.columns}
    for column in log.adjust_for:
        if column.name not in effects:
            knots, steps = part.case_mix.calendar
            time = np.unique([*knots, *steps, *(steps - 1e-3), part.cases.today])
            moved = part.mean_calendar(time) - part.today.mean()
            effects[column.name] = Effect(
                (time * (DAY if log.dated else 1)).tolist(), moved.tolist()
            )
    return {column.name: effects[column.name] for column in log.adjust_for}
