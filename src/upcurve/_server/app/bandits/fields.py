"""Reading what was typed into the forms."""

from collections.abc import Sequence
from typing import Any, TypeVar

from upcurve._descriptions import brief
from upcurve._errors import InputError
from upcurve._server.app.pages import Visit
from upcurve._service.settings import seconds_in, with_family
from upcurve._service.typed import number_in, outcome_in
from upcurve.policies import Policy

_Option = TypeVar("_Option")
FAMILIES = {
    "bernoulli": "Yes or no",
    "gaussian": "A score or an amount",
    "exponential": "A duration",
    "poisson": "A count",
}
POLICIES = {
    "Foresight": "Foresight: arms improve",
    "Thompson": "Thompson: arms stay the same",
    "Uniform": "Equal chances: an A/B test",
}


def optional_number(visit: Visit, field: str, what: str) -> Any:
    return number_in(visit.field(field), what, field) if visit.field(field) else None


def as_percent(share: float | None) -> str:
    return "" if share is None else f"{100 * share:.10g}"


def share_in(visit: Visit, field: str, what: str, before: float | None = None) -> float | None:
    """A percentage. One that was left as the form showed it keeps all its digits."""
    text = visit.field(field).removesuffix("%")
    if text == as_percent(before):
        return before
    if not text:
        return None
    if not 0 <= (percent := number_in(text, what, field)) <= 100:
        raise InputError(
            f"{what} must be a percentage from 0 to 100, not {brief(text)}", field=field
        )
    return percent / 100


def as_days(seconds: float | None) -> str:
    return "" if seconds is None else f"{seconds / 86_400:.10g}"


def lateness_in(visit: Visit, before: float | None = None) -> dict[str, Any]:
    """How long an outcome takes, what silence means, and the holdout."""
    days, silence = visit.field("matures"), visit.field("default_outcome")
    return {
        "matures": before if days == as_days(before) else seconds_in(days) if days else None,
        "default_outcome": outcome_in(silence, "what silence means") if silence else None,
        "holdout": share_in(visit, "holdout", "the holdout") or None,
    }


def lines_in(visit: Visit, field: str) -> list[str]:
    return [line.strip() for line in visit.field(field).splitlines() if line.strip()]


def option_at(place: object, options: Sequence[_Option], what: str) -> _Option:
    """Forms name arms and case types by position, since a browser would alter some names."""
    if (
        isinstance(place, str)
        and place.isdecimal()
        and len(place) < 9
        and int(place) < len(options)
    ):
        return options[int(place)]
    raise InputError(f"choose {what} from the list")


def policy_in(visit: Visit, earlier: Sequence[Policy] = ()) -> dict[str, Any]:
    """A kind of policy that the bandit has had comes with the settings that it last had."""
    kind = visit.field("policy")
    policy = {type(it).__name__: it for it in earlier}.get(kind) or Policy.from_dict(kind)
    return with_family(policy, visit.field("family") if hasattr(policy, "family") else None)
