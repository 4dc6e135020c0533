"""Making and changing bandits within the service's limits, for routes and pages alike."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from upcurve._arms import Arm
from upcurve._descriptions import brief
from upcurve._errors import ConflictError, InputError
from upcurve._fairness import Caps, Floors
from upcurve._live.catalog import Catalog
from upcurve._live.managed import ManagedBandit
from upcurve._live.spec import default_policy, spec_in
from upcurve._server.sizes import check_room, check_size
from upcurve.policies import Policy

_DESCRIBED: dict[str, type[Floors | Caps | Policy]] = {
    "floors": Floors,
    "caps": Caps,
    "policy": Policy,
}


def create(
    catalog: Catalog, name: str, description: Mapping[str, Any]
) -> tuple[ManagedBandit, bool]:
    """The bandit, and whether it is new. One that is there already must match."""
    names = catalog.names()
    if name not in names:
        check_room(len(names))
        spec, _ = spec_in(description)
        check_size(spec.policy, spec.arms, len(spec.case_types))
    return catalog.create(name, description)


def copy(catalog: Catalog, name: str, new_name: str) -> ManagedBandit:
    check_room(len(catalog.names()))
    return catalog.copy(name, new_name)


def update(bandit: ManagedBandit, **settings: Any) -> None:
    """The settings are plain data."""
    for key, kind in _DESCRIBED.items():
        if settings.get(key) is not None:
            settings[key] = kind.from_dict(settings[key])
    if settings.get("matures") is not None:
        settings["matures"] = timedelta(seconds=settings["matures"])
    if "policy" in settings:
        policy = settings["policy"] or default_policy()
        check_size(policy, _in_use(bandit), len(bandit.spec.case_types))
    bandit.update(**settings)


def add_arm(bandit: ManagedBandit, arm: Arm) -> bool:
    """Whether it was not in use before."""
    known, in_use = _earlier(bandit, arm), _in_use(bandit)
    if known in in_use:
        return False
    check_size(bandit.policy, [*in_use, known or arm], len(bandit.spec.case_types))
    try:
        bandit.add_arm(arm)
    except InputError:
        if _earlier(bandit, arm) in _in_use(bandit):
            return False  # Another process was given the same request.
        raise
    return True


def _earlier(bandit: ManagedBandit, arm: Arm) -> Arm | None:
    known = next((each for each in bandit.view.arms() if each.name == arm.name), None)
    if known is not None and arm not in (known, Arm(arm.name)):
        raise ConflictError(f"arm {brief(arm.name)} is already there as {known!r}")
    return known


def _in_use(bandit: ManagedBandit) -> list[Arm]:
    names = set(bandit.arms)
    return [arm for arm in bandit.view.arms() if arm.name in names]
