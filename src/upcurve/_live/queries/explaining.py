"""Why a case went where it did, and who changed what."""

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from upcurve._descriptions import Description, brief
from upcurve._limits import MAX_EXPLAINED_ARMS
from upcurve._live.arguments import unpack_arms
from upcurve._live.commands.outcomes import UNDONE
from upcurve._live.ledger.base import LAST, Ledger
from upcurve._live.ledger.descriptions import as_given
from upcurve._live.ledger.events import (
    CANCELLED,
    EVERY,
    PENDING,
    CaseAssigned,
    OutcomeChanged,
    Standing,
    as_plain,
    rank_of,
)
from upcurve._live.queries.history import Change
from upcurve._live.queries.summary import by_arm
from upcurve._warnings import warn

_PARTS = "probability", "estimate", "practice", "doubt", "leaving"


def explain(ledger: Ledger, id: str) -> pd.DataFrame:
    """All of it comes from what was stored at the time, so no later model or erasure changes it."""
    case = ledger.entry(id).case
    for earlier in reversed(ledger.events(EVERY, 0, LAST, id) if case.revision else ()):
        if isinstance(earlier, CaseAssigned):
            if not _is_alike(earlier, case):
                break
            case = earlier
    roster = ledger.first_roster.after([it for it in ledger.roster.events if it.seq < case.seq])
    eligible = np.ones(len(roster.arms), bool)
    # Format version 2 keeps a slate's eligible arms with its first case alone.
    count = 0 if case.revision else rank_of(case)
    before = ledger.events(EVERY, case.seq - count - 1, count)
    slate = [it for it in before if isinstance(it, CaseAssigned) and it.slate == case.slate]
    # A case that was moved by hand shows the arms that could have had it at first.
    [first] = [case] if case.chosen else ledger.events(case.segment, 0, 1, id)[:1]
    for offered in filter(None, (getattr(it, "eligible", None) for it in (*slate, first))):
        unpack_arms(offered, eligible)
    eligible[[it.arm for it in slate if it.seq < case.seq]] = False
    eligible &= roster.active
    # 32-bit floats: the number of columns, then a row for each arm, or for the chosen one alone.
    numbers = np.frombuffer(case.explanation or np.float32(2).tobytes(), "<f4").astype(float)
    rows = numbers[1:].reshape(-1, int(numbers[0]))
    parts = np.full((len(eligible), rows.shape[1]), np.nan)
    parts[slice(None) if len(rows) == len(parts) else [case.arm] * len(rows)] = rows
    if not case.chosen:
        parts[:] = np.nan
        eligible[case.arm] |= not case.revision
        warn(f"The bandit did not choose the arm of {brief(id)}, so there are no figures to show.")
    elif len(rows) < len(parts):
        cause = "An earlier release made this decision, and kept"
        if len(rows):
            cause = f"With over {MAX_EXPLAINED_ARMS} arms, a decision keeps"
        warn(f"{cause} only the chosen arm's figures. The others are unknown.")
    if (case.holdout or 0) > 0:
        warn(f"The case {brief(id)} was held out, so the scores did not decide its arm.")
    if case.chosen:
        parts[~eligible | (case.probability == 1), 0] = 0
        parts[case.arm, 0] = np.nan if case.probability is None else case.probability
    found = dict(zip(_PARTS, parts.T, strict=False))
    columns = {"eligible": eligible} | {name: found.pop(name) for name in _PARTS[:2]}
    columns |= {"floor": roster.floors * roster.active, "cap": roster.caps * roster.active}
    if found:
        score = np.where(np.isinf(found["doubt"]), found["doubt"], parts[:, 1:].sum(axis=1))
        columns |= found | {"score": score}
    return by_arm(roster, columns)


def changes(ledger: Ledger, id: str | None) -> list[Change]:
    return list(_of_bandit(ledger) if id is None else _of_case(ledger, id))[::-1]


def _of_bandit(ledger: Ledger) -> Iterator[Change]:
    settings, arms = dict(vars(ledger.first_roster.spec)), dict(enumerate(ledger.first_roster.arms))
    for kind, detail, arm, _, at, actor in ledger.roster.events:
        found: list[tuple[str, Any, Any]] = []
        if kind == "settings_changed":
            found = [(key, settings[key], value) for key, value in detail.items()]
            settings |= detail
        elif kind == "cases_erased":
            found = [("erased", None, None)]
        elif kind == "arm_retired":
            found = [("arm retired", arms[arm or 0].name, None)]
        elif kind == "arm_added":
            found, arms[arm or 0] = [("arm added", None, detail.name)], detail
        elif kind == "arm_changed":
            found, arms[arm or 0] = [("arm changed", arms[arm or 0], detail)], detail
        for what, *values in found:
            plain = (as_given(it) if isinstance(it, Description) else it for it in values)
            yield Change(at, actor, what, *plain, None)  # type: ignore[call-arg]


def _is_alike(first: CaseAssigned, second: CaseAssigned) -> bool:
    """Whether both stand for one decision, as after a corrected feature or an undo."""
    fields = operator.attrgetter("arm", "chosen", "probability", "explanation")
    is_entered_again = first.context != second.context or second.reason == UNDONE
    return is_entered_again and fields(first) == fields(second)


def _of_case(ledger: Ledger, id: str) -> Iterator[Change]:
    roster, last, standing, kept = ledger.roster, None, PENDING, None
    for event in ledger.events(EVERY, 0, LAST, ledger.entry(id).case.id):
        stamp = event.written, event.actor
        if isinstance(event, CaseAssigned):
            arm, kept = roster.names[event.arm], standing
            if last is None:
                yield Change(*stamp, "decided" if event.chosen else "recorded", None, arm, None)
            elif not _is_alike(last, event):
                yield Change(*stamp, "reassigned", roster.names[last.arm], arm, event.reason)
                kept = None
            elif standing == CANCELLED:
                yield Change(*stamp, "restored", None, arm, event.reason)
            old, new = (
                as_plain(roster.spec.features or (), it.context) if it.context else {}
                for it in (last or event, event)
            )
            for name in (name for name in new if old[name] != new[name]):
                yield Change(*stamp, f"feature {name}", old[name], new[name], event.reason)
            last = event
        elif isinstance(event, OutcomeChanged) and event.after.status == "moved":
            standing = event.before
        elif isinstance(event, OutcomeChanged):
            # A corrected case is given the outcome that it had, which is no change.
            for found in () if event.after == kept else _differences(event.before, event.after):
                yield Change(*stamp, *found, None)
            kept = None


def _differences(old: Standing, new: Standing) -> Iterator[tuple[str, Any, Any]]:
    if new[:2] != old[:2]:
        yield "outcome" if new.status == "final" else new.status, old.outcome, new.outcome
    elif new.at != old.at:
        yield "outcome_at", old.at, new.at
    if new.left != old.left:
        yield "left", old.left, new.left
