"""A second outcome, which an arm must keep within a limit."""

import dataclasses
import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from upcurve._analysis.fit.case_log import read_log
from upcurve._analysis.fit.findings import with_interval
from upcurve._analysis.fit.inference import posterior_of
from upcurve._analysis.fit.outcomes import Words
from upcurve._analysis.fit.progress import Progress, reporting
from upcurve._analysis.fit.roles import Roles
from upcurve._errors import InputError
from upcurve._model.families import BERNOULLI
from upcurve._model.sampled.sampler import Effort
from upcurve._tables import Table

_RULE = re.compile(r"\s*(.+?)\s*([<>])=\s*(-?[0-9]*\.?[0-9]+)\s*(%?)\s*")


class Rule(NamedTuple):
    column: str
    is_upper: bool
    limit: float
    text: str

    @classmethod
    def of(cls, text: object) -> "Rule":
        if not isinstance(text, str) or not (found := _RULE.fullmatch(text)):
            raise InputError(
                f"The guardrail is {text!r}; give one column and its limit, such as "
                "'complication<=5%' or 'rating>=4'.",
                field="guardrail",
            )
        limit = float(found[3]) / (100 if found[4] else 1)
        return cls(found[1], found[2] == "<", limit, f"{found[3]}{found[4]}")


class Guardrail(NamedTuple):
    rule: Rule
    arms: pd.DataFrame

    @property
    def is_past(self) -> "pd.Series[bool]":
        return self.arms["p_past"] > 0.5


def fit_guardrail(table: Table, roles: Roles, rule: Rule, progress: Progress) -> Guardrail:
    """The same cases, with the same adjustments."""
    own = dataclasses.replace(roles, outcome=rule.column, follow_up=None, outcome_at=None)
    log = read_log(table, own, Words(), None, rule.is_upper, asks=False)
    if log.family is BERNOULLI and not 0 <= rule.limit <= 1:
        raise InputError(
            f"{rule.column!r} is yes or no, so its limit is a share, such as 5% or 0.05, not "
            f"{rule.text}.",
            field="guardrail",
        )
    with reporting(progress, "Fitting the guardrail") as report:
        given = log, ~np.isnan(log.outcome), log.experience_now(), Effort(), report
        current = posterior_of(*given).current
    is_past = current > rule.limit if rule.is_upper else current < rule.limit
    columns = with_interval("current", current) | {"p_past": is_past.mean(axis=0)}
    return Guardrail(rule, pd.DataFrame(columns, pd.Index(log.names, name="arm")))
