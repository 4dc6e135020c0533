"""One running copy of a bandit's policy: its learned state, which replaying events rebuilds."""

import bisect
import contextlib
import itertools
import math
import pickle
import sys
from array import array
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from upcurve._arrays import Booleans, Floats, Integers, arrays_in
from upcurve._compile.background import Compiler, start_compiler
from upcurve._compile.cache import NotCachedError, cached_only, entry
from upcurve._compile.decorators import as_python
from upcurve._compile.state_pointer import StatePointer
from upcurve._descriptions import is_ours
from upcurve._engine.protocol import DUE, NO_ARM, SERIAL, PolicyRun, Tally
from upcurve._limits import MAX_EXPLAINED_ARMS
from upcurve._live.arguments import Given, Question, unpack_arms
from upcurve._live.learning import kernels
from upcurve._live.learning.kernels import NEEDS_FIT, Rows
from upcurve._live.learning.pool import Pool
from upcurve._live.learning.records import (
    CASE,
    CHANGE,
    DERIVED,
    STANDINGS_SIZE,
    STEP,
    TERMS,
    TOLD,
    CaseNumbers,
    StandingNumbers,
    Step,
    Terms,
    numbers_of,
    record_of,
)
from upcurve._live.ledger.events import (
    EVERY,
    CaseAssigned,
    CaseEvent,
    Scope,
    SegmentName,
    Values,
    rank_of,
)
from upcurve._live.roster import NO_ROW, Roster
from upcurve.policies import Policy
from upcurve.policies._runtime import refitter_of, start_run, unusable_scores

# The `seq` of a learner that is half changed. It is thrown away, and rebuilt from the events.
UNSOUND = -1
_FIRST_CAPACITY = 256
# Cells are arms × case types or features. Past these, one step in Python could outlast compiling.
_MOST_ARMS_IN_PYTHON, _MOST_CELLS_IN_PYTHON = 200, 2_000
# What Python itself spends on a learner, and on each of its arrays.
_OVERHEAD, _ARRAY_OVERHEAD = 5_000, 250
# Of a pool's segments, that are laid out for one call.
_MOST_GATHERED_BYTES = 2**24
_NO_BYTES, _NO_SEGMENTS = np.empty(0, np.uint8), np.empty((0, 0), np.uint8)
_FIRST, _NO_SLOTS = np.zeros(1, np.int64), np.empty(0, np.int64)

# What follows for a case from those before it: its pull, experience and mark.
Derived = tuple[int, float, int]


class Learner:
    """It serves one segment, or all of a pooled bandit's. `name` is the segment in hand.

    A change reaches the learner first and the ledger second. So `decide`, `take` and `apply` leave
    `seq` at `UNSOUND`, and their caller sets it once the event is in the ledger.
    """

    # Python reads this many attributes faster from slots, and every live call reads a dozen.
    # fmt: off
    __slots__ = (
        "_decide",
        "_held",
        "_key",
        "_pointer",
        "_refit",
        "_room",
        "_terms",
        "books",
        "bytes",
        "capacity",
        "compiler",
        "edition",
        "event",
        "fits_from",
        "handle",
        "id_prefix",
        "misfits",
        "name",
        "non_binary",
        "policy",
        "pool",
        "record",
        "rederived",
        "rederived_seqs",
        "roster",
        "rows",
        "run",
        "run_update",
        "scope",
        "seq",
        "serial",
        "unread",
        "unsaved",
        "width",
    )
    # fmt: on
    roster: Roster
    run: PolicyRun
    compiler: Compiler | None

    def __init__(
        self, roster: Roster, scope: Scope, width: int, room: int = 1, may_wait: bool = False
    ) -> None:
        """Start with no cases, and with room for at least this many.

        Unless it `may_wait` for the compiler, it runs as plain Python until its code is ready.
        """
        self.scope, self.width, self.policy = scope, width, roster.spec.policy
        self.edition, arms = roster.edition_of(scope), len(roster.arms)
        self.fits_from = roster.fits_from(scope)
        self._room = max(_FIRST_CAPACITY, 1 << (room - 1).bit_length())
        self.capacity = self._room if self.policy._keeps_history(roster.arms) else sys.maxsize
        # The last event that it has taken in, and those that a new process would have to replay.
        self.seq = self.unsaved = 0
        # After an erasure or a change of policy, what follows for a case can differ from what was
        # stored with it. These are such cases, in order, and their pull, experience and mark.
        self.rederived_seqs, self.rederived = array("q"), bytearray()
        # The cases whose context has another width, which holds only until they are cancelled.
        self.misfits: dict[int, int] = {}
        # Outcomes in force that are neither 0 nor 1, as far as `apply` has seen them.
        self.non_binary, self.books = np.zeros(1, np.int64), np.zeros((arms, 2))
        self._make_one_row(arms)
        self._terms: object = None
        # What stands for a case's features when its outcome comes, if the policy has its own copy.
        self.unread = np.zeros(width) if roster.has_own_features else None
        kept = self.books, self.non_binary, (float(roster.lowest), float(roster.highest))
        self._held = kernels.Held(None, self.rows, *kept, (_NO_BYTES, _NO_BYTES))  # type: ignore[arg-type]
        self._refit = refitter_of(self.policy, roster.setting(scope, width, self._room))
        self._start(roster, None, may_wait)
        self.pool = None
        if scope is EVERY:
            self.pool = Pool(self.run.state.own, [*self.run.tally, self.books])
            *tally, self.books = self.pool.counts
            self.run = self.run._replace(tally=Tally(*tally))
            self._held = self._held._replace(books=self.books, in_hand=self.pool.in_hand)
            self.hold(self.run.state)
        self.take_in_hand(None if scope is EVERY else scope)

    def _make_one_row(self, arms: int) -> None:
        """The rows of a single call. Python writes their bytes, which is quicker."""
        lines, columns = arms if arms <= MAX_EXPLAINED_ARMS else 1, 1 + self.policy._score_parts
        # The case in hand, then the width of its explanation, then that.
        self.record = bytearray(CASE.size + 4 * (1 + lines * columns))
        numbers = np.frombuffer(self.record, np.float32, offset=CASE.size)
        numbers[0], self.event = columns, bytearray(STANDINGS_SIZE + Step.dtype.itemsize)
        self.rows = Rows(
            np.frombuffer(self.record, CaseNumbers.dtype, 1),
            Terms.zeros(1),
            np.frombuffer(self.event, Step.dtype, 1, STANDINGS_SIZE),
            np.frombuffer(self.event, StandingNumbers.dtype, 2).reshape(1, 2),
            numbers[1:].reshape(1, lines, columns),
            on_offer=np.ones((2, arms), bool),
            sums=np.zeros((1, arms)),
            order=_FIRST,
            start=np.zeros(1, np.int64),
            slots=_NO_SLOTS,
            own=_NO_SEGMENTS,
            counts=_NO_SEGMENTS,
        )

    def follow(self, roster: Roster) -> None:
        """Go on under a later roster of the same edition."""
        if roster.spec.floors != self.roster.spec.floors:
            seq, self.seq = self.seq, UNSOUND
            self._start(roster, self.run, may_wait=self.compiler is None)
            self.seq = seq
        self.roster, self._terms = roster, None
        if self.fits_from == math.inf:
            self.fits_from = roster.fits_from(self.scope)

    def enter(self, name: SegmentName) -> None:
        """Turn a pooled learner to this segment."""
        if self.pool is not None and name != self.name:
            seq, self.seq = self.seq, UNSOUND
            self.pool.swap(self.name, self.serial > 0, name)
            self.take_in_hand(name)
            self.seq = seq

    def take_in_hand(self, name: SegmentName) -> None:
        self.name, self.serial = name, self.run.tally.clock.item(SERIAL)
        self._key, self.id_prefix = 0, ""

    @property
    def key(self) -> int:
        self._key = self._key or self.roster.key_of(self.name)
        return self._key

    def decide(self, question: Question, now: float, given: Given | None) -> tuple[int, float]:
        """The arm and its chance. The case is left in `record`."""
        eligible, matrix, terms, _, _ = question
        if given is not None:
            self._set_terms(terms, self.roster.extra_draws * (given.arm is None), False, given)
        elif terms is not self._terms and terms != self._terms:
            self._set_terms(terms, self.roster.extra_draws, False)
        self.seq = UNSOUND
        made: tuple[int, float] = self._decide(
            self.handle, self._key or self.key, eligible, matrix, now
        )
        if made[0] < 0:
            made = self.decide_rows(eligible, matrix, now)
        self.serial += 1
        self.unsaved += 1
        return made

    def chances(self, question: Question, extra_draws: int, at: float) -> Floats:
        """A fit that is due is made for this answer alone, so that asking changes no choice."""
        self._set_terms(question.terms, extra_draws, True)
        state, seq, self.seq = self.run.state, self.seq, UNSOUND
        self.decide_rows(question.eligible, question.matrix, at)
        if self.run.state is not state:
            self.hold(state)
        self.seq = seq
        return np.asarray(self.rows.sums[0] / (extra_draws + 1))

    def scores(
        self, cases: Sequence[tuple[SegmentName, Question, int]], arms: Integers, at: float
    ) -> Floats:
        """Of these arms, for each of a batch's numbered cases. As `chances`, it changes nothing."""
        state, seq, out = self.run.state, self.seq, np.zeros(len(self.books))
        example = self._pointer.example, 0, self.rows.on_offer[0], np.empty((1, 0)), 0.0, 0, out
        with self.mode():
            score = entry(kernels.score, *example, state=state)
        found = np.empty((len(cases), len(arms)))
        self.seq = UNSOUND
        for place, (name, question, row) in enumerate(cases):
            self.enter(name)
            self._set_terms(question.terms, 0, True)
            while not score(self.handle, self.key, *question[:2], at, row, out):
                self._refitted(at)
            if np.isnan(out[question.eligible]).any():
                raise unusable_scores(self.policy)
            found[place] = out[arms]
        if self.run.state is not state:
            self.hold(state)
        self.seq = seq
        return found

    def places(self, size: int) -> list[int]:
        return self.policy._places(self.run.state, size)

    def take(self, case: CaseAssigned) -> Derived:
        """Give a case to the arm that it names."""
        self.seq, is_narrowed = UNSOUND, bool(case.eligible) and self.notes_offers
        self.enter(case.segment)
        if is_narrowed:
            unpack_arms(case.eligible or b"", self.rows.on_offer[1])
        self.record[: CASE.size] = record_of(case)[0][: CASE.size]
        step = case.segment is None, case.seq, case.revision, rank_of(case), case.holdout or 0
        STEP.pack_into(self.event, STANDINGS_SIZE, 0, True, *step, is_narrowed)
        self.update_rows(self.row(case.features, case.context))
        self.serial, self.unsaved = self.serial + 1, self.unsaved + 1
        return DERIVED.unpack_from(self.record)

    def apply(self, event: CaseEvent) -> None:
        if isinstance(event, CaseAssigned):
            if (derived := self.take(event)) != event[:3]:
                self.rederived_seqs.append(event.seq)
                self.rederived += DERIVED.pack(*derived)
            if self.roster.width is None and width_of(event) != self.width:
                self.misfits[event.seq] = width_of(event)
            return
        case, row, self.seq = event.case, self.unread, UNSOUND
        self.enter(case.segment)
        if event.after.status in ("cancelled", "moved"):
            row = None
            self.misfits.pop(case.seq, None)
        TOLD.pack_into(self.record, 0, *self._derived(case), *case[3:7])
        standings = *numbers_of(event.before), *numbers_of(event.after)
        CHANGE.pack_into(self.event, 0, *standings, 0, False)
        row = self.row(case.features, case.context) if row is None else row
        self.run_update(self.handle, row, 0.0)
        self.unsaved += 1

    @property
    def notes_offers(self) -> bool:
        return type(self.policy)._offered is not Policy._offered

    def work_through(
        self, rows: Rows, order: Integers, names: Any, work: Callable[[], object]
    ) -> None:
        """Do `decide_rows` or `update_rows` on those of a batch's rows that are this learner's.

        `names` is an array of every row's segment.
        """
        size = _MOST_GATHERED_BYTES // self.pool.segment_bytes + 1 if self.pool else len(order)
        self.seq, single, pointer = UNSOUND, self._held, self._pointer
        for part in (order[start : start + size] for start in range(0, len(order), size)):
            rows = rows._replace(order=part, start=np.zeros(1, np.int64))
            if self.pool:
                self.enter((segments := names[part].tolist())[0])
                slots = dict(zip(dict.fromkeys(segments), itertools.count()))
                own, counts = self.pool.gather(distinct := list(slots))
                by_place = np.fromiter(map(slots.__getitem__, segments), np.int64, len(part))
                rows = rows._replace(slots=by_place, own=own, counts=counts)
            self._held = self._held._replace(rows=rows)
            # Only `hold` makes a pointer from which others can be made.
            batch = self._pointer.to(tuple(self._held))
            self.handle = batch.handle
            work()
            if self.pool:
                self.pool.scatter(distinct, own, counts)
            self.take_in_hand(names[part[-1]])
        self._held, self.handle = self._held._replace(rows=single.rows), pointer.handle
        if self._pointer is not pointer:
            self.hold(self.run.state)
        self.unsaved += len(order)

    def decide_rows(self, eligible: Booleans, contexts: Floats, now: float) -> tuple[int, float]:
        made: tuple[int, float]
        while (made := self._decide(self.handle, self.key, eligible, contexts, now))[0] == DUE:
            terms = self._held.rows.terms[self._stopped_at()]
            at = now if math.isnan(terms["at"]) else float(terms["at"])
            self._refitted(at if terms["may_fit"] else None)
        if made[0] == NO_ARM:
            raise unusable_scores(self.policy)
        return made

    def update_rows(self, features: Floats) -> None:
        """`features` holds the rows' features, one after another."""
        # One that only keeps the cases for `beliefs` decides nothing, and so needs no fit.
        fits_from = math.inf if self.roster.shadow_family else float(self.fits_from)
        while need := self.run_update(self.handle, features, fits_from):
            at = float(self._held.rows.cases[self._stopped_at()]["at"])
            self._refitted(at if need == NEEDS_FIT else None)

    def hold(self, state: object) -> None:
        """Go on with this state, which has the type of the last."""
        run = self.run = self.run._replace(state=state)
        self._held = self._held._replace(run=run)
        with self.mode():
            self._pointer = StatePointer(tuple(self._held), state)
        self.handle = self._pointer.handle
        own = arrays_in((state, run.tally, run.work, self.books, self.rows.sums))
        self.bytes = _OVERHEAD + sum(_ARRAY_OVERHEAD + part.nbytes for part in own)

    def mode(self) -> contextlib.AbstractContextManager[None]:
        """In which to run any of the policy's code."""
        return contextlib.nullcontext() if self.compiler is None else as_python()

    def row(self, features: bytes | None, values: Values | None) -> Floats:
        if values is not None:
            return self.roster.row_of(values, features)
        is_whole = features and len(features) == 8 * self.width
        return np.frombuffer(features or b"").copy() if is_whole else np.zeros(self.width)

    def _set_terms(
        self, terms: tuple[object, ...], extra_draws: int, preview: bool, given: Given | None = None
    ) -> None:
        self._terms, roster, (arm, chances, holdout) = None, self.roster, given or (None, None, 0)
        if arm is not None:
            self.rows.sums[0] = math.nan if chances is None else chances
        how = extra_draws, roster.knows_chances, preview, roster.nameless_key
        settled = holdout, -1 if arm is None else arm
        TERMS.pack_into(self.rows.terms.view(np.uint8).data, 0, *terms, *settled, *how)
        self._terms = None if preview or given else terms

    def _stopped_at(self) -> int:
        return int(self._held.rows.order[self._held.rows.start[0]])

    def _refitted(self, at: float | None) -> None:
        if self._refit is not None:
            with self.mode():
                self.hold(self._refit(self.run.state, at))

    def _derived(self, case: CaseAssigned) -> Derived:
        if not self.rederived_seqs:
            return case[:3]
        place = bisect.bisect_left(self.rederived_seqs, case.seq)
        if place < len(self.rederived_seqs) and self.rederived_seqs[place] == case.seq:
            return DERIVED.unpack_from(self.rederived, place * DERIVED.size)
        return case[:3]

    def _start(self, roster: Roster, kept: PolicyRun | None, may_wait: bool) -> None:
        """Start the policy, or go on with the `kept` state."""
        self.compiler, arms = None, len(roster.arms)
        cells = arms * max(len(roster.spec.case_types), self.width)
        is_small = arms <= _MOST_ARMS_IN_PYTHON and cells <= _MOST_CELLS_IN_PYTHON
        # Another process could not import a user's classes.
        parts = self.policy, *(arm.curve for arm in roster.arms if arm.curve is not None)
        if not may_wait and is_small and all(is_ours(type(part)) for part in parts):
            try:
                with cached_only():
                    self._bind(roster, kept)
                return
            except NotCachedError as error:
                job = pickle.dumps((roster, EVERY if roster.pooled else None, self.width))
                self.compiler = start_compiler(error.path, "upcurve._live.learning.compiling", job)
        with self.mode():
            self._bind(roster, kept)
        if self.compiler is not None:
            self._decide: Any = self._until_compiled("_decide", self._decide)
            self.run_update: Any = self._until_compiled("run_update", self.run_update)

    def _until_compiled(self, name: str, in_python: Any) -> Any:
        def call(_: object, *given: object) -> Any:
            if self.compiler is not None and self.compiler.has_ended():
                self._start(self.roster, self.run, may_wait=False)
                return getattr(self, name)(self.handle, *given)
            return in_python(self.handle, *given)

        return call

    def _bind(self, roster: Roster, kept: PolicyRun | None) -> None:
        setting = roster.setting(self.scope, self.width, self._room)
        run = start_run(self.policy, setting, roster.floors, roster.rank_floors, roster.sharing)
        if kept is not None:
            # A lazy index's bounds go with the state, while the floors are the same.
            run = (
                kept if roster is self.roster else run._replace(state=kept.state, tally=kept.tally)
            )
        self.run = run
        self.hold(run.state)
        example, asked = self._pointer.example, (self.rows.on_offer[0], np.empty((1, 0)), 0.0)
        self._decide = entry(kernels.decide, example, 0, *asked, state=run.state)
        self.run_update = entry(kernels.update, example, NO_ROW, 0.0, state=run.state)
        self.roster = roster


def width_of(case: CaseAssigned) -> int:
    return len(case.features or b"") // 8


def try_policy(roster: Roster) -> None:
    """Start the policy once. It may refuse the settings, and may take a while to compile."""
    Learner(roster, roster.scope_of(None), roster.width or 0)
