"""Which column of a log plays which part."""

from collections.abc import Mapping
from dataclasses import dataclass

from upcurve._errors import InputError, option
from upcurve._limits import MAX_ADJUSTED_COLUMNS
from upcurve._tables.cells import header_key

PriorExperience = str | Mapping[str, float] | Mapping[int, float] | None

_KINDS_OF_ROW = "follow_up", "outcome_at", "out_of", "exposure"


@dataclass(frozen=True)
class Roles:
    arm: str | None
    outcome: str
    order: str | None
    experience: str | None
    prior_experience: PriorExperience
    adjust_for: tuple[str, ...]
    then_by: tuple[str, ...] = ()
    """The columns that settle ties in `order`."""
    categories: tuple[str, ...] = ()
    segment: str | None = None
    case_type: str | None = None
    follow_up: str | None = None
    outcome_at: str | None = None
    out_of: str | None = None
    exposure: str | None = None
    group: str | None = None

    def __post_init__(self) -> None:
        kinds = [it for it in _KINDS_OF_ROW if getattr(self, it) is not None]
        if len(kinds) > 1:
            raise InputError(
                f"Give only one of {' and '.join(map(option, kinds))}.", field=kinds[1]
            )
        if self.experience is not None and self.prior_experience is not None:
            raise InputError(
                "Give experience or prior experience, not both: "
                f"the column {self.experience!r} already counts each arm's earlier cases."
            )
        if self.segment is not None and self.prior_experience is not None:
            raise InputError(
                f"Experience is counted within each {self.segment!r}, so an arm has no one prior "
                f"experience. Give a column of earlier exposures with {option('experience')}.",
                field="experience",
            )
        if len(self.adjusted) > MAX_ADJUSTED_COLUMNS:
            raise InputError(
                f"Cannot adjust for {len(self.adjusted):,} columns; "
                f"the limit is {MAX_ADJUSTED_COLUMNS}."
            )
        taken: dict[str, str] = {}
        parts = [("the arm", self.arm), ("the outcome", self.outcome)]
        parts += [("the experience", self.experience), ("the segment", self.segment)]
        parts += [("the follow-up", self.follow_up), ("the total", self.out_of or self.exposure)]
        parts += [("the group", self.group)]
        for part, column in [*parts, *(("adjusted for", name) for name in self.adjusted)]:
            if column is None:
                continue
            key = header_key(column)
            if key in taken:
                raise InputError(
                    f"The column {column!r} is already {taken[key]}; it cannot also be {part}."
                )
            taken[key] = part

    @property
    def adjusted(self) -> list[str]:
        """`adjust_for`, then the categories and the case type that it does not name."""
        named = set(map(header_key, self.adjust_for))
        return [*self.adjust_for, *(n for key, n in self._labelled.items() if key not in named)]

    def is_category(self, column: str) -> bool:
        return header_key(column) in self._labelled

    @property
    def _labelled(self) -> dict[str, str]:
        names = (*self.categories, self.case_type)
        return {header_key(name): name for name in names if name is not None}

    @property
    def columns(self) -> list[str | None]:
        prior = self.prior_experience if isinstance(self.prior_experience, str) else None
        named = [self.arm, self.outcome, self.order, self.experience, prior, self.segment]
        named += [getattr(self, kind) for kind in _KINDS_OF_ROW]
        return [*named, self.group, *self.then_by, *self.adjusted]
