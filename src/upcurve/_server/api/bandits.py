"""Making bandits, changing their arms and reading their state."""

from typing import Annotated, Any

import pandas as pd
from fastapi import Query, Response

from upcurve._arms import Arm
from upcurve._descriptions import brief
from upcurve._errors import ConflictError
from upcurve._live.managed import ManagedBandit as Bandit
from upcurve._live.spec import spec_in
from upcurve._server.api import paging, requests, responses
from upcurve._server.routing import Call, NameInPath, new_router, path_of
from upcurve._server.sizes import check_room, check_size

_REPEATED: dict[int | str, dict[str, Any]] = {
    200: {"model": responses.Bandit, "description": "It was there already, just as described."}
}

router = new_router("bandits", "/v1/bandits")


@router.post("", status_code=201, responses=_REPEATED)
def create_bandit(call: Call, body: requests.NewBandit, response: Response) -> responses.Bandit:
    """Make a bandit. Repeating this is safe; another description under its name is a conflict."""
    description = body.model_dump(exclude={"name"}, exclude_none=True)
    names = call.catalog.names()
    if body.name not in names:
        check_room(len(names))
        spec, _ = spec_in(description)
        check_size(spec.policy, spec.arms, len(spec.case_types))
    bandit, created = call.catalog.create(body.name, description)
    response.status_code = 201 if created else 200
    response.headers["Location"] = path_of(body.name)
    return _described(body.name, bandit)


@router.get("")
def list_bandits(call: Call, query: Annotated[requests.Paging, Query()]) -> responses.Bandits:
    """The store's bandits, by name."""
    after = paging.position(query.after, str) or ""
    later = sorted(name for name in call.catalog.names() if name > after)
    names, cursor = paging.first(later, query.limit)
    listed = [responses.ListedBandit(name=name) for name in names]
    return responses.Bandits(bandits=listed, next=cursor)


@router.get("/{name}")
def get_bandit(call: Call, name: NameInPath) -> responses.Bandit:
    """A bandit's arms and description."""
    return _described(name, call.catalog.open(name))


@router.post("/{name}/arms", status_code=201, responses=_REPEATED)
def add_arm(
    call: Call, name: NameInPath, body: requests.NewArm, response: Response
) -> responses.Bandit:
    """Add an arm to every segment, or bring a retired one back. Repeating this is safe."""
    bandit, arm = call.catalog.open(name), Arm.from_dict(body.model_dump())
    description = bandit.view.description()
    if arm.name not in (names := set(bandit.arms)):
        in_use = [Arm.from_dict(each) for each in description["arms"] if each["name"] in names]
        added = _arm_named(arm.name, description) or arm
        check_size(bandit.policy, [*in_use, added], len(description["case_types"]))

    def add() -> None:
        earlier = _arm_named(arm.name, bandit.view.description())
        if earlier is not None and arm not in (earlier, Arm(arm.name)):
            raise ConflictError(f"arm {brief(arm.name)} is already there as {earlier!r}")
        if arm.name in bandit.arms:
            response.status_code = 200
        else:
            bandit.add_arm(arm)

    bandit.batch(add)
    return _described(name, bandit)


@router.post("/{name}/arms/retire")
def retire_arm(call: Call, name: NameInPath, body: requests.Retirement) -> responses.Bandit:
    """Give an arm no more cases. Its history stays, and its late outcomes still count."""
    bandit = call.catalog.open(name)
    bandit.retire_arm(body.name)
    return _described(name, bandit)


@router.get("/{name}/summary")
def summary(
    call: Call, name: NameInPath, query: Annotated[requests.InSegment, Query()]
) -> responses.Summary:
    """A row for each arm. `pending` counts the cases that have no final outcome yet."""
    return responses.Summary(arms=_rows(call.catalog.open(name).summary(segment=query.chosen)))


@router.get("/{name}/segments")
def list_segments(
    call: Call, name: NameInPath, query: Annotated[requests.Paging, Query()]
) -> responses.Segments:
    """The named segments that have had a case."""
    after = paging.position(query.after, str, int)
    later = call.catalog.open(name).view.segments(after, query.limit + 1)
    segments, cursor = paging.first(later, query.limit)
    return responses.Segments(segments=segments, next=cursor)


@router.post("/{name}/probabilities")
def probabilities(
    call: Call, name: NameInPath, body: requests.Preview | None = None
) -> responses.Probabilities:
    """Each arm's chance of getting the next case. This changes nothing."""
    chances = call.catalog.open(name).probabilities(**dict(body or ()))
    return responses.Probabilities(arms=_rows(chances.to_frame()))


@router.post("/{name}/predict")
def predict(call: Call, name: NameInPath, body: requests.PredictionCase) -> responses.Predictions:
    """What a policy with a model of contexts expects of each arm. This changes nothing."""
    return responses.Predictions(arms=_rows(call.catalog.open(name).predict(**dict(body))))


def _described(name: str, bandit: Bandit) -> responses.Bandit:
    description = bandit.view.description()
    retired = description.pop("retired")
    names = [arm["name"] for arm in description["arms"]]
    gone = set(retired)
    in_use = [arm for arm in names if arm not in gone]
    return responses.Bandit(name=name, arms=in_use, retired_arms=retired, description=description)


def _arm_named(name: str | int, description: dict[str, Any]) -> Arm | None:
    return next((Arm.from_dict(arm) for arm in description["arms"] if arm["name"] == name), None)


def _rows(by_arm: pd.DataFrame) -> list[Any]:
    return by_arm.reset_index().to_dict("records")
