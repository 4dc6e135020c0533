"""Making bandits, changing them and reading their state."""

from typing import Annotated, Any

from fastapi import Query, Response

from upcurve._arms import Arm
from upcurve._server.api import paging, requests, responses
from upcurve._server.routing import Call, NameInPath, lengthy, new_router, path_of
from upcurve._service import settings
from upcurve._service.bandit import ManagedBandit
from upcurve._warnings import collected

_REPEATED: dict[int | str, dict[str, Any]] = {
    200: {"model": responses.Bandit, "description": "It was there already, just as described."}
}

router = new_router("bandits", "/v1/bandits")


@router.post("", status_code=201, responses=_REPEATED)
def create_bandit(call: Call, body: requests.NewBandit, response: Response) -> responses.Bandit:
    """Make a bandit. Repeating this is safe; another description under its name is a conflict."""
    description = body.model_dump(exclude={"name"}, exclude_none=True)
    bandit, created = call.catalog.create(body.name, description)
    response.status_code = 201 if created else 200
    response.headers["Location"] = call.relative(path_of(body.name))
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


@router.patch("/{name}")
@lengthy
def update_bandit(call: Call, name: NameInPath, body: requests.Update) -> responses.Bandit:
    """Change settings for every process. History and experience stay."""
    bandit = call.catalog.open(name)
    settings.update(bandit, body.model_dump(exclude_unset=True))
    return _described(name, bandit)


@router.delete("/{name}", status_code=204)
@lengthy
def delete_bandit(call: Call, name: NameInPath) -> None:
    """Remove a bandit and all its cases for good."""
    call.catalog.open(name).delete()


@router.post("/{name}/copy", status_code=201)
@lengthy
def copy_bandit(
    call: Call, name: NameInPath, body: requests.Copy, response: Response
) -> responses.Bandit:
    """Copy a bandit, with all its cases, to a name in the same store that is not yet taken."""
    copied = call.catalog.copy(name, body.name)
    response.headers["Location"] = call.relative(path_of(body.name))
    return _described(body.name, copied)


@router.post("/{name}/arms", status_code=201, responses=_REPEATED)
@lengthy
def add_arm(
    call: Call, name: NameInPath, body: requests.NewArm, response: Response
) -> responses.Bandit:
    """Add an arm to every segment, or bring a retired one back. Repeating this is safe."""
    bandit = call.catalog.open(name)
    is_new = settings.add_arm(bandit, Arm.from_dict(body.model_dump()))
    response.status_code = 201 if is_new else 200
    return _described(name, bandit)


@router.post("/{name}/arms/retire")
def retire_arm(call: Call, name: NameInPath, body: requests.Retirement) -> responses.Bandit:
    """Give an arm no more cases. Its history stays, and its late outcomes still count."""
    bandit = call.catalog.open(name)
    bandit.retire_arm(body.name)
    return _described(name, bandit)


@router.get("/{name}/summary")
@lengthy
def summary(
    call: Call, name: NameInPath, query: Annotated[requests.InSegmentsAt, Query()]
) -> responses.Summary:
    """A row for each arm. `pending` counts the cases that have no final outcome yet."""
    by_arm = call.catalog.open(name).summary(
        segment=query.chosen, all_segments=query.all_segments, at=query.at
    )
    return responses.Summary(arms=responses.rows_of(by_arm))


@router.get("/{name}/beliefs", response_model_exclude_unset=True)
@lengthy
def get_beliefs(
    call: Call, name: NameInPath, query: Annotated[requests.InSegmentAt, Query()]
) -> responses.Beliefs:
    """How good each arm is now and at its plateau, and the chance that it is the best."""
    return _beliefs(call.catalog.open(name), segment=query.chosen, by=query.by, at=query.at)


@router.post("/{name}/beliefs", response_model_exclude_unset=True)
@lengthy
def beliefs(
    call: Call, name: NameInPath, body: requests.BeliefsCase | None = None
) -> responses.Beliefs:
    """The same for a given case. This changes nothing."""
    return _beliefs(call.catalog.open(name), **dict(body or ()))


@router.get("/{name}/gain")
@lengthy
def gain(
    call: Call, name: NameInPath, query: Annotated[requests.Present, Query()]
) -> responses.Gain:
    """What the bandit's own choices have gained over the holdout's."""
    with collected() as warnings:
        found = call.catalog.open(name).gain(at=query.at)
    return responses.Gain(**found._asdict(), warnings=warnings)


@router.get("/{name}/changes")
def list_changes(call: Call, name: NameInPath) -> responses.Changes:
    """Who changed the settings and the arms, newest first."""
    return responses.Changes.of(call.catalog.open(name).changes())


@router.get("/{name}/segments")
def list_segments(
    call: Call, name: NameInPath, query: Annotated[requests.Paging, Query()]
) -> responses.Segments:
    """The named segments that have had a case."""
    after = paging.position(query.after, str, int)
    later = call.catalog.open(name).cases.names("segment", after, query.limit + 1)
    segments, cursor = paging.first(later, query.limit)
    return responses.Segments(segments=segments, next=cursor)


@router.post("/{name}/probabilities")
def probabilities(
    call: Call, name: NameInPath, body: requests.Preview | None = None
) -> responses.Probabilities:
    """Each arm's chance of getting the next case. This changes nothing."""
    chances = call.catalog.open(name).probabilities(**dict(body or ()))
    return responses.Probabilities(arms=responses.rows_of(chances.to_frame()))


@router.post("/{name}/predict")
def predict(call: Call, name: NameInPath, body: requests.PredictionCase) -> responses.Predictions:
    """What a policy with a model of contexts expects of each arm. This changes nothing."""
    return responses.Predictions(
        arms=responses.rows_of(call.catalog.open(name).predict(**dict(body)))
    )


def _beliefs(bandit: ManagedBandit, **asked: Any) -> responses.Beliefs:
    with collected() as warnings:
        by_arm = bandit.beliefs(**asked)
    by_arm.index.names = ["band", "arm"][-by_arm.index.nlevels :]
    return responses.Beliefs(arms=responses.rows_of(by_arm), warnings=warnings)


def _described(name: str, bandit: ManagedBandit) -> responses.Bandit:
    description = bandit.description()
    retired = description.pop("retired")
    names = [arm["name"] for arm in description["arms"]]
    gone = set(retired)
    in_use = [arm for arm in names if arm not in gone]
    return responses.Bandit(name=name, arms=in_use, retired_arms=retired, description=description)
