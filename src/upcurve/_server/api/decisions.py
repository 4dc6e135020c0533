"""Decisions and their outcomes, singly and in batches."""

import time
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Annotated, TypeVar

from fastapi import Query

from upcurve._limits import MAX_BATCH_SECONDS
from upcurve._live.bandit import scope_of
from upcurve._live.queries.cases import Cases
from upcurve._live.queries.history import TIME_COLUMNS, Row
from upcurve._live.values import as_utc
from upcurve._server.api import paging, requests, responses
from upcurve._server.refusals import BAD_CALLS, RefusedError, refusal_for
from upcurve._server.routing import Call, IdInPath, NameInPath, busy, lengthy, new_router
from upcurve._service.bandit import ManagedBandit
from upcurve._warnings import collected

Item = TypeVar("Item")
Answer = TypeVar("Answer")

router = new_router("decisions", "/v1/bandits/{name}")


@router.post("/decisions")
@busy(requests.NewDecision)
async def decide(
    call: Call, name: NameInPath, body: requests.NewDecision | None = None
) -> responses.Decision:
    """Give the next case to an arm. Send an `id` of your own to make retries safe."""
    asked = body or requests.NewDecision()
    decision = await call.write(name, lambda bandit: _decide(bandit, asked), asked.segment)
    call.metrics.count_decisions(name)
    return decision


@router.post("/slates")
async def slate(call: Call, name: NameInPath, body: requests.NewSlate) -> responses.Decisions:
    """Choose `k` different arms, by place. With an `id`, theirs are `ID:1` to `ID:k`."""
    chosen = await call.write(name, lambda bandit: bandit.slate(**dict(body)), body.segment)
    call.metrics.count_decisions(name, len(chosen))
    return responses.Decisions(decisions=[responses.Decision(**each._asdict()) for each in chosen])


@router.put("/decisions/{id:any}/outcome")
@busy(requests.NewOutcome)
async def observe(
    call: Call, name: NameInPath, id: IdInPath, body: requests.NewOutcome
) -> responses.Outcome:
    """Report a decision's outcome. The same value twice counts once."""
    outcome = await call.write(name, lambda bandit: _observe(bandit, id, body))
    call.metrics.count_outcomes(name)
    return outcome


@router.post("/decisions/{id:any}/cancel")
def cancel(call: Call, name: NameInPath, id: IdInPath) -> responses.Outcome:
    """Take back a decision whose case never happened, and the experience that it gave."""
    call.catalog.open(name).cancel(id)
    return responses.Outcome(id=id, status="cancelled", outcome=None)


@router.post("/decisions/{id:any}/reassign")
def reassign(
    call: Call, name: NameInPath, id: IdInPath, body: requests.Reassignment | None = None
) -> responses.Decision:
    """Move a case to the arm that is named, or to the bandit's choice among the others."""
    moved = call.catalog.open(name).reassign(id, **dict(body or ()))
    return responses.Decision(**moved._asdict())


@router.get("/decisions/{id:any}/explanation", response_model_exclude_unset=True)
def explain(call: Call, name: NameInPath, id: IdInPath) -> responses.Explanation:
    """How each arm stood when the case was decided."""
    with collected() as warnings:
        return responses.Explanation.of(call.catalog.open(name).explain(id), warnings)


@router.get("/decisions/{id:any}/changes")
def list_case_changes(call: Call, name: NameInPath, id: IdInPath) -> responses.Changes:
    """Who did what to the case, newest first."""
    return responses.Changes.of(call.catalog.open(name).changes(id))


@router.get("/decisions/{id:any}")
def get_decision(call: Call, name: NameInPath, id: IdInPath) -> responses.Case:
    """One case, and where it stands."""
    return _case(call.catalog.open(name).cases.one(id))


@router.delete("/decisions/{id:any}", response_model_exclude_none=True)
@lengthy
def erase_decision(call: Call, name: NameInPath, id: IdInPath) -> responses.Erased:
    """Remove a case for good, as if it had never been."""
    return responses.Erased(erased=call.catalog.open(name).erase(id=id))


@router.post("/erase", response_model_exclude_none=True)
@lengthy
def erase(call: Call, name: NameInPath, body: requests.Erasure) -> responses.Erased:
    """Remove a case, or all of a segment's or a person's. In a body, a name stays out of logs."""
    with collected() as warnings:
        count = call.catalog.open(name).erase(**dict(body))
    return responses.Erased(erased=count, warnings=warnings or None)


@router.get("/decisions")
def list_decisions(
    call: Call, name: NameInPath, query: Annotated[requests.PagingInSegments, Query()]
) -> responses.History:
    """All the cases, or a segment's, oldest first."""
    after, scope = paging.position(query.after, int), scope_of(query.chosen, query.all_segments)
    rows, last = Cases(call.catalog.open(name)._ledger, query.at).page(scope, after, query.limit)
    return responses.History(decisions=[_case(row) for row in rows], next=paging.cursor(last))


@router.post("/records")
async def record(call: Call, name: NameInPath, body: requests.NewRecord) -> responses.Decision:
    """Add a case that the bandit did not choose."""
    decision = await call.write(name, lambda bandit: _record(bandit, body), body.segment)
    call.metrics.count_outcomes(name)
    return decision


@router.post("/expire")
@lengthy
def expire(call: Call, name: NameInPath, body: requests.Expiry) -> responses.Expired:
    """Close old decisions with a default outcome, which a real one still replaces."""
    age = timedelta(seconds=body.older_than_seconds)
    count = call.catalog.open(name).expire(older_than=age, outcome=body.outcome, at=body.at)
    return responses.Expired(expired=count)


@router.post("/batch/decisions")
def decide_batch(call: Call, name: NameInPath, body: requests.NewDecisions) -> responses.Decisions:
    """Make decisions in order, all or none."""
    decisions = _all_or_none(call, name, "decisions", body.decisions, _decide)
    call.metrics.count_decisions(name, len(decisions))
    return responses.Decisions(decisions=decisions)


@router.post("/batch/outcomes")
def observe_batch(call: Call, name: NameInPath, body: requests.NewOutcomes) -> responses.Outcomes:
    """Report outcomes in order, all or none."""
    outcomes = _all_or_none(
        call, name, "outcomes", body.outcomes, lambda bandit, item: _observe(bandit, item.id, item)
    )
    call.metrics.count_outcomes(name, len(outcomes))
    return responses.Outcomes(outcomes=outcomes)


@router.post("/batch/records")
def record_batch(call: Call, name: NameInPath, body: requests.NewRecords) -> responses.Records:
    """Add past cases in order, all or none."""
    records = _all_or_none(call, name, "records", body.records, _record)
    call.metrics.count_outcomes(name, len(records))
    return responses.Records(records=records)


def _decide(bandit: ManagedBandit, asked: requests.NewDecision) -> responses.Decision:
    return responses.Decision(**bandit.decide(**vars(asked))._asdict())


def _record(bandit: ManagedBandit, case: requests.NewRecord) -> responses.Decision:
    return responses.Decision(**bandit.record(**dict(case))._asdict())


def _observe(bandit: ManagedBandit, id: str, given: requests.NewOutcome) -> responses.Outcome:
    bandit.observe(**{**dict(given), "id": id})
    row = bandit.cases.one(id)
    return responses.Outcome(id=id, status=row.status, outcome=row.outcome)


def _case(row: Row) -> responses.Case:
    fields = row._asdict()
    for name in TIME_COLUMNS:
        fields[name] = None if fields[name] is None else as_utc(fields[name])
    return responses.Case(**fields)


def _all_or_none(
    call: Call,
    name: str,
    key: str,
    items: Sequence[Item],
    act: Callable[[ManagedBandit, Item], Answer],
) -> list[Answer]:
    bandit = call.catalog.open(name)

    def act_on_all() -> list[Answer]:
        answers: list[Answer] = []
        deadline = float("inf")
        for position, item in enumerate(items):
            if time.monotonic() > deadline:
                raise RefusedError(
                    "too_large",
                    f"the batch held up other writers for the limit of {MAX_BATCH_SECONDS} "
                    f"seconds and was undone; send fewer than {position:,} {key} at a time",
                )
            try:
                answers.append(act(bandit, item))
            except BAD_CALLS as error:
                refusal = refusal_for(error).code, f"{key}[{position}]: {error}"
                raise RefusedError(*refusal, item=position, field=error.field) from None
            # The clock starts after the first item, which may have had to compile the policy.
            deadline = min(deadline, time.monotonic() + MAX_BATCH_SECONDS)
        return answers

    return bandit.batch(act_on_all, [it.segment for it in items if hasattr(it, "segment")])
