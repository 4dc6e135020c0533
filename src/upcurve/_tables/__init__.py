"""The one reader of users' tables, and the CSV writer whose output it reads back."""

from upcurve._tables.curves import read_curves
from upcurve._tables.names import Names
from upcurve._tables.reader import Source, read_table
from upcurve._tables.table import Table
from upcurve._tables.writer import write_csv

__all__ = ["Names", "Source", "Table", "read_curves", "read_table", "write_csv"]
