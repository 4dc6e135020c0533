"""The settings that `init` gives a bandit and `update` changes."""

import re
from collections.abc import Sequence
from datetime import timedelta
from typing import Annotated, Any

import typer

from upcurve._cli.parsing import parse_share
from upcurve._cli.store.options import name_meant
from upcurve._errors import InputError
from upcurve._limits import MAX_WINDOW_SECONDS

# A number with no unit takes the first.
_SECONDS = {"days": 86_400, "weeks": 604_800, "hours": 3_600, "minutes": 60, "seconds": 1}


def setting(name: str, metavar: str | None, help: str) -> Any:
    return typer.Option(name, metavar=metavar, help=help, rich_help_panel="The bandit")


PolicyText = Annotated[
    str | None, setting("--policy", "NAME", "A policy's name, or its description as JSON.")
]
Family = Annotated[
    str | None, setting("--family", "NAME", "bernoulli, gaussian, exponential or poisson.")
]
FloorShares = Annotated[
    list[str] | None,
    setting("--floor", "[ARM=]SHARE", "Every arm's least share, such as 5%, or one's. Repeatable."),
]
CapShares = Annotated[
    list[str] | None,
    setting("--cap", "[ARM=]SHARE", "Every arm's greatest share, or one's. Repeatable."),
]
Matures = Annotated[
    str | None,
    setting(
        "--matures", "TIME", "How long until an outcome is complete: days, or as 36h or 15min."
    ),
]
DefaultOutcome = Annotated[
    str | None, setting("--default-outcome", "X", "The outcome of a case that has none by then.")
]


def late_settings(matures: str | None, default: str | None) -> dict[str, Any]:
    """Those that were given, as `Bandit` takes them. `none` removes one."""
    from upcurve._live.typed import number_in

    settings: dict[str, Any] = {}
    if matures is not None:
        settings["matures"] = None if matures.lower() == "none" else _length_of_time(matures)
    if default is not None:
        is_none = default.lower() == "none"
        settings["default_outcome"] = None if is_none else number_in(default, "--default-outcome")
    return settings


def _length_of_time(text: str) -> timedelta:
    found = re.fullmatch(r"\s*([0-9]{1,9}(?:\.[0-9]+)?)\s*([a-z]*)\s*", text.lower())
    unit = found and next((it for it in _SECONDS if it.startswith(found[2])), None)
    if not (found and unit and 0 < float(found[1]) * _SECONDS[unit] <= MAX_WINDOW_SECONDS):
        raise InputError(
            "matures must be a length of time above 0 and up to 100 years, such as 7d, 36h or "
            f"15min, not {text!r}."
        )
    return timedelta(seconds=float(found[1]) * _SECONDS[unit])


def with_shares(
    before: dict[str, Any], texts: Sequence[str], option: str, names: Sequence[str | int]
) -> dict[str, Any]:
    """Floors or caps as plain data, with these shares laid over them. `none` clears them."""
    after = {**before, "arms": dict(before.get("arms", ()))}
    for text in texts:
        arm, is_named, share = text.rpartition("=")
        if text.lower() == "none":
            after = {"arms": {}}
        elif is_named:
            after["arms"][name_meant(arm, names)] = parse_share(share, option)
        else:
            after["each"] = parse_share(share, option)
    return after


def with_family(policy: Any, family: str | None) -> Any:
    return policy if family is None else policy.from_dict({**policy.to_dict(), "family": family})
