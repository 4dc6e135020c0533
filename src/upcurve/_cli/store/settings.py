"""The settings that `init` gives a bandit and `update` changes."""

from collections.abc import Sequence
from typing import Annotated, Any

import typer

from upcurve._cli.parsing import parse_share
from upcurve._cli.store.options import name_meant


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
