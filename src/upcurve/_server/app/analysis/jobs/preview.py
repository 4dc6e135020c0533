"""A first look at a file: its columns, their likely parts, and what must be asked."""

import contextlib
import io
from collections.abc import Callable

import numpy as np

from upcurve._analysis.fit.case_log import read_log
from upcurve._analysis.fit.outcomes import Words
from upcurve._analysis.fit.roles import Roles
from upcurve._errors import InputError, worded
from upcurve._limits import MAX_PREVIEWED_COLUMNS
from upcurve._reports.labels import shortened
from upcurve._server.app.analysis.advice import as_label, field_asked
from upcurve._server.app.analysis.jobs.guesses import guessed, lower_is_better
from upcurve._server.app.analysis.records import Column, ColumnKind, Columns, Preview
from upcurve._tables import Table, read_table
from upcurve._tables.redacting import READING
from upcurve._tables.workbooks import sheet_names

_EXAMPLES, _FEW_VALUES, _LONGEST_EXAMPLE = 4, 30, 60
_SAMPLE_ROWS = 2_000


@worded(as_label)
def read(file: io.BytesIO, given: Columns) -> tuple[Preview, Columns, str, list[str]]:
    """The preview and the guesses; then what keeps them from being fitted, and any doubts."""
    reading = given.model_dump(include=READING)
    preview = Preview(sheet=given.sheet, encoding=given.encoding, header_row=given.header_row)
    preview.sheets = sheet_names(file.name, file.getvalue())
    try:
        table = read_table(file, **reading)
    except InputError as error:
        return preview, Columns(**reading), str(error), []
    preview.rows, preview.notes = len(table), table.notes
    names = list(dict.fromkeys(table.columns))
    if len(names) > MAX_PREVIEWED_COLUMNS:
        preview.notes.append(
            f"Only the first {MAX_PREVIEWED_COLUMNS} of {len(names):,} columns can be chosen here."
        )
    preview.columns = [_column(table, name) for name in names[:MAX_PREVIEWED_COLUMNS]]
    columns = guessed(preview.columns, len(table)).model_copy(update=reading)
    if columns.outcome is None:
        return preview, columns, "", list(filter(field_asked, preview.notes))
    # Looking at every column has left notes that are beside the point.
    file.seek(0)
    table, problem = read_table(file, **reading), ""
    order, adjusted = next(iter(columns.order), None), tuple(columns.adjust_for)
    try:
        roles = Roles(
            columns.arm,
            columns.outcome,
            order,
            columns.experience,
            columns.prior_experience,
            adjusted,
        )
        read_log(table, roles, Words(), None, False)
    except InputError as error:
        problem = str(error)
    preview.notes += [note for note in table.notes if note not in preview.notes]
    return preview, columns, problem, list(filter(field_asked, preview.notes))


def _column(table: Table, name: str) -> Column:
    try:
        names = table.names(name)
    except InputError:  # It is named twice, or holds a spreadsheet's errors.
        return Column(name=name, kind="unclear")
    labels, filled = list(map(str, names.labels)), np.flatnonzero(names.codes >= 0)
    sample = filled[:: len(filled) // _SAMPLE_ROWS + 1]
    return Column(
        name=name,
        kind=_kind(table.take(sample), name) if labels else "empty",
        examples=[shortened(label, _LONGEST_EXAMPLE) for label in labels[:_EXAMPLES]],
        distinct=len(labels),
        blanks=len(table) - len(filled),
        values=labels if len(labels) <= _FEW_VALUES else [],
        lower_is_better=lower_is_better(name),
    )


def _kind(table: Table, name: str) -> ColumnKind:
    def holds(test: Callable[[], object], doubt: str) -> bool:
        """A doubt about the spelling of dates or numbers still tells which they are."""
        try:
            return bool(test())
        except InputError as error:
            return field_asked(str(error)) == doubt

    if holds(lambda: table.holds_dates(name), "day_first"):
        return "dates"
    with contextlib.suppress(InputError):
        outcomes = table.outcomes(name)
        if np.isin(outcomes[~np.isnan(outcomes)], (0, 1)).all():
            return "yes or no"
    return "numbers" if holds(lambda: len(table.outcomes(name)), "decimal") else "words"
