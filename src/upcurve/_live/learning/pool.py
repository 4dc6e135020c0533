"""The segments of a pooled bandit. Each is only its own numbers, as bytes."""

import json
from collections.abc import Sequence
from typing import Any

from upcurve._live.ledger.events import SegmentName


class Pool:
    """`arrays` hold the numbers of the segment in hand, and start as a new segment's."""

    def __init__(self, arrays: Sequence[Any]) -> None:
        self._views = [memoryview(part).cast("B") for part in arrays if part.size]
        self._new = b"".join(self._views)
        self._numbers: dict[SegmentName, bytes] = {}

    @property
    def nbytes(self) -> int:
        return len(self._numbers) * len(self._new)

    def swap(self, old: SegmentName, has_cases: bool, new: SegmentName) -> None:
        if has_cases:
            self._numbers[old] = b"".join(self._views)
        numbers, start = self._numbers.get(new, self._new), 0
        for view in self._views:
            view[:] = numbers[start : start + len(view)]
            start += len(view)

    def parts(self) -> list[bytes]:
        """The segments that are not in hand, as `load` takes them."""
        return [json.dumps(list(self._numbers)).encode(), b"".join(self._numbers.values())]

    def load(self, names: bytes, numbers: bytes) -> None:
        size = len(self._new)
        self._numbers = {
            name: numbers[place * size : (place + 1) * size]
            for place, name in enumerate(json.loads(names))
        }
