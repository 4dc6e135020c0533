"""Who suits whom: the best arm in each band of a feature, or for a made-up case."""

from typing import Any

from fastapi import Response

from upcurve._errors import InputError
from upcurve._live.queries.beliefs import one_fit
from upcurve._server.app.addresses import NameInPage
from upcurve._server.app.bandits import fields
from upcurve._server.app.bandits.assessment import LIKELY, Assessment
from upcurve._server.app.bandits.shown import Shown
from upcurve._server.app.pages import Visit, page_router
from upcurve._server.refusals import refusal_for
from upcurve._warnings import collected

_ARMS_FOR_A_CASE = 20

router = page_router("/bandits/{name}")


@router.get("/suits")
@one_fit()
def suits(visit: Visit, name: NameInPage) -> Response:
    shown, query = Shown(visit, name), visit.query_params
    kinds = shown.spec.features or {}
    banded = [feature for feature, kind in kinds.items() if kind != "vector"]
    typed = {feature: query.get(f"feature-{place}", "") for place, feature in enumerate(kinds)}
    by, bands, tried = None, [], None
    try:
        if banded:
            by = fields.option_at(query.get("by", "0"), banded, "a feature")
            bands = _bands(shown, by)
        if context := shown.bandit.features_called(typed):
            tried = Assessment(shown, shown.whole, context=context)
    except InputError as error:
        visit.problem = refusal_for(error)
    values = {"banded": banded, "by": by, "bands": bands, "typed": typed, "tried": tried}
    return shown.page("suits", "suits", most=_ARMS_FOR_A_CASE, **values)


def _bands(shown: Shown, by: str) -> list[dict[str, Any]]:
    if not shown.bandit.summary()["outcomes"].any():
        return []
    with collected():
        table = shown.bandit.beliefs(by=by)
    found: list[dict[str, Any]] = []
    for band, arms in table.groupby(level=0, sort=False):
        rows: Any = arms.droplevel(0).reset_index().to_dict("records")
        best = max(rows, key=lambda row: row["p_best_now"])
        found.append({**best, "band": band, "is_clear": best["p_best_now"] >= LIKELY})
    return found
