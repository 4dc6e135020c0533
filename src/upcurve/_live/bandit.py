"""`Bandit`: live decisions."""

import os
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, Self

from upcurve._arms import Arm, SharedExperience, as_arm
from upcurve._descriptions import Count, brief, checked
from upcurve._errors import InputError
from upcurve._fairness import Floors
from upcurve._limits import DEFAULT_CACHE_BYTES, MAX_MAGNITUDE
from upcurve._live import arguments, commands
from upcurve._live.arguments import PLAIN_NUMBERS
from upcurve._live.events import EVERY, Decision, Standing
from upcurve._live.ledger import Ledger
from upcurve._live.memory import MemoryLedger
from upcurve._live.spec import spec_from, unset_in
from upcurve._live.view import View
from upcurve.policies import Policy

if TYPE_CHECKING:
    import pandas as pd

    from upcurve._tables import Source


class Bandit:
    """Decides which arm gets each case, and learns from outcomes whenever they come.

    `horizon` is the number of decisions expected; running past it is fine. `case_types` names
    kinds of case that have a plateau each. `shared_experience={"a": {"b": 0.5}}` gives arm b half
    a case's experience from each of a's. `prior`, a result of `fit`, starts every segment from the
    fitted curves. `log_probabilities` estimates `decision.probability` for a sampling policy, at
    the cost of extra draws; it is on by default with a store.

    `store` is a SQLite file's path or a PostgreSQL URL. The bandit called `name` is created there,
    or else opened if its description is the same. `cache_bytes` bounds the memory of its segments.

    A bandit is thread-safe, and a call that raises changes nothing.
    """

    def __init__(
        self,
        arms: Iterable[str | int | Arm],
        policy: Policy | None = None,
        *,
        horizon: int | None = None,
        floors: Floors | None = None,
        lower_is_better: bool | None = None,
        case_types: Iterable[str | int] = (),
        shared_experience: SharedExperience | None = None,
        prior: Any = None,
        log_probabilities: bool | None = None,
        store: str | os.PathLike[str] | None = None,
        name: str | None = None,
        cache_bytes: int = DEFAULT_CACHE_BYTES,
        seed: int | None = None,
    ) -> None:
        settings = {
            "horizon": horizon,
            "floors": floors,
            "lower_is_better": lower_is_better,
            "case_types": case_types,
            "shared_experience": shared_experience,
            "log_probabilities": log_probabilities,
            "seed": seed,
        }
        spec = spec_from(arms, policy, prior, stored=store is not None, **settings)
        cache_bytes = checked(cache_bytes, Count, "Bandit: cache_bytes")
        if store is not None:
            from upcurve._live import opening

            self._use(opening.matching(store, name, spec, unset_in(settings), cache_bytes)[0])
        elif name is not None:
            raise InputError(f"name={brief(name)} names a bandit in a store; give store= as well")
        else:
            self._use(MemoryLedger(spec, cache_bytes))
            self._ledger.segment(None, 0)  # The policy may refuse the arms.

    @classmethod
    def open(
        cls,
        store: str | os.PathLike[str],
        name: str | None = None,
        *,
        cache_bytes: int = DEFAULT_CACHE_BYTES,
    ) -> Self:
        """Carry on with a stored bandit. A store with only one needs no `name`."""
        from upcurve._live import opening

        return cls._on(opening.existing(store, name, checked(cache_bytes, Count, "cache_bytes")))

    @property
    def arms(self) -> list[str | int]:
        """The names of the arms in use."""
        with self._ledger.reading:
            roster = self._ledger.roster
        return [name for name, active in zip(roster.names, roster.active, strict=True) if active]

    @property
    def policy(self) -> Policy:
        return self._ledger.spec.policy

    @property
    def seed(self) -> int:
        return self._ledger.spec.seed

    def decide(
        self,
        *,
        id: str | None = None,
        eligible: Iterable[str | int] | None = None,
        segment: str | int | None = None,
        case_type: str | int | None = None,
        context: Any = None,
        threshold: float | None = None,
        person: str | int | None = None,
        at: datetime | str | float | None = None,
    ) -> Decision:
        """Give the next case to an arm. A repeated `id` returns the first decision again.

        `context` is an arms × features array, or a mapping from arm name to features. `person`
        ties one person's rounds together, and their threshold carries over from round to round.
        """
        ledger, asked = self._ledger, None
        if id is not None:
            id = arguments.checked_id(id)
        if segment is not None:
            segment = arguments.checked_segment(segment)
        if not (eligible is None and case_type is None and context is None and threshold is None):
            asked = eligible, case_type, context, threshold
        if person is None and at is None and (made := ledger.decide_quickly(id, segment, asked)):
            return made
        person = None if person is None else arguments.checked_person(person, ledger.spec)
        moment = None if at is None else arguments.checked_time(at)
        return commands.decide(ledger, id, segment, asked, person, moment)

    def observe(
        self, id: str, outcome: float, *, provisional: bool = False, replace: bool = False
    ) -> None:
        """Report a decision's outcome, in any order and after any delay.

        The same value twice counts once. A different final value needs `replace`. A provisional
        value is used until the final one comes, and is ignored after it.
        """
        if type(outcome) in PLAIN_NUMBERS and self._lowest <= outcome <= self._highest:
            outcome = float(outcome)
        else:
            outcome = arguments.checked_outcome(outcome, self._ledger.spec)
        if provisional or type(id) is not str or not self._ledger.observe_quickly(id, outcome):
            commands.observe(self._ledger, arguments.checked_id(id), outcome, provisional, replace)

    def record(
        self,
        arm: str | int,
        outcome: float,
        *,
        id: str | None = None,
        provisional: bool = False,
        segment: str | int | None = None,
        case_type: str | int | None = None,
        context: Any = None,
        person: str | int | None = None,
        at: datetime | str | float | None = None,
    ) -> Decision:
        """Add a case that the bandit did not choose. With an `id`, repeating it is safe."""
        ledger, segment = self._ledger, arguments.checked_segment(segment)
        id = None if id is None else arguments.checked_id(id)
        value = arguments.checked_outcome(outcome, ledger.spec)
        standing = Standing("provisional" if provisional else "final", value)
        moment = time.time() if at is None else arguments.checked_time(at)
        person = None if person is None else arguments.checked_person(person, ledger.spec)
        kind = arguments.checked_case_type(case_type, ledger.spec)
        with ledger.writing:
            position = ledger.roster.position(arm)
            features = arguments.checked_features(ledger.roster, position, context)
            id = id or ledger.unused_id(ledger.segment(segment, len(features)))
            case = commands.Recorded(
                id, segment, position, kind, features, person, moment, standing
            )
            if commands.record(ledger, [case]):
                return Decision(id, ledger.roster.names[position], None)
            return ledger.decision(ledger.entry(id).case)

    def record_table(
        self,
        table: "Source",
        *,
        arm: str = "arm",
        outcome: str = "outcome",
        id: str | None = None,
        order: str | None = None,
        at: str | None = None,
        segment: str | None = None,
        case_type: str | None = None,
        person: str | None = None,
        status: str | None = None,
        context: Sequence[str] | str = (),
        success: object = None,
        where: Mapping[str, object] | None = None,
        sheet: str | None = None,
        encoding: str | None = None,
        decimal: str | None = None,
        day_first: bool | None = None,
    ) -> int:
        """Record every row of a file or a frame, or none, and return the number of new cases.

        The arguments from `arm` to `context` name columns. A blank outcome is pending. With an
        `id` column the table can be recorded again, and adds only new cases and new outcomes.
        """
        from upcurve._live import importing
        from upcurve._tables import read_table

        named = arm, outcome, id, order, at, segment, case_type, person, status
        context = checked(
            [context] if type(context) is str else context, tuple[str, ...], "context"
        )
        found = read_table(
            table,
            columns=[*named, *context],
            sheet=sheet,
            encoding=encoding,
            decimal=decimal,
            day_first=day_first,
        )
        columns = importing.Columns(*named, tuple(context))
        return importing.record_table(self._ledger, found.where(where), columns, success)

    def cancel(self, id: str) -> None:
        """Take back a decision whose case never happened, and the experience that it gave."""
        commands.cancel(self._ledger, arguments.checked_id(id))

    def expire(self, older_than: timedelta, outcome: float) -> int:
        """Give `outcome` to the old cases of all segments that have no final one, and count them.

        A real outcome that comes later replaces it.
        """
        age = arguments.checked_age(older_than)
        return commands.expire(
            self._ledger, age, arguments.checked_outcome(outcome, self._ledger.spec)
        )

    def add_arm(self, arm: str | int | Arm) -> None:
        """Add an arm to every segment, or bring a retired one back with its history."""
        commands.add_arm(self._ledger, as_arm(arm))

    def retire_arm(self, arm: str | int) -> None:
        """Give an arm no more cases. Its history stays, and its late outcomes still count."""
        commands.retire_arm(self._ledger, arm)

    def probabilities(
        self,
        *,
        eligible: Iterable[str | int] | None = None,
        segment: str | int | None = None,
        case_type: str | int | None = None,
        context: Any = None,
        threshold: float | None = None,
    ) -> "pd.Series[float]":
        """Each arm's chance of getting the next case. This changes nothing."""
        from upcurve._live import frames

        asked = eligible, case_type, context, threshold
        return frames.probabilities(self._ledger, arguments.checked_segment(segment), asked)

    def predict(
        self, context: Any, threshold: float | None = None, *, segment: str | int | None = None
    ) -> "pd.DataFrame":
        """Each arm's estimated mean, variance, risk of leaving and lifetime in this context."""
        from upcurve._live import frames

        asked = None, None, context, threshold
        return frames.prediction(self._ledger, arguments.checked_segment(segment), asked)

    def summary(self, *, segment: str | int | None = None) -> "pd.DataFrame":
        """A row for each arm. `pending` counts the cases that have no final outcome yet."""
        from upcurve._live import frames

        return frames.summary(self._ledger, arguments.checked_segment(segment))

    def history(
        self, *, segment: str | int | None = None, all_segments: bool = False
    ) -> "pd.DataFrame":
        """A row for each case, in the order in which they were made."""
        from upcurve._live import frames

        if all_segments and segment is not None:
            raise InputError(f"give segment={brief(segment)} or all_segments=True, not both")
        return frames.history(self._view.rows(EVERY if all_segments else segment))

    def close(self) -> None:
        """Take no more changes, and let go of the store."""
        self._ledger.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Bandit({brief(self._ledger.roster.names)}, {self.policy!r})"

    def _batch(self) -> AbstractContextManager[None]:
        """Make the calls inside one transaction, which no other thread or process interrupts."""
        return self._ledger.writing

    @classmethod
    def _on(cls, ledger: Ledger) -> Self:
        bandit = cls.__new__(cls)
        bandit._use(ledger)
        return bandit

    def _use(self, ledger: Ledger) -> None:
        self._ledger, self._view = ledger, View(ledger)
        low, high = ledger.spec.policy.outcome_range()
        self._lowest, self._highest = max(low, -MAX_MAGNITUDE), min(high, MAX_MAGNITUDE)
