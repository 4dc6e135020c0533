"""The learners in memory."""

from collections import OrderedDict

from upcurve._live.learning.learner import UNSOUND, Learner
from upcurve._live.ledger.events import EVERY, Scope
from upcurve._live.roster import Roster

Key = Scope | tuple[str, Scope]


def key_of(roster: Roster, scope: Scope) -> Key:
    return (roster.shadow_family, scope) if roster.shadow_family else scope


class LearnerCache:
    """Past a bound, those of the named segments least recently used are dropped."""

    def __init__(self, most_bytes: int) -> None:
        self.by_key: OrderedDict[Key, Learner] = OrderedDict()
        self.bytes, self.most_bytes = 0, most_bytes
        # The one that the last case went to.
        self.in_hand: Learner | None = None
        # What each was last counted as: a learner that keeps its cases grows.
        self._counted: dict[Key, int] = {}

    def use(self, key: Key) -> Learner | None:
        learner = self.by_key.get(key)
        if learner is not None:
            self.by_key.move_to_end(key)
        return learner

    def keep(self, learner: Learner) -> None:
        key = key_of(learner.roster, learner.scope)
        if self.by_key.get(key) is learner and self._counted[key] == learner.bytes:
            return
        self.drop(key)
        self.use(None), self.use(EVERY)
        while self.bytes + learner.bytes > self.most_bytes:
            oldest = next(iter(self.by_key), None)
            if oldest is None or oldest is EVERY:
                break
            self.drop(oldest)
        self._counted[key] = learner.bytes
        self.by_key[key] = learner
        self.bytes += learner.bytes

    def drop(self, key: Key) -> None:
        self.in_hand = None
        self.by_key.pop(key, None)
        self.bytes -= self._counted.pop(key, 0)

    def clear(self, after: int = UNSOUND) -> None:
        """Give up those that have taken in events after this one."""
        for key, learner in list(self.by_key.items()):
            if learner.seq > after:
                learner.seq = UNSOUND
                self.drop(key)
