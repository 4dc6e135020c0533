"""A bandit's description: all that it is told before its first case."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

import pydantic
from pydantic import Field

from upcurve._arms import Arm, Name, SharedExperience, checked_arms, checked_name, positions
from upcurve._descriptions import Description, Number, Positive, brief, checked
from upcurve._engine.stream import settled_seed
from upcurve._errors import InputError
from upcurve._fairness import Caps, Floors
from upcurve._limits import MAX_CASE_TYPES, MAX_FEATURES, MAX_HORIZON, MAX_WINDOW_SECONDS
from upcurve._live.features import FeatureKind, features_for
from upcurve.policies import Foresight, Policy


def default_policy() -> Policy:
    return Foresight()


class Spec(Description):
    arms: Annotated[tuple[Arm, ...], pydantic.PlainValidator(checked_arms)]
    policy: Policy
    seed: int
    horizon: Annotated[int, Field(ge=1, le=MAX_HORIZON)] | None = None
    floors: Floors | None = None
    lower_is_better: bool = False
    case_types: Annotated[tuple[Name, ...], Field(max_length=MAX_CASE_TYPES)] = ()
    shared_experience: SharedExperience | None = None
    log_probabilities: bool = False
    caps: Caps | None = None
    features: Annotated[Mapping[str, FeatureKind], Field(max_length=MAX_FEATURES)] | None = None
    pool_segments: bool = False
    matures: Annotated[Positive, Field(le=MAX_WINDOW_SECONDS)] | None = None
    """In seconds."""
    default_outcome: Number | None = None
    arm_features: Annotated[Mapping[str, FeatureKind], Field(max_length=MAX_FEATURES)] | None = None
    holdout: Annotated[float, Field(ge=0, lt=1)] | None = None
    control: Name | None = None

    @classmethod
    def _title(cls) -> str:
        return "Bandit"

    def _check(self) -> None:
        positions(self.case_types, "case type")
        for name in (*(self.features or ()), *(self.arm_features or ())):
            checked_name(name, "a feature's name")


def spec_from(arms: Any, policy: Any, prior: Any, *, stored: bool, **settings: Any) -> Spec:
    """A description from `Bandit`'s arguments, in which None asks for the default."""
    arms = checked_arms(arms)
    if prior is not None:
        if not hasattr(prior, "_as_prior"):
            raise InputError(f"prior must be the result of upcurve.fit, not {brief(prior)}")
        policy = prior._as_prior(policy, [arm.name for arm in arms])
        if settings.get("lower_is_better") not in (None, prior.lower_is_better):
            raise InputError(
                f"the prior was fitted with lower_is_better={prior.lower_is_better}; "
                "the bandit must agree"
            )
        settings["lower_is_better"] = prior.lower_is_better
    given = {key: value for key, value in settings.items() if value is not None}
    given["seed"] = settled_seed(given.get("seed"))
    given["case_types"] = checked(
        given.get("case_types", ()), tuple[Any, ...], "Bandit: case_types"
    )
    given.setdefault("log_probabilities", stored)
    spec = Spec(arms=arms, policy=default_policy() if policy is None else policy, **given)
    return dataclasses.replace(spec, features=spec.features or features_for(spec.policy) or None)


def checked_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """What `update` was given, as `Spec` holds it. None asks for the default."""
    given = {key: value for key, value in settings.items() if value is not None}
    spec = Spec.from_dict({"arms": [0], "seed": 0, "policy": default_policy()} | given)
    return {key: getattr(spec, key) for key in settings}


def spec_in(description: Mapping[str, Any]) -> tuple[Spec, list[str]]:
    """A stored bandit's description from plain data, and the settings that it leaves unset."""
    keys = [field.name for field in dataclasses.fields(Spec)]
    for key in description:
        if key not in keys:
            raise InputError(f"unknown key {brief(key)}; the keys are {', '.join(keys)}")
    settings = dict(description)
    arms, policy = settings.pop("arms", ()), settings.pop("policy", None)
    return spec_from(arms, policy, None, stored=True, **settings), unset_in(settings)


def differences(stored: Any, given: Any, path: str = "") -> Iterator[str]:
    """Where two descriptions, as plain data, differ."""
    if stored == given:
        return
    if isinstance(stored, dict) and isinstance(given, dict):
        if stored.get("kind") == given.get("kind"):
            for key in stored | given:
                yield from differences(stored.get(key), given.get(key), f"{path}.{key}".lstrip("."))
            return
        stored, given = stored.get("kind"), given.get("kind")
    elif isinstance(stored, list) and isinstance(given, list) and len(stored) == len(given):
        for place, pair in enumerate(zip(stored, given, strict=True)):
            yield from differences(*pair, path=f"{path}[{place}]")
        return
    yield f"{path} is {brief(stored)}, not {brief(given)}"


def unset_in(settings: Mapping[str, Any]) -> list[str]:
    """The settings that, when left out, are taken from the stored bandit."""
    return [key for key in ("seed", "log_probabilities") if settings.get(key) is None]
