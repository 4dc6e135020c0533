"""The settings that `init` gives a bandit and `update` changes."""

from collections.abc import Sequence
from typing import Annotated, Any

import typer

from upcurve._cli.output import as_option
from upcurve._cli.parsing import parse_share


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
Holdout = Annotated[
    str | None, setting("--holdout", "SHARE", "The share that gets an arm at random, such as 10%.")
]
Control = Annotated[str | None, setting("--control", "ARM", "The arm that the holdout gets.")]


def typed_holdout(share: str | None, control: str | None, names: Sequence[Any]) -> dict[str, Any]:
    from upcurve._live.names import meant

    found: dict[str, Any] = {}
    if share is not None:
        found["holdout"] = None if share.lower() == "none" else parse_share(share, "--holdout")
    if control is not None:
        is_none = control.lower() == "none" and control not in names
        found["control"] = None if is_none else meant(control, names)
    return found


def typed_settings(**texts: str | None) -> dict[str, Any]:
    """Those that were given, as plain data. `none` removes one."""
    from upcurve._service.settings import seconds_in
    from upcurve._service.typed import number_in

    def meant(key: str, text: str) -> float | None:
        if text.lower() == "none":
            return None
        return seconds_in(text) if key == "matures" else number_in(text, as_option(key, None), key)

    return {key: meant(key, text) for key, text in texts.items() if text is not None}


def typed_shares(before: Any, texts: Sequence[str], option: str, names: Sequence[Any]) -> Any:
    """Floors or caps as plain data, with these shares laid over them. `none` clears them."""
    from upcurve._live.names import meant
    from upcurve._service.settings import with_shares

    shares: list[tuple[Any, float | None]] = []
    for arm, is_named, share in (text.rpartition("=") for text in texts):
        if not is_named and share.lower() == "none":
            before, shares = type(before)(), []
        else:
            shares.append((meant(arm, names) if is_named else None, parse_share(share, option)))
    return with_shares(before, shares)
