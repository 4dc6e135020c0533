"""The columns of a bandit's history. The client uses this too, so it loads no compiled code."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from upcurve._live.ledger.events import Decision, SegmentName, Status
from upcurve._model.labels import name_key

if TYPE_CHECKING:
    import pandas as pd


class Row(NamedTuple):
    """A case as users see it."""

    id: str
    at: float
    segment: SegmentName
    arm: str | int
    outcome: float | None
    status: Status
    probability: float | None
    least_probability: float | None
    experience: float
    case_type: str | int | None
    person: str | int | None
    threshold: float | None
    recorded: bool
    left: bool
    slate: str | None
    position: int | None
    """In the slate, from 1."""
    context: dict[str, Any] | None
    """The named features, with None for a missing value."""
    outcome_at: float | None
    holdout: bool


class Gain(NamedTuple):
    """What a bandit's own choices have gained, in the outcome's units. Positive is better.

    Attributes
    ----------
    per_case : float
        The gain on one case; NaN until there are outcomes to compare.
    low, high : float
        A 90% interval for it, which holds however often it is read.
    total : float
        The gain on all the bandit's own choices that were counted.
    method : str
        "holdout", or "model, against an even split" for a bandit that has had none.
    """

    per_case: float
    low: float
    high: float
    total: float
    method: str

    def __str__(self) -> str:
        by = "the holdout" if self.method == "holdout" else "an even split, by the model's estimate"
        if self.per_case != self.per_case:
            return f"There are too few outcomes yet to tell the gain over {by}."
        return (
            f"Gain over {by}: {self.per_case:+.3g} a case (90% interval {self.low:+.3g} to "
            f"{self.high:+.3g}), or {self.total:+,.{0 if abs(self.total) >= 100 else 2}f} in all."
        )


class Change(NamedTuple):
    """A row of the audit trail. `before` and `after` are plain data."""

    at: float
    actor: str | None
    what: str
    before: Any
    after: Any
    reason: str | None


# By these a table is known as a bandit's own history.
EXPORTED_COLUMNS = Row._fields[: Row._fields.index("person")]
TIME_COLUMNS = "at", "outcome_at"
_TYPES: dict[str, Any] = {
    "id": "str",
    "at": float,
    "segment": object,
    "arm": object,
    "outcome": float,
    "status": "str",
    "probability": float,
    "least_probability": float,
    "experience": float,
    "case_type": object,
    "person": object,
    "threshold": float,
    "recorded": bool,
    "left": bool,
    "slate": object,
    "position": "Int64",
    "outcome_at": float,
    "holdout": bool,
}


def columns_of(features: Iterable[str]) -> dict[str, str]:
    """Each feature's column in a history: its name, unless a table could not tell that apart."""
    return {name: f"feature.{name}" if name_key(name) in Row._fields else name for name in features}


def history_frame(rows: Sequence[Row], kinds: Mapping[str, str]) -> "pd.DataFrame":
    import pandas as pd

    frame = pd.DataFrame(rows, columns=Row._fields, dtype=object)
    contexts = frame.pop("context")
    frame = frame.astype(_TYPES)
    for column in TIME_COLUMNS:
        frame[column] = _as_times(frame[column])
    features = {
        column: pd.Series(
            [context[name] for context in contexts],
            dtype=float if kinds[name] == "number" else object,
        )
        for name, column in columns_of(kinds).items()
    }
    return (
        pd.concat([frame.iloc[:, :-2], pd.DataFrame(features), frame.iloc[:, -2:]], axis=1)
        if features
        else frame
    )


def decisions_frame(*columns: Any) -> "pd.DataFrame":
    """From a column for each field of `Decision`."""
    import pandas as pd

    frame = pd.DataFrame(dict(zip(Decision._fields, columns, strict=True)), dtype=object)
    return frame.astype({name: _TYPES[name] for name in Decision._fields})


def changes_frame(changes: Sequence[Change]) -> "pd.DataFrame":
    import pandas as pd

    frame = pd.DataFrame(changes, columns=Change._fields, dtype=object)
    return frame.assign(at=_as_times(frame["at"].astype(float)), what=frame["what"].astype("str"))


def _as_times(seconds: "pd.Series[float]") -> "pd.Series[Any]":
    import pandas as pd

    # Rounded once, as `datetime.fromtimestamp` does, so that every interface gives the same time.
    whole, rest = divmod(seconds.to_numpy(), 1)
    times = whole.astype("datetime64[s]") + (rest * 1e6).round().astype("timedelta64[us]")
    return pd.Series(times, seconds.index).dt.tz_localize("UTC")
