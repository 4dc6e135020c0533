"""A bandit's cases as the rows of a file."""

from collections.abc import Iterator, Sequence

from upcurve._live.events import Scope
from upcurve._live.history import Row
from upcurve._live.values import as_utc
from upcurve._live.view import View

_COLUMNS = Row._fields[: Row._fields.index("context")]


def table(
    view: View, scope: Scope, cancelled: bool
) -> tuple[list[str], Iterator[Sequence[object]]]:
    """The columns of `history`, and rows that are read as they are asked for."""
    features = view.feature_columns()
    rows = (
        (
            row.id,
            _as_text(row.at),
            *row[2 : len(_COLUMNS)],
            *map((row.context or {}).get, features),
            _as_text(row.outcome_at),
        )
        for row in view.rows(scope)
        if cancelled or row.status != "cancelled"
    )
    return [*_COLUMNS, *features.values(), "outcome_at"], rows


def _as_text(seconds: float | None) -> str | None:
    return None if seconds is None else as_utc(seconds).isoformat(timespec="microseconds")
