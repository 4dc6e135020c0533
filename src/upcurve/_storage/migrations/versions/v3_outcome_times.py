"""Outcomes' times, reassigned cases, explanations, actors, tokens and holdouts.

A released migration is never edited.
"""

import contextlib
import json

import sqlalchemy as sa
from alembic import op

revision = "3"
down_revision = "2"


def upgrade() -> None:
    added = {"timed": sa.Boolean, "assigned": sa.Integer, "explanation": sa.LargeBinary}
    added |= {"reason": sa.Text, "actor": sa.Text, "holdout": sa.Integer, "slate_rank": sa.Integer}
    for name, kind in added.items():
        op.add_column("upcurve_events", sa.Column(name, kind))
    key = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
    op.create_table(
        "upcurve_tokens",
        sa.Column("name", key, primary_key=True),
        sa.Column("hash", sa.Text),
        sa.Column("salt", sa.Text, nullable=False),
        sa.Column("may_write", sa.Boolean, nullable=False),
        sa.Column("written", sa.Double, nullable=False),
    )
    op.create_table(
        "upcurve_forms",
        sa.Column("form", key, primary_key=True),
        sa.Column("written", sa.Double, nullable=False),
        sa.Column("answer", sa.LargeBinary),
    )
    _name_the_features_of_case_mixes()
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


def _name_the_features_of_case_mixes() -> None:
    """A case mix could stand in for named features, unless a later policy took array contexts."""
    run = op.get_bind().execute
    changed = sa.text(
        "SELECT detail FROM upcurve_events WHERE bandit = :bandit AND segment IS NULL "
        "AND kind = 'settings_changed' ORDER BY seq"
    )
    update = sa.text("UPDATE upcurve_bandits SET description = :text WHERE bandit = :bandit")
    for bandit, text in run(sa.text("SELECT bandit, description FROM upcurve_bandits")).all():
        # One damaged description must not keep the store's other bandits from opening.
        with contextlib.suppress(AttributeError, LookupError, TypeError, ValueError):
            data = json.loads(text)
            settings = [
                data["settings"],
                *map(json.loads, run(changed, {"bandit": bandit}).scalars()),
            ]
            policies = [it["policy"] for it in settings if it.get("policy")]
            columns = {k: v for it in policies for k, v in (it.get("case_mix") or {}).items()}
            if (
                columns
                and not settings[0].get("features")
                and (policies[-1]["kind"] not in ("LinUCB", "HRUCB", "ContextualMDP"))
            ):
                kinds = {
                    k: "number" if v["levels"] is None else "category" for k, v in columns.items()
                }
                data["settings"]["features"] = data["given"]["features"] = kinds
                run(update, {"text": json.dumps(data), "bandit": bandit})
