"""Which segment a table's cell names, where programs save one number in several ways."""

import re

from upcurve._descriptions import brief
from upcurve._live.events import SegmentName
from upcurve._live.table_cells import exact_names
from upcurve._live.view import View
from upcurve._tables import Table

# pandas writes whole numbers so, once their column has a blank.
_WITH_POINT = re.compile(r"(-?(?:[1-9][0-9]{0,17}|0))\.0+")
_WHOLE = re.compile(r"-?(?:[1-9][0-9]{0,17}|0|[1-9][0-9]{0,2}(?:[.,'\s][0-9]{3}){1,5})")
# A spelling is the habit of a whole column, so this many of its names show it.
_SAMPLE = 200


def segments_in(table: Table, column: str | None, view: View) -> list[SegmentName]:
    names = exact_names(table, column, "a segment")
    if table.is_file:
        texts = [name for name in dict.fromkeys(names) if isinstance(name, str)]
        meant = view.segments_called(texts) | _without_points(texts, view)
        names = [meant[name] if isinstance(name, str) else name for name in names]
    _warn_of_lookalikes(table, [name for name in dict.fromkeys(names) if name is not None], view)
    return names


def _without_points(texts: list[str], view: View) -> dict[str, str | int]:
    """`7.0` is 7, where only that has cases and the file does not tell the two apart."""
    written = set(texts)
    found = ((text, _WITH_POINT.fullmatch(text)) for text in texts)
    plain = {text: match[1] for text, match in found if match and match[1] not in written}
    meant = view.segments_called(list(plain.values()))
    known = view.having_cases([*plain, *meant.values()])
    return {
        text: meant[digits]
        for text, digits in plain.items()
        if meant[digits] in known and text not in known
    }


def _warn_of_lookalikes(table: Table, names: list[str | int], view: View) -> None:
    sample = names[:: len(names) // _SAMPLE + 1]
    pairs = [(name, other) for name in sample for other in _other_spellings(name)]
    known = view.having_cases([name for pair in pairs for name in pair])
    for name, other in pairs:
        if other in known and name not in known:
            note = (
                f"{table.label} has the new segment {brief(name)}, which is kept apart from "
                f"{brief(other)}, and may have more like it. If they are one, write it as before."
            )
            table.note(note, warn=True)
            break


def _other_spellings(name: str | int) -> list[str | int]:
    text = match[1] if (match := _WITH_POINT.fullmatch(str(name))) else str(name)
    if not _WHOLE.fullmatch(text):
        return []
    number = int(re.sub(r"[^-0-9]", "", text))
    forms: list[str | int] = [number, str(number), f"{number}.0"]
    return [form for form in forms if form != name]
