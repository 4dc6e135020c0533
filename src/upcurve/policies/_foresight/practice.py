"""An arm's experience at the type of the case in hand, where a fit has found what carries over."""

from collections.abc import Mapping
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from upcurve._arrays import Floats
from upcurve._compile.by_reference import by_reference
from upcurve._compile.decorators import kernel, shared
from upcurve._descriptions import Description, Share, brief
from upcurve._errors import InputError
from upcurve._limits import MAX_ADJUSTED_CATEGORIES
from upcurve._model.practice import at_type
from upcurve.policies._base import Setting, label_number

_at_type = shared(at_type)


class CarryOver(Description):
    """As practice, a case of another type counts as this `share` of one of the same type.

    `feature` holds a case's type, and `mix` gives each type's usual share of the cases.
    """

    feature: str
    share: Share
    mix: Annotated[Mapping[str, Share], Field(min_length=1, max_length=MAX_ADJUSTED_CATEGORIES)]

    def _check(self) -> None:
        if not 0 < sum(self.mix.values()) < 1.001:
            self._refuse("the shares in mix must add up to more than 0, and at most 1")


@by_reference
class Practice(NamedTuple):
    """With no `labels`, all experience counts in full."""

    labels: Floats
    mix: Floats
    counts: Floats
    """Types × arms, and a last row for all of those types."""
    terms: Floats
    """The feature's place in a case's row, the share, and `at_type`'s overlap."""


def new_practice(given: CarryOver | None, setting: Setting) -> Practice:
    # A customer's exposures are not practice.
    if given is None or setting.pooled:
        return Practice(np.zeros(0), np.zeros(0), np.zeros((0, 0)), np.zeros(0))
    if given.feature not in setting.categories:
        raise InputError(
            f"carry_over is by {brief(given.feature)}; list it in features, as a category",
            field="policy",
        )
    labels, mix = np.array(list(map(label_number, given.mix))), np.array([*given.mix.values()])
    terms = setting.categories[given.feature], given.share, mix @ mix + (1 - mix.sum()) ** 2
    return Practice(labels, mix, np.zeros((len(mix) + 1, len(setting.arms))), np.array(terms))


@kernel(inner=True)
def type_of(practice: Practice, features: Floats) -> int:
    """−1 for a blank or a new type, which counts as the usual case."""
    for kind in range(len(practice.labels)):
        if practice.labels[kind] == features[int(practice.terms[0])]:
            return kind
    return -1


@kernel(inner=True)
def experience_at(practice: Practice, kind: int, arm: int, total: float) -> float:
    if kind < 0:
        return total
    same, typed = practice.counts[kind, arm], practice.counts[-1, arm]
    share, overlap = practice.terms[1], practice.terms[2]
    return float(_at_type(total, same, typed, practice.mix[kind], share, overlap))


def typical_experience(practice: Practice, cases: Floats, total: Floats) -> Floats:
    """For these rows of features. Curves are nearly straight in its logarithm, so that is averaged.

    `total` is rows × arms.
    """
    is_type = cases[:, [int(practice.terms[0])]] == practice.labels
    usual = practice.mix / practice.mix.sum()
    weights = is_type.mean(axis=0) + (1 - is_type.any(axis=1).mean()) * usual
    counts, mix = practice.counts[:, None], practice.mix[:, None, None]
    found = at_type(total, counts[:-1], counts[-1], mix, *practice.terms[1:])
    return np.asarray(np.expm1(np.tensordot(weights, np.log1p(found), 1)))
