"""Synthetic logs of cases with a known truth, and fits that several test files share."""

import functools
from pathlib import Path

import numpy as np
import pandas as pd

import upcurve as uc

EXAMPLE = Path(__file__).parents[1] / "examples" / "synthetic_cases.csv"

# Start, plateau and half-life. "late" is the worst now, and the best in the end.
CURVES = {"steady": (70, 70, 1), "quick": (40, 60, 5), "late": (20, 100, 120)}


def true_mean(arm, experience):
    start, plateau, half_life = CURVES[arm]
    return plateau - (plateau - start) * 0.5 ** (np.asarray(experience) / half_life)


def three_arms(rounds=100):
    log = pd.DataFrame({"who": list(CURVES) * rounds, "day": np.arange(3 * rounds) // 3})
    means = list(map(true_mean, log["who"], log["day"]))
    return log.assign(score=np.random.default_rng(1).normal(means, 2).round(1))


@functools.cache
def three_arm_fit():
    return uc.fit(three_arms(), arm="who", outcome="score", order="day")


@functools.cache
def overtaken_fit():
    """The same arms once "late" has passed the others, so that their order is in no doubt."""
    return uc.fit(three_arms(260), arm="who", outcome="score", order="day")


@functools.cache
def example_fit():
    columns = {"arm": "team", "outcome": "success", "order": "date"}
    return uc.fit(EXAMPLE, **columns, adjust_for="risk", prior_experience="prior_cases")
