"""A bandit's results, and its segments."""

import contextlib
import math
from typing import Any

from fastapi import Response

from upcurve._errors import InputError
from upcurve._live.ledger.events import EVERY, Scope
from upcurve._live.queries.beliefs import one_fit
from upcurve._live.queries.history import Gain
from upcurve._server.app.addresses import NameInPage
from upcurve._server.app.bandits import charts, fields, limits, samples
from upcurve._server.app.bandits.assessment import Assessment
from upcurve._server.app.bandits.shown import Shown
from upcurve._server.app.pages import Visit, page_router, paged
from upcurve._warnings import collected

_ARMS_ON_A_PAGE, _CURVES_ON_A_PAGE, _SEGMENTS_ON_A_PAGE = 100, 12, 25

router = page_router("/bandits/{name}")


@router.get("")
@one_fit()
def results(visit: Visit, name: NameInPage) -> Response:
    shown = Shown(visit, name)
    scope, kinds, bandit = shown.scope(), shown.spec.case_types, shown.bandit
    place = visit.query_params.get("case_type")
    kind = fields.option_at(place, kinds, "a case type") if kinds and place else None
    found = Assessment(shown, scope, kind, _known_of(shown, scope))
    ranked = [arm["arm"] for arm in found.arms]
    cases, is_sample = samples.spread(bandit, scope)
    fitted = None
    if found.beliefs is not None:
        furthest = max((case.experience for case in cases), default=0) if scope is EVERY else 0
        given = bandit, found.segment, kind, furthest, found.context
        fitted = found.estimate("curves", lambda: samples.curves(*given))
    drawn = paged(visit, ranked, _CURVES_ON_A_PAGE, "curves")
    of_kind = [case for case in cases if kind in (None, case.case_type)]
    return shown.page(
        "results",
        "",
        found=found,
        scope=scope,
        is_all=scope is EVERY,
        arms=paged(visit, _sorted(found, visit.query_params.get("sort")), _ARMS_ON_A_PAGE),
        gain=found.estimate("gain", lambda: _gain(found)) if scope == shown.whole else None,
        not_checked=limits.NOT_CHECKED,
        chances=found.estimate("chances", lambda: _chances(found)),
        drawn=drawn,
        curves=charts.curves(shown, drawn.items, of_kind, fitted) if found.has_outcomes else None,
        shares=charts.shares(shown, ranked, cases),
        sample=len(cases) if is_sample else 0,
        oldest=next(iter(bandit.cases.waiting(None, 1)[0]), None),
    )


@router.get("/segments")
def segments(visit: Visit, name: NameInPage) -> Response:
    shown, typed = Shown(visit, name), visit.query_params.get("find", "").strip()
    names, sought = list(shown.bandit.cases.all_names("segment")), typed.casefold()
    matches = [each for each in names if sought in str(each).casefold()] if sought else names
    if sought:
        matches.sort(key=lambda each: str(each).casefold() != sought)
    part = paged(visit, matches, _SEGMENTS_ON_A_PAGE)
    has_unnamed = (
        names and not sought and part.number == 1 and shown.bandit.cases.page(None, 0, 1)[0]
    )
    rows = [_totals(shown, each) for each in [None] * bool(has_unnamed) + list(part.items)]
    totals = shown.bandit.summary()[["decisions", "outcomes", "pending"]].sum()
    values = {"typed": typed, "count": len(names), "part": part, "rows": rows}
    return shown.page("segments", "segments", totals=totals.to_dict(), **values)


def _known_of(shown: Shown, scope: Scope) -> dict[str, Any] | None:
    """A segment's features, as its latest case had them."""
    if scope in (EVERY, None):
        return None
    latest = shown.bandit.cases.page(scope, None, 1, newest_first=True)[0]
    known = (latest[0].context or {}).items() if latest else ()
    return {name: value for name, value in known if value is not None} or None


def _sorted(found: Assessment, by: str | None) -> list[dict[str, Any]]:
    if by == "name":
        return sorted(found.arms, key=lambda arm: str(arm["arm"]).casefold())
    return sorted(found.arms, key=lambda arm: -arm["decisions"]) if by == "cases" else found.arms


def _gain(found: Assessment) -> Gain | None:
    if found.leader is None or len(found.arms) == 1:
        return None
    with collected(), contextlib.suppress(InputError):
        if math.isfinite((gain := found.shown.bandit.gain()).per_case):
            return gain
    return None


def _chances(found: Assessment) -> dict[Any, float]:
    """None where they hang on facts that only the case can give."""
    if found.shown.spec.features and not found.context:
        return {}
    try:
        asked = found.shown.bandit.probabilities(**found.asked)
    except InputError:
        return {}
    return dict(asked.items())


def _totals(shown: Shown, segment: str | int | None) -> dict[str, Any]:
    arms = shown.bandit.summary(segment=segment, all_segments=False)
    outcomes = int(arms["outcomes"].sum())
    return {
        "segment": segment,
        "decisions": int(arms["decisions"].sum()),
        "pending": int(arms["pending"].sum()),
        "mean": (arms["mean"] * arms["outcomes"]).sum() / outcomes if outcomes else None,
        "busiest": arms.index.tolist()[int(arms["decisions"].argmax())],
    }
