"""Whole tables of cases: to decide for, to record, or of outcomes."""

import io
from typing import Any, Self

from pydantic import Base64Bytes, Field, model_validator

from upcurve._errors import InputError
from upcurve._server.api import responses
from upcurve._server.api.requests import Body, Capacity, Names
from upcurve._server.routing import Call, NameInPath, lengthy, new_router
from upcurve._warnings import collected

router = new_router("tables", "/v1/bandits/{name}/tables")


class _Table(Body):
    table: dict[str, list[Any]] | None = Field(None, description="Its columns, by name.")
    file: Base64Bytes | None = Field(None, strict=False, description="Or a file, in Base64.")
    where: dict[str, Any] | None = None
    sheet: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    day_first: bool | None = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.table is None) == (self.file is None):
            raise InputError("give either table or file")
        return self

    def arguments(self) -> dict[str, Any]:
        given = dict(self)
        file = given.pop("file")
        return given if file is None else given | {"table": io.BytesIO(file)}


class _Cases(_Table):
    id: str | None = None
    segment: str | None = None
    case_type: str | None = None
    person: str | None = None
    at: str | None = None


class OutcomesToObserve(_Table):
    """The keywords of `Bandit.observe_table`."""

    id: str = "id"
    outcome: str = "outcome"
    outcome_at: str | None = None
    left: str | None = None
    provisional: bool = False
    replace: bool = False
    success: Any = None


class CasesToDecide(_Cases):
    """The keywords of `Bandit.decide_table`."""

    eligible: Names | None = None
    eligible_column: str | None = None
    capacity: Capacity | None = None


class CasesToRecord(_Cases):
    """The keywords of `Bandit.record_table`."""

    arm: str = "arm"
    outcome: str = "outcome"
    order: str | None = None
    status: str | None = None
    left: str | None = None
    outcome_at: str | None = None
    context: list[str] = Field([], fail_fast=True)
    success: Any = None


@router.post("/decisions")
@lengthy
def decide_table(call: Call, name: NameInPath, body: CasesToDecide) -> responses.DecidedTable:
    """A decision for each row. With an `id` column, repeating the request is safe."""
    with collected() as warnings:
        made = call.catalog.open(name).decide_table(**body.arguments())
    call.metrics.count_decisions(name, len(made))
    return responses.DecidedTable.model_validate(made.to_dict("list") | {"warnings": warnings})


@router.post("/records")
@lengthy
def record_table(call: Call, name: NameInPath, body: CasesToRecord) -> responses.RecordedTable:
    """Record every row, or none. A row whose `id` is known reports that case's outcome."""
    with collected() as warnings:
        count = call.catalog.open(name).record_table(**body.arguments())
    return responses.RecordedTable(recorded=count, warnings=warnings)


@router.post("/outcomes")
@lengthy
def observe_table(call: Call, name: NameInPath, body: OutcomesToObserve) -> responses.ObservedTable:
    """Report each row's outcome. One unknown id refuses the table."""
    with collected() as warnings:
        count = call.catalog.open(name).observe_table(**body.arguments())
    call.metrics.count_outcomes(name, count)
    return responses.ObservedTable(observed=count, warnings=warnings)
