"""Bringing a database to the current schema. Alembic is slow to import, so only this needs it."""

from pathlib import Path

import alembic.command
import alembic.config
import sqlalchemy as sa

from upcurve._forks import new_lock

# Alembic keeps the running migration in global variables.
_LOCK = new_lock()


def upgrade(connection: sa.Connection) -> None:
    """Run the missing migrations inside the connection's transaction."""
    config = alembic.config.Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    with _LOCK:
        alembic.command.upgrade(config, "head")
