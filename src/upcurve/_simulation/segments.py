"""A trial in `worlds.Segments`: one trial in each segment, added up."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from upcurve._arrays import Floats, Integers
from upcurve._descriptions import listing
from upcurve._engine.stream import key_for
from upcurve._errors import InputError
from upcurve._simulation.experiment import Experiment
from upcurve._simulation.oracles import Oracle
from upcurve._simulation.records import Run, Trial
from upcurve.worlds import Segments


class Part(NamedTuple):
    experiment: Experiment
    passed: Integers
    """How many of its own checkpoints the segment has passed at each of the whole's."""


def parts_of(experiment: Experiment, world: Segments) -> list[Part]:
    parts = []
    dealt = world._cases(experiment.checkpoints)
    for (name, own), cases in zip(world.worlds.items(), dealt, strict=True):
        if marks := tuple(np.unique(cases[cases > 0]).tolist()):
            seed = key_for(experiment.seed, "segment", name)
            changes: dict[str, Any] = {"world": own, "horizon": marks[-1], "marks": marks}
            part = dataclasses.replace(experiment, seed=seed, **changes)
            parts.append(Part(part, np.searchsorted(marks, cases, side="right")))
    return parts


def added_up(parts: Sequence[Part], trials: Sequence[Trial]) -> Trial:
    first = trials[0]
    for trial in trials:
        if (trial.names, trial.unit) != (first.names, first.unit):
            raise InputError(
                "every segment needs the same arms and the same kind of world, but one has "
                f"{listing(first.names)} for {first.unit} and another {listing(trial.names)} for "
                + trial.unit
            )

    def total(series: Sequence[Floats | Integers]) -> Any:
        pairs = zip(parts, series, strict=True)
        return sum(np.concatenate([[0], values])[part.passed] for part, values in pairs)

    names = " or ".join(dict.fromkeys(trial.oracle.name for trial in trials))
    oracle = Oracle(
        f"{names}, in each segment",
        total([trial.oracle.totals for trial in trials]),
        total([trial.oracle.unlimited_totals for trial in trials]),
    )
    runs = [
        Run(
            regret=total([run.regret for run in same]),
            pending=total([run.pending for run in same]),
            pulls=np.sum([run.pulls for run in same], axis=0),
            seconds=sum(run.seconds for run in same),
            used_shapes=any(run.used_shapes for run in same),
            withheld=max((run.withheld for run in same), key=len),
        )
        for same in zip(*(trial.runs for trial in trials), strict=True)
    ]
    return first._replace(oracle=oracle, runs=runs)
