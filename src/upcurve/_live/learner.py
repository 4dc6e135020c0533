"""One running copy of a bandit's policy: its learned state, which replaying events rebuilds."""

import bisect
import math
import sys
from array import array
from collections.abc import Callable, Sequence

import numpy as np

from upcurve._arrays import Floats, Integers, arrays_in
from upcurve._compile.cache import entry
from upcurve._compile.records import Records
from upcurve._compile.state_pointer import StatePointer
from upcurve._engine.protocol import (
    DUE,
    EXPIRING,
    NAMELESS,
    NO_ARM,
    RECORDED,
    SERIAL,
    TIMED,
    PolicyRun,
)
from upcurve._live import kernels
from upcurve._live.arguments import NO_FEATURES, Question, unpack_arms
from upcurve._live.events import EVERY, CaseAssigned, CaseEvent, Scope, SegmentName, Standing
from upcurve._live.kernels import HEAR, HEAR_LEAVING, HEAR_PROVISIONAL, TAKE, TAKE_DECIDED, WITHDRAW
from upcurve._live.pool import Bytes, Pool
from upcurve._live.records import CASE, DERIVED, TERMS, TOLD, CaseNumbers, Terms, bytes_of
from upcurve._live.roster import Roster
from upcurve.policies import Policy
from upcurve.policies._runtime import decision_key, refitter_of, start_run, unusable_scores

_FIRST_CAPACITY = 256
# What Python itself spends on a learner, and on each of its arrays.
_OVERHEAD, _ARRAY_OVERHEAD = 3_000, 250
_NO_BYTES = np.empty(0, np.uint8)

# What follows for a case from those before it: its pull, experience and mark.
Derived = tuple[int, float, int]
# The arm, and what is derived; the chance that it had, and the least that any had.
Choice = tuple[int, int, float, int, float, float]


class Learner:
    """It serves one segment, or all of a pooled bandit's. `name` is the segment in hand."""

    # Python reads this many attributes faster from slots, and every live call reads a dozen.
    # fmt: off
    __slots__ = (
        "_case", "_case_bytes", "_hears_offers", "_on_offer", "_pointer", "_refit", "_room",
        "_sums",
        "_terms", "_terms_bytes", "books", "bytes", "capacity", "edition", "handle", "id_prefix",
        "is_sound", "key", "misfits", "name", "non_binary", "policy", "pool", "rederived",
        "rederived_seqs", "roster", "run", "run_decide", "run_update", "scope", "seq", "serial",
        "terms", "unsaved", "width",
    )
    # fmt: on
    roster: Roster
    run: PolicyRun

    def __init__(self, roster: Roster, scope: Scope, width: int, room: int = 1) -> None:
        """Start with no cases, and with room for at least this many."""
        self.scope, self.width, self.policy = scope, width, roster.spec.policy
        self.edition = roster.edition_of(scope)
        self._room = max(_FIRST_CAPACITY, 1 << (room - 1).bit_length())
        self.capacity = self._room if self.policy._keeps_history(roster.arms) else sys.maxsize
        # The last event that it has taken in, and those that a new process would have to replay.
        self.seq = self.unsaved = 0
        # False while it is half changed.
        self.is_sound = True
        # After an erasure or a change of policy, what follows for a case can differ from what was
        # stored with it. These are such cases, in order, and their pull, experience and mark.
        self.rederived_seqs, self.rederived = array("q"), bytearray()
        # The cases whose context has another width, which holds only until they are cancelled.
        self.misfits: dict[int, int] = {}
        # Outcomes in force that are neither 0 nor 1, as far as `apply` has seen them.
        self.non_binary = np.zeros(1, np.int64)
        self.books, self._sums = np.zeros((len(roster.arms), 2)), np.zeros(len(roster.arms))
        self._on_offer = np.ones(len(roster.arms), bool)
        self._terms, self._case = Terms.zeros(1), CaseNumbers.zeros(1)
        # Those of the question for which `expect` last prepared, while that still holds.
        self.terms: object = None
        self._terms_bytes, self._case_bytes = bytes_of(self._terms), bytes_of(self._case)
        self._hears_offers = type(self.policy)._offered is not Policy._offered
        self._terms["nameless_key"] = decision_key(roster.spec.seed, 0)
        self._refit = refitter_of(self.policy, roster.setting(scope, width, self._room))
        self._bind(roster, self._new_run(roster))
        run = self.run
        self.pool = Pool([run.state.own, *run.tally, self.books]) if scope is EVERY else None
        self.take_in_hand(None if scope is EVERY else scope)

    def follow(self, roster: Roster) -> None:
        """Go on under a later roster of the same edition."""
        if roster.spec.floors != self.roster.spec.floors:
            self.is_sound = False
            kept = {"state": self.run.state, "tally": self.run.tally}
            self._bind(roster, self._new_run(roster)._replace(**kept))
            self.is_sound = True
        self.roster, self.terms = roster, None

    def enter(self, name: SegmentName) -> None:
        """Turn a pooled learner to this segment."""
        if self.pool is not None and name != self.name:
            was_sound, self.is_sound = self.is_sound, False
            self.pool.swap(self.name, self.serial > 0, name)
            self.take_in_hand(name)
            self.is_sound = was_sound

    def take_in_hand(self, name: SegmentName) -> None:
        self.name, self.serial = name, int(self.run.tally.clock[SERIAL])
        self.key = self._key_of(name)
        # An erased case's id must not come again, or its late outcome would go to another case.
        erasures = self.roster.erasures(name)
        self.id_prefix = f"{self.key:016x}-" + (f"e{erasures}-" if erasures else "")

    def expect(self, question: Question) -> None:
        """Prepare `run_decide` for newcomers with this question's terms, outside any slate."""
        self._set_terms(question, True, 0, self.roster.extra_draws, False)
        self.terms = question.terms

    def decide(
        self, question: Question, newcomer: bool, position: int, at: float, timed: bool
    ) -> Choice:
        self._set_terms(question, newcomer, position, self.roster.extra_draws, False, timed)
        self._decide(question, at, position == 0)
        self.serial += 1
        pull, experience, mark, arm, _, _, _, _, chance, least, *_ = CASE.unpack_from(
            self._case_bytes
        )
        return arm, pull, experience, mark, chance, least

    def decide_many(
        self,
        question: Question,
        names: Sequence[SegmentName],
        case_types: Integers,
        contexts: Floats,
        times: Floats,
        timed: bool,
    ) -> Records:
        """As `decide`, for newcomers: an array of `CaseNumbers`."""
        slot_of = {name: slot for slot, name in enumerate(dict.fromkeys(names))}
        slots = np.array([slot_of[name] for name in names])
        keys = np.array([self._key_of(name) for name in slot_of])
        self.is_sound = False
        kept = _NO_BYTES.reshape(1, 0)
        if self.pool is not None:
            kept = self.pool.lend(self.name, self.serial > 0, list(slot_of))
        found = CaseNumbers.zeros(len(names))
        self._set_terms(question, True, 0, self.roster.extra_draws, False, timed)
        rows, done = (case_types, contexts, slots, keys, times), 0
        given, run_many = (
            (question.eligible, *rows, self._in_hand(), kept, found),
            self.compiled_many(),
        )
        while done < len(names):
            done, stop = run_many(self.handle, *given, done)
            if stop == NO_ARM:
                raise unusable_scores(self.policy)
            if stop == DUE:
                self._refitted(float(times[done]))
        if self.pool is not None:
            self.pool.take_back(list(slot_of), kept)
        self.take_in_hand(names[-1])
        self.is_sound = True
        return found

    def compiled_many(self) -> Callable[..., tuple[int, int]]:
        column = np.empty(0, np.int64)
        rows = column, np.empty((0, 0, 0)), column, column, np.empty(0)
        numbers = self._in_hand(), _NO_BYTES.reshape(1, 0), self._case
        given = self._pointer.example, self._on_offer, *rows, *numbers, 0
        return entry(kernels.decide_many, *given, state=self.run.state)

    def chances(self, question: Question, extra_draws: int, at: float) -> Floats:
        """A fit that is due is made for this answer alone, so that asking changes no choice."""
        self._set_terms(question, True, 0, extra_draws, True)
        state, self.is_sound = self.run.state, False
        self._decide(question, at, True)
        if self.run.state is not state:
            self.hold(state)
        self.is_sound = True
        return self._sums / (extra_draws + 1)

    def take(self, case: CaseAssigned) -> Derived:
        """Give a case to the arm that it names."""
        self.enter(case.segment)
        is_narrowed = self._hears_offers and case.eligible is not None
        if is_narrowed:
            unpack_arms(case.eligible or b"", self._on_offer)
        # One that only keeps the cases for `beliefs` decides nothing, and so needs no fit.
        is_decided = case.chosen and not self.roster.shadow_family
        flags = (
            TIMED * case.timed + RECORDED * (not case.chosen) + NAMELESS * (case.segment is None)
        )
        given = case, (0, 0.0, 0), self._row(case), 0.0, 0.0, case.at, flags
        while not self._update(TAKE_DECIDED if is_decided else TAKE, *given):
            self._refitted(case.at if is_decided and not case.position else None)
        if is_narrowed:
            self._on_offer[:] = True
        self.serial, self.seq = self.serial + 1, case.seq
        return DERIVED.unpack_from(self._case_bytes)

    def apply(self, event: CaseEvent) -> None:
        if isinstance(event, CaseAssigned):
            derived = self.take(event)
            if derived != (event.pull, event.experience, event.mark):
                self.rederived_seqs.append(event.seq)
                self.rederived += DERIVED.pack(*derived)
            if self.roster.width is None and len(event.features) != self.width:
                self.misfits[event.seq] = len(event.features)
            return
        case = event.case
        self.enter(case.segment)
        derived, row = self._derived(case), self._row(case)
        self._hear(case, derived, row, event.before, -1)
        self._hear(case, derived, row, event.after, 1)
        if event.after.status == "cancelled":
            self._update(WITHDRAW, case, derived, row)
            self.misfits.pop(case.seq, None)
        self.seq = event.seq

    def _set_terms(
        self,
        question: Question,
        newcomer: bool,
        position: int,
        extra_draws: int,
        preview: bool,
        timed: bool = False,
    ) -> None:
        self.terms, how = None, (extra_draws, self.roster.knows_chances, preview, timed)
        TERMS.pack_into(self._terms_bytes, 0, *question.terms, newcomer, position, *how)

    def _decide(self, question: Question, at: float, may_fit: bool) -> None:
        given = self.key, question.eligible, question.matrix, self._case, 0, 0, at
        while (arm := self.run_decide(self.handle, *given)[0]) == DUE:
            self._refitted(at if may_fit else None)
        if arm == NO_ARM:
            raise unusable_scores(self.policy)

    def _refitted(self, at: float | None) -> None:
        if self._refit is not None:
            self.hold(self._refit(self.run.state, at))

    def hold(self, state: object) -> None:
        """Go on with this state, which has the type of the last."""
        self.run = self.run._replace(state=state)
        self._point()

    def _point(self) -> None:
        run = self.run
        self._pointer = StatePointer(
            (run, self._sums, self.books, self._on_offer, self._terms), run.state
        )
        self.handle = self._pointer.handle
        own = arrays_in((run.state, run.tally, run.work, self.books, self._sums))
        self.bytes = _OVERHEAD + sum(_ARRAY_OVERHEAD + part.nbytes for part in own)

    def _hear(
        self, case: CaseAssigned, derived: Derived, row: Floats, standing: Standing, weight: int
    ) -> None:
        status, outcome, left, at, timed = standing
        if outcome is None:
            return
        if outcome not in (0, 1):
            self.non_binary[0] += weight
        # An earlier policy may have taken a value, since corrected, that this one cannot.
        if self.roster.lowest <= outcome <= self.roster.highest:
            action = HEAR_PROVISIONAL if status == "provisional" else HEAR_LEAVING if left else HEAR
            flags = TIMED * timed + EXPIRING * (status == "expired")
            given = outcome, float(weight), math.nan if at is None else at, flags
            self._update(action, case, derived, row, *given)

    def _update(
        self,
        action: int,
        case: CaseAssigned,
        derived: Derived,
        row: Floats,
        outcome: float = 0.0,
        weight: float = 0.0,
        at: float = 0.0,
        flags: int = 0,
    ) -> bool:
        facts = case.arm, case.case_type, case.position, case.newcomer
        TOLD.pack_into(self._case_bytes, 0, *derived, *facts)
        return bool(
            self.run_update(self.handle, action, self._case, 0, row, outcome, weight, at, flags)
        )

    def _in_hand(self) -> tuple[Bytes, ...]:
        """Of one type with a pool and without, so that one compiled function serves both."""
        return self.pool.in_hand if self.pool else (_NO_BYTES,) * (len(self.run.tally) + 2)

    def _key_of(self, name: SegmentName) -> int:
        # The unnamed segment draws as a simulation's first trial does.
        return decision_key(self.roster.spec.seed, 0 if name is None else (name,))

    def _derived(self, case: CaseAssigned) -> Derived:
        place = bisect.bisect_left(self.rederived_seqs, case.seq)
        if place < len(self.rederived_seqs) and self.rederived_seqs[place] == case.seq:
            return DERIVED.unpack_from(self.rederived, place * DERIVED.size)
        return case.pull, case.experience, case.mark

    def _row(self, case: CaseAssigned) -> Floats:
        if case.context is not None:
            return self.roster.row_of(case.context)
        if len(case.features) == self.width:
            return case.features
        return np.zeros(self.width)

    def _new_run(self, roster: Roster) -> PolicyRun:
        setting = roster.setting(self.scope, self.width, self._room)
        return start_run(self.policy, setting, roster.floors, roster.rank_floors, roster.sharing)

    def _bind(self, roster: Roster, run: PolicyRun) -> None:
        self.roster, self.run = roster, run
        self._point()
        example = self._pointer.example
        asked = self._on_offer, np.empty((1, 0)), self._case, 0, 0, 0.0
        self.run_decide = entry(kernels.decide, example, 0, *asked, state=run.state)
        heard = self._case, 0, NO_FEATURES, 0.0, 0.0, 0.0, 0
        self.run_update = entry(kernels.update, example, 0, *heard, state=run.state)


def try_policy(roster: Roster) -> None:
    """Start the policy once. It may refuse the settings, and may take a while to compile."""
    Learner(roster, roster.scope_of(None), roster.width or 0)
