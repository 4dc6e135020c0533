"""Studies: a simulation's arguments under a name, bundled or in a TOML file."""

import os
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY
from importlib import resources
from pathlib import Path
from typing import Annotated, Any

import pydantic

from upcurve._descriptions import Description, brief, checked, spelling
from upcurve._errors import InputError
from upcurve._fairness import Caps, Floors
from upcurve._simulation.experiment import Horizon, Lateness, Trials, labelled
from upcurve._simulation.oracles import Choice
from upcurve._simulation.result import Result
from upcurve._simulation.run import simulate
from upcurve._toml_files import read_toml
from upcurve.policies import Policy
from upcurve.worlds import World

_BUNDLED = resources.files("upcurve._simulation") / "studies"


def _policies(given: Any) -> dict[str, Policy]:
    """In a table of policies, one with no `kind` takes it from its label."""
    if isinstance(given, Mapping):
        given = {
            label: {"kind": label, **policy} if isinstance(policy, Mapping) else policy
            for label, policy in given.items()
        }
    return labelled(given)


class Size(Description):
    horizon: Horizon | None = None
    trials: Trials | None = None


class Study(Description):
    """The arguments of `simulate` under a title, as `study` returns them.

    Parameters
    ----------
    world, policies, horizon, trials, floors, caps, delay, lower_is_better, oracle
        As in `simulate`.
    seed : int, default 1
        As in `simulate`, but fixed by default.
    title, note : str, optional
        They head the report.
    full : mapping, optional
        The `horizon` and `trials` that were published, for `run(full=True)`.
    """

    world: World
    policies: Annotated[Mapping[str, Policy], pydantic.PlainValidator(_policies)]
    _: KW_ONLY
    horizon: Horizon
    trials: Trials = 100
    seed: int = 1
    floors: Floors | None = None
    caps: Caps | None = None
    delay: Lateness = None
    lower_is_better: bool = False
    oracle: Choice | None = None
    title: str = "Simulation"
    note: str = ""
    full: Size | None = None

    def run(
        self,
        *,
        policies: Iterable[str | Policy] | Mapping[str, str | Policy] | None = None,
        full: bool = False,
        **changes: Any,
    ) -> Result:
        """Simulate the study.

        Parameters
        ----------
        policies : list or mapping of Policy or str, optional
            In place of the study's own. A name is one of the study's labels, or else a kind
            of policy:
            the study's first of that kind, or the default one for the world's family.
        full : bool, default False
            Run the size that was published.
        **changes
            Any other keyword of `simulate`.
        """
        names = "horizon", "trials", "seed", "floors", "caps", "delay", "lower_is_better", "oracle"
        arguments = {name: getattr(self, name) for name in names}
        if full and self.full is not None:
            arguments |= self.full.to_dict()
        chosen = self.policies if policies is None else self._chosen(policies)
        result = simulate(self.world, chosen, **arguments | changes)
        result._title, result._note = self.title, self.note
        return result

    def _chosen(self, wanted: Any) -> Mapping[str, Policy]:
        if isinstance(wanted, Mapping):
            return wanted
        several = isinstance(wanted, Iterable) and not isinstance(wanted, str)
        found = [self._with_label(policy) for policy in (wanted if several else [wanted])]
        shared = {label for label, policy in found if policy != dict(found)[label]}
        return {repr(policy) if label in shared else label: policy for label, policy in found}

    def _with_label(self, wanted: Any) -> tuple[str, Policy]:
        """The study's own policy keeps its label, which tells of its settings."""
        if not isinstance(wanted, str):
            policy = checked(wanted, Policy, "policies")
            return type(policy).__name__, policy
        for label in sorted(self.policies, key=lambda label: label != wanted):
            if spelling(label) == spelling(wanted):
                return label, self.policies[label]
        try:
            policy = Policy.from_dict(wanted)
        except InputError as unknown:
            raise InputError(f"{unknown}; the study has {', '.join(self.policies)}") from None
        for label, own in self.policies.items():
            if type(own) is type(policy):
                return label, own
        if getattr(policy, "family", None):
            policy = Policy.from_dict({"kind": wanted, "family": self.world._family()})
        return type(policy).__name__, policy


def study(name: str | os.PathLike[str]) -> Study:
    """A bundled study by its name, or the one in a `.toml` file.

    Parameters
    ----------
    name : str or path
        One of the names that `upcurve simulate list` shows, or a file.

    Examples
    --------
    >>> study("quickstart").run(horizon=50, trials=2, policies=["UCB"]).final_regret.shape
    (2, 1)
    """
    source = os.fspath(name) if isinstance(name, os.PathLike) else checked(name, str, "a study")
    data = read_toml(Path(source)) if source.lower().endswith(".toml") else _bundled(source)
    try:
        return Study.from_dict(_inherited(data))
    except InputError as error:
        raise InputError(f"{source}: {str(error).removeprefix('Study: ')}") from None


def bundled_names() -> list[str]:
    return sorted(file.name.removesuffix(".toml") for file in _BUNDLED.iterdir())


def _bundled(name: object) -> dict[str, Any]:
    if name not in bundled_names():
        raise InputError(
            f"unknown study {brief(name)}; give a .toml file or one of {', '.join(bundled_names())}"
        )
    return tomllib.loads((_BUNDLED / f"{name}.toml").read_text(encoding="utf-8"))


def _inherited(data: dict[str, Any]) -> dict[str, Any]:
    """`base` names a bundled study that supplies every top-level key that is left out."""
    return {**_inherited(_bundled(data.pop("base"))), **data} if "base" in data else data
