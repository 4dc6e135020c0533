"""What the commands on a stored bandit share."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from upcurve._cli.output import print_json, printable
from upcurve._cli.parsing import parse_json
from upcurve._errors import InputError

if TYPE_CHECKING:
    from upcurve._service.bandit import ManagedBandit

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


Id = Annotated[str, typer.Argument(metavar="ID", help="The decision's id.")]
Eligible = Annotated[
    list[str] | None, of_case("--eligible", "ARM", "Only these arms can have it. Repeatable.")
]
Provisional = Annotated[
    bool, typer.Option("--provisional", help="An estimate that the final outcome replaces.")
]
Replace = Annotated[bool, typer.Option("--replace", help="Correct a final outcome.")]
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
    from upcurve._service.bandit import ManagedBandit

    return ManagedBandit.open(store, name)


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
        pairs = (named_value(each, "--feature", "NAME=VALUE", list(kinds)) for each in features)
        return bandit.features_called(dict(pairs))
    context = None if text is None else parse_json(text, "--context")
    if isinstance(context, dict) and not kinds and bandit.policy._needs_context():
        return dict(zip(bandit.arms_called(context) or (), context.values(), strict=True))
    return context


def print_decisions(decisions: Sequence[Any], as_json: bool, is_one: bool = True) -> None:
    if as_json:
        shown = [decision._asdict() for decision in decisions]
        print_json(shown[0] if is_one else shown)
        return
    for decision in decisions:
        cells = ("" if cell is None else printable(cell) for cell in decision)
        print("\t".join(cells).replace("\n", "\\n"))
