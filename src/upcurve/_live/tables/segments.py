"""Which segment a table's cell names, where programs save one number in several ways."""

import re
from typing import Any

from upcurve._descriptions import brief
from upcurve._live.ledger.events import SegmentName
from upcurve._live.names import as_number, loosely
from upcurve._live.queries.cases import Cases
from upcurve._live.tables.cells import exact_names, padded_widths
from upcurve._tables import Table

# pandas writes whole numbers so, once their column has a blank.
_WITH_POINT = re.compile(r"(-?(?:[1-9][0-9]{0,17}|0))\.0+")
# A spelling is the habit of a whole column, so this many of its names show it.
_SAMPLE = 200


def segments_in(table: Table, column: str | None, cases: Cases) -> list[SegmentName]:
    names = exact_names(table, column, "a segment")
    if table.is_file:
        texts = [name for name in dict.fromkeys(names) if isinstance(name, str)]
        meant = cases.called("segment", texts) | _without_points(texts, cases)
        names = [meant[name] if isinstance(name, str) else name for name in names]
    _warn_of_lookalikes(table, list(dict.fromkeys(names)), cases)
    return names


def _without_points(texts: list[str], cases: Cases) -> dict[str, str | int]:
    """`7.0` is 7, where only that has cases and the file does not tell the two apart."""
    written = set(texts)
    found = ((text, _WITH_POINT.fullmatch(text)) for text in texts)
    plain = {text: match[1] for text, match in found if match and match[1] not in written}
    meant = cases.called("segment", list(plain.values()))
    known = cases.exist("segment", [*plain, *meant.values()])
    return {
        text: meant[digits]
        for text, digits in plain.items()
        if meant[digits] in known and text not in known
    }


def _warn_of_lookalikes(table: Table, names: list[SegmentName], cases: Cases) -> None:
    sample = [name for name in names[:: len(names) // _SAMPLE + 1] if name is not None]
    numbers = {name: n for name in sample if (n := as_number(loosely(name))) is not None}
    widths = sorted(padded_widths(cases, "segment")) if numbers else []
    pairs: list[tuple[str | int, Any]] = [
        (name, other)
        for name, n in numbers.items()
        for other in (n, *(str(n).zfill(width) for width in widths), f"{n}.0")
    ]
    known = cases.exist("segment", [name for pair in pairs for name in pair])
    for name, other in pairs:
        if other in known and name not in known:
            note = (
                f"{table.label} has the new segment {brief(name)}, which is kept apart from "
                f"{brief(other)}, and may have more like it. If they are one, write it as before."
            )
            table.note(note, warn=True)
            break
