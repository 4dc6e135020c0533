"""Names, numbers and times as the pages show them."""

import math
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any

from upcurve._descriptions import counted
from upcurve._reports.figures import figure_text
from upcurve._reports.labels import printable, shortened

_EPOCH = datetime.fromtimestamp(0, UTC)
_DEEDS = {
    "decided": "assigned",
    "recorded": "entered as a past case",
    "reassigned": "moved",
    "expired": "closed with a default",
    "pending": "reopened",
    "provisional": "early estimate",
    "matures": "time until an outcome is complete",
    "default_outcome": "what silence means",
}
_LABELS = {
    "success": "The word for 1",
    "decimal": "Decimal mark",
    "matures": "An outcome is complete after",
    "default_outcome": "Silence then means",
    "holdout": "Holdout",
    "id": "Column of references",
    "capacity": "The most cases that each arm can take",
    "case_type": "Case type",
    "replace": "Correct outcomes that are already final",
}


def label(name: object) -> str:
    return "" if name is None else printable(name)


def as_label(field: str, value: object) -> str:
    """What the bandits' forms call an argument."""
    if field in ("sheet", "encoding", "header_row"):
        return "a copy of the table alone, saved as CSV UTF-8"
    return f"‘{_LABELS[field]}’" if field in _LABELS else f"the {field.replace('_', ' ')}"


def setting(value: object, what: str = "") -> str:
    """Plain data from the audit trail, which is about `what`."""
    if isinstance(value, dict):
        return ", ".join(f"{label(key)} {setting(item, what)}" for key, item in value.items())
    if isinstance(value, float | int) and what in ("floors", "caps", "holdout"):
        return f"{100 * value:.10g}%"
    if isinstance(value, float | int) and what == "matures":
        return f"{value / 86_400:.10g} days"
    return f"{value:.15g}" if isinstance(value, float) else shortened(label(value), 2_000)


def deed(what: str) -> str:
    return _DEEDS.get(what, what)


def figure(value: float | None) -> str:
    return figure_text(math.nan if value is None else value).replace("-", "−")


def share(value: float | None) -> str:
    """A small one keeps two digits, down to one in a million."""
    if value is None or math.isnan(value):
        return "–"
    if 1e-6 <= abs(value) < 0.01:
        return f"{100 * value:.2g}%"
    return f"{value:z.1%}".replace(".0%", "%")


def chance(value: float) -> str:
    """An estimated probability, which is never shown as certain."""
    return "over 99%" if value > 0.99 else "under 1%" if value < 0.01 else f"{value:.0%}"


def moment(seconds: float, zone: tzinfo) -> datetime:
    found = _EPOCH + timedelta(seconds=seconds)
    return found.astimezone(zone) if 1 < found.year < 9999 else found


def when(seconds: float, zone: tzinfo) -> str:
    return f"{moment(seconds, zone):%Y-%m-%d %H:%M %Z}"


def waited(since: float) -> str:
    seconds = time.time() - since
    for unit, length in (("days", 86_400), ("hours", 3_600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds // length:,.0f} {unit}"
    return "a moment"


def sentence(text: str) -> str:
    """A file's name at the start keeps its spelling."""
    start = text[:1].upper() if text.partition(" ")[0].rstrip(",:;").isalpha() else text[:1]
    return start + text[1:] + "." * (not text.endswith((".", "?")))


FILTERS: dict[str, Callable[..., Any]] = {
    "count": "{:,}".format,
    "numbered": enumerate,
    **{
        each.__name__: each
        for each in (
            chance,
            counted,
            deed,
            figure,
            label,
            sentence,
            setting,
            share,
            shortened,
            waited,
        )
    },
}
