"""Each case's age, the delay of its outcome, and whether delays follow outcomes."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from upcurve._arrays import Booleans, Floats, Integers
from upcurve._compile.records import Records
from upcurve._model.cases import FINAL

# A script that gives no times must repeat exactly, so for this long its clock counts decisions.
SCRIPT_SECONDS = 600.0
# Reports that follow each other more closely than this, with no case between, are one upload.
_UPLOAD_SECONDS = 1.0
# Reports that are compared with each other. Their mean takes an eighth of what they tell.
_NEIGHBOURS = 8
# A gap in which this many reports were due comes by chance one time in twenty.
_MISSED_REPORTS, _USUAL_DELAYS = 3, 32


class Waits(NamedTuple):
    """Of the cases whose news, if any, came at a known time."""

    places: Integers
    ages: Floats
    """−1 for a case that has had no chance of a report."""
    delays: Floats
    """NaN for a case with no report, as one that expired has none."""
    window: float
    """The age by which all news has come."""
    is_real: bool
    """Whether these are in seconds, and not in decisions."""


def waits_of(
    rows: Records, numbers: Integers, now: float, matures: float, kind: Booleans | None = None
) -> Waits:
    """`numbers` count the cases from 0, with the cancelled ones that `rows` leave out.

    With a `kind` of report, all are left out that are later than that kind is known to be complete.
    """
    is_reported = rows["status"] == FINAL
    is_watched = ~(is_reported & np.isnan(rows["outcome_at"]))
    if not is_watched.all():
        # They came with outcomes of unknown delay, and so are no fair sample of cases.
        is_watched &= is_reported | ~rows["recorded"]
    places = np.flatnonzero(is_watched)
    all_times = rows["at"]
    at, reports = all_times[places], places[is_reported[places]]
    after, came = rows["outcome_after"][reports], rows["outcome_at"][reports]
    is_timed = bool(rows["timed"][places].any())
    is_real = is_timed or min(matures, SCRIPT_SECONDS) <= max(now - at.min(initial=now), 0)
    if not is_real:
        at, came, matures = numbers[places] + 1.0, after.astype(float), math.inf
    elif (came > now).any():
        # The caller keeps a clock for cases alone. The news had come by the next case.
        following = np.append(all_times, now)[np.searchsorted(numbers, after)]
        came = np.where(came > now, np.minimum(following, now), came)
    if is_timed:
        own = slice(None) if kind is None else kind[reports]
        until = _complete_until(at, came[own], (came - all_times[reports])[own], now)
        ages = np.where((at > until) & (until < now), -1, np.maximum(until - at, 0))
        came = np.where(came > until, np.nan, came)
    else:
        at, came, ages = _by_uploads(at, came, after, _UPLOAD_SECONDS * is_real)
    delays = np.full(len(places), np.nan)
    delays[is_reported[places]] = came
    delays = np.clip(delays - at, 0, matures)
    return Waits(places, np.minimum(np.fmax(ages, delays), matures), delays, matures, is_real)


def _complete_until(at: Floats, came: Floats, delays: Floats, now: float) -> float:
    """A report may be sent long after the time that it bears, as in a weekly upload.

    So silence counts only until a few more reports would have been due, at the earlier rate.
    """
    if not len(came):
        return now
    last, at = came.max(), np.sort(at)
    usual = np.quantile(delays, np.linspace(0, 1, _USUAL_DELAYS), method="inverted_cdf")
    # Cases would fall due after the last report at these times, were they to be reported at all.
    starts = np.searchsorted(at, last - usual, "right")
    room = math.ceil(_MISSED_REPORTS * max(starts.sum(), 1) / len(came))
    pairs = zip(starts, usual, strict=True)
    due = np.concatenate([at[start : start + room] + delay for start, delay in pairs])
    if len(due) < room or (overdue := np.partition(due, room - 1)[room - 1]) > now:
        return now
    return float(due[due < overdue].max(initial=last))


def _by_uploads(
    at: Floats, came: Floats, after: Integers, gap: float
) -> tuple[Floats, Floats, Floats]:
    """Times that are only stamps say when reports could come, which may be once a week.

    So a case counts from the first upload after it, and is as old as it was at the last.
    """
    if not len(came):
        return at, came, np.full(len(at), -1.0)
    order = np.argsort(came, kind="stable")
    times, is_first = came[order], np.ones(len(came), bool)
    is_first[1:] = (np.diff(times) > gap) | (np.diff(after[order]) != 0)
    starts = times[is_first][np.cumsum(is_first) - 1]
    uploads = np.append(np.where(times - starts < SCRIPT_SECONDS, starts, times), np.inf)
    came, at = np.empty(len(came)), uploads[np.searchsorted(times, at)]
    came[order] = uploads[:-1]
    return at, came, np.maximum(uploads[-2] - at, -1)


class Relation(NamedTuple):
    """How log delay follows something else, among the reports of one arm and about one age."""

    slope: float
    chance: float
    """That there is any relation, by the Bayesian information criterion from even odds."""


def relation_of(values: Floats, log_delays: Floats, arms: Integers, ages: Floats) -> Relation:
    """Reports are in the order of their cases.

    Old cases have had time for long delays, and may differ in outcome for other reasons. Delays
    may also have changed for all arms at once, so each report is first set against its neighbours.
    """
    steps = (4 * np.log2(1 + 1000 * ages / max(ages.max(), 1e-300))).astype(np.int64)
    peers = np.unique(arms * 64 + steps, return_inverse=True)[1]
    x, y, freedom = values, log_delays, float(len(values))
    for groups in np.arange(len(x)) // _NEIGHBOURS, peers:
        sizes = np.bincount(groups)
        x, y = (it - (np.bincount(groups, it) / sizes)[groups] for it in (x, y))
        freedom *= 1 - len(sizes) / len(x)
    squares = (x @ x) * (y @ y)
    if x @ x < 1e-9 or y @ y < 1e-9:
        return Relation(0.0, 0.0 if x @ x >= 1e-9 else 0.5)
    unexplained = max(float(1 - (x @ y) ** 2 / squares), 1e-9)
    log_odds = -(freedom * math.log(unexplained) + math.log(1 + freedom)) / 2
    return Relation(float(x @ y / (x @ x)), float(expit(log_odds)))
