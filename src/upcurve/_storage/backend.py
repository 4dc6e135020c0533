"""What differs between databases."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import sqlalchemy as sa

from upcurve._errors import InputError
from upcurve._limits import MAX_LOCK_WAIT_SECONDS

# Taken in place of a bandit's number, to change the schema or the list of bandits.
WHOLE_STORE = 0
Columns = Mapping[str, Sequence[Any]]


class UnknownBanditError(InputError):
    """The store is not there, or holds no bandit of this name."""


class Backend(Protocol):
    """`cursor` is the driver's own, and `deadline` is on `time.monotonic`'s clock."""

    label: str
    """Where the database is, without any password."""
    dialect: sa.Dialect
    driver_error: type[Exception]
    table_names: str
    """A query for the names of the tables."""
    wait_seconds: float
    """How long a call waits for the database."""

    def connect(self, deadline: float) -> Any:
        """A connection of the driver's that starts no transaction by itself."""

    def begin(self, cursor: Any, writing: int | None, deadline: float) -> None:
        """Start to read at one moment, or wait until no one else can write to this bandit."""

    def insert_in_bulk(self, cursor: Any, table: str, columns: Columns) -> None:
        """Add rows by the database's quickest way."""

    def delete_in_bulk(self, cursor: Any, table: sa.Table, keys: Columns) -> None:
        """Remove the rows that have these values."""

    def allow_any_time(self, cursor: Any) -> None:
        """Let this transaction's statements take as long as they need."""

    def is_lost(self, cursor: Any) -> bool:
        """Whether the error just raised means that a new connection may do better."""

    def reason(self, error: BaseException) -> str:
        """What went wrong, and the way out where there is one."""

    def before_upgrade(self, is_new: bool) -> None:
        """Get ready for a migration. No connection is open."""

    def claim(self, cursor: Any) -> None:
        """Mark a new database as ours, in the transaction that makes its tables."""

    def tune(self, cursor: Any, is_new: bool) -> None:
        """Change lasting settings, once the database is known to be ours."""

    def scrub(self) -> None:
        """Leave nothing of deleted rows in the database's files, where that is ours to do."""

    def back_up(self, file: Any) -> None:
        """Write the whole store, as it is at one moment, to a new file."""


def timeout_in(text: str | None) -> float:
    """A URL's option `timeout`."""
    if text is not None and not re.fullmatch(r"\d{1,5}(\.\d*)?", text):
        raise InputError("the timeout in a store's URL is a number of seconds", field="store")
    return MAX_LOCK_WAIT_SECONDS if text is None else float(text)
