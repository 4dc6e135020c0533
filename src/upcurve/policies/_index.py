"""Policies that rank arms by an index of each arm's own record. They get lazy evaluation."""

from typing import Any, ClassVar

from upcurve._arrays import Floats
from upcurve._compile import hooks
from upcurve._engine import lazy
from upcurve._engine.protocol import Ask
from upcurve._engine.samplers import Stream
from upcurve.policies._base import Policy, Setting


class IndexPolicy(Policy, abstract=True):
    """Subclasses write `_level` and `_index` in place of `score`.

    Once an arm has an outcome, its index must depend only on its own record and on the level,
    and be monotone or convex in the level. Otherwise `_is_lazy` must say False.
    """

    compiled: ClassVar[bool] = True

    @staticmethod
    def _level(state: Any, ask: Ask) -> float:
        """The one number through which time enters every arm's index, such as log t."""
        raise NotImplementedError

    @staticmethod
    def _index(state: Any, case_type: int, arm: int, level: float) -> float:
        raise NotImplementedError

    @staticmethod
    def score(state: Any, ask: Ask, scores: Floats, stream: Stream) -> None:
        level = hooks.level(state, ask)
        for arm in range(len(scores)):
            scores[arm] = hooks.index(state, ask.case_type, arm, level)

    _leaders = staticmethod(lazy.leaders)

    def _is_lazy(self, setting: Setting) -> bool:
        return setting.case_types == 1
