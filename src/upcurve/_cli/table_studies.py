"""The studies that `upcurve simulate` makes of a table."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from upcurve._cli.output import note
from upcurve._errors import InputError

if TYPE_CHECKING:
    from upcurve._simulation.study import Study

_POLICIES_FOR_CURVES = ("Foresight", "Thompson", "UCB")
_POLICIES_FOR_LABELS = ("Foresight", "LinUCB", "Uniform")


def study_of_curves(source: str, family: Any, sd: float | None, **reading: str | None) -> "Study":
    from upcurve._simulation.study import Study
    from upcurve._tables import read_curves
    from upcurve.policies import Uniform
    from upcurve.worlds import Tabulated

    if sd is not None and family != "gaussian":
        raise InputError("--sd is for --family gaussian")
    names, means = read_curves(source, **reading)
    try:
        world = Tabulated(
            means.tolist(),
            names=tuple(names),
            family=family or "bernoulli",
            sd=1 if sd is None else sd,
        )
    except InputError as error:
        hint = "" if family else "; for other outcomes give --family"
        raise InputError(f"{source}: {str(error).removeprefix('Tabulated: ')}{hint}") from None
    title = f"The curves of {Path(source).name}"
    bare = Study(world, {"Uniform": Uniform()}, horizon=means.shape[1], title=title)
    return Study(world, bare._chosen(_POLICIES_FOR_CURVES), horizon=bare.horizon, title=title)


def study_of_labels(source: str, label: str, categories: list[str], **reading: Any) -> "Study":
    from upcurve._simulation.study import Study
    from upcurve._tables import Names, read_table
    from upcurve.worlds import Labelled

    table = read_table(source, columns=[label, *categories], **reading)
    label, coded = table.expect(label), [table.expect(name) for name in categories]
    table = table.drop_blank(label)
    columns: dict[str, Any] = {}
    for name in table.columns:
        column = table.names(name) if name in (label, *coded) else table.covariate(name)
        if isinstance(column, Names):
            columns[name] = column.values()
            coded.append(name)
        else:
            columns[name] = column.tolist()
    for sentence in table.notes:
        note(sentence)
    try:
        world = Labelled(columns, label, categories=coded)
    except InputError as error:
        raise InputError(f"{source}: {str(error).removeprefix('Labelled: ')}") from None
    title = f"Guessing {label} in {Path(source).name}"
    policies: Any = _POLICIES_FOR_LABELS
    return Study(world, policies, horizon=len(table), trials=10, title=title)
