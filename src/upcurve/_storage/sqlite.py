"""SQLite: one file, shared by the processes of one machine."""

import contextlib
import math
import os
import shutil
import sqlite3
import tempfile
import time
import urllib.parse
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.sqlite.base import SQLiteCompiler
from sqlalchemy.dialects.sqlite.pysqlite import SQLiteDialect_pysqlite

from upcurve._errors import InputError, StoreError
from upcurve._storage.backend import Columns, UnknownBanditError, timeout_in
from upcurve._warnings import warn

_APPLICATION_ID = int.from_bytes(b"UPCV")
_WRITE = "BEGIN IMMEDIATE"
_POLL_SECONDS = 0.001
# Older versions of SQLite take 999 values in a statement.
_ROWS_A_STATEMENT = 25
_SAMPLE_TABLES = "SELECT name FROM sqlite_master WHERE name GLOB 'sqlite_stat[234]'"


def has_safe_wal(version: tuple[int, ...]) -> bool:
    """Other versions can corrupt a write-ahead log that has several writers ("WAL-reset bug")."""
    return version >= {(3, 44): (3, 44, 6), (3, 50): (3, 50, 7)}.get(version[:2], (3, 51, 3))  # type: ignore[arg-type]


class _CompilerOfHints(SQLiteCompiler):
    """SQLAlchemy's own leaves `INDEXED BY` out."""

    def get_from_hint_text(self, table: sa.FromClause, text: str | None) -> str | None:
        return text


class _Dialect(SQLiteDialect_pysqlite):
    statement_compiler = _CompilerOfHints


class SQLite:
    dialect: sa.Dialect = _Dialect(paramstyle="qmark")
    driver_error: type[Exception] = sqlite3.Error
    table_names = "SELECT name FROM sqlite_master WHERE type = 'table'"

    def __init__(self, path: str, options: str, create: bool) -> None:
        """`options` is the query of a sqlite:// URL."""
        self.label, self.wait_seconds = path, _timeout_in(options)
        try:
            self._path = Path(path).expanduser().resolve()
            self._check_path(create)
        except InputError:
            raise
        except (OSError, ValueError, RuntimeError) as error:
            reason = getattr(error, "strerror", None) or error
            raise InputError(f"cannot use {path[:200]!r} as a store: {reason}") from None
        self._mode = "rwc" if create else "rw"
        self._inode: int | None = None
        self._copy: tempfile.TemporaryDirectory[str] | None = None

    def connect(self, deadline: float) -> sqlite3.Connection:
        driver = sqlite3.connect(
            f"{self._path.as_uri()}?mode={self._mode}",
            uri=True,
            isolation_level=None,
            check_same_thread=False,
        )
        # With a rollback journal, FULL can lose the last commit when the power fails.
        _when_free(driver.cursor(), "PRAGMA synchronous = EXTRA", deadline)
        driver.execute("PRAGMA fullfsync = ON").close()
        driver.execute("PRAGMA secure_delete = ON").close()
        driver.execute("PRAGMA cache_size = -8000").close()  # In kB: a list touches many pages.
        self._inode = self._inode_now()
        return driver

    def begin(self, cursor: sqlite3.Cursor, writing: int | None, deadline: float) -> None:
        if writing is None:
            cursor.execute("BEGIN")
        elif self._inode_now() != self._inode:
            # With a write-ahead log, SQLite would go on writing where nobody can read.
            raise sqlite3.OperationalError("the file has been deleted or replaced")
        _when_free(cursor, "PRAGMA schema_version" if writing is None else _WRITE, deadline)

    def insert_in_bulk(self, cursor: Any, table: str, columns: Columns) -> None:
        # Binding values is most of the cost, so one that all rows share is bound once a statement.
        same = {name: it[0] for name, it in columns.items() if it.count(it[0]) == len(it)}
        own = {name: it for name, it in columns.items() if name not in same}
        row = ", ".join([*(f"?{place}" for place in range(1, len(same) + 1)), *"?" * len(own)])
        # OR FAIL spares a journal for each statement. Any failure ends the whole transaction.
        start = f"INSERT OR FAIL INTO {table} ({', '.join([*same, *own])}) VALUES "
        shared, values = list(same.values()), [None] * sum(map(len, own.values()))
        for place, column in enumerate(own.values()):
            values[place :: len(own)] = column
        whole = len(values) - len(values) % (_ROWS_A_STATEMENT * len(own))
        for rows, first, end in (_ROWS_A_STATEMENT, 0, whole), (1, whole, len(values)):
            starts = range(first, end, size := rows * len(own))
            parts = (shared + values[at : at + size] for at in starts)
            cursor.executemany(start + ", ".join([f"({row})"] * rows), parts)

    def delete_in_bulk(self, cursor: Any, table: sa.Table, keys: Columns) -> None:
        text = f"DELETE FROM {table.name} WHERE {' AND '.join(f'{name} = ?' for name in keys)}"
        cursor.executemany(text, zip(*keys.values(), strict=True))

    def allow_any_time(self, cursor: sqlite3.Cursor) -> None:
        """Only locks are waited for."""

    def is_lost(self, cursor: sqlite3.Cursor) -> bool:
        return False

    def reason(self, error: BaseException) -> str:
        if not _is_refused_a_write(error) or os.access(self._path.parent, os.W_OK):
            return str(error)
        return (
            f"{error}. Its folder is read-only, and SQLite keeps a journal or a write-ahead log "
            "beside the file. Copy it, with any -wal file, to a folder that you can write to"
        )

    def before_upgrade(self, is_new: bool) -> None:
        if is_new:
            return
        deadline = time.monotonic() + self.wait_seconds
        with contextlib.closing(self.connect(deadline)) as driver:
            try:
                # Version 1 left deleted bytes in free space, where no erasure would reach them.
                _when_free(driver.cursor(), "VACUUM", deadline)
            except sqlite3.OperationalError as error:
                if not _is_refused_a_write(error):
                    raise
                # A store that cannot be changed is read through an upgraded copy.
                self._copy = tempfile.TemporaryDirectory(prefix="upcurve-")
                self._path = Path(self._copy.name) / "store.db"
                with contextlib.closing(sqlite3.connect(self._path)) as copy:
                    driver.backup(copy)

    def claim(self, cursor: sqlite3.Cursor) -> None:
        cursor.execute(f"PRAGMA application_id = {_APPLICATION_ID}")

    def tune(self, cursor: sqlite3.Cursor, is_new: bool) -> None:
        # A file that was deleted under us must not come back empty.
        self._mode = "rw"
        if self._copy is not None:
            self._mode = "ro"
            cursor.execute("PRAGMA query_only = ON")
        elif has_safe_wal(sqlite3.sqlite_version_info):
            if is_new:
                _when_free(
                    cursor, "PRAGMA journal_mode = WAL", time.monotonic() + self.wait_seconds
                )
        elif cursor.execute("PRAGMA journal_mode").fetchall() == [("wal",)]:
            try:
                _when_free(cursor, "PRAGMA journal_mode = DELETE", time.monotonic())
            except sqlite3.OperationalError:
                warn(
                    f"{self.label} is in use with a write-ahead log, which SQLite "
                    f"{sqlite3.sqlite_version} can corrupt; upgrade to SQLite 3.51.3 or later"
                )

    def scrub(self) -> None:
        """Rows that moved between pages leave copies that `secure_delete` misses."""
        deadline = time.monotonic() + self.wait_seconds
        try:
            with contextlib.closing(self.connect(deadline)) as driver:
                # ANALYZE keeps samples of each index's keys.
                for (table,) in _when_free(driver.cursor(), _SAMPLE_TABLES, deadline):
                    dropping = f"DELETE FROM {table} WHERE tbl LIKE 'upcurve%'"
                    _when_free(driver.cursor(), dropping, deadline)
                _when_free(driver.cursor(), "VACUUM", deadline)
                if driver.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()[0][0]:
                    raise sqlite3.OperationalError("a reader keeps the write-ahead log in use")
        except sqlite3.Error as error:
            raise StoreError(
                f"the rows are deleted, but traces of them may remain in {self.label} "
                f"({error}). Repeat the call to remove those"
            ) from None

    def back_up(self, file: Any) -> None:
        """One read transaction covers it all. A copy in steps starts again at every write."""
        deadline, path = time.monotonic() + self.wait_seconds, Path(file).expanduser()
        try:
            if os.path.lexists(path):
                raise InputError(f"{file} is there already; name a new file", field="file")
            with (
                tempfile.TemporaryDirectory(prefix=".upcurve-", dir=path.parent) as folder,
                contextlib.closing(self.connect(deadline)) as driver,
            ):
                with contextlib.closing(sqlite3.connect(draft := Path(folder, "copy"))) as copy:
                    self.begin(driver.cursor(), None, deadline)
                    driver.backup(copy)
                shutil.copymode(self._path, draft)
                draft.replace(path)
        except OSError as error:
            raise InputError(f"cannot write {file}: {error.strerror}", field="file") from None
        except sqlite3.Error as error:
            raise StoreError(f"cannot back up {self.label}: {self.reason(error)}") from None

    def _inode_now(self) -> int | None:
        try:
            return self._path.stat().st_ino
        except OSError:
            return None

    def _check_path(self, create: bool) -> None:
        path = self._path
        if not path.exists():
            if not create:
                raise UnknownBanditError(f"there is no store at {self.label}")
            if not path.parent.is_dir():
                raise InputError(f"cannot create {self.label}: its folder does not exist")
        elif not path.is_file():
            raise InputError(f"{self.label} is not a file; a store is a file such as cases.db")
        elif _is_foreign(path):
            raise StoreError(f"{self.label} is not an upcurve store; it was left as it is")


def _is_foreign(path: Path) -> bool:
    """Look without locks or recovery, either of which could change someone else's file."""
    # SQLite takes a file of one byte for an empty database. Ours grow by whole pages.
    if 0 < path.stat().st_size < 512:
        return True
    try:
        with contextlib.closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as peek:
            owner, tables, pages = (
                peek.execute(query).fetchone()[0]
                for query in (
                    "PRAGMA application_id",
                    "PRAGMA schema_version",
                    "PRAGMA page_count",
                )
            )
    except sqlite3.Error as error:
        # Any other error may come from a write in progress; a real connection will tell.
        return error.sqlite_errorcode == sqlite3.SQLITE_NOTADB
    logged = pages and path.with_name(f"{path.name}-wal").exists()
    return bool(owner != _APPLICATION_ID and (owner or tables or logged))


def _timeout_in(options: str) -> float:
    """SQLAlchemy's `timeout` is how long to wait for a lock."""
    given = dict(urllib.parse.parse_qsl(options, keep_blank_values=True))
    given.pop("check_same_thread", None)
    if given.keys() - {"timeout"}:
        raise InputError("the only option that a sqlite:// URL takes is timeout, in seconds")
    return timeout_in(given.get("timeout"))


def _is_refused_a_write(error: BaseException) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN)


def _when_free(cursor: sqlite3.Cursor, statement: str, deadline: float) -> list[Any]:
    """Run a statement that needs a lock.

    SQLite's own waiting looks ever less often, so whoever has waited longest is served last.
    """
    try:
        cursor.execute("PRAGMA busy_timeout = 0")
        while True:
            try:
                rows = cursor.execute(statement).fetchall()
                break
            except sqlite3.OperationalError as error:
                is_busy = error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY
                if not is_busy or time.monotonic() > deadline:
                    raise
                time.sleep(_POLL_SECONDS)
        # A commit may have to wait for readers.
        seconds = max(math.ceil(deadline - time.monotonic()), 1)
        cursor.execute(f"PRAGMA busy_timeout = {1000 * seconds}").fetchall()
        return rows
    except (KeyboardInterrupt, SystemExit):
        cursor.close()
        raise
