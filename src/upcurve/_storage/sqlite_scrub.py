"""Zero the unused space in a SQLite file's pages: `python sqlite_scrub.py FILE SECONDS`.

`secure_delete` zeroes a row when it is deleted. But when SQLite moves rows between pages it can
leave old copies between a page's cell pointers and its cells, and about one erasure in 25 would
leave such a trace. VACUUM removes them, but locks the file for as long as it takes to rewrite it.
SQLite never reads that space (see its "Database File Format", B-tree Pages), so writing zeros there
changes nothing that it can see, even if the write is cut off.

This runs as a script, and imports nothing of upcurve.
"""

import os
import sqlite3
import sys
import time
from pathlib import Path

# A b-tree page's header size, by its first byte. Any other page starts with a page number, whose
# first byte is 0 or 1 in a file of fewer pages than this.
_HEADER_BYTES, _MOST_PAGES = {2: 12, 5: 12, 10: 8, 13: 8}, 2**25
_PAGES_AT_ONCE = 500
_IN_USE = "another program keeps the write-ahead log in use"


def _stale_span(page: bytes) -> tuple[int, int] | None:
    """Where the page's unused space is, if it holds anything."""
    if not page or page[0] not in _HEADER_BYTES:
        return None
    start = _HEADER_BYTES[page[0]] + 2 * int.from_bytes(page[3:5])
    end = int.from_bytes(page[5:7]) or 65_536
    is_stale = start < end <= len(page) and page.count(0, start, end) < end - start
    return (start, end) if is_stale else None


class _Database:
    def __init__(self, path: Path, patience: float) -> None:
        self._patience = patience
        self._writer, self._checkpointer = (
            sqlite3.connect(f"{path.as_uri()}?mode=rw", timeout=0, uri=True, isolation_level=None)
            for _ in range(2)
        )
        self._file = os.open(path, os.O_RDWR)
        [(self._size,)] = self._patiently(self._writer, "PRAGMA page_size")

    def scrub(self) -> None:
        self._empty_log()
        count = os.fstat(self._file).st_size // self._size
        if count >= _MOST_PAGES:
            sys.exit("the file is too large to scrub in place; run VACUUM on it")
        # The first page holds only the schema.
        stale = [number for number in range(1, count) if _stale_span(self._page(number))]
        for start in range(0, len(stale), _PAGES_AT_ONCE):
            self._zero(stale[start : start + _PAGES_AT_ONCE])
            time.sleep(0.005)
        self._empty_log()

    def _zero(self, numbers: list[int]) -> None:
        self._lock()
        for number in numbers:
            if span := _stale_span(self._page(number)):
                os.pwrite(self._file, bytes(span[1] - span[0]), number * self._size + span[0])
        os.fsync(self._file)
        # Any change makes other connections drop the pages that they hold, stale bytes and all.
        [(version,)] = self._writer.execute("PRAGMA user_version").fetchall()
        self._writer.execute(f"PRAGMA user_version = {version}")
        self._patiently(self._writer, "COMMIT")

    def _lock(self) -> None:
        """With no writer and nothing left in the log, no one else can change the file."""
        deadline = time.monotonic() + self._patience
        while True:
            self._patiently(self._writer, "BEGIN IMMEDIATE")
            if self._checkpoint("PASSIVE", 0.05):
                return
            # A long reader holds the log back, and writers should not wait for it too.
            self._writer.execute("ROLLBACK")
            if time.monotonic() > deadline:
                sys.exit(_IN_USE)
            time.sleep(0.05)

    def _empty_log(self) -> None:
        if not self._checkpoint("TRUNCATE", self._patience):
            sys.exit(_IN_USE)

    def _page(self, number: int) -> bytes:
        return os.pread(self._file, self._size, number * self._size)

    def _checkpoint(self, mode: str, seconds: float) -> bool:
        """Move all of the write-ahead log, if there is one, into the file."""
        deadline = time.monotonic() + seconds
        while True:
            statement = f"PRAGMA wal_checkpoint({mode})"
            [(busy, logged, moved)] = self._patiently(self._checkpointer, statement)
            if not busy and logged == moved:
                return True
            if time.monotonic() > deadline:
                return False
            time.sleep(0.001)

    def _patiently(self, connection: sqlite3.Connection, statement: str) -> list[tuple[int, ...]]:
        deadline = time.monotonic() + self._patience
        while True:
            try:
                return connection.execute(statement).fetchall()
            except sqlite3.OperationalError as error:
                is_busy = error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY
                if not is_busy or time.monotonic() > deadline:
                    raise
                time.sleep(0.001)


if __name__ == "__main__":
    _Database(Path(sys.argv[1]), float(sys.argv[2])).scrub()
