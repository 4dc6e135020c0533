"""Adding outcomes to the online model, and letting its posterior see them."""

from upcurve._compile.decorators import kernel, routine
from upcurve._model.families import without_offset
from upcurve._model.online.evidence import add_binary, add_continuous, count_case, write_digest
from upcurve._model.online.provisional_accuracy import count_pair, is_zero_or_one, revise_accuracy
from upcurve._model.online.records import Heard
from upcurve._model.online.state import OnlineModel

_without_offset = kernel(inner=True)(without_offset)


@kernel(inner=True)
def on_the_usual_case(model: OnlineModel, outcome: float, offset: float) -> float:
    """A continuous outcome without what the case itself adds to the link of its mean."""
    return _without_offset(outcome, offset, model.identity_link) if offset else outcome


@kernel(inner=True)
def add_outcome(model: OnlineModel, case: Heard, outcome: float) -> None:
    """Count a case with this outcome, or with a weight of −1 take it back."""
    provisional, weight, offset = case.provisional, case.weight, case.offset
    sums = model.sums[case.case_type, case.arm]
    row = sums[count_case(sums, case.experience, weight)]
    if model.binary:
        add_binary(row, outcome, offset, provisional and is_zero_or_one(outcome), weight)
        count_pair(model.fitted.provisional, case, outcome, provisional, weight)
    else:
        add_continuous(row, outcome, weight)


@routine(inner=True)
def digest_arm(model: OnlineModel, kind: int, arm: int) -> None:
    write_digest(model.sums[kind, arm], model.binary, model.sign, model.fitted.own[kind, arm])
    model.fitted.own_editions[kind, arm] += 1


@kernel(inner=True)
def digest_population(model: OnlineModel) -> None:
    """Digest every arm, for itself and for the others."""
    fitted = model.fitted
    for kind in range(len(model.sums)):
        for arm in range(model.sums.shape[1]):
            digest_arm(model, kind, arm)
            write_digest(model.sums[kind, arm], model.binary, model.sign, fitted.pooled[kind, arm])
    if model.learns_accuracy:
        revise_accuracy(fitted.provisional)
    fitted.pooled_edition[0] += 1
