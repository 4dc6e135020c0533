"""A bandit's cases as the rows of a file."""

from collections.abc import Iterator, Sequence
from datetime import UTC, tzinfo

from upcurve._live.ledger.base import Ledger
from upcurve._live.ledger.events import Scope
from upcurve._live.queries.cases import Cases
from upcurve._live.queries.history import Row, columns_of
from upcurve._live.values import as_utc

_COLUMNS = Row._fields[: Row._fields.index("context")]


def table(
    ledger: Ledger, scope: Scope, cancelled: bool, now: float | None = None, zone: tzinfo = UTC
) -> tuple[list[str], Iterator[Sequence[object]]]:
    """The columns of `history`, and rows that are read as they are asked for."""
    features = columns_of(ledger.roster.spec.features or ())
    rows = (
        (
            row.id,
            _as_text(row.at, zone),
            *row[2 : len(_COLUMNS)],
            *map((row.context or {}).get, features),
            _as_text(row.outcome_at, zone),
            row.holdout,
        )
        for row in Cases(ledger, now).rows(scope)
        if cancelled or row.status != "cancelled"
    )
    return [*_COLUMNS, *features.values(), "outcome_at", "holdout"], rows


def _as_text(seconds: float | None, zone: tzinfo) -> str | None:
    if seconds is None:
        return None
    moment = as_utc(seconds)
    # A zone's old offsets have seconds, which few programs read.
    moment = moment.astimezone(zone) if 1972 < moment.year < 9999 else moment
    return moment.isoformat(timespec="microseconds")
