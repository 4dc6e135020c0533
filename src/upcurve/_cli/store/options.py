"""What the commands on a stored bandit share."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from upcurve._cli.parsing import parse_json
from upcurve._errors import InputError

if TYPE_CHECKING:
    from upcurve._live.managed import ManagedBandit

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


def of_case(name: str, metavar: str, help: str) -> Any:
    return typer.Option(name, metavar=metavar, help=help, rich_help_panel="The case")


CaseType = Annotated[str | None, of_case("--case-type", "NAME", "Its kind.")]
Context = Annotated[
    str | None, of_case("--context", "JSON", "Features, by name or as a row for each arm.")
]
Features = Annotated[
    list[str] | None, of_case("--feature", "NAME=VALUE", "One of its features. Repeatable.")
]
At = Annotated[
    str | None,
    typer.Option("--at", metavar="TIME", help="ISO 8601, or Unix seconds. Default: now."),
]


def opened(store: str, name: str | None) -> "ManagedBandit":
    from upcurve._live.managed import ManagedBandit

    return ManagedBandit.open(store, name)


def name_meant(text: str, known: Sequence[str | int]) -> str | int:
    """A command line has only text, so `7` means the number unless `"7"` is known too."""
    return text if text in known else next((name for name in known if str(name) == text), text)


def named_value(text: str, option: str, form: str, known: Sequence[str] = ()) -> tuple[str, str]:
    """The two sides of NAME=VALUE. Either may hold a = if the names are known."""
    name = max((name for name in known if text.startswith(f"{name}=")), key=len, default=None)
    if name is not None:
        return name, text[len(name) + 1 :]
    name, _, value = text.rpartition("=")
    if not name:
        raise InputError(f"{option} takes {form}, not {text!r}.")
    return name, value


def context_meant(text: str | None, features: list[str] | None, bandit: "ManagedBandit") -> Any:
    kinds = bandit.spec.features or {}
    if features and text is not None:
        raise InputError("Give --feature or --context, not both.")
    if features and not kinds:
        raise InputError("The bandit has no named features; `upcurve init --feature` names them.")
    if features:
        pairs = [named_value(each, "--feature", "NAME=VALUE", list(kinds)) for each in features]
        return {name: _feature_value(name, value, kinds.get(name)) for name, value in pairs}
    context = None if text is None else parse_json(text, "--context")
    if isinstance(context, dict) and not kinds and bandit.policy._needs_context():
        return {name_meant(arm, bandit.arm_names): row for arm, row in context.items()}
    return context


def _feature_value(name: str, text: str, kind: str | None) -> str | float | None:
    from upcurve._live.typed import number_in

    if not text.strip():
        return None
    return number_in(text, f"--feature {name}") if kind == "number" else text


def segment_meant(text: str | None, bandit: "ManagedBandit") -> str | int | None:
    return None if text is None else bandit.view.segment_called(text)


def segment_with_cases(text: str | None, bandit: "ManagedBandit") -> str | int | None:
    """For commands that read, where an unknown name is most likely a slip."""
    segment = segment_meant(text, bandit)
    if segment is not None and not bandit.view.newest(segment, 1):
        raise InputError(f"The segment {text!r} has no cases.")
    return segment
