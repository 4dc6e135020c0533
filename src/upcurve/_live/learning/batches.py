"""Giving learners many events in one compiled call. `Learner.apply` takes them one at a time."""

import numpy as np

from upcurve._arrays import Booleans, Floats, Integers
from upcurve._live.arguments import unpack_arms
from upcurve._live.learning.columns import EventColumns, is_none
from upcurve._live.learning.learner import Learner
from upcurve._live.learning.records import IS_CANCELLED

_DERIVED = np.dtype([("pull", np.int64), ("experience", np.float64), ("mark", np.int64)])


class EventBatch:
    """Numbered events, in order. The learners that take their parts have the same roster."""

    def __init__(self, events: EventColumns) -> None:
        self.events, steps = events, events.steps
        self._is_case = steps["is_case"]
        self._withdraws = events.after["status"] >= IS_CANCELLED
        steps["is_nameless"] = is_none(events.details["segment"])
        origins = _places(steps["seq"], steps["case_seq"])
        steps["origin"] = np.where(self._is_case, 0, origins + 1)
        self._features: dict[int, Floats] = {}
        self._on_offer: Booleans | None = None

    def apply(self, learner: Learner, order: Integers) -> None:
        """New cases get what follows from those before them."""
        events = self.events
        if learner.rederived_seqs:
            places = _places(np.asarray(learner.rederived_seqs), events.steps["case_seq"][order])
            found = np.frombuffer(learner.rederived, _DERIVED)[places[places >= 0]]
            for name in _DERIVED.names or ():
                events.cases[name][order[places >= 0]] = found[name]
        if self._on_offer is None:
            self._on_offer = self._offers(learner)
        if learner.width not in self._features:
            self._features[learner.width] = self._features_for(learner).ravel()
        rows = learner.rows._replace(
            cases=events.cases,
            steps=events.steps,
            standings=events.standings,
            on_offer=self._on_offer,
        )
        features, names = self._features[learner.width], events.details["segment"]
        learner.work_through(rows, order, names, lambda: learner.update_rows(features))

    def replay(self, learner: Learner) -> None:
        """For stored events that are all this learner's. It notes where they no longer fit."""
        cases, seqs, is_case = self.events.cases, self.events.steps["case_seq"], self._is_case
        stored = self._derived()
        self.apply(learner, np.arange(len(cases)))
        differs = is_case & ((derived := self._derived()) != stored)
        learner.rederived_seqs.frombytes(seqs[differs].tobytes())
        learner.rederived += derived[differs].tobytes()
        if learner.roster.width is None:
            widths = np.array([len(it or b"") // 8 for it in self.events.detail("features")])
            misfit = is_case & (widths != learner.width)
            learner.misfits.update(zip(seqs[misfit].tolist(), widths[misfit].tolist(), strict=True))
            for seq in seqs[self._withdraws].tolist():
                learner.misfits.pop(seq, None)

    def _derived(self) -> np.ndarray:
        return self.events.cases[list(_DERIVED.names or ())].astype(_DERIVED)

    def _offers(self, learner: Learner) -> Booleans:
        packed = self.events.detail("eligible")
        narrowed = np.flatnonzero(packed.astype(bool) & self._is_case & learner.notes_offers)
        places: dict[bytes, int] = {}
        offered = [places.setdefault(it, len(places) + 1) for it in packed[narrowed]]
        self.events.steps["offered"][narrowed] = offered
        on_offer = np.ones((len(places) + 1, len(learner.roster.arms)), bool)
        for arms, place in places.items():
            unpack_arms(arms, on_offer[place])
        return on_offer

    def _features_for(self, learner: Learner) -> Floats:
        matrix, named = np.zeros((self.events.size, learner.width)), learner.roster.features
        if not learner.width:
            return matrix
        rows, values = self.events.detail("features"), self.events.detail("context")
        is_read = self._is_case | self._withdraws | (learner.unread is None)
        has_row = rows.astype(bool) & is_read
        if named and (is_named := values.astype(bool) & is_read & ~has_row).any():
            matrix[is_named] = named.rows(values[is_named].tolist())
        for place in np.flatnonzero(has_row).tolist():
            matrix[place] = learner.row(rows[place], values[place])
        return matrix


def _places(ordered: Integers, sought: Integers) -> Integers:
    """−1 for a number that is not there."""
    places = np.searchsorted(ordered, sought).clip(max=len(ordered) - 1)
    return np.where(ordered[places] == sought, places, -1)
