"""The bandit that a page is about."""

import contextlib
import functools
import math
import time
from collections import Counter
from typing import Any
from urllib.parse import quote

from fastapi import Response

from upcurve._arms import checked_name
from upcurve._descriptions import brief
from upcurve._live.ledger.events import EVERY, Scope
from upcurve._live.queries.history import Row
from upcurve._server.app import wording
from upcurve._server.app.addresses import page_of, request_to_copy
from upcurve._server.app.pages import Visit
from upcurve._server.refusals import RefusedError
from upcurve._server.routing import path_of

_OVERDUE_DAYS = 7


class Shown:
    def __init__(self, visit: Visit, name: str) -> None:
        self.visit, self.name, self.bandit = visit, name, visit.catalog.open(name)
        self.spec, self.arm_names = self.bandit.spec, self.bandit.arm_names
        self.is_binary = self.spec.policy.outcome_range() == (0, 1)
        self._spellings = Counter(map(str, self.arm_names))

    @functools.cached_property
    def has_segments(self) -> bool:
        return bool(self.bandit.cases.names("segment", None, 1))

    @property
    def whole(self) -> Scope:
        """All its cases, as one segment where it can be."""
        return EVERY if self.has_segments else None

    def arms_in_use(self) -> list[tuple[int, str | int]]:
        """With their positions, by which forms name them."""
        in_use = set(self.bandit.arms)
        return [(place, arm) for place, arm in enumerate(self.arm_names) if arm in in_use]

    def count_waiting(self, until: float = math.inf) -> int:
        return self.bandit.count_waiting(time.time(), until)

    def overdue_before(self, now: float) -> float:
        """A case is not late while its outcome may still be maturing."""
        return now - max(_OVERDUE_DAYS * 86_400, self.spec.matures or 0)

    def scope(self) -> Scope:
        """The segment that the address names, which must have had a case."""
        query, segment = self.visit.query_params, None
        if "segment_number" in query:
            segment = query["segment_number"]
            with contextlib.suppress(ValueError):
                return self._existing(int(segment))
        elif "segment" not in query:
            return self.whole
        text = segment or query.get("segment")
        return self._existing(text) if text else None

    def arm(self, name: object) -> str:
        """Text is quoted where it would pass for another arm's number."""
        is_twin = isinstance(name, str) and self._spellings[name] > 1
        return f"“{wording.label(name)}”" if is_twin else wording.label(name)

    def level(self, value: float | None) -> str:
        """A mean outcome."""
        return wording.share(value) if self.is_binary else wording.figure(value)

    def outcome(self, value: float | None) -> str:
        """One case's."""
        words: dict[float | None, str] = {0: "no", 1: "yes"} if self.is_binary else {}
        return words.get(value) or wording.figure(value)

    def link(self, tab: str = "", scope: Scope = EVERY, **query: object) -> str:
        return page_of(self.name, tab, scope, **query)

    def page(self, template: str, tab: str, /, **values: object) -> Response:
        return self.visit.page(f"bandits/{template}.html", shown=self, tab=tab, **values)

    def request_for_decision(self, **body: Any) -> str:
        spec = self.spec
        if spec.case_types:
            body["case_type"] = spec.case_types[0]
        if spec.features:
            body["context"] = dict.fromkeys(spec.features)
        elif spec.policy._needs_context():
            body["context"] = [[arm, [place + 1]] for place, arm in enumerate(self.bandit.arms)]
        if spec.policy._needs_threshold():
            body["threshold"] = 0
        return request_to_copy(self.visit, "POST", f"{path_of(self.name)}/decisions", body)

    def request_for_outcome(self, case: Row) -> str:
        path = f"{path_of(self.name)}/decisions/{quote(case.id, safe='')}/outcome"
        return request_to_copy(self.visit, "PUT", path, {"outcome": 1})

    def _existing(self, segment: str | int) -> str | int:
        if not self.bandit.cases.exist("segment", [checked_name(segment, "a segment's name")]):
            raise RefusedError(
                "unknown_bandit", f"no segment named {brief(segment)} has had a case"
            )
        return segment
