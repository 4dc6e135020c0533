"""The tables as they are now. A change here needs a migration; docs/storage.md has the format."""

import sqlalchemy as sa

# Every version that has been released, oldest first.
VERSIONS = ("1", "2", "3")

metadata = sa.MetaData()

# Compared byte by byte, so that no change of locale can spoil an index.
_Key = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")

version = sa.Table(
    "upcurve_version", metadata, sa.Column("version_num", sa.String(32), primary_key=True)
)

bandits = sa.Table(
    "upcurve_bandits",
    metadata,
    sa.Column("bandit", sa.Integer, primary_key=True),
    sa.Column("name", _Key, nullable=False),
    sa.Column("description", sa.Text, nullable=False),
    sa.Column("written", sa.Double, nullable=False),
    sa.Column("hidden", sa.Text),
    sa.Index("upcurve_bandits_by_name", "name", unique=True),
)

events = sa.Table(
    "upcurve_events",
    metadata,
    sa.Column("bandit", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("seq", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("written", sa.Double, nullable=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("segment", _Key),
    sa.Column("id", _Key),
    sa.Column("revision", sa.Integer),
    sa.Column("outcome", sa.Double),
    sa.Column("arm", sa.Integer),
    sa.Column("pull", sa.BigInteger),
    sa.Column("experience", sa.Double),
    sa.Column("case_type", sa.Integer),
    sa.Column("features", sa.LargeBinary),
    sa.Column("newcomer", sa.Boolean),
    sa.Column("mark", sa.BigInteger),
    sa.Column("probability", sa.Double),
    sa.Column("least_probability", sa.Double),
    sa.Column("person", _Key),
    sa.Column("threshold", sa.Double),
    sa.Column("at", sa.Double),
    sa.Column("number", sa.BigInteger),
    sa.Column("detail", sa.Text),
    sa.Column("has_left", sa.Boolean),
    sa.Column("context", sa.Text),
    sa.Column("eligible", sa.LargeBinary),
    sa.Column("slate", sa.Text),
    sa.Column("position", sa.Integer),
    sa.Column("timed", sa.Boolean),
    sa.Column("assigned", sa.Integer),
    sa.Column("explanation", sa.LargeBinary),
    sa.Column("reason", sa.Text),
    sa.Column("actor", sa.Text),
    sa.Column("holdout", sa.Integer),
    sa.Column("slate_rank", sa.Integer),
    sa.Index("upcurve_events_by_id", "id", "revision", "bandit", unique=True),
    sa.Index("upcurve_events_by_segment", "bandit", "segment", "seq"),
    sa.Index(
        "upcurve_events_by_person",
        "bandit",
        "person",
        "seq",
        sqlite_where=sa.text("person IS NOT NULL"),
        postgresql_where=sa.text("person IS NOT NULL"),
    ),
    sqlite_with_rowid=False,
)

pending = sa.Table(
    "upcurve_pending",
    metadata,
    sa.Column("bandit", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("at", sa.Double, primary_key=True),
    sa.Column("seq", sa.BigInteger, primary_key=True, autoincrement=False),
    sqlite_with_rowid=False,
)

snapshots = sa.Table(
    "upcurve_snapshots",
    metadata,
    sa.Column("bandit", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("segment", _Key, primary_key=True),
    sa.Column("seq", sa.BigInteger, nullable=False),
    sa.Column("state", sa.LargeBinary, nullable=False),
)

analyses = sa.Table(
    "upcurve_analyses",
    metadata,
    sa.Column("analysis", _Key, primary_key=True),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("written", sa.Double, nullable=False),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("since", sa.Double, nullable=False),
    sa.Column("detail", sa.Text, nullable=False),
)

files = sa.Table(
    "upcurve_files",
    metadata,
    sa.Column("analysis", _Key, primary_key=True),
    sa.Column("file", _Key, primary_key=True),
    sa.Column("part", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("content", sa.LargeBinary, nullable=False),
)

forms = sa.Table(
    "upcurve_forms",
    metadata,
    sa.Column("form", _Key, primary_key=True),
    sa.Column("written", sa.Double, nullable=False),
    sa.Column("answer", sa.LargeBinary),
)

tokens = sa.Table(
    "upcurve_tokens",
    metadata,
    sa.Column("name", _Key, primary_key=True),
    sa.Column("hash", sa.Text),
    sa.Column("salt", sa.Text, nullable=False),
    sa.Column("may_write", sa.Boolean, nullable=False),
    sa.Column("written", sa.Double, nullable=False),
)
