"""The segments of a pooled bandit. Each is only its own numbers, as bytes."""

import itertools
import json
from array import array
from collections.abc import Sequence
from typing import Any

import numpy as np

from upcurve._live.learning.kernels import Bytes
from upcurve._live.ledger.events import SegmentName

_MOST_SHARED = 10_000


class Pool:
    """`own` and the `counts` hold the numbers of the segment in hand, and start as a new one's.

    Use `self.counts` in place of those given: they lie together, so one copy swaps them all. Most
    segments' counts are the same as many others', and are kept once.
    """

    def __init__(self, own: Any, counts: Sequence[Any]) -> None:
        self._own = memoryview(own).cast("B")
        self._counts = memoryview(bytearray(b"".join(part.tobytes() for part in counts)))
        starts = np.cumsum([0, *(part.nbytes for part in counts)]).tolist()
        self.counts = [
            np.frombuffer(self._counts, part.dtype, part.size, start).reshape(part.shape)
            for part, start in zip(counts, starts, strict=False)
        ]
        self.in_hand = np.frombuffer(self._own, np.uint8), np.frombuffer(self._counts, np.uint8)
        self.segment_bytes = len(self._own) + len(self._counts)
        self._new_own, self._new_counts = bytes(self._own), bytes(self._counts)
        self._own_of: dict[SegmentName, bytes] = {}
        self._counts_of: dict[SegmentName, bytes] = {}
        self._shared: dict[bytes, bytes] = {}

    @property
    def nbytes(self) -> int:
        """At most."""
        return len(self._own_of) * self.segment_bytes

    def swap(self, old: SegmentName, has_cases: bool, new: SegmentName) -> None:
        if has_cases:
            if len(self._shared) > _MOST_SHARED:
                self._shared.clear()
            counts, self._own_of[old] = self._counts.tobytes(), self._own.tobytes()
            self._counts_of[old] = self._shared.setdefault(counts, counts)
        self._own[:] = self._own_of.get(new, self._new_own)
        self._counts[:] = self._counts_of.get(new, self._new_counts)

    def gather(self, names: Sequence[SegmentName]) -> tuple[Bytes, Bytes]:
        """A row of `own` and one of counts for each of these segments, for compiled code."""

        def rows_in(kept: dict[SegmentName, bytes], new: bytes) -> Bytes:
            joined = bytearray().join(map(kept.get, names, itertools.repeat(new)))
            return np.frombuffer(joined, np.uint8).reshape(len(names), len(new))

        return rows_in(self._own_of, self._new_own), rows_in(self._counts_of, self._new_counts)

    def scatter(self, names: Sequence[SegmentName], own: Bytes, counts: Bytes) -> None:
        """Keep what `gather` gave, as it is now."""
        if len(self._shared) > _MOST_SHARED:
            self._shared.clear()
        each = split(counts, len(self._counts))
        self._own_of.update(zip(names, split(own, len(self._own)), strict=True))
        self._counts_of.update(zip(names, map(self._shared.setdefault, each, each), strict=True))

    def parts(self) -> list[bytes]:
        """The segments that are not in hand, as `load` takes them."""
        kinds = dict(zip(dict.fromkeys(self._counts_of.values()), itertools.count()))
        places = array("q", map(kinds.__getitem__, self._counts_of.values()))
        names = json.dumps(list(self._own_of)).encode()
        return [names, b"".join(self._own_of.values()), b"".join(kinds), places.tobytes()]

    def load(self, names: bytes, own: bytes, counts: bytes, places: bytes) -> None:
        keys, kinds = json.loads(names), split(counts, len(self._counts))
        self._own_of = dict(zip(keys, split(own, len(self._own)), strict=True))
        self._counts_of = dict(zip(keys, map(kinds.__getitem__, array("q", places)), strict=True))


def split(numbers: Any, size: int) -> list[bytes]:
    """Bytes, or an array, in pieces of this many bytes."""
    pieces: list[bytes] = np.frombuffer(numbers, f"V{size}").tolist()
    return pieces
