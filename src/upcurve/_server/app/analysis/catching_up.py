"""Giving a live bandit the cases of a newer file."""

import math
import re
from collections.abc import Iterator
from typing import Any

import pandas as pd

from upcurve._arms import Arm
from upcurve._descriptions import brief
from upcurve._live.commands.outcomes import LISTED_AGAIN
from upcurve._live.ledger.events import CANCELLED, Entry
from upcurve._live.names import matcher
from upcurve._service import settings
from upcurve._service.bandit import ManagedBandit
from upcurve._tables.cells import name_key
from upcurve._warnings import collected


class CatchUp:
    """`cases` is the log as `cases_table` gives it, with `record_table`'s keywords in `attrs`."""

    def __init__(self, bandit: ManagedBandit, cases: pd.DataFrame) -> None:
        self.bandit, keywords = bandit, cases.attrs["keywords"]
        context = [it for it in keywords["context"] if it in (bandit.spec.features or {})]
        self._keywords = keywords | {"context": context}
        ids, arms, outcomes = (
            cases[self._keywords[it]].tolist() for it in ("id", "arm", "outcome")
        )
        known = {entry.case.id: entry for entry in bandit.cases.with_ids(ids)}
        names, match = bandit.arm_names, matcher(bandit.arm_names)
        meant = {arm: match(arm) for arm in dict.fromkeys(arms)}
        summary = bandit.summary(all_segments=True)
        # As after an undo.
        unused = summary.index[summary["retired"] & (summary["decisions"] == 0)]
        self.new_arms = [arm for arm, name in meant.items() if name is None]
        self.new_arms += [name for name in dict.fromkeys(meant.values()) if name in unused]
        self.new = self.outcomes = 0
        self.differences: list[str] = []
        self._undone: list[tuple[str, Any]] = []
        taken = []
        for id, arm, outcome in zip(ids, arms, outcomes, strict=True):
            entry, difference = known.get(id), ""
            if entry is None:
                self.new += 1
            elif entry.standing == CANCELLED and not entry.case.chosen:
                self.new += 1
                self._undone.append((id, arm))
            elif not (difference := _difference(entry, names, meant[arm], outcome)):
                self.outcomes += not math.isnan(outcome) and outcome != entry.standing.outcome
            else:
                self.differences.append(f"{id}: {difference}")
            taken.append(not difference)
        self._cases = cases[taken]
        held = sum(it.standing != CANCELLED for it in known.values())
        self.unlisted = int(summary["decisions"].sum()) - held
        """The bandit's cases that the file does not name."""
        # Rows tell cases apart only while the file is the earlier one with more rows at its end.
        by_row, first = cases.attrs["by_row"], bandit.cases.names("id", "row-", 1)
        was_by_row = any(re.fullmatch(r"row-[-0-9]+", str(it)) for it in first)
        self.is_unsafe = bool(by_row and (self.differences or self.unlisted)) or was_by_row > by_row
        self.other_facts = list(self._other_facts(known))
        self.counts = self.new, self.outcomes, len(self.other_facts), self.is_unsafe

    def _other_facts(self, known: dict[str, Entry]) -> Iterator[tuple[str, dict[str, Any]]]:
        """The file's values, for the cases whose features the bandit has otherwise."""
        kinds, id = self.bandit.spec.features or {}, self._keywords["id"]
        names = self._keywords["context"]
        for row in self._cases[[id, *names]].to_dict("records") if names else ():
            if (entry := known.get(row[id])) is not None and entry.standing != CANCELLED:
                held = dict(zip(kinds, entry.case.context or (), strict=False))
                new = {it: row[it] for it in names if not _is_same(row[it], held.get(it))}
                if new:
                    yield row[id], new

    def apply(self) -> None:
        if self.is_unsafe:
            return
        for arm in self.new_arms:
            settings.add_arm(self.bandit, Arm(arm))
        match = matcher(self.bandit.arm_names)

        def record() -> None:
            for id, arm in self._undone:
                self.bandit.reassign(id, match(arm), reason=LISTED_AGAIN)
            for id, values in self.other_facts:
                self.bandit.correct_features(id, values, "as in the newer file")
            with collected():
                self.bandit.record_table(self._cases, **self._keywords)

        self.bandit.batch(record)


def _is_same(in_file: Any, held: Any) -> bool:
    """A blank in the file corrects nothing."""
    if pd.isna(in_file) or held is None:
        return bool(pd.isna(in_file))
    return bool(in_file == held) or name_key(in_file) == name_key(held)


def _difference(entry: Entry, names: list[str | int], arm: object, outcome: float) -> str:
    """How the bandit contradicts the file."""
    case, standing = entry.case, entry.standing
    if standing == CANCELLED:
        return "it was cancelled"
    if names[case.arm] != arm:
        return f"the bandit has it with {brief(names[case.arm])}"
    if standing.status == "final" and not math.isnan(outcome) and outcome != standing.outcome:
        return f"the bandit has the outcome {standing.outcome:g}, and the file {outcome:g}"
    return ""
