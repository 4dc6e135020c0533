"""The OpenFeature Remote Evaluation Protocol, for a single flag. A bandit is a flag."""

from typing import Annotated, Any, Literal
from urllib.parse import unquote

from fastapi import Path
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from upcurve._live.ledger.events import Decision
from upcurve._server.refusals import RefusedError
from upcurve._server.routing import Call, new_router
from upcurve._service.bandit import ManagedBandit

FLAGS = "/ofrep/v1/evaluate/flags"
_ERROR_CODES = {
    "malformed_request": "PARSE_ERROR",
    "unsupported_media_type": "PARSE_ERROR",
    "unknown_bandit": "FLAG_NOT_FOUND",
    "unknown_route": "FLAG_NOT_FOUND",
    "invalid_input": "INVALID_CONTEXT",
    "conflict": "INVALID_CONTEXT",
}

router = new_router("OpenFeature", FLAGS)


class FlagRequest(BaseModel):
    context: dict[str, Any] = Field(
        {}, description="`targetingKey`, the bandit's features, and `case_type` if it has types."
    )


class Flag(BaseModel):
    key: str
    value: str | int = Field(description="The arm.")
    variant: str
    reason: Literal["SPLIT"] = "SPLIT"
    metadata: dict[str, str | float] = Field(description="The decision's `id` and `probability`.")


class FlagFailure(BaseModel):
    key: str
    errorCode: str  # noqa: N815
    errorDetails: str  # noqa: N815


@router.post("/{key:any}", responses={"4XX": {"model": FlagFailure}, 503: {"model": FlagFailure}})
async def evaluate_flag(
    call: Call, key: Annotated[str, Path(description="The bandit's name.")], body: FlagRequest
) -> Flag:
    """Give a visitor an arm, which they keep until it is retired. Their key is the case's id."""
    name, context = unquote(key), body.context
    if context.get("targetingKey") in (None, ""):
        message = (
            "the context has no targetingKey, which is the id that the outcome is reported for"
        )
        raise RefusedError("invalid_input", message, field="targetingKey")

    def decide(bandit: ManagedBandit) -> Decision:
        spec = bandit.spec
        known = {each: context[each] for each in spec.features or () if each in context}
        kind = context.get("case_type") if spec.case_types else None
        made = bandit.decide(id=context["targetingKey"], context=known or None, case_type=kind)
        if made.arm in (in_use := bandit.arms):
            return made
        return bandit.reassign(made.id, eligible=in_use, reason="its arm was retired")

    id, arm, probability = await call.write(name, decide, None)
    call.metrics.count_decisions(name)
    metadata: dict[str, str | float] = {"id": id}
    metadata |= {} if probability is None else {"probability": probability}
    return Flag(key=name, value=arm, variant=str(arm), metadata=metadata)


def flag_failure(path: str, refusal: RefusedError) -> JSONResponse:
    """The protocol has one status for every fault of the request."""
    code = _ERROR_CODES.get(refusal.code, "GENERAL")
    code = "TARGETING_KEY_MISSING" if refusal.field == "targetingKey" else code
    status = refusal.status if refusal.status in (401, 403, 404, 405, 500, 503) else 400
    key = unquote(path.removeprefix(FLAGS)[1:])
    body = FlagFailure(key=key, errorCode=code, errorDetails=refusal.detail)
    return JSONResponse(body.model_dump(), status, refusal.headers)
