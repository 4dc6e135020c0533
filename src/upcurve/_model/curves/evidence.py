"""An arm's outcomes as sums in bins of experience, turned so that higher is better."""

from typing import NamedTuple

import numpy as np

from upcurve._arrays import Floats, Integers
from upcurve._compile.decorators import kernel
from upcurve._compile.records import Record, Records
from upcurve._model.bins import FIXED_BINS, fixed_bin, fixed_bins

bin_of = kernel(inner=True)(fixed_bin)


class Bin(Record):
    experience: float
    cases: float
    mean: float
    scatter: float
    provisional_cases: float
    """Provisional 0s and 1s, which are right or wrong. Other provisional values count as final."""
    provisional_mean: float


class Points(NamedTuple):
    """Groups of cases, of which each may be a fraction of one."""

    curves: Integers
    """The case type times the number of arms, plus the arm."""
    experience: Floats
    cases: Floats
    means: Floats
    scatter: Floats
    is_provisional: Floats


def binned(points: Points, case_types: int, arms: int) -> Records:
    bins, places = Bin.zeros(case_types * arms * FIXED_BINS), fixed_bins(points.experience)
    places += points.curves * FIXED_BINS

    def total(values: Floats) -> Floats:
        return np.bincount(places, values, len(bins)).astype(float, copy=False)

    early, finals = points.cases * points.is_provisional, points.cases * (1 - points.is_provisional)
    for prefix, cases in ("", finals), ("provisional_", early):
        if cases.any():
            bins[f"{prefix}cases"] = count = total(cases)
            bins[f"{prefix}mean"] = total(cases * points.means) / count.clip(1e-300)
    bins["scatter"] = total(points.scatter + finals * (points.means - bins["mean"][places]) ** 2)
    count = bins["cases"] + bins["provisional_cases"]
    bins["experience"] = total(points.cases * points.experience) / count.clip(1e-300)
    return bins.reshape(case_types, arms, FIXED_BINS)


@kernel(inner=True)
def add_to_bin(bins: Records, experience: float, cases: float, mean: float, early: bool) -> None:
    line: Bin = bins[bin_of(experience)]
    share = cases / (line.cases + line.provisional_cases + cases)
    line.experience += share * (experience - line.experience)
    if early:
        line.provisional_cases += cases
        line.provisional_mean += cases / line.provisional_cases * (mean - line.provisional_mean)
    else:
        line.cases, gap = line.cases + cases, mean - line.mean
        line.mean += cases / line.cases * gap
        line.scatter += cases * gap * (mean - line.mean)


@kernel(inner=True)
def cases_in(digest: Records, provisional_worth: float) -> float:
    cases = 0.0
    for place in range(len(digest)):
        cases += digest[place].cases + provisional_worth * digest[place].provisional_cases
    return cases
