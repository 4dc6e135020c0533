"""The commands that read or write a table: `import`, `decide-table` and `export`."""

import contextlib
import io
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, TextIO, cast

import typer

from upcurve._cli.output import note, printable
from upcurve._cli.store.options import Name, Segment, Store, name_meant, opened, segment_with_cases
from upcurve._cli.table_options import (
    DayFirst,
    Decimal,
    Encoding,
    Sheet,
    Success,
    Where,
    parse_where,
)
from upcurve._errors import InputError


def _column(help: str) -> Any:
    return typer.Option(metavar="COL", help=help, rich_help_panel="The file's columns")


def import_(
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="A row for each case; - reads standard input.")
    ],
    store: Store,
    name: Name = None,
    arm: Annotated[str, _column("Who or what had the case.")] = "arm",
    outcome: Annotated[str, _column("How it went; blank while pending.")] = "outcome",
    id: Annotated[str | None, _column("Ids, with which a file can be imported again.")] = None,
    order: Annotated[str | None, _column("Dates or numbers, if rows are not oldest first.")] = None,
    at: Annotated[str | None, _column("When the case was. Default: now.")] = None,
    segment: Annotated[str | None, _column("Its segment.")] = None,
    case_type: Annotated[str | None, _column("Its case type.")] = None,
    person: Annotated[str | None, _column("Whose round it was.")] = None,
    status: Annotated[
        str | None, _column("pending, provisional, final, expired or cancelled.")
    ] = None,
    left: Annotated[str | None, _column("Whether the segment or person left after it.")] = None,
    outcome_at: Annotated[str | None, _column("When its outcome happened.")] = None,
    context: Annotated[list[str] | None, _column("A feature of the case. Repeatable.")] = None,
    where: Where = None,
    success: Success = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    day_first: DayFirst = None,
) -> None:
    """Record a table of past cases: every row, or none."""
    from upcurve._tables import counted

    with opened(store, name) as bandit:
        count = bandit.record_table(
            file,
            arm=arm,
            outcome=outcome,
            id=id,
            order=order,
            at=at,
            segment=segment,
            case_type=case_type,
            person=person,
            status=status,
            left=left,
            outcome_at=outcome_at,
            context=context or (),
            success=success or None,
            where=parse_where(where),
            sheet=sheet,
            encoding=encoding,
            decimal=decimal,
            day_first=day_first,
        )
    known = " Any new outcomes of known cases are stored too." * (id is not None)
    note(f"Recorded {counted(count, 'new case')}.{known}")


def decide_table(
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="A row for each case; - reads standard input.")
    ],
    store: Store,
    name: Name = None,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Default: standard output.")
    ] = None,
    eligible: Annotated[
        list[str] | None, typer.Option(metavar="ARM", help="Only these arms. Repeatable.")
    ] = None,
    id: Annotated[str | None, _column("Ids, with which the command can be repeated.")] = None,
    segment: Annotated[str | None, _column("Its segment.")] = None,
    case_type: Annotated[str | None, _column("Its case type.")] = None,
    person: Annotated[str | None, _column("Whose round it is.")] = None,
    at: Annotated[str | None, _column("When the case is. Default: now.")] = None,
    where: Where = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    day_first: DayFirst = None,
) -> None:
    """Give each row of a table to an arm, and write each id, arm and probability as CSV."""
    from upcurve._tables import write_csv

    if output is not None and output.exists() and Path(file).exists() and output.samefile(file):
        raise InputError(f"--output {output} would overwrite the table; name another file.")
    with opened(store, name) as bandit, _writing_to(output) as stream:
        made = bandit.decide_table(
            file,
            id=id,
            segment=segment,
            case_type=case_type,
            person=person,
            at=at,
            eligible=[name_meant(arm, bandit.arm_names) for arm in eligible] if eligible else None,
            where=parse_where(where),
            sheet=sheet,
            encoding=encoding,
            decimal=decimal,
            day_first=day_first,
        )
        write_csv(stream, list(made.columns), made.itertuples(index=False))


def export(
    store: Store,
    name: Name = None,
    segment: Segment = None,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Default: standard output.")
    ] = None,
    cancelled: Annotated[
        bool, typer.Option("--cancelled", help="Include the cases that never happened.")
    ] = False,
) -> None:
    """Write the cases of all segments as CSV, for plan, evaluate or import."""
    from upcurve._live import exporting
    from upcurve._live.events import EVERY
    from upcurve._tables import write_csv

    with opened(store, name) as bandit, _writing_to(output) as stream:
        scope = EVERY if segment is None else segment_with_cases(segment, bandit)
        write_csv(stream, *exporting.table(bandit.view, scope, cancelled))


class _Terminal:
    """Control codes are spelled out. A file or a pipe gets them as they are, to be read back."""

    def write(self, text: str) -> int:
        return sys.stdout.write(printable(text))


@contextlib.contextmanager
def _writing_to(output: Path | None) -> Iterator[TextIO]:
    """A file is replaced only by a whole export."""
    if output is None or str(output) == "-":
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", newline="")
        yield cast(TextIO, _Terminal()) if sys.stdout.isatty() else sys.stdout
        return
    if output.suffix.lower() in (".xlsx", ".xls", ".parquet", ".json", ".jsonl"):
        raise InputError(f"this command writes CSV, so name the file {output.with_suffix('.csv')}.")
    try:
        path = output.expanduser().resolve()
        if path.exists() and (not path.is_file() or _is_database(path)):
            raise InputError(f"--output {output} would overwrite a database, a folder or a device.")
        draft = path.with_name(f".upcurve-export-{os.getpid()}")
        try:
            with draft.open("w", encoding="utf-8", newline="") as stream:
                if path.exists():
                    shutil.copymode(path, draft)
                yield stream
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {output}: {error.strerror}.") from None


def _is_database(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"
