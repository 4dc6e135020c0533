"""One independent copy of a bandit: its learned state, which replaying its events rebuilds."""

import math
from collections import OrderedDict

import numpy as np

from upcurve._arrays import Booleans, Floats, arrays_in
from upcurve._compile.cache import entry
from upcurve._compile.state_pointer import StatePointer
from upcurve._engine.steps import NO_ARM
from upcurve._errors import InputError
from upcurve._live import kernels
from upcurve._live.events import Made, SegmentName, Settled
from upcurve._live.kernels import HEAR, OPEN, TAKE, WITHDRAW
from upcurve._live.roster import Roster
from upcurve.policies._runtime import decision_key, start_run, unusable_scores

NO_FEATURES = np.empty(0)
_FIRST_CAPACITY = 256
# What Python itself spends on a segment, and on each of its arrays.
_SEGMENT_OVERHEAD, _ARRAY_OVERHEAD = 2_000, 250

# The checked arguments of a decision: the eligible arms and their count, the case type, the
# context and the threshold.
Question = tuple[Booleans, int, int, Floats, float]


class Segment:
    def __init__(self, roster: Roster, name: SegmentName, features: int, room: int = 1) -> None:
        """Start with no cases, and with room for at least this many."""
        spec, arms = roster.spec, len(roster.arms)
        self.name, self.features, self.policy = name, features, spec.policy
        capacity = max(_FIRST_CAPACITY, 1 << (room - 1).bit_length())
        self.capacity = capacity if spec.policy._keeps_history(roster.arms) else math.inf
        setting = roster.setting(features, capacity)
        self.run = run = start_run(
            spec.policy, setting, roster.floors, roster.rank_floors, roster.sharing
        )
        self.books, self._sums = np.zeros((arms, 2)), np.zeros(arms)
        self.serial = 0
        # Events that a new process would have to replay, as far as this one knows.
        self.unsaved = 0
        # The unnamed segment draws as a simulation's first trial does.
        key = decision_key(spec.seed, 0 if name is None else (name,))
        self.id_prefix = f"{key:016x}-"
        self._pin = pin = StatePointer((run, self._sums, self.books, key), run.state)
        self.handle = pin.handle
        question = roster.active, 0, 0, roster.no_context, 0.0
        self.run_decide = entry(
            kernels.decide, pin.example, *question, True, 0, True, state=run.state
        )
        case = 0, 0, 0.0, 0, NO_FEATURES, True, 0
        self.run_update = entry(
            kernels.update, pin.example, 0, *case, 0.0, True, 0.0, state=run.state
        )
        own = arrays_in((run.state, run.tally, run.work, self.books, self._sums))
        self.bytes = _SEGMENT_OVERHEAD + sum(_ARRAY_OVERHEAD + array.nbytes for array in own)

    def check_width(self, features: int) -> None:
        if features != self.features:
            raise InputError(
                f"the context has {features} features, but earlier ones had {self.features}"
            )

    def decide(self, question: Question, newcomer: bool, extra_draws: int) -> kernels.Choice:
        choice: kernels.Choice = self.run_decide(
            self.handle, *question, newcomer, extra_draws, False
        )
        if choice[0] == NO_ARM:
            raise unusable_scores(self.policy)
        self.serial += 1
        return choice

    def chances(self, question: Question, extra_draws: int) -> Floats:
        if self.run_decide(self.handle, *question, True, extra_draws, True)[0] == NO_ARM:
            raise unusable_scores(self.policy)
        return self._sums / (extra_draws + 1)

    def next_case(
        self, arm: int, case_type: int, features: Floats, newcomer: bool
    ) -> tuple[int, float, int]:
        """The pull, experience and mark that a case would have now."""
        case = arm, 0, 0.0, case_type, features, newcomer, 0
        mark = self.run_update(self.handle, OPEN, *case, 0.0, False, 0.0)
        return int(self.run.tally.issued[arm]), float(self.run.tally.experience[arm]), mark

    def apply(self, event: Made | Settled) -> None:
        if isinstance(event, Made):
            self.run_update(self.handle, TAKE, *event[2:9], 0.0, False, 0.0)
            self.serial += 1
            return
        made, (was, old), (status, new) = event
        handle, case = self.handle, made[2:9]
        if old is not None:
            self.run_update(handle, HEAR, *case, old, was == "provisional", -1.0)
        if new is not None:
            self.run_update(handle, HEAR, *case, new, status == "provisional", 1.0)
        elif status == "cancelled":
            self.run_update(handle, WITHDRAW, *case, 0.0, False, 0.0)


class Segments:
    """The segments in memory. Past a bound, the named ones least recently used are dropped."""

    def __init__(self, most_bytes: int) -> None:
        self.by_name: OrderedDict[SegmentName, Segment] = OrderedDict()
        self.bytes, self._most_bytes = 0, most_bytes

    def use(self, name: SegmentName) -> Segment | None:
        segment = self.by_name.get(name)
        if segment is not None:
            self.by_name.move_to_end(name)
        return segment

    def keep(self, segment: Segment) -> None:
        if self.by_name.get(segment.name) is segment:
            return
        self.drop(segment.name)
        self.use(None)
        while self.bytes + segment.bytes > self._most_bytes:
            oldest = next(iter(self.by_name), None)
            if oldest is None:
                break
            self.drop(oldest)
        self.by_name[segment.name] = segment
        self.bytes += segment.bytes

    def drop(self, name: SegmentName) -> None:
        if (segment := self.by_name.pop(name, None)) is not None:
            self.bytes -= segment.bytes

    def clear(self) -> None:
        self.by_name.clear()
        self.bytes = 0
