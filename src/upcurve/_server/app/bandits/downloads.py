"""A bandit's cases and changes as CSV."""

import codecs
import io
import itertools
from collections.abc import Iterable, Iterator, Sequence
from datetime import tzinfo
from urllib.parse import quote

from fastapi.responses import StreamingResponse

from upcurve._live.queries.cases import Cases
from upcurve._server.app.addresses import NameInPage
from upcurve._server.app.bandits.shown import Shown
from upcurve._server.app.pages import Visit, page_router
from upcurve._server.app.wording import label, setting, when
from upcurve._tables import write_csv

_ROWS_AT_ONCE = 2_000

router = page_router("/bandits/{name}")


@router.get("/cases.csv")
def export(visit: Visit, name: NameInPage) -> StreamingResponse:
    shown = Shown(visit, name)
    return as_download(name, *shown.bandit.export(shown.scope(), cancelled=False, zone=visit.zone))


@router.get("/pending.csv")
def export_pending(visit: Visit, name: NameInPage) -> StreamingResponse:
    """A sheet to fill in and upload."""
    header = "id", "assigned", "segment", "arm", "outcome"
    return as_download(
        f"{name}-pending", header, _pending(visit.catalog.open(name).cases, visit.zone)
    )


@router.get("/changes.csv")
def export_changes(visit: Visit, name: NameInPage) -> StreamingResponse:
    """Of the bandit's settings, or of one case."""
    changes = visit.catalog.open(name).changes(id := visit.query_params.get("id"))
    rows = [
        (when(at.timestamp(), visit.zone), *(None if it is None else setting(it) for it in rest))
        for at, *rest in changes.itertuples(index=False)
    ]
    return as_download(f"{name}{f'-{id}' if id else ''}-changes", changes.columns.tolist(), rows)


def _pending(reader: Cases, zone: tzinfo) -> Iterator[Sequence[object]]:
    after = None
    while True:
        cases, after = reader.waiting(after, _ROWS_AT_ONCE)
        yield from ((case.id, when(case.at, zone), case.segment, case.arm, None) for case in cases)
        if after is None:
            return


def as_download(
    name: str, header: Sequence[str], rows: Iterable[Sequence[object]]
) -> StreamingResponse:
    def parts() -> Iterator[bytes]:
        yield codecs.BOM_UTF8  # Without it, Excel garbles accents.
        first: Sequence[Sequence[object]] = [header]
        rest = itertools.chain(first, rows)
        while part := list(itertools.islice(rest, _ROWS_AT_ONCE)):
            text = io.StringIO(newline="")
            write_csv(text, part[0], part[1:])  # type: ignore[arg-type]
            yield text.getvalue().encode()

    disposition = f"attachment; filename*=UTF-8''{quote(label(name), safe='')}.csv"
    return StreamingResponse(parts(), 200, {"Content-Disposition": disposition}, "text/csv")
