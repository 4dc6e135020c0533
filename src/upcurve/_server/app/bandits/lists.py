"""Assigning an uploaded list of cases."""

from collections import Counter
from typing import Any

from fastapi import Response

from upcurve._descriptions import brief, counted
from upcurve._errors import InputError
from upcurve._live.tables.deciding import Columns
from upcurve._server.app.addresses import NameInPage
from upcurve._server.app.bandits.shown import Shown
from upcurve._server.app.bandits.undoing import text_of
from upcurve._server.app.pages import Visit, page_router, refused_on
from upcurve._service.typed import number_in
from upcurve._tables import Table, read_table
from upcurve._tables.redacting import is_reference
from upcurve._warnings import collected

router = page_router("/bandits/{name}")


@router.get("/assign-list")
def list_page(visit: Visit, name: NameInPage) -> Response:
    shown = Shown(visit, name)
    return shown.page("list", "assign", arms=shown.arms_in_use())


@router.post("/assign-list")
@refused_on(list_page)
def assign_list(visit: Visit, name: NameInPage) -> Response:
    """Says what it would do, until that is confirmed."""
    shown = Shown(visit, name)
    places = _places(shown)
    with collected() as warnings:
        table = read_table(
            visit.file("file"),
            columns=[visit.field("id") or "id", *(shown.spec.features or ())],
            decimal=visit.field("decimal") or None,
        )
        columns = _columns(shown, table)
        batch = shown.bandit.list_to_assign(table, columns, places)
    new = len(table) - len(batch.earlier)
    if new and not visit.confirms(sorted(batch.earlier), shown.bandit.arms):
        chosen = Counter(batch.arms.tolist())
        by_arm = [(arm, chosen[place]) for place, arm in shown.arms_in_use()] if places else []
        values = {"columns": columns, "places": places, "by_arm": by_arm, "warnings": warnings}
        return shown.page("list_preview", "assign", new=new, earlier=len(batch.earlier), **values)
    _, action = shown.bandit.noted(batch.decide)
    if (done := text_of(action)) is None:
        return visit.redirect(
            visit.address,
            "Every case of this list has been assigned already. Cases has their arms.",
        )
    visit.metrics.count_decisions(name, new)
    return visit.redirect(shown.link("done", done=done), f"Assigned {counted(new, 'case')}.")


def _columns(shown: Shown, table: Table) -> Columns:
    visit = shown.visit
    id = visit.field("id") or next(filter(is_reference, table.columns), None)
    if id is None:
        raise InputError(
            f"name the column of references, so that each case can be found again. The file has "
            f"{brief(table.columns)}",
            field="id",
        )

    def named(field: str, *usual: str) -> str | None:
        return visit.field(field) or next(filter(table.has, usual), None)

    kind = named("case_type", "case_type", "case type") if shown.spec.case_types else None
    return Columns(id, named("segment", "segment"), kind, None, None, named("eligible_column"))


def _places(shown: Shown) -> dict[Any, int] | None:
    typed = {place: shown.visit.field(f"places-{place}") for place, _ in shown.arms_in_use()}
    places = {}
    for place, arm in shown.arms_in_use():
        field, what = f"places-{place}", f"the places of {brief(arm)}"
        # A blank is no limit.
        number = number_in(typed[place], what, field) if typed[place] else 10**9
        if not (0 <= number <= 10**9 and number == int(number)):
            raise InputError(f"{what} must be a whole number, from 0", field=field)
        places[arm] = int(number)
    return places if any(typed.values()) else None
