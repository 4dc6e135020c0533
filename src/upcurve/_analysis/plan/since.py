"""What has changed since an earlier plan."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import BaseModel, ValidationError

from upcurve._analysis.fit.case_log import CaseLog
from upcurve._errors import InputError, option
from upcurve._limits import MAX_STUDY_BYTES
from upcurve._tables.cells import header_key, name_key


class _Arm(BaseModel):
    arm: str | int
    cases: int
    current: float | None
    current_low: float | None
    current_high: float | None
    next_cases: int


class Earlier(BaseModel):
    """The part of a plan's JSON that is needed."""

    arms: list[_Arm]
    next_cases: int
    family: str
    lower_is_better: bool
    outcome: str | None = None
    matures: float | None = None


def read_earlier(source: object) -> Earlier:
    try:
        if isinstance(source, Mapping):
            return Earlier.model_validate(source)
        if isinstance(source, str | os.PathLike):
            with Path(source).expanduser().open("rb") as file:
                text = file.read(MAX_STUDY_BYTES)
            return Earlier.model_validate(json.loads(text))
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror}.", field="since") from None
    except (ValidationError, ValueError, RecursionError):
        pass
    raise InputError(
        "The earlier plan must be the JSON that `upcurve plan` printed, as a file or a mapping.",
        field="since",
    )


def changes(earlier: Earlier, arms: pd.DataFrame, log: CaseLog) -> pd.DataFrame:
    """An arm has moved if its level is now outside its earlier range, and that outside its own."""
    _require_same_outcome(earlier, log)
    spelled = {name_key(name): name for name in arms.index}
    then = pd.DataFrame([it.model_dump() for it in earlier.arms], columns=list(_Arm.model_fields))
    names = [spelled.get(name_key(name), name) for name in then.pop("arm")]
    then.index = pd.Index(names, dtype=object)
    index = pd.Index(list(dict.fromkeys([*arms.index, *names])), dtype=object, name="arm")
    then, now = then[~then.index.duplicated()].astype(float).reindex(index), arms.reindex(index)
    rose = (now["current"] > then["current_high"]) & (then["current"] < now["current_low"])
    fell = (now["current"] < then["current_low"]) & (then["current"] > now["current_high"])
    cases = [
        then["cases"].isna(),
        now["cases"].isna(),
        *([fell, rose] if log.lower_is_better else [rose, fell]),
    ]
    return pd.DataFrame(
        {
            "change": np.select(cases, ["new", "gone", "better", "worse"], "no clear change"),
            "new_cases": now["cases"].fillna(0) - then["cases"].fillna(0),
            "current_then": then["current"],
            "current": now["current"],
            "share_then": then["next_cases"] / max(earlier.next_cases, 1),
            "share": now["next_cases"] / now["next_cases"].sum(),
        },
        index,
    )


def _require_same_outcome(earlier: Earlier, log: CaseLog) -> None:
    kinds = {it == "bernoulli" for it in (earlier.family, log.family.name)}
    if len(kinds) > 1 or earlier.lower_is_better != log.lower_is_better:
        problem = "is of another kind of outcome"
    elif earlier.outcome and header_key(earlier.outcome) != header_key(log.roles.outcome):
        problem = f"is of the outcome {earlier.outcome!r}"
    elif log.follow_up and earlier.matures and earlier.matures != log.matures:
        problem = (
            f"is of the chance within {earlier.matures!r} days; give that as {option('matures')}"
        )
    else:
        return
    raise InputError(f"The earlier plan {problem}.", field="since")
