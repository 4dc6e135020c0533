"""`Bandit`: live decisions."""

import os
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import Field

from upcurve._arms import Arm, SharedExperience, as_arm, checked_name
from upcurve._collector import uncollected
from upcurve._descriptions import Count, brief, checked
from upcurve._errors import InputError, option
from upcurve._fairness import Caps, Floors
from upcurve._limits import DEFAULT_CACHE_BYTES, MAX_SLATE
from upcurve._live import arguments
from upcurve._live.commands import copying, deciding, erasing, outcomes, upkeep
from upcurve._live.learning.learner import try_policy
from upcurve._live.ledger.base import Ledger
from upcurve._live.ledger.events import CANCELLED, EVERY, Decision, Scope, Standing
from upcurve._live.ledger.memory import MemoryLedger
from upcurve._live.queries.cases import Cases
from upcurve._live.queries.history import Gain, changes_frame, decisions_frame, history_frame
from upcurve._live.spec import Spec, checked_settings, spec_from, unset_in
from upcurve._live.values import (
    CHANGEABLE,
    PLAIN_NUMBERS,
    UNCHANGED,
    Unchanged,
    changes_in,
    checked_age,
    checked_default,
    checked_id,
    checked_left,
    checked_moment,
    checked_reason,
    checked_segment,
    checked_time,
    checked_window,
    present,
)
from upcurve._warnings import warn
from upcurve.policies import Policy

if TYPE_CHECKING:
    import pandas as pd

    from upcurve._tables import Source, Table

_SlateSize = Annotated[int, Field(ge=1, le=MAX_SLATE)]


class Bandit:
    """Decides which arm gets each case, and learns from outcomes whenever they come.

    A bandit is thread-safe, and a call that raises changes nothing. One in memory can be pickled.

    Parameters
    ----------
    arms : iterable of str, int or Arm
        The options.
    policy : Policy, optional
        How arms are chosen; `Foresight()` by default.
    horizon : int, optional
        The decisions expected in each segment. Running past it is fine.
    floors : Floors, optional
        Each arm's least probability at a decision.
    caps : Caps, optional
        Each arm's greatest probability at a decision.
    lower_is_better : bool, optional
        For durations, costs and complications.
    case_types : iterable of str or int, optional
        Kinds of case that have a plateau each.
    features : mapping of str to {"number", "category", "vector"}, optional
        Facts about each case, which `context` then gives by name, in their own units.
    arm_features : mapping, optional
        The same for facts about arms, which `Arm(features=)` gives. A new arm then starts from
        what arms like it have shown.
    pool_segments : bool, default False
        Segments learn from one another. Each keeps its own experience, floors and horizon.
    matures : timedelta, optional
        An outcome is complete this long after its case.
    default_outcome : float or timedelta, optional
        The outcome of a case that has no final one by then: 0 for purchases, and 1 for survival.
        Later news still replaces it.
    holdout : float, optional
        This share of segments, or of cases that name none, gets an arm at random, for `gain`.
    control : str or int, optional
        The arm that the holdout gets instead, where it is eligible.
    shared_experience : mapping, optional
        `{"a": {"b": 0.5}}` gives arm b half a case's experience from each of a's.
    prior : Fit, optional
        A result of `fit`, from whose curves every segment starts.
    log_probabilities : bool, optional
        Estimate a sampling policy's `decision.probability`, at the cost of extra draws. It is on
        by default with a store.
    store : str or path, optional
        A SQLite file or a PostgreSQL URL. Without one the bandit lives in memory.
    name : str, optional
        The bandit in the store. It is created, or else opened if its description is the same.
    cache_bytes : int, default 256 MB
        The memory for segments' learned state.
    seed : int, optional
        Fixes every choice. It is drawn once, if left out.

    Examples
    --------
    >>> from upcurve.policies import UCB
    >>> bandit = Bandit(["plain", "photo"], UCB(), seed=1)
    >>> decision = bandit.decide(id="mail-1", eligible=["photo"])
    >>> bandit.observe("mail-1", 1)
    >>> bandit.summary()["outcomes"].to_dict()
    {'plain': 0, 'photo': 1}
    """

    def __init__(
        self,
        arms: Iterable[str | int | Arm],
        policy: Policy | None = None,
        *,
        horizon: int | None = None,
        floors: Floors | None = None,
        caps: Caps | None = None,
        lower_is_better: bool | None = None,
        case_types: Iterable[str | int] = (),
        features: Mapping[str, str] | None = None,
        arm_features: Mapping[str, str] | None = None,
        pool_segments: bool = False,
        matures: timedelta | None = None,
        default_outcome: float | timedelta | None = None,
        holdout: float | None = None,
        control: str | int | None = None,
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
            "caps": caps,
            "lower_is_better": lower_is_better,
            "case_types": case_types,
            "features": features,
            "arm_features": arm_features,
            "holdout": holdout,
            "control": control,
            "pool_segments": pool_segments,
            "matures": checked_window(matures),
            "default_outcome": checked_default(default_outcome),
            "shared_experience": shared_experience,
            "log_probabilities": log_probabilities,
            "seed": seed,
        }
        spec = spec_from(arms, policy, prior, stored=store is not None, **settings)
        cache_bytes = checked(cache_bytes, Count, "Bandit: cache_bytes")
        self._ledger: Ledger
        if store is not None:
            from upcurve._live.ledger import opening

            self._ledger = opening.matching(store, name, spec, unset_in(settings), cache_bytes)[0]
        elif name is not None:
            raise InputError(f"name={brief(name)} names a bandit in a store; give store= as well")
        else:
            arguments.require_starts(spec, spec.arms)
            self._ledger = MemoryLedger(spec, cache_bytes)
            try_policy(self._ledger.roster)
        self._warn_of_unused_features()

    @classmethod
    def open(
        cls,
        store: str | os.PathLike[str],
        name: str | None = None,
        *,
        cache_bytes: int = DEFAULT_CACHE_BYTES,
    ) -> Self:
        """Carry on with a stored bandit.

        Parameters
        ----------
        store : str or path
            A SQLite file or a PostgreSQL URL.
        name : str, optional
            A store with only one bandit needs none.
        cache_bytes : int, default 256 MB
            The memory for segments' learned state.
        """
        from upcurve._live.ledger import opening

        return cls._on(opening.existing(store, name, checked(cache_bytes, Count, "cache_bytes")))

    @property
    def arms(self) -> list[str | int]:
        """The names of the arms in use."""
        roster = self._ledger.latest()
        return [name for name, active in zip(roster.names, roster.active, strict=True) if active]

    @property
    def policy(self) -> Policy:
        """The policy in force."""
        return self._spec().policy

    @property
    def floors(self) -> Floors | None:
        """The floors in force."""
        return self._spec().floors

    @property
    def caps(self) -> Caps | None:
        """The caps in force."""
        return self._spec().caps

    @property
    def horizon(self) -> int | None:
        """The horizon in force."""
        return self._spec().horizon

    @property
    def default_outcome(self) -> float | None:
        """The outcome of a case that matures with none."""
        return self._spec().default_outcome

    @property
    def matures(self) -> timedelta | None:
        """How long after its case an outcome is complete."""
        seconds = self._spec().matures
        return None if seconds is None else timedelta(seconds=seconds)

    @property
    def holdout(self) -> float | None:
        """The share that is held out."""
        return self._spec().holdout

    @property
    def control(self) -> str | int | None:
        """The arm that the holdout gets."""
        return self._spec().control

    @property
    def seed(self) -> int:
        """The seed, as given or as drawn."""
        return self._ledger.roster.spec.seed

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
        """Give the next case to an arm.

        Parameters
        ----------
        id : str, optional
            Your own id for the case. A repeated one returns the first decision again.
        eligible : iterable of str or int, optional
            The arms that can take the case; all by default.
        segment : str or int, optional
            A customer or a group, with experience, floors and a horizon of its own.
        case_type : str or int, optional
            One of the bandit's `case_types`.
        context : mapping or array, optional
            The values of the bandit's `features`, by name. For a bandit with none, an arms ×
            features array, or a mapping from each arm to its features.
        threshold : float, optional
            For `HRUCB`: the outcome at which this person leaves.
        person : str or int, optional
            For `HRUCB`: it ties one person's rounds together, and carries their threshold over.
        at : datetime, str or float, optional
            When the case was; now by default. A time with no zone is local.
        """
        ledger, asked = self._ledger, None
        if id is not None:
            id = checked_id(id)
        if segment is not None:
            segment = checked_segment(segment)
        if not (eligible is None and case_type is None and context is None and threshold is None):
            asked = arguments.asked_with(eligible, case_type, context, threshold)
        if at is not None:
            at = checked_time(at)
        return ledger.write(deciding.decide, ledger, id, segment, asked, person, at)

    def slate(
        self,
        k: int,
        *,
        id: str | None = None,
        eligible: Iterable[str | int] | None = None,
        segment: str | int | None = None,
        case_type: str | int | None = None,
        context: Any = None,
        threshold: float | None = None,
        person: str | int | None = None,
        at: datetime | str | float | None = None,
    ) -> list[Decision]:
        """Choose `k` different arms for one occasion, in the order of their places.

        The best comes first, unless Foresight has found that another place is seen more. Each is a
        case with an id and an outcome of its own. Its probability is that of its arm given those
        that were chosen before it.

        Parameters
        ----------
        k : int
            How many arms; at most as many as are eligible.
        id : str, optional
            The slate's id. Its cases are `id:1` to `id:k`, and a repeat returns them again.
        eligible, segment, case_type, context, threshold, person, at
            As for `decide`.

        Examples
        --------
        >>> from upcurve.policies import UCB
        >>> [it.id for it in Bandit(["a", "b", "c"], UCB()).slate(2, id="page-1")]
        ['page-1:1', 'page-1:2']
        """
        ledger, size = self._ledger, checked(k, _SlateSize, "a slate's size", "k")
        asked = arguments.asked_with(eligible, case_type, context, threshold)
        case = None if id is None else checked_id(id), checked_segment(segment), asked, person
        return ledger.write(deciding.slate, ledger, size, *case, checked_moment(at))

    def reassign(
        self,
        id: str,
        arm: str | int | None = None,
        *,
        eligible: Iterable[str | int] | None = None,
        reason: str | None = None,
        context: Any = None,
    ) -> Decision:
        """Move a case that has no final outcome. The first arm's experience goes back.

        Parameters
        ----------
        id : str
            The case, which keeps this id. A cancelled one is pending again.
        arm : str or int, optional
            The arm that takes it, which then has no probability. Without it the bandit chooses.
        eligible : iterable of str or int, optional
            The arms to choose from; by default, the others that could have had the case.
        reason : str, optional
            Why, for `changes`.
        context : array or mapping, optional
            Only for an array context, of which the ledger keeps one row.
        """
        ledger, allowed = self._ledger, arguments.listed(eligible)
        move = checked_id(id), arm, allowed, context, checked_reason(reason)
        return ledger.write(deciding.reassign, ledger, *move)

    @uncollected()
    def decide_table(
        self,
        table: "Source",
        *,
        id: str | None = None,
        segment: str | None = None,
        case_type: str | None = None,
        person: str | None = None,
        at: str | None = None,
        eligible: Iterable[str | int] | None = None,
        eligible_column: str | None = None,
        capacity: Mapping[Any, int] | None = None,
        where: Mapping[str, object] | None = None,
        sheet: str | None = None,
        encoding: str | None = None,
        decimal: str | None = None,
        day_first: bool | None = None,
    ) -> "pd.DataFrame":
        """Make the decision for each row that `decide` would, and return them in the same order.

        Every row is checked first. They are then stored a part at a time, so that other writers
        get in.

        Parameters
        ----------
        table : path, file, frame or mapping of columns
            A row for each case. Named features come from the columns of their names.
        id, segment, case_type, person, at : str, optional
            The names of columns. With an `id` column, a call that was cut off can be repeated.
        eligible : iterable of str or int, optional
            The arms that can take these cases.
        eligible_column : str, optional
            A column with each row's own arms: a list, or names between commas. A blank is all.
        capacity : mapping of arm to int, optional
            Each arm's places; none for an arm that is left out. The rows are then matched to the
            places jointly, and have no probability. Floors and caps hold over the table.
        where, sheet, encoding, decimal, day_first : optional
            As for `record_table`.

        Examples
        --------
        >>> from upcurve.policies import UCB
        >>> mails = {"mail": ["m1", "m2"], "customer": [7, 8]}
        >>> Bandit(["plain"], UCB()).decide_table(mails, id="mail", segment="customer")
           id    arm  probability
        0  m1  plain          1.0
        1  m2  plain          1.0
        """
        from upcurve._live.tables.deciding import Batch, Columns

        columns = Columns(id, segment, case_type, person, at, eligible_column)
        found = self._read(table, columns, sheet, encoding, decimal, day_first)
        batch = Batch(self._ledger, found.where(where), columns, eligible, capacity)
        return decisions_frame(*batch.decide())

    def observe(
        self,
        id: str,
        outcome: float | timedelta,
        *,
        provisional: bool = False,
        replace: bool = False,
        left: bool | None = None,
        at: datetime | str | float | None = None,
    ) -> None:
        """Report a decision's outcome, in any order and after any delay.

        Parameters
        ----------
        id : str
            The decision's id.
        outcome : float or timedelta
            The same value twice counts once. A length of time counts in seconds.
        provisional : bool, default False
            The value is used until the final one comes, and is ignored after it.
        replace : bool, default False
            Correct a final outcome.
        left : bool, optional
            The segment or person left after this case. A report that does not say keeps it.
        at : datetime, str or float, optional
            When the outcome happened; now by default. A correction keeps the earlier time.
        """
        ledger = self._ledger
        is_plain = type(outcome) in PLAIN_NUMBERS and type(id) is str and left is None
        is_plain = is_plain and not provisional and at is None
        if not (is_plain and ledger.observe_quickly(id, outcome)):  # type: ignore[arg-type]
            news = outcome, provisional, checked_left(left), checked_moment(at)
            ledger.write(_observe, ledger, checked_id(id), news, replace)

    @uncollected()
    def observe_table(
        self,
        table: "Source",
        *,
        id: str = "id",
        outcome: str = "outcome",
        outcome_at: str | None = None,
        left: str | None = None,
        provisional: bool = False,
        replace: bool = False,
        success: object = None,
        where: Mapping[str, object] | None = None,
        sheet: str | None = None,
        encoding: str | None = None,
        decimal: str | None = None,
        day_first: bool | None = None,
    ) -> int:
        """Report each row's outcome as `observe` would, and return how many were new.

        One unknown id or bad row refuses the table. It is then stored a part at a time.

        Parameters
        ----------
        table : path, file, frame or mapping of columns
            A row for each case. One with a blank outcome is skipped.
        id, outcome, outcome_at, left : str
            The names of columns. By default, each is the column of that name, if there is one.
        provisional, replace : bool, default False
            As for `observe`, for every row.
        success, where, sheet, encoding, decimal, day_first : optional
            As for `record_table`.
        """
        from upcurve._live.tables.observing import Columns, News

        columns, status = (
            Columns(id, outcome, outcome_at, left),
            "provisional" if provisional else "final",
        )
        found = self._read(table, columns, sheet, encoding, decimal, day_first).where(where)
        news = News(self._ledger, found, columns, success, status, bool(replace))
        return news.store()

    def record(
        self,
        arm: str | int,
        outcome: float | timedelta,
        *,
        id: str | None = None,
        provisional: bool = False,
        left: bool | None = None,
        segment: str | int | None = None,
        case_type: str | int | None = None,
        context: Any = None,
        person: str | int | None = None,
        at: datetime | str | float | None = None,
        outcome_at: datetime | str | float | None = None,
    ) -> Decision:
        """Add a case that the bandit did not choose.

        Parameters
        ----------
        arm : str or int
            The arm that took it.
        outcome, provisional, left
            As for `observe`.
        id, segment, case_type, context, person, at
            As for `decide`. With an `id`, repeating the call is safe.
        outcome_at : datetime, str or float, optional
            When the outcome happened. Without it the case says nothing of delays.
        """
        ledger, name = self._ledger, checked_segment(segment)
        key = None if id is None else checked_id(id)
        when, news = (
            present(at),
            (outcome, provisional, checked_left(left), checked_moment(outcome_at)),
        )

        def add() -> Decision:
            roster = ledger.roster
            standing, position = _standing(ledger, *news), roster.position(arm)
            who = arguments.checked_person(person, roster.spec)
            kind = arguments.checked_case_type(case_type, roster.spec)
            facts = arguments.checked_facts(roster, position, context)
            case = outcomes.new_case(key, name, position, kind, facts, who, when, at is not None)
            return ledger.decision(outcomes.record(ledger, case, standing, facts.columns))

        return ledger.write(add)

    @uncollected()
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
        left: str | None = None,
        outcome_at: str | None = None,
        context: Sequence[str] | str = (),
        success: object = None,
        where: Mapping[str, object] | None = None,
        sheet: str | None = None,
        encoding: str | None = None,
        decimal: str | None = None,
        day_first: bool | None = None,
    ) -> int:
        """Record every row of a file or a frame, or none, and return the number of new cases.

        Parameters
        ----------
        table : path, file, frame or mapping of columns
            A bandit's own `history()` or export needs no column named.
        arm, outcome, id, order, at, segment, case_type, person, status, left, outcome_at : str
            The names of columns. A blank outcome is pending. With an `id` column the table can be
            recorded again, and adds only new cases and new outcomes.
        context : str or sequence of str, optional
            The columns of an array context. Named features come from the columns of their names.
        success : optional
            The value or values of the outcome's column that count as 1.
        where : mapping, optional
            Only the rows that have these values.
        sheet, encoding, decimal, day_first : optional
            How to read the file, where that is not plain from the file itself.
        """
        from upcurve._live.tables.recording import Columns, record_table

        named = arm, outcome, id, order, at, segment, case_type, person, status, left, outcome_at
        context = checked(
            [context] if type(context) is str else context, tuple[str, ...], "context"
        )
        found = self._read(table, [*named, *context], sheet, encoding, decimal, day_first)
        columns = Columns(*named, tuple(context))
        return record_table(self._ledger, found.where(where), columns, success)

    def cancel(self, id: str) -> None:
        """Take back a decision whose case never happened, and the experience that it gave.

        Parameters
        ----------
        id : str
            The decision's id.
        """
        ledger, key = self._ledger, checked_id(id)
        ledger.write(lambda: outcomes.report(ledger, ledger.entry(key), CANCELLED))

    def expire(
        self,
        older_than: timedelta,
        outcome: float | timedelta,
        *,
        at: datetime | str | float | None = None,
    ) -> int:
        """Give an outcome to the old cases of all segments that have no final one, and count them.

        Parameters
        ----------
        older_than : timedelta
            How long ago a case must have been.
        outcome : float or timedelta
            A real outcome that comes later replaces it.
        at : datetime, str or float, optional
            The present, for a script that keeps its own clock.
        """
        return upkeep.expire(self._ledger, checked_age(older_than), outcome, present(at))

    def add_arm(self, arm: str | int | Arm) -> None:
        """Add an arm to every segment, or bring a retired one back with its history.

        Parameters
        ----------
        arm : str, int or Arm
            The arm, or its name.
        """
        upkeep.add_arm(self._ledger, as_arm(arm))

    def retire_arm(self, arm: str | int) -> None:
        """Give an arm no more cases. Its history stays, and its late outcomes still count.

        Parameters
        ----------
        arm : str or int
            Its name.
        """
        ledger = self._ledger
        ledger.write(lambda: ledger.change(ledger.roster.retiring(arm)))

    def update(
        self,
        *,
        floors: Floors | Unchanged | None = UNCHANGED,
        caps: Caps | Unchanged | None = UNCHANGED,
        horizon: int | Unchanged | None = UNCHANGED,
        policy: Policy | Unchanged | None = UNCHANGED,
        matures: timedelta | Unchanged | None = UNCHANGED,
        default_outcome: float | timedelta | Unchanged | None = UNCHANGED,
        holdout: float | Unchanged | None = UNCHANGED,
        control: str | int | Unchanged | None = UNCHANGED,
    ) -> None:
        """Change settings, for every process that shares the bandit. History and experience stay.

        Parameters
        ----------
        floors, caps, horizon, matures, default_outcome, holdout, control : optional
            The new setting. None removes it, and one that is left out stays as it is.
        policy : Policy, optional
            It learns from all the cases so far. None is the default policy.

        Examples
        --------
        >>> from upcurve.policies import UCB
        >>> bandit = Bandit(["a", "b"], UCB())
        >>> bandit.update(floors=Floors(each=0.1))
        >>> bandit.floors
        Floors(each=0.1)
        """
        settings = changes_in(
            floors, caps, horizon, policy, matures, default_outcome, holdout, control
        )
        if not settings:
            raise InputError(f"there is nothing to update; give one of {', '.join(CHANGEABLE)}")
        upkeep.update(self._ledger, checked_settings(settings))
        if "policy" in settings:
            self._warn_of_unused_features()

    def erase(
        self,
        *,
        id: str | None = None,
        segment: str | int | None = None,
        person: str | int | None = None,
    ) -> int:
        """Remove cases and all that was learned from them, for good, and count them.

        Parameters
        ----------
        id : str, optional
            One case, or a slate.
        segment : str or int, optional
            All the cases of a segment.
        person : str or int, optional
            All the cases of a person, in every segment. Give exactly one of the three.
        """
        given = {"id": id, "segment": segment, "person": person}
        named = [(kind, name) for kind, name in given.items() if name is not None]
        if len(named) != 1:
            raise InputError("give exactly one of id, segment and person to erase")
        [(kind, name)] = named
        key = checked_id(name) if kind == "id" else checked_name(name, kind, kind)
        return erasing.erase(self._ledger, kind, key)

    def copy(self, store: str | os.PathLike[str] | None = None, name: str | None = None) -> Self:
        """A bandit with the same settings and history, which makes the same choices from here.

        Parameters
        ----------
        store : str or path, optional
            Where the copy goes. With neither argument it is in memory.
        name : str, optional
            Its name there, which must be free. Without `store`, it goes in this bandit's.
        """
        return self._on(copying.copy(self._ledger, store, name))

    def delete(self) -> None:
        """Remove the bandit and its history from the store, for good."""
        copying.delete(self._ledger)

    def backup(self, file: str | os.PathLike[str]) -> None:
        """Write a consistent copy of the whole SQLite store, which may be in use.

        Parameters
        ----------
        file : str or path
            A new file.
        """
        copying.stored(self._ledger, "back up").store.backend.back_up(file)

    def probabilities(
        self,
        *,
        eligible: Iterable[str | int] | None = None,
        segment: str | int | None = None,
        case_type: str | int | None = None,
        context: Any = None,
        threshold: float | None = None,
        at: datetime | str | float | None = None,
    ) -> "pd.Series[float]":
        """Each arm's chance of getting the next case. This changes nothing.

        Parameters
        ----------
        eligible, segment, case_type, context, threshold, at
            As for `decide`.
        """
        from upcurve._live.queries.summary import probabilities

        ledger, name, now = self._ledger, checked_segment(segment), present(at)
        asked = arguments.asked_with(eligible, case_type, context, threshold)
        return ledger.read(probabilities, ledger, name, asked, now)

    def predict(
        self, context: Any, threshold: float | None = None, *, segment: str | int | None = None
    ) -> "pd.DataFrame":
        """Each arm's estimated mean, variance, risk of leaving and lifetime in this context.

        Parameters
        ----------
        context, threshold, segment
            As for `decide`.
        """
        from upcurve._live.queries.summary import prediction

        ledger, name = self._ledger, checked_segment(segment)
        return ledger.read(prediction, ledger, name, (None, None, context, threshold))

    def beliefs(
        self,
        *,
        segment: str | int | None = None,
        context: Any = None,
        case_type: str | int | None = None,
        by: str | None = None,
        at: datetime | str | float | None = None,
    ) -> "pd.DataFrame":
        """What the outcomes say of each arm, whatever the policy. This changes nothing.

        `current` and `plateau` are an arm's mean outcome now and once it has finished learning,
        and `_low` and `_high` bound 90% intervals. `p_best` is the chance that its plateau is the
        best, and `p_best_now` that its mean is. `expected_loss` is what each case would lose
        against the best arm, if this one took all that remain. Those three allow for
        `leaving`, the chance that a case is someone's last.

        Parameters
        ----------
        segment : str or int, optional
            One segment. By default they are of all the cases.
        context : mapping, optional
            Values of the named features. By default, outcomes are averaged over the cases so far.
        case_type : str or int, optional
            By default, the average of the case types.
        by : str, optional
            A feature. There is then a row for each arm in each of its categories or bands.
        at : datetime, str or float, optional
            The present, for a script that keeps its own clock.
        """
        from upcurve._live.queries.beliefs import beliefs

        return beliefs(self._ledger, checked_segment(segment), context, case_type, by, present(at))

    def gain(self, *, at: datetime | str | float | None = None) -> Gain:
        """What the bandit's own choices have gained over the holdout's, on mature outcomes.

        With no holdout it is the model's estimate against an even split. This changes nothing.

        Parameters
        ----------
        at : datetime, str or float, optional
            The present, for a script that keeps its own clock.
        """
        from upcurve._live.queries.gain import gain

        return gain(self._ledger, present(at))

    def summary(
        self,
        *,
        segment: str | int | None = None,
        all_segments: bool | None = None,
        at: datetime | str | float | None = None,
    ) -> "pd.DataFrame":
        """A row for each arm. `pending` counts the cases that have no final outcome yet.

        Parameters
        ----------
        segment : str or int, optional
            One segment; by default, all the cases.
        all_segments : bool, optional
            False gives only the cases that name no segment.
        at : datetime, str or float, optional
            The present, by which cases have matured or not.
        """
        from upcurve._live.queries.summary import summary

        return summary(self._ledger, scope_of(segment, all_segments), present(at))

    @uncollected()
    def history(
        self,
        *,
        segment: str | int | None = None,
        all_segments: bool | None = None,
        at: datetime | str | float | None = None,
    ) -> "pd.DataFrame":
        """A row for each case, in the order in which they were made, with its named features.

        Parameters
        ----------
        segment, all_segments, at
            As for `summary`.
        """
        rows = Cases(self._ledger, present(at)).rows(scope_of(segment, all_segments))
        return history_frame(list(rows), self._ledger.roster.spec.features or {})

    def explain(self, id: str) -> "pd.DataFrame":
        """How each arm stood when this case was decided, or last reassigned.

        The columns are `eligible`, `probability`, `estimate`, `floor` and `cap`. Under Foresight,
        `practice`, `doubt` and `leaving` follow, which with the estimate add up to `score`.

        Parameters
        ----------
        id : str
            The decision's id.
        """
        from upcurve._live.queries.explaining import explain

        return self._ledger.read(explain, self._ledger, checked_id(id))

    def changes(self, id: str | None = None) -> "pd.DataFrame":
        """The audit trail, newest first: `at`, `actor`, `what`, `before`, `after` and `reason`.

        Parameters
        ----------
        id : str, optional
            One case. By default, the changes are of the bandit's settings and arms.
        """
        from upcurve._live.queries.explaining import changes

        key = None if id is None else checked_id(id)
        return changes_frame(self._ledger.read(changes, self._ledger, key))

    def close(self) -> None:
        """Take no more changes, and let go of the store."""
        self._ledger.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        roster = self._ledger.roster
        return f"Bandit({brief(roster.names)}, {roster.spec.policy!r})"

    if not TYPE_CHECKING:
        # Hidden from type checkers, which would take it to allow any attribute.
        def __setattr__(self, name: str, value: object) -> None:
            if name in CHANGEABLE:
                raise AttributeError(f"to change {name}, call bandit.update({name}=...)")
            if name in Spec.__dataclass_fields__:
                advice = "call add_arm or retire_arm" if name == "arms" else "make a new bandit"
                raise AttributeError(f"{name} is fixed, and update cannot change it; {advice}")
            super().__setattr__(name, value)

    @classmethod
    def _on(cls, ledger: Ledger) -> Self:
        bandit = cls.__new__(cls)
        bandit._ledger = ledger
        return bandit

    def _read(
        self,
        table: "Source",
        columns: Iterable[str | None],
        sheet: str | None,
        encoding: str | None,
        decimal: str | None,
        day_first: bool | None,
    ) -> "Table":
        from upcurve._tables import read_table

        return read_table(
            table,
            columns=[*columns, *(self._spec().features or ())],
            sheet=sheet,
            encoding=encoding,
            decimal=decimal,
            day_first=day_first,
        )

    def _spec(self) -> Spec:
        ledger = self._ledger
        return (ledger.roster if ledger.closed else ledger.latest()).spec

    def _warn_of_unused_features(self) -> None:
        roster = self._ledger.roster
        if roster.features and not roster.uses_features:
            warn(
                f"{type(roster.spec.policy).__name__} does not choose by features, though the "
                "ledger keeps them; Foresight, LinUCB and HRUCB do"
            )
        if roster.spec.arm_features and not roster.uses_arm_features:
            name = type(roster.spec.policy).__name__
            warn(f"{name} does not choose by arm_features; Foresight and LinUCB do")


def _observe(ledger: Ledger, id: str, news: tuple[Any, ...], replace: bool) -> None:
    standing = _standing(ledger, *news)
    outcomes.report(ledger, ledger.entry(id), standing, replace)


def _standing(
    ledger: Ledger, outcome: object, provisional: bool, left: bool | None, at: float | None
) -> Standing:
    value = arguments.checked_outcome(outcome, ledger.roster)
    return Standing("provisional" if provisional else "final", value, left, at, at is not None)


def scope_of(segment: object, all_segments: bool | None) -> Scope:
    if all_segments and segment is not None:
        message = f"give a segment or {option('all_segments', True)}, not both"
        raise InputError(message, field="all_segments")
    return EVERY if segment is None and all_segments is not False else checked_segment(segment)
