"""Bringing a database to the current schema. Alembic is slow to import, so only this needs it."""

from pathlib import Path

import alembic.command
import alembic.config
import sqlalchemy as sa

from upcurve._forks import new_lock
from upcurve._storage import schema
from upcurve._storage.backend import WHOLE_STORE, Backend

# Alembic keeps the running migration in global variables.
_LOCK = new_lock()


def upgrade(backend: Backend, deadline: float) -> bool:
    """Run the missing migrations in one transaction, and say whether the database was empty."""
    driver = backend.connect(deadline)
    try:
        url = f"{backend.dialect.name}+{backend.dialect.driver}://"
        engine = sa.create_engine(url, creator=lambda: driver, poolclass=sa.StaticPool)
        with engine.connect() as connection:
            connection.begin()
            cursor = driver.cursor()
            backend.begin(cursor, WHOLE_STORE, deadline)
            backend.allow_any_time(cursor)
            is_new = (schema.version.name,) not in cursor.execute(backend.table_names).fetchall()
            if is_new:
                backend.claim(cursor)
            config = alembic.config.Config(attributes={"connection": connection})
            config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
            with _LOCK:
                alembic.command.upgrade(config, "head")
            cursor.execute("COMMIT")
        return is_new
    finally:
        driver.close()
