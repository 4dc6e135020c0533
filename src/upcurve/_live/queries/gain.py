"""What a bandit's choices have gained."""

import numpy as np

from upcurve._errors import option
from upcurve._live.ledger.base import Ledger
from upcurve._live.queries.beliefs import NOTABLE_SHARE, snapshot_of, warn_of_wild_outcomes
from upcurve._live.queries.history import Gain
from upcurve._model import gain as g
from upcurve._model.threads import one_thread
from upcurve._warnings import warn


def gain(ledger: Ledger, at: float) -> Gain:
    roster, _, told, seen, experience, *_ = copy = snapshot_of(ledger, None)
    rows, method = seen.rows, "holdout"
    if roster.spec.holdout or rows["holdout"].any():
        found = g.over_holdout(told.frame, rows, at)
    else:
        method, places = "model, against an even split", np.arange(len(rows))
        in_use = np.tile([len(rows), -1], (len(roster.arms), 1))
        np.minimum.at(in_use[:, 0], rows["arm"], places)
        np.maximum.at(in_use[:, 1], rows["arm"], places)
        in_use[: len(ledger.first_roster.arms), 0], in_use[roster.active, 1] = 0, len(rows)
        if told.frame.pooled and len(rows):
            experience = np.full(len(roster.arms), rows["experience"].mean())
        with one_thread(), copy.mode(), np.errstate(all="ignore"):
            found = g.over_even_split(copy.fit(at), seen.features, experience, in_use)
        warn_of_wild_outcomes(copy.fit(at))
    if found.overdue > NOTABLE_SHARE:
        warn(
            f"{found.overdue:.0%} of the cases that count have no outcome, so the interval allows "
            "both that they were like the others and that nothing happened. To settle it, report "
            f"them, or say how an unreported case counts, with {option('matures')} and "
            f"{option('default_outcome')}."
        )
    per_case, (low, high) = told.sign * found.mean, sorted(told.sign * it for it in found[1:3])
    return Gain(per_case, low, high, per_case * found.cases, method)
