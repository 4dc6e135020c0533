"""Each outcome's time, and whether a caller gave it.

A released migration is never edited.
"""

import sqlalchemy as sa
from alembic import op

revision = "3"
down_revision = "2"


def upgrade() -> None:
    op.add_column("upcurve_events", sa.Column("timed", sa.Boolean))
    # The outcome of a decided case came when its first final value was written. A recorded case
    # may have come with its outcome, so its delay is unknown.
    op.execute(
        """
        UPDATE upcurve_events AS e SET at = (
            SELECT MIN(f.written) FROM upcurve_events f
            WHERE f.id = e.id AND f.revision > 0 AND f.bandit + 0 = e.bandit AND f.kind = 'final'
        )
        WHERE e.kind = 'final' AND EXISTS (
            SELECT 1 FROM upcurve_events c
            WHERE c.id = e.id AND c.revision = e.revision * 0 AND c.bandit + 0 = e.bandit
                AND c.kind = 'decided'
        )
        """
    )
