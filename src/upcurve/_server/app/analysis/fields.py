"""Reading the forms for an analysis's columns and for its plan."""

from collections.abc import Sequence

from starlette.datastructures import FormData

from upcurve._descriptions import brief
from upcurve._errors import InputError
from upcurve._limits import MAX_HORIZON, MAX_MAGNITUDE, MAX_NAME_LENGTH, MAX_PLANNED_CASES
from upcurve._server.app.analysis.advice import LABELS
from upcurve._server.app.analysis.records import Columns, Place, Preview, Summary, Terms
from upcurve._server.app.bandits.fields import (
    FAMILIES,
    lines_in,
    option_at,
    optional_number,
    share_in,
)
from upcurve._server.app.pages import Visit, fingerprint
from upcurve._tables.cells import name_key
from upcurve._tables.conditions import OPERATORS

MOST_CONDITIONS, NEW_HIRES_AT_ONCE = 10, 2
ENCODINGS = {
    "utf-8": "Unicode (UTF-8)",
    "utf-16": "Unicode (UTF-16)",
    "cp1252": "Western European",
    "cp1250": "Central European",
    "cp1251": "Cyrillic",
    "cp1253": "Greek",
    "cp1254": "Turkish",
    "cp1255": "Hebrew",
    "cp1256": "Arabic",
    "cp1257": "Baltic",
    "cp932": "Japanese",
    "gb18030": "Chinese, simplified",
    "cp950": "Chinese, traditional",
    "cp949": "Korean",
}
_ROW_PARTS = "available", "name", "least", "most", "own", "experience"
_ONE_COLUMN: tuple[str, ...] = (
    "arm",
    "outcome",
    "case_type",
    "segment",
    "experience",
    "prior_experience",
)
_ONE_COLUMN += "follow_up", "outcome_at", "out_of", "exposure", "group", "reference"


def reading_in(visit: Visit, preview: Preview) -> Columns:
    """Only how the file is to be read."""
    sheet = visit.field("sheet")
    return Columns(
        sheet=option_at(sheet, preview.sheets, "a sheet") if sheet else None,
        encoding=_one_of(visit, "encoding", list(ENCODINGS)),
        decimal=_one_of(visit, "decimal", [".", ","]),
        day_first={"day": True, "month": False}.get(visit.field("day_first")),
        header_row=_cases(visit, "header_row", "the row of the column names", 1, 10_000),
    )


def columns_in(visit: Visit, preview: Preview) -> Columns:
    def chosen(field: str) -> str | None:
        place = visit.field(field)
        return option_at(place, preview.columns, "a column").name if place else None

    def ticked(field: str) -> list[str]:
        return [it.name for n, it in enumerate(preview.columns) if visit.field(f"{field}-{n}")]

    found = reading_in(visit, preview).model_copy(update={it: chosen(it) for it in _ONE_COLUMN})
    if found.outcome is None:
        raise InputError(f"choose a column under ‘{LABELS['outcome']}’", field="outcome")
    if visit.field("success_of") == visit.field("outcome"):
        values = option_at(visit.field("outcome"), preview.columns, "a column").values
        found.success = [it for n, it in enumerate(values) if visit.field(f"success-{n}")]
        found.pending = [it for n, it in enumerate(values) if visit.field(f"pending-{n}")]
        found.known_words = values
        if both := set(found.success) & set(found.pending):
            raise InputError(f"{brief(min(both))} is ticked both as good and as not yet known")
    # The ticked words are the good ones, which settles the direction.
    found.grades, found.guardrail = lines_in(visit, "grades"), visit.field("guardrail") or None
    found.success = [] if found.grades else found.success
    found.skip_undated = bool(visit.field("skip_undated"))
    better = (
        "higher"
        if found.success or found.grades
        else _one_of(visit, "lower_is_better", ["higher", "lower"])
    )
    if better is None:
        raise InputError(
            f"say whether a higher or a lower {brief(found.outcome)} is better",
            field="lower_is_better",
        )
    found.lower_is_better = better == "lower"
    found.order = list(dict.fromkeys(filter(None, map(chosen, ("order", "then_by")))))
    found.category = ticked("category")
    found.adjust_for = [name for name in ticked("adjust_for") if name not in found.category]
    found.matures = _number(visit, "matures", "the days until an outcome is complete")
    found.family = _one_of(visit, "family", list(FAMILIES))
    for row in range(MOST_CONDITIONS):
        column, value = chosen(f"where-{row}"), visit.field(f"value-{row}")
        if (column is None) != (not value):
            raise InputError("a condition on the rows needs both a column and a value")
        if column is not None:
            operator = _one_of(visit, f"operator-{row}", list(OPERATORS)) or "="
            found.where.append((column, operator, value))
    return found


def who(name: str) -> str:
    return fingerprint(name_key(name))


def follow_names(visit: Visit, summary: Summary) -> None:
    """Number a form's rows as the arms are now, which a new fit may have changed since."""
    sent = {key: value for key, value in visit.fields.items() if isinstance(value, str)}
    rows = {value: key[4:] for key, value in sent.items() if key.startswith("who-")}
    if not rows:
        return
    found = {key: value for key, value in sent.items() if "-" not in key}
    now = [who(arm.name) for arm in summary.arms]
    for row, key in enumerate([*now, *(f"new{number}" for number in range(NEW_HIRES_AT_ONCE))]):
        if key not in rows and row < len(now) and summary.arms[row].eligible:
            found[f"available-{row}"] = "on"
        for part in _ROW_PARTS if key in rows else ():
            found[f"{part}-{row}"] = sent.get(f"{part}-{rows[key]}", "")
    visit.fields = FormData(list(found.items()))


def terms_in(visit: Visit, summary: Summary, had_roster: bool) -> Terms:
    """A roster that only repeats who was eligible anyway is left out."""
    terms = Terms(
        next_cases=_cases(visit, "next", "the next cases", 1, MAX_PLANNED_CASES) or 100,
        horizon=_cases(visit, "horizon", "the horizon", 1),
        floor=share_in(visit, "floor", "the floor") or None,
        cap=share_in(visit, "cap", "the cap"),
        target=share_in(visit, "target", "the target")
        if summary.is_rate
        else _number(visit, "target", "the target"),
    )
    if terms.cap == 0:
        raise InputError("the cap must be above 0%")
    names = [arm.name for arm in summary.arms]
    names += [visit.field(f"name-{len(names) + row}") for row in range(NEW_HIRES_AT_ONCE)]
    places, taken = [], set()
    for row, name in enumerate(names):
        if not name and any(visit.field(f"{part}-{row}") for part in _ROW_PARTS):
            raise InputError("a new hire has numbers but no name; give one, or clear that row")
        if not name:
            continue
        if name_key(name) in taken:
            raise InputError(f"{brief(name)} is on the roster already")
        if row >= len(summary.arms) and len(name) > MAX_NAME_LENGTH:
            raise InputError(f"a name may have {MAX_NAME_LENGTH} characters at most")
        taken.add(name_key(name))
        place = _place(visit, row, name, is_new=row >= len(summary.arms))
        # A new hire who is not available is taken off the roster.
        if place.available or summary.arms[row].in_log:
            places.append(place)
        cases = _number(visit, f"own-{row}", f"your split for {brief(name)}")
        if cases and not (cases > 0 and place.available):
            raise InputError(f"your split may give {brief(name)} cases only if available, from 0")
        if cases:
            terms.compare[name] = cases
    usual = [Place(name=arm.name, available=arm.eligible) for arm in summary.arms]
    terms.roster = places if had_roster or places != usual else []
    if not any(place.available for place in places):
        raise InputError("tick at least one arm as available")
    return terms


def _place(visit: Visit, row: int, name: str, is_new: bool) -> Place:
    least, most = (
        _cases(visit, f"{end}-{row}", f"the {end} cases of {brief(name)}")
        for end in ("least", "most")
    )
    if least is not None and most is not None and least > most:
        raise InputError(f"the least cases of {brief(name)} are more than the most")
    return Place(
        name=name,
        available=is_new or bool(visit.field(f"available-{row}")),
        least=least,
        most=most,
        experience=_cases(visit, f"experience-{row}", f"the experience of {brief(name)}"),
    )


def _cases(
    visit: Visit, field: str, what: str, least: int = 0, most: int = MAX_HORIZON
) -> int | None:
    number = _number(visit, field, what)
    if number is not None and not (least <= number <= most and number == int(number)):
        raise InputError(f"{what} must be a whole number from {least} to {most:,}", field=field)
    return None if number is None else int(number)


def _number(visit: Visit, field: str, what: str) -> float | None:
    """JSON has no infinity, so 1e999 could not be kept."""
    number: float | None = optional_number(visit, field, what)
    if number is not None and abs(number) > MAX_MAGNITUDE:
        raise InputError(f"{what} is past the limit of {MAX_MAGNITUDE:g}")
    return None if number is None else float(number)


def _one_of(visit: Visit, field: str, options: Sequence[str]) -> str | None:
    if (text := visit.field(field)) and text not in options:
        raise InputError(f"{brief(text)} is not one of the form's choices")
    return text or None
