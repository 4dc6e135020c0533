"""Changing a bandit from plain data or typed text."""

import re
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

from upcurve._arms import Arm
from upcurve._descriptions import brief
from upcurve._errors import ConflictError, InputError
from upcurve._limits import MAX_WINDOW_SECONDS
from upcurve._live.spec import checked_settings
from upcurve._service.bandit import ManagedBandit
from upcurve._service.sizes import check_size
from upcurve.policies import Policy

# A number with no unit takes the first.
_SECONDS = {"days": 86_400, "weeks": 604_800, "hours": 3_600, "minutes": 60, "seconds": 1}


def update(bandit: ManagedBandit, settings: Mapping[str, Any], is_served: bool = True) -> None:
    """The settings are as a description has them, with `matures` in seconds."""
    given = checked_settings(settings)
    if given.get("matures") is not None:
        given["matures"] = timedelta(seconds=given["matures"])
    if is_served and "policy" in given:
        check_size(given["policy"], in_use(bandit), len(bandit.spec.case_types))
    bandit.update(**given)


def add_arm(bandit: ManagedBandit, arm: Arm) -> bool:
    """Whether it was not in use before."""
    known, others = _earlier(bandit, arm), in_use(bandit)
    if known in others:
        return False
    check_size(bandit.policy, [*others, known or arm], len(bandit.spec.case_types))
    try:
        bandit.add_arm(arm)
    except InputError:
        if _earlier(bandit, arm) in in_use(bandit):
            return False  # Another process was given the same request.
        raise
    return True


def in_use(bandit: ManagedBandit) -> list[Arm]:
    names = set(bandit.arms)
    return [arm for arm in bandit.all_arms if arm.name in names]


def with_shares(before: Any, shares: Sequence[tuple[Any, float | None]]) -> dict[str, Any] | None:
    """Floors or caps as plain data, with these laid over them. The arm None is every arm."""
    after, own = before.to_dict(), dict(before.arms)
    for arm, share in shares:
        (after if arm is None else own)["each" if arm is None else arm] = share
    after["arms"] = {arm: share for arm, share in own.items() if share is not None}
    after = {key: value for key, value in after.items() if value is not None}
    return after if before.from_dict(after) else None


def with_family(policy: Policy, family: str | None) -> dict[str, Any]:
    return policy.to_dict() | ({"family": family} if family else {})


def seconds_in(text: str) -> float:
    found = re.fullmatch(r"\s*([0-9]{1,9}(?:\.[0-9]+)?)\s*([a-z]*)\s*", text.lower())
    unit = found and next((it for it in _SECONDS if it.startswith(found[2])), None)
    if not (found and unit and 0 < float(found[1]) * _SECONDS[unit] <= MAX_WINDOW_SECONDS):
        raise InputError(
            "matures must be a length of time above 0 and up to 100 years, such as 7d, 36h or "
            f"15min, not {text!r}.",
            field="matures",
        )
    return float(found[1]) * _SECONDS[unit]


def _earlier(bandit: ManagedBandit, arm: Arm) -> Arm | None:
    known = next((each for each in bandit.all_arms if each.name == arm.name), None)
    if known is not None and arm not in (known, Arm(arm.name)):
        message = f"arm {brief(arm.name)} is already there, with other settings"
        raise ConflictError(message, field="arm")
    return known
