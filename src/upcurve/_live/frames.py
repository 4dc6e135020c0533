"""A bandit's state as tables."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from upcurve._errors import InputError
from upcurve._live.events import SegmentName
from upcurve._live.kernels import FINAL_COUNT, FINAL_TOTAL
from upcurve._live.ledger import Asked, Ledger
from upcurve._live.roster import Roster
from upcurve._live.segment import Question, Segment
from upcurve._live.view import Row

# Extra draws from which a preview estimates a sampling policy's probabilities.
_PREVIEW_DRAWS = 9_999
_HISTORY_TYPES: dict[str, Any] = {
    "id": "str",
    "at": float,
    "segment": object,
    "arm": object,
    "outcome": float,
    "status": "str",
    "probability": float,
    "least_probability": float,
    "experience": float,
    "case_type": object,
    "person": object,
    "threshold": float,
    "recorded": bool,
}


def by_arm(roster: Roster, columns: Mapping[str, Any]) -> pd.DataFrame:
    return pd.DataFrame(dict(columns), index=pd.Index(roster.names, name="arm"), copy=True)


def probabilities(ledger: Ledger, name: SegmentName, asked: Asked) -> "pd.Series[float]":
    draws = _PREVIEW_DRAWS if ledger.spec.policy._is_sampling() else 0
    with ledger.reading:
        segment, question = _asking(ledger, name, asked)
        chances = segment.chances(question, draws)
        return by_arm(ledger.roster, {"probability": chances})["probability"]


def prediction(ledger: Ledger, name: SegmentName, asked: Asked) -> pd.DataFrame:
    policy = ledger.spec.policy
    with ledger.reading:
        segment, (*_, context, threshold) = _asking(ledger, name, asked)
        columns = policy._predict(segment.run.state, context, threshold)
        if columns is None:
            raise InputError(f"{type(policy).__name__} cannot predict; use HRUCB or LinUCB")
        return by_arm(ledger.roster, columns)


def _asking(ledger: Ledger, name: SegmentName, asked: Asked) -> tuple[Segment, Question]:
    question = ledger.question(asked)
    features = question[3].shape[1]
    segment = ledger.segment(name, features)
    segment.check_width(features)
    return segment, question


def summary(ledger: Ledger, name: SegmentName) -> pd.DataFrame:
    with ledger.reading:
        return _summary(ledger.roster, ledger.segment(name, 0))


def _summary(roster: Roster, segment: Segment) -> pd.DataFrame:
    tally, finals = segment.run.tally, segment.books[:, FINAL_COUNT].astype(np.int64)
    columns = {
        "decisions": tally.pulls,
        "outcomes": finals,
        "pending": tally.pulls - finals,
        "provisional": tally.outcomes - finals,
        "experience": tally.experience,
        "mean": segment.books[:, FINAL_TOTAL] / np.where(finals, finals, np.nan),
        "share": tally.pulls / (tally.pulls.sum() or np.nan),
        "floor": roster.floors * roster.active,
        "retired": ~roster.active,
    }
    return by_arm(roster, columns)


def history(rows: Iterable[Row]) -> pd.DataFrame:
    frame = pd.DataFrame(list(rows), columns=Row._fields, dtype=object).astype(_HISTORY_TYPES)
    return frame.assign(at=pd.to_datetime(frame["at"], unit="s", utc=True).dt.round("us"))
