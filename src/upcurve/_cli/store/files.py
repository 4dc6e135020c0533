"""The commands on a table: `import`, `observe-table`, `decide-table` and `export`."""

import contextlib
import io
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, TextIO, cast

import typer

from upcurve._cli import table_options as t
from upcurve._cli.output import note, printable
from upcurve._cli.store import options as o
from upcurve._cli.store.options import opened
from upcurve._errors import InputError

_File = Annotated[
    str, typer.Argument(metavar="FILE", help="A row for each case; - reads standard input.")
]
_Output = Annotated[Path | None, typer.Option(metavar="FILE.csv", help="Default: standard output.")]


def _column(help: str) -> Any:
    return typer.Option(metavar="COL", help=help, rich_help_panel="The file's columns")


_Outcome = Annotated[str, _column("How it went; blank while pending.")]
_At = Annotated[str | None, _column("When the case was. Default: now.")]
_Segment = Annotated[str | None, _column("Its segment.")]
_CaseType = Annotated[str | None, _column("Its case type.")]
_Person = Annotated[str | None, _column("Whose round it was.")]
_Left = Annotated[str | None, _column("Whether the segment or person left after it.")]
_OutcomeAt = Annotated[str | None, _column("When its outcome happened.")]


def _keywords(options: dict[str, Any]) -> dict[str, Any]:
    """A command's options have the names of its method's keywords."""
    own = "file", "store", "name", "output"
    given = {key: it for key, it in options.items() if key not in own and it not in (None, [])}
    return given | {"where": t.parse_where(options["where"])}


def import_(
    file: _File,
    store: o.Store,
    name: o.Name = None,
    arm: Annotated[str, _column("Who or what had the case.")] = "arm",
    outcome: _Outcome = "outcome",
    id: Annotated[str | None, _column("Ids, with which a file can be imported again.")] = None,
    order: Annotated[str | None, _column("Dates or numbers, if rows are not oldest first.")] = None,
    at: _At = None,
    segment: _Segment = None,
    case_type: _CaseType = None,
    person: _Person = None,
    status: Annotated[
        str | None, _column("pending, provisional, final, expired or cancelled.")
    ] = None,
    left: _Left = None,
    outcome_at: _OutcomeAt = None,
    context: Annotated[list[str] | None, _column("A feature of the case. Repeatable.")] = None,
    where: t.Where = None,
    success: t.Success = None,
    sheet: t.Sheet = None,
    encoding: t.Encoding = None,
    decimal: t.Decimal = None,
    day_first: t.DayFirst = None,
) -> None:
    """Record a table of past cases: every row, or none."""
    keywords = _keywords(locals())
    with opened(store, name) as bandit:
        count = bandit.record_table(file, **keywords)
    known = " Any new outcomes of known cases are stored too." * (id is not None)
    note(f"Recorded {count:,} new case{'s' * (count != 1)}.{known}")


def observe_table(
    file: _File,
    store: o.Store,
    name: o.Name = None,
    id: Annotated[str, _column("The case's id.")] = "id",
    outcome: _Outcome = "outcome",
    outcome_at: _OutcomeAt = None,
    left: _Left = None,
    provisional: o.Provisional = False,
    replace: o.Replace = False,
    where: t.Where = None,
    success: t.Success = None,
    sheet: t.Sheet = None,
    encoding: t.Encoding = None,
    decimal: t.Decimal = None,
    day_first: t.DayFirst = None,
) -> None:
    """Report a table of outcomes. One unknown id refuses it."""
    keywords = _keywords(locals())
    with opened(store, name) as bandit:
        count = bandit.observe_table(file, **keywords)
    note(f"Saved {count:,} new outcome{'s' * (count != 1)}.")


def decide_table(
    file: _File,
    store: o.Store,
    name: o.Name = None,
    output: _Output = None,
    eligible: o.Eligible = None,
    capacity: Annotated[
        list[str] | None,
        typer.Option(metavar="[ARM=]N", help="Every arm's places, or one's. Repeatable."),
    ] = None,
    eligible_column: Annotated[str | None, _column("Each row's own arms, between commas.")] = None,
    id: Annotated[str | None, _column("Ids, with which the command can be repeated.")] = None,
    segment: _Segment = None,
    case_type: _CaseType = None,
    person: _Person = None,
    at: _At = None,
    where: t.Where = None,
    sheet: t.Sheet = None,
    encoding: t.Encoding = None,
    decimal: t.Decimal = None,
    day_first: t.DayFirst = None,
) -> None:
    """Give each row of a table to an arm, and write each id, arm and probability as CSV."""
    keywords = _keywords(locals())
    from upcurve._tables import write_csv

    if output is not None and output.exists() and Path(file).exists() and output.samefile(file):
        raise InputError(f"--output {output} would overwrite the table; name another file.")
    with opened(store, name) as bandit, _writing_to(output) as stream:
        keywords["eligible"] = bandit.arms_called(eligible)
        keywords["capacity"] = _places(capacity, bandit.arms) if capacity else None
        made = bandit.decide_table(file, **keywords)
        write_csv(stream, list(made.columns), made.itertuples(index=False))


def _places(texts: list[str], arms: list[str | int]) -> dict[str | int, Any]:
    from upcurve._live.names import meant
    from upcurve._service.typed import number_in

    places: dict[str | int, Any] = {}
    for arm, is_named, text in sorted((it.rpartition("=") for it in texts), key=lambda it: it[1]):
        count = number_in(text, "--capacity", "capacity")
        places |= dict.fromkeys([meant(arm, arms)] if is_named else arms, count)
    return places


def export(
    store: o.Store,
    name: o.Name = None,
    segment: o.Segment = None,
    output: _Output = None,
    cancelled: Annotated[
        bool, typer.Option("--cancelled", help="Include the cases that never happened.")
    ] = False,
    at: o.At = None,
) -> None:
    """Write the cases of all segments as CSV, for plan, evaluate or import."""
    from upcurve._live.bandit import scope_of
    from upcurve._live.values import present, time_in_text
    from upcurve._tables import write_csv

    with opened(store, name) as bandit, _writing_to(output) as stream:
        scope = scope_of(bandit.called("segment", segment, existing=True), None)
        write_csv(stream, *bandit.export(scope, cancelled, present(time_in_text(at))))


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
