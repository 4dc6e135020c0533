"""Every statement on events and snapshots, built once. Each takes the parameter `bandit`.

Left to themselves, both planners may read a whole ledger in search of a few rows. So SQLite is told
its indexes, and PostgreSQL is asked for an order that only the right index gives.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import sqlalchemy as sa

from upcurve._storage.schema import bandits, events, pending, snapshots

_Query = TypeVar("_Query", bound="sa.Select[*tuple[Any, ...]]")

# A case's first event is revision 0, and each later one is the next revision. Once the case has
# been reassigned, `assigned` is the revision that gave it its present arm.
_event, _case, _before, _later = (events.alias(name) for name in ("e", "c", "b", "l"))
_ZERO, _ONE = sa.literal_column("0", sa.Integer), sa.literal_column("1", sa.Integer)
_bandit, _limit = (sa.bindparam(name, type_=sa.Integer) for name in ("bandit", "limit"))
_segment, _first, _last = (sa.bindparam(it, type_=sa.Text) for it in ("segment", "first", "last"))
_after, _until = sa.bindparam("after", type_=sa.BigInteger), sa.bindparam("until", type_=sa.Double)

_STANDING = "kind", "outcome", "has_left", "at", "timed"
_STAMP = "seq", "written", "actor"
# The columns that each sort of event has.
COLUMNS = {
    "case": (
        *("pull", "experience", "mark", "arm", "case_type", "position", "newcomer", "kind"),
        *("timed", "probability", "least_probability", "threshold", "at", "number", "written"),
        *("id", "segment", "explanation", "features", "context", "eligible", "person", "slate"),
        *("revision", "reason", "holdout", "slate_rank", "actor", "seq"),
    ),
    "outcome": (*_STANDING, "revision", *_STAMP, "id", "segment", "assigned"),
    "bandit": ("kind", "detail", "arm", *_STAMP),
}
IDS_AT_ONCE = 100
ID_NAMES = [f"id{place}" for place in range(IDS_AT_ONCE)]


def _same_case(sought: sa.FromClause, known: sa.FromClause) -> sa.ColumnElement[bool]:
    # The sum rules out the indexes that start with the bandit. On a new table they look as good.
    return (sought.c.bandit + _ZERO == known.c.bandit) & (sought.c.id == known.c.id)


def _assigned(event: sa.FromClause) -> sa.ColumnElement[int]:
    # Given a constant revision, PostgreSQL may read all rows that have it and then compare ids.
    own = event.c.revision + event.c.pull * _ZERO
    return sa.cast(sa.func.coalesce(event.c.assigned, own, event.c.revision * _ZERO), sa.Integer)


def _indexed(query: _Query, index: str, *tables: sa.FromClause) -> _Query:
    for table in tables:
        query = query.with_hint(table, f"INDEXED BY upcurve_events_by_{index}", "sqlite")
    return query


def _paged(query: _Query, table: sa.FromClause, by: str | None, backwards: bool = False) -> _Query:
    """Past the event `after`, among all or among those of one segment or person."""
    key = [table.c.seq] if by is None else [table.c[by], table.c.seq]
    query = query.order_by(*(it.desc() if backwards else it for it in key)).limit(_limit)
    if by is None:
        return query.where(key[0] < _after if backwards else key[0] > _after)
    name = sa.bindparam(by, type_=sa.Text)
    place, start = sa.tuple_(*key), sa.tuple_(name, _after)
    within = (place < start, key[0] >= name) if backwards else (place > start, key[0] <= name)
    return _indexed(query.where(*within), by, table)


_newest = sa.select(events.c.seq).where(events.c.bandit == _bandit)
_newest = _newest.order_by(events.c.seq.desc()).limit(_ONE)
# When the bandit was created, and its last event's number and stamp. No row if it was deleted.
HEAD = (
    sa.select(bandits.c.written, *_event.c["seq", "written"])
    .select_from(bandits)
    .outerjoin(_event, (_event.c.bandit == _bandit) & (_event.c.seq == _newest.scalar_subquery()))
    .where(bandits.c.bandit == _bandit)
    .where(bandits.c.hidden.is_not_distinct_from(sa.bindparam("hidden", type_=sa.Text)))
)
STAMP = sa.select(events.c.written).where(events.c.bandit == _bandit, events.c.seq == _after)

# An event, the standing that it replaced, and the case that it is about.
_joined_events = _event.outerjoin(
    _case, _same_case(_case, _event) & (_case.c.revision == _assigned(_event))
).outerjoin(_before, _same_case(_before, _event) & (_before.c.revision == _event.c.revision - _ONE))
_own = _event.c[*COLUMNS["bandit"], "revision", *_STANDING[1:]]
_events = sa.select(*_own, *_before.c[_STANDING], *_case.c[COLUMNS["case"]])
_events = _indexed(_events.select_from(_joined_events), "id", _case, _before)
EVENTS = _paged(_events.where(_event.c.bandit == _bandit), _event, None)
SEGMENT_EVENTS = _paged(_events.where(_event.c.bandit == _bandit), _event, "segment")
CASE_EVENTS = _indexed(_events, "id", _event).order_by(*_event.c["id", "revision"])
CASE_EVENTS = CASE_EVENTS.where(_event.c.bandit == _bandit, _event.c.id.between(_first, _last))
# The events that are about no case.
_of_bandit = (_event.c.bandit == _bandit) & _event.c.segment.is_(None) & (_event.c.seq > _after)
BANDIT_EVENTS = _indexed(
    sa.select(*_event.c[COLUMNS["bandit"]]).where(_of_bandit), "segment", _event
).order_by(*_event.c["segment", "seq"])
# How many events moved an arm's cases from one standing to another, and the outcomes' sums.
_move = _case.c.arm, _before.c.kind, _event.c.kind
_sums = sa.func.count(), sa.func.sum(_before.c.outcome), sa.func.sum(_event.c.outcome)
MOVES = (
    _events.with_only_columns(*_move, *_sums)
    .where(_event.c.bandit == _bandit, _event.c.revision >= _ZERO, _event.c.seq > _after)
    .where(_event.c.seq <= sa.bindparam("until", type_=sa.BigInteger))
    .group_by(*_move)
)

# A case's first event, and its present standing.
_last_revision = sa.select(sa.func.max(_later.c.revision)).where(_same_case(_later, _case))
_is_last = _same_case(_event, _case) & (
    _event.c.revision == _last_revision.correlate(_case).scalar_subquery()
)
_standing = _event.c.revision, _assigned(_event), *_event.c[_STANDING]
_cases = sa.select(*_standing, *_case.c[COLUMNS["case"]])
_cases = _indexed(_cases.select_from(_case.outerjoin(_event, _is_last)), "id", _event)
_cases = _cases.where(_case.c.bandit == _bandit, _case.c.revision == _ZERO)
# By whether they are of one segment, and whether the newest come first.
CASES = {
    (is_one, backwards): _paged(_cases, _case, "segment" if is_one else None, backwards)
    for is_one in (False, True)
    for backwards in (False, True)
}
_by_id = _indexed(_cases, "id", _case).order_by(_case.c.id)
CASES_BETWEEN_IDS = _by_id.where(_case.c.id.between(_first, _last))
_ids = [sa.bindparam(name, type_=sa.Text) for name in ID_NAMES]
CASES_BY_ID = _by_id.where(_case.c.id.in_(_ids))
_persons = _paged(_cases, _case, "person", backwards=True)
# The concatenation keeps the planner off the index of segments.
PERSONS_CASES = _persons, _persons.where(_case.c.segment.concat("") == _segment)


def _seqs(by: str | None) -> sa.Subquery:
    own = events.alias("s")
    return _paged(sa.select(own.c.seq).where(own.c.bandit == _bandit), own, by).subquery("page")


def _of_page(query: _Query, by: str | None, joined: Callable[[Any], Any] = lambda it: it) -> _Query:
    """Of the events up to `until`, or of a segment's first `limit`.

    In a segment, PostgreSQL would read on to the end, whatever `seq` it was told to stop at.
    """
    if by is None:
        last = sa.bindparam("until", type_=sa.BigInteger)
        query = query.where(_event.c.bandit == _bandit, _event.c.seq > _after, _event.c.seq <= last)
        return query.select_from(joined(_event)).order_by(_event.c.seq)
    seqs = _seqs(by)
    is_listed = (_event.c.bandit == _bandit) & (_event.c.seq == seqs.c.seq)
    return query.select_from(joined(seqs.outerjoin(_event, is_listed)))


def _text(text: str) -> sa.ColumnElement[str]:
    return sa.literal_column(f"'{text}'", sa.Text)


def _told(case: sa.FromClause) -> list[Any]:
    """What a policy is told of a case, and its id and segment. A missing number is −1."""
    numbers = "pull", "experience", "mark", "arm", "case_type"
    return [
        *(sa.func.coalesce(case.c[name], -_ONE).label(name) for name in numbers),
        sa.func.coalesce(case.c.position, _ZERO).label("position"),
        *case.c["newcomer", "id", "segment", "features", "context"],
    ]


# These read only what a learner needs, since most of a query's time goes on handing over values.
# Each pair is for all events, and for one segment's. The rows come in any order.
SPAN = tuple(sa.select(sa.func.count(), sa.func.max(_seqs(by).c.seq)) for by in (None, "segment"))
# With `coalesce` the outer join stays one, which keeps the planners from turning it round.
_is_case = sa.func.coalesce(_event.c.kind, _text("")).in_([_text("decided"), _text("recorded")])
_taken = (
    *(*_told(_event), *_event.c["kind", "timed", "at", "number", "seq", "revision", "eligible"]),
    sa.func.coalesce(_event.c.holdout, _ZERO).label("holdout"),
    sa.func.coalesce(_event.c.slate_rank, _event.c.position, _ZERO).label("rank"),
)
PAGE_CASES = tuple(_of_page(sa.select(*_taken).where(_is_case), by) for by in (None, "segment"))
# The event before a case's first report is the case itself, and need not be looked up.
_earlier = sa.func.nullif(_event.c.revision - _ONE, _assigned(_event))
_changed = (
    *(*_told(_case), _case.c.seq.label("case_seq"), *_event.c[*_STANDING, "seq"]),
    sa.case((_earlier.is_(None), _text("pending")), else_=_before.c.kind).label("old_kind"),
    *(_before.c[name].label(f"old_{name}") for name in _STANDING[1:]),
)
_changes = _indexed(sa.select(*_changed), "id", _case, _before)
_changes = _changes.where(~_is_case, sa.func.coalesce(_event.c.revision, -_ONE) >= _ZERO)


def _with_case(page: sa.FromClause) -> sa.FromClause:
    page = page.outerjoin(
        _case, _same_case(_case, _event) & (_case.c.revision == _assigned(_event))
    )
    return page.outerjoin(_before, _same_case(_before, _event) & (_before.c.revision == _earlier))


PAGE_CHANGES = tuple(_of_page(_changes, by, _with_case) for by in (None, "segment"))
# Every event of these cases, each case's together and in order.
_histories = sa.select(*_told(_event), *_event.c[*_STANDING, "seq", "revision", "person"])
HISTORIES = (
    _indexed(_histories, "id", _event)
    .where(_event.c.bandit + _ZERO == _bandit, _event.c.id.in_(_ids))
    .order_by(*_event.c["id", "revision"])
)

_place = pending.c["at", "seq"]
_is_due = pending.c.bandit == _bandit, pending.c.at <= _until
_is_its = (_case.c.bandit == pending.c.bandit) & (_case.c.seq == pending.c.seq)
WAITING = (
    sa.select(sa.select(_case.c.id).where(_is_its).scalar_subquery())
    .where(*_is_due, sa.tuple_(*_place) > sa.tuple_(sa.bindparam("since", type_=sa.Double), _after))
    .order_by(*_place)
    .limit(_limit)
)
_like = sa.func.lower(sa.bindparam("like", type_=sa.Text))
_segment_name = sa.func.coalesce(
    sa.func.nullif(_case.c.segment, sa.literal_column("'null'")), sa.literal_column("''")
)
_found = (
    sa.select(_case.c.id)
    .select_from(pending.outerjoin(_case, _is_its))
    .where(*_is_due, pending.c.at > sa.bindparam("since", type_=sa.Double))
    .where((_case.c.arm + _ZERO).between(sa.bindparam("lowest"), sa.bindparam("highest")))
    .where(
        sa.func.lower(_case.c.id + sa.literal_column("' '") + _segment_name).like(_like, escape="/")
    )
)
FIND_WAITING = _found.order_by(*_place).limit(_limit).offset(sa.bindparam("skip", type_=sa.Integer))
COUNT_FOUND = _found.with_only_columns(sa.func.count())
COUNT_DUE = sa.select(sa.func.count()).select_from(pending).where(*_is_due)
_counts = sa.select(_case.c.arm, _event.c.kind, sa.func.count())
_counts = _indexed(_counts.group_by(_case.c.arm, _event.c.kind), "id", _event)
_is_pending = sa.exists().where(_is_its, pending.c.at == _case.c.at, pending.c.at <= _until)
COUNT_WAITING = (
    _counts.select_from(pending.outerjoin(_case, _is_its).outerjoin(_event, _is_last)).where(
        *_is_due
    ),
    _indexed(_counts.select_from(_case.outerjoin(_event, _is_last)), "segment", _case).where(
        _case.c.bandit == _bandit, _case.c.segment == _segment, _is_pending
    ),
)


def _names(kind: str) -> sa.Select[Any]:
    """Each step leaps to the next name in the index, however many events the last one has."""

    def next_after(name: Any) -> Any:
        is_ours = (events.c.bandit + _ZERO if kind == "id" else events.c.bandit) == _bandit
        query = sa.select(events.c[kind]).where(is_ours, events.c[kind] > name)
        query = _indexed(query.order_by(events.c[kind]).limit(_ONE), kind, events)
        return query.correlate_except(events).scalar_subquery()

    found = sa.select(next_after(_first).label("name"), _ONE.label("step")).cte(recursive=True)
    more = sa.select(next_after(found.c.name), found.c.step + _ONE)
    return sa.select(
        found.union_all(more.where(found.c.name.is_not(None), found.c.step < _limit)).c.name
    )


NAMES = {kind: _names(kind) for kind in ("id", "segment", "person")}

_this_snapshot = (snapshots.c.bandit == _bandit) & (snapshots.c.segment == _segment)
SNAPSHOT = sa.select(*snapshots.c["seq", "state"]).where(_this_snapshot)
SNAPSHOT_KEYS = sa.select(snapshots.c.segment).where(snapshots.c.bandit == _bandit)
DROP_SNAPSHOT = snapshots.delete().where(_this_snapshot)
ADD_SNAPSHOT = snapshots.insert()
ADD_EVENT = {
    sort: sa.table(
        events.name, *(sa.column(name, events.c[name].type) for name in ("bandit", *names))
    ).insert()
    for sort, names in COLUMNS.items()
}
DROP_CASE = events.delete().where(
    events.c.bandit + _ZERO == _bandit, events.c.id == sa.bindparam("case", type_=sa.Text)
)
ADD_PENDING = pending.insert()
DROP_PENDING = pending.delete().execution_options(by_key=True)
DROP_PENDING = DROP_PENDING.where(*(it == sa.bindparam(it.name, type_=it.type) for it in pending.c))
