"""Every statement on events and snapshots, built once. Each takes the parameter `bandit`.

Left to themselves, both planners may read a whole ledger in search of a few rows. So SQLite is told
its indexes, and PostgreSQL is asked for an order that only the right index gives.
"""

from typing import Any, TypeVar

import sqlalchemy as sa

from upcurve._storage.schema import bandits, events, pending, snapshots

_Query = TypeVar("_Query", bound="sa.Select[*tuple[Any, ...]]")

# A case's own event is revision 0. Each change of its standing is the next revision.
_event, _case, _before, _later = (events.alias(name) for name in ("e", "c", "b", "l"))
_ZERO, _ONE = sa.literal_column("0", sa.Integer), sa.literal_column("1", sa.Integer)
_bandit, _segment = sa.bindparam("bandit", type_=sa.Integer), sa.bindparam("segment", type_=sa.Text)
_after, _limit = sa.bindparam("after", type_=sa.BigInteger), sa.bindparam("limit", type_=sa.Integer)
_hidden = sa.bindparam("hidden", type_=sa.Text)

CASE_FIELDS = (
    *("id", "segment", "arm", "pull", "experience", "case_type", "features", "newcomer", "mark"),
    *("kind", "probability", "least_probability", "person", "threshold", "at", "number"),
    *("context", "eligible", "slate", "position", "seq", "timed"),
)
_STANDING = "kind", "outcome", "has_left", "at", "timed"
IDS_AT_ONCE = 100


def _same_case(sought: sa.FromClause, known: sa.FromClause) -> sa.ColumnElement[bool]:
    # The sum rules out the indexes that start with the bandit. On a new table they look as good.
    return (sought.c.bandit + _ZERO == known.c.bandit) & (sought.c.id == known.c.id)


def _in_order(query: sa.Select[Any], table: sa.FromClause) -> sa.Select[Any]:
    return query.where(table.c.seq > _after).order_by(table.c.seq).limit(_limit)


def _in_segment(query: sa.Select[Any], table: sa.FromClause) -> sa.Select[Any]:
    key = table.c["segment", "seq"]
    query = query.where(sa.tuple_(*key) > sa.tuple_(_segment, _after), table.c.segment <= _segment)
    return _indexed(query, "segment", table).order_by(*key).limit(_limit)


def _newest_with(column: str) -> sa.Select[Any]:
    value, key = sa.bindparam(column, type_=sa.Text), _case.c[column]
    query = _cases.where(key.between(value, value)).order_by(key.desc(), _case.c.seq.desc())
    return _indexed(query, column, _case)


def _indexed(query: _Query, index: str, *tables: sa.FromClause) -> _Query:
    for table in tables:
        query = query.with_hint(table, f"INDEXED BY upcurve_events_by_{index}", "sqlite")
    return query


_newest = sa.select(events.c.seq).where(events.c.bandit == _bandit)
_newest = _newest.order_by(events.c.seq.desc()).limit(_ONE)
# When the bandit was created, and its last event's number and stamp. No row if it was deleted.
HEAD = (
    sa.select(bandits.c.written, *_event.c["seq", "written"])
    .select_from(bandits)
    .outerjoin(_event, (_event.c.bandit == _bandit) & (_event.c.seq == _newest.scalar_subquery()))
    .where(bandits.c.bandit == _bandit, bandits.c.hidden.is_not_distinct_from(_hidden))
)
STAMP = sa.select(events.c.written).where(events.c.bandit == _bandit, events.c.seq == _after)

# An event, the standing that it replaced, and the case that it is about.
_with_before = _same_case(_before, _event) & (_before.c.revision == _event.c.revision - _ONE)
# Given a constant revision, PostgreSQL may read all rows that have it and then compare ids.
_with_case = _same_case(_case, _event) & (_case.c.revision == _event.c.revision * _ZERO)
_joined_events = _event.outerjoin(_case, _with_case).outerjoin(_before, _with_before)
_events = (
    sa.select(
        *_event.c["seq", "kind", "arm", "detail", "revision"],
        *_event.c[_STANDING[1:]],
        *_before.c[_STANDING],
        *_case.c[CASE_FIELDS],
    )
    .select_from(_joined_events)
    .where(_event.c.bandit == _bandit)
)
_events = _indexed(_events, "id", _case, _before)
EVENTS = _in_order(_events, _event)
SEGMENT_EVENTS = _in_segment(_events, _event)
# The events that are about no case.
_of_bandit = (_event.c.bandit == _bandit) & _event.c.segment.is_(None) & (_event.c.seq > _after)
BANDIT_EVENTS = _indexed(
    sa.select(*_event.c["seq", "kind", "arm", "detail"]).where(_of_bandit), "segment", _event
).order_by(*_event.c["segment", "seq"])

# A case and its present standing.
_last_revision = (
    sa.select(sa.func.max(_later.c.revision)).where(_same_case(_later, _case)).correlate(_case)
).scalar_subquery()
_cases = (
    sa.select(_event.c.revision, *_event.c[_STANDING], *_case.c[CASE_FIELDS])
    .select_from(
        _case.outerjoin(_event, _same_case(_event, _case) & (_event.c.revision == _last_revision))
    )
    .where(_case.c.bandit == _bandit, _case.c.revision == _ZERO)
)
_cases = _indexed(_cases, "id", _event)
_between_ids = _case.c.id.between(
    sa.bindparam("first", type_=sa.Text), sa.bindparam("last", type_=sa.Text)
)
CASES_BETWEEN_IDS = _indexed(_cases, "id", _case).where(_between_ids).order_by(_case.c.id)
_ids = [sa.bindparam(f"id{place}", type_=sa.Text) for place in range(IDS_AT_ONCE)]
CASES_BY_ID = CASES_BETWEEN_IDS.where(_case.c.id.in_(_ids))
CASES = _in_order(_cases, _case)
SEGMENT_CASES = _in_segment(_cases, _case)
CASE_AT = _cases.where(_case.c.seq == _after)
DUE = (
    sa.select(pending.c.seq)
    .where(pending.c.bandit == _bandit, pending.c.at <= sa.bindparam("until", type_=sa.Double))
    .order_by(*pending.c["at", "seq"])
    .limit(_limit)
)
_open = _cases.with_only_columns(_case.c.arm, _event.c.kind, sa.func.count()).where(
    _event.c.kind.in_(
        [sa.literal_column(f"'{kind}'") for kind in ("decided", "recorded", "provisional")]
    ),
    _case.c.at <= sa.bindparam("until", type_=sa.Double),
)
COUNT_OPEN = _open.group_by(_case.c.arm, _event.c.kind)
SEGMENT_COUNT_OPEN = _indexed(COUNT_OPEN.where(_case.c.segment == _segment), "segment", _case)
_place = pending.c["at", "seq"]
_is_later = sa.tuple_(*_place) > sa.tuple_(sa.bindparam("since", type_=sa.Double), _after)
WAITING = sa.select(*_place).where(pending.c.bandit == _bandit, _is_later)
WAITING = WAITING.order_by(*_place).limit(_limit)
COUNT_DUE = DUE.with_only_columns(sa.func.count()).order_by(None).limit(None)
_is_before = _case.c.seq < sa.bindparam("before", type_=sa.BigInteger)
CASES_BEFORE = _cases.where(_is_before).order_by(_case.c.seq.desc()).limit(_limit)
SEGMENT_CASES_BEFORE = _newest_with("segment").where(_is_before).limit(_limit)
NEWEST_CASES = _cases.order_by(_case.c.seq.desc()).limit(_limit)
NEWEST_SEGMENT_CASES = _newest_with("segment").limit(_limit)
# The concatenation keeps the planner off the index of segments.
PERSONS_LAST_CASE = _newest_with("person").where(_case.c.segment.concat("") == _segment).limit(_ONE)
PERSONS_CASES = _newest_with("person")

NEXT_SEGMENT = (
    sa.select(events.c.segment)
    .where(events.c.bandit == _bandit, events.c.segment > _segment)
    .order_by(events.c.segment)
    .limit(_ONE)
)
SEGMENTS = _indexed(NEXT_SEGMENT.distinct().limit(_limit), "segment", events)
COUNT_IN_SEGMENT = (
    sa.select(sa.func.count())
    .select_from(events)
    .where(events.c.bandit == _bandit, events.c.segment == _segment, events.c.revision == _ZERO)
)
COUNT_IN_SEGMENT = _indexed(COUNT_IN_SEGMENT, "segment", events)
# How many events moved an arm's cases from one standing to another, and the outcomes' sums.
_move = _case.c.arm, _before.c.kind, _event.c.kind
MOVES = _indexed(
    sa.select(
        *_move, sa.func.count(), sa.func.sum(_before.c.outcome), sa.func.sum(_event.c.outcome)
    )
    .select_from(_joined_events)
    .where(_event.c.bandit == _bandit, _event.c.revision >= _ZERO, _event.c.seq > _after)
    .where(_event.c.seq <= sa.bindparam("until", type_=sa.BigInteger))
    .group_by(*_move),
    "id",
    _case,
    _before,
)

_this_snapshot = (snapshots.c.bandit == _bandit) & (snapshots.c.segment == _segment)
SNAPSHOT = sa.select(*snapshots.c["seq", "state"]).where(_this_snapshot)
SNAPSHOT_KEYS = sa.select(snapshots.c.segment).where(snapshots.c.bandit == _bandit)
DROP_SNAPSHOT = snapshots.delete().where(_this_snapshot)
ADD_SNAPSHOT = snapshots.insert()
ADD_EVENT = events.insert()
DROP_CASE = events.delete().where(
    events.c.bandit + _ZERO == _bandit, events.c.id == sa.bindparam("case", type_=sa.Text)
)
ADD_PENDING = pending.insert()
DROP_PENDING = pending.delete().where(
    *(column == sa.bindparam(f"its_{column.name}", type_=column.type) for column in pending.c)
)
