"""A shop whose items come and go, and are described by features."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field
from scipy.special import expit

from upcurve._arms import Arm
from upcurve._arrays import Floats
from upcurve._descriptions import Count, PositiveCount
from upcurve._limits import MAX_ARMS, MAX_FEATURES
from upcurve.worlds._cases import ArmCount, CaseWorld, FeatureKinds, Shifts, Turns

_Spread = Annotated[float, Field(ge=0, le=10)]


class Catalogue(CaseWorld):
    """Each visitor is shown one item, and buys or not. Each day the oldest items are replaced.

    Most of an item's appeal, to all visitors and to each, follows from its features. Those are the
    same in every trial, and their effects are drawn anew. Later items are arms from the start, but
    not eligible. A visitor's features are "age" and "spend". The oracle shows each their best item.

    Parameters
    ----------
    items : int, default 20
        The number on sale at any time.
    visits_a_day, new_a_day : int, default 400 and 2
        The visitors, and the items that are replaced.
    item_features : int, default 4
        The numbers that describe an item.
    level : float, default -2.2
        The log odds of a sale for a typical item and visitor.
    by_feature, own : float, default 0.25
        Standard deviations in log odds: of each effect, and of what no feature explains.

    Examples
    --------
    >>> import upcurve as uc
    >>> uc.simulate(Catalogue(5), ["Uniform"], horizon=800, trials=2).oracle
    "each visitor's best item on sale"
    """

    _oracle: ClassVar[str] = "each visitor's best item on sale"

    items: ArmCount = 20
    _: KW_ONLY
    visits_a_day: PositiveCount = 400
    new_a_day: Count = 2
    item_features: Annotated[int, Field(ge=1, le=MAX_FEATURES)] = 4
    level: Annotated[float, Field(ge=-20, le=20)] = -2.2
    by_feature: _Spread = 0.25
    own: _Spread = 0.25

    def _names(self) -> Sequence[int]:
        return range(self.items)

    def _feature_kinds(self) -> FeatureKinds:
        return {"age": "number", "spend": "number"}

    def _arms(self, horizon: int) -> tuple[Arm, ...]:
        ever = self.items + (horizon - 1) // self.visits_a_day * self.new_a_day
        if ever > MAX_ARMS:
            self._refuse(f"with its new ones it has {ever:,} items; the most is {MAX_ARMS:,}")
        return tuple(map(Arm, range(ever)))

    def _arm_features(self, arms: int) -> Floats:
        return np.random.default_rng(0).normal(size=(arms, self.item_features))

    def _turns(self, rng: np.random.Generator, horizon: int) -> Turns:
        ever, days = len(self._arms(horizon)), -(-horizon // self.visits_a_day)
        effects = self._arm_features(ever) @ rng.normal(0, self.by_feature, (self.item_features, 3))
        effects[:, 0] += rng.normal(self.level, self.own, ever)
        visitors = rng.normal(size=(horizon, 2))
        age = np.arange(ever) - self.new_a_day * np.arange(days)[:, None]
        on_sale = (age >= 0) & (age < self.items)
        return Turns(
            levels=expit(effects[:, 0] + visitors @ effects[:, 1:].T),
            row=np.arange(horizon),
            features=[40, 80] + visitors * [12, 25],
            shifts=Shifts(self.visits_a_day, self.visits_a_day, on_sale, np.ones(on_sale.shape)),
        )
