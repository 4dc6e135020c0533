"""More facts about each case, a list of the pending ones, hidden bandits, and the app's analyses.

No event is rewritten. A released migration is never edited.
"""

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"


def upgrade() -> None:
    op.add_column("upcurve_bandits", sa.Column("hidden", sa.Text))
    for column in (
        sa.Column("has_left", sa.Boolean),
        sa.Column("context", sa.Text),
        sa.Column("eligible", sa.LargeBinary),
        sa.Column("slate", sa.Text),
        sa.Column("position", sa.Integer),
    ):
        op.add_column("upcurve_events", column)
    op.create_table(
        "upcurve_pending",
        sa.Column("bandit", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("at", sa.Double, primary_key=True),
        sa.Column("seq", sa.BigInteger, primary_key=True, autoincrement=False),
        sqlite_with_rowid=False,
    )
    # A provisional value never follows a final one, so any other event closes a case for good.
    op.execute(
        """
        INSERT INTO upcurve_pending (bandit, at, seq)
        SELECT c.bandit, c.at, c.seq FROM upcurve_events c
        WHERE c.revision = 0 AND NOT EXISTS (
            SELECT 1 FROM upcurve_events e
            WHERE e.id = c.id AND e.revision > 0 AND e.bandit + 0 = c.bandit
                AND e.kind <> 'provisional'
        )
        """
    )
    key = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
    op.create_table(
        "upcurve_analyses",
        sa.Column("analysis", key, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("written", sa.Double, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("since", sa.Double, nullable=False),
        sa.Column("detail", sa.Text, nullable=False),
    )
    op.create_table(
        "upcurve_files",
        sa.Column("analysis", key, primary_key=True),
        sa.Column("file", key, primary_key=True),
        sa.Column("part", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
