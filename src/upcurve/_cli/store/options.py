"""What the commands on a stored bandit share."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from upcurve._errors import InputError

if TYPE_CHECKING:
    from upcurve._live.managed import ManagedBandit as Bandit

Store = Annotated[
    str,
    typer.Option(
        "--store",
        metavar="PATH|URL",
        envvar="UPCURVE_STORE",
        help="A SQLite file, or a postgresql:// URL.",
    ),
]
Name = Annotated[
    str | None, typer.Option("--name", metavar="NAME", help="The bandit, if there are several.")
]
Segment = Annotated[
    str | None, typer.Option("--segment", metavar="NAME", help="One customer's or region's copy.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def opened(store: str, name: str | None) -> "Bandit":
    from upcurve._live.managed import ManagedBandit as Bandit

    return Bandit.open(store, name)


def name_meant(text: str, known: Sequence[str | int]) -> str | int:
    """A command line has only text, so `7` means the number unless `"7"` is known too."""
    return text if text in known else next((name for name in known if str(name) == text), text)


def segment_meant(text: str | None, bandit: "Bandit") -> str | int | None:
    return None if text is None else bandit.view.segment_called(text)


def segment_with_cases(text: str | None, bandit: "Bandit") -> str | int | None:
    """For commands that read, where an unknown name is most likely a slip."""
    segment = segment_meant(text, bandit)
    if segment is not None and not bandit.view.newest(segment, 1):
        raise InputError(f"The segment {text!r} has no cases.")
    return segment
