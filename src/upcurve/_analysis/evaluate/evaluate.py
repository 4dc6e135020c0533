"""`upcurve.evaluate`."""

import math
import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from upcurve._analysis.evaluate import estimates, targets
from upcurve._analysis.evaluate.log import Log, read_log
from upcurve._analysis.evaluate.outcome_model import predict
from upcurve._analysis.evaluate.result import LEARNING_NOTE, Evaluation
from upcurve._arrays import Floats
from upcurve._descriptions import Count, brief, checked
from upcurve._errors import InputError, option
from upcurve._tables import Source, read_table

if TYPE_CHECKING:
    from upcurve._fairness import Floors
    from upcurve.policies import Policy

_ENOUGH_CASES = 100
_ENOUGH_RARE_OUTCOMES = 10


def evaluate(
    log: Source,
    target: "str | int | Mapping[Any, float] | Policy | None" = None,
    *,
    target_arm: str | None = None,
    target_probability: str | None = None,
    arm: str = "arm",
    outcome: str = "outcome",
    probability: str = "probability",
    least_probability: str | None = None,
    order: str | None = None,
    adjust_for: Sequence[str] = (),
    where: Mapping[str, object] | None = None,
    success: object = None,
    floors: "Floors | None" = None,
    lower_is_better: bool = False,
    segment: str | None = None,
    seed: int = 0,
    sheet: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    day_first: bool | None = None,
) -> Evaluation:
    """Estimate the mean outcome that another policy would have earned on a log.

    The log needs each case's arm, outcome, and the probability that the arm had. The default
    column names are those of `Bandit.history()` and `upcurve export`.

    The estimates do not hold for arms that learn: use `fit` and `simulate` for those.

    Parameters
    ----------
    log : path, file, data frame, or mapping of columns
        A row for each case.
    target : name, mapping or Policy, optional
        One arm, each arm's share, or a policy to replay. By default the arms get equal shares.
    target_arm : str, optional
        In place of `target`, a column with the arm that the target would choose.
    target_probability : str, optional
        In place of `target`, a column with the target's probability of the logged arm.
    arm, outcome, probability : str
        The columns of the arm chosen, its outcome, and the chance that it had.
    least_probability : str, optional
        The column of the least chance of any eligible arm. By default the one of that name, if any.
    order : str, optional
        A column of dates or numbers, if the rows are not oldest first.
    adjust_for : sequence of str
        Columns, known before the arm was chosen, that help the doubly robust estimate.
    where : mapping, optional
        Keeps only the rows with these values in these columns.
    success : optional
        The outcome that counts as 1, where the column is not plainly yes or no.
    floors : Floors, optional
        The floors under which a policy is replayed.
    lower_is_better : bool
        The direction in which a policy is replayed.
    segment : str, optional
        A column for each of whose values a policy is replayed in a copy of its own.
    seed : int
        Fixes the replay.
    sheet : str, optional
        A workbook's sheet.
    encoding : str, optional
        A text file's encoding.
    decimal : {".", ","}, optional
        The decimal mark.
    day_first : bool, optional
        Whether 03/04 is the third of April. These four are told from the table unless given.

    Returns
    -------
    Evaluation

    Examples
    --------
    A synthetic log, in which "a" wins half of its cases and "b" none:

    >>> import upcurve as uc
    >>> log = {"arm": ["a", "b"] * 200, "outcome": [1, 0, 0, 0] * 100, "probability": [0.5] * 400}
    >>> uc.evaluate(log, "a").estimates.loc[["logged", "ips"], "estimate"].tolist()
    [0.25, 0.5]
    """
    if sum(given is not None for given in (target, target_arm, target_probability)) > 1:
        raise InputError("Give only one of target, target_arm and target_probability.")
    is_fixed = isinstance(target, str | int | np.integer | Mapping | pd.Series | None)
    if segment is not None and is_fixed:
        raise InputError(
            "segment names the column by which a policy is replayed in separate copies. To "
            f"evaluate one segment, use {option('where')}.",
            field="segment",
        )
    seed = checked(seed, Count, "seed")
    adjust_for = [adjust_for] if isinstance(adjust_for, str) else list(adjust_for)
    table = read_table(
        log,
        columns=[arm, outcome, probability, order, target_arm, target_probability, *adjust_for],
        sheet=sheet,
        encoding=encoding,
        decimal=decimal,
        day_first=day_first,
    ).where(where)
    for column in adjust_for:
        if table.expect(column) in map(
            table.expect, filter(table.has, (arm, outcome, probability))
        ):
            raise InputError(
                f"Cannot adjust for {column!r}: adjust_for takes columns that describe the case "
                "before its arm was chosen."
            )
    cases = read_log(
        table,
        arm=arm,
        outcome=outcome,
        probability=probability,
        least_probability=least_probability,
        order=order,
        success=success,
    )
    if target_arm is not None:
        chosen = targets.arms_in_column(cases, target_arm)
    elif target_probability is not None:
        chosen = targets.probabilities_in_column(cases, target_probability)
    else:
        chosen = _target(cases, target, floors, lower_is_better, segment, seed)
    if floors and chosen.replayed is None:
        raise InputError("Floors apply only where the target is a policy; give the shares instead.")
    result = _estimate(cases, chosen, adjust_for, seed)
    for warning in result.warnings:
        warnings.warn(warning, stacklevel=2)
    return result


def _target(
    log: Log, target: Any, floors: Any, lower_is_better: bool, segment: str | None, seed: int
) -> targets.Target:
    if isinstance(target, str) and target.lower() == "uniform" and log.arms.find(target) is None:
        target = None
    if target is None:
        return targets.uniform(log)
    if isinstance(target, str | int | np.integer):
        return targets.one_arm(log, target)
    if isinstance(target, Mapping | pd.Series):
        return targets.by_shares(log, dict(target))

    # Only a policy needs Numba.
    from upcurve._analysis.evaluate.policy_replay import replay_policy
    from upcurve.policies import Policy, Uniform

    if not isinstance(target, Policy):
        raise InputError(
            "The target must be an arm's name, a mapping from arms to shares, or a policy such as "
            f"policies.Thompson(), not {brief(target)}."
        )
    if target == Uniform() and not floors:
        return targets.uniform(log)
    if segment is None and log.table.has("segment"):
        segment = "segment"
    return replay_policy(
        log, target, floors=floors, lower_is_better=lower_is_better, segment=segment, seed=seed
    )


def _estimate(log: Log, target: targets.Target, adjust_for: list[str], seed: int) -> Evaluation:
    weights = target.chances / log.probabilities
    if not weights.any():
        raise InputError(
            f"The target ({target.description}) never chooses the arm that {log.table.label} "
            "logged, so the log says nothing about it."
        )
    replayed = estimates.replay_rows(weights, seed) if target.replayed is None else target.replayed
    rows = {
        "replay": estimates.plain_mean(log, replayed),
        "ips": estimates.ips(log, weights),
        "snips": estimates.snips(log, weights),
        "doubly_robust": estimates.doubly_robust(log, weights, *predict(log, target, adjust_for)),
        "logged": estimates.plain_mean(log, slice(None)),
    }
    size = estimates.effective_sample_size(weights)
    doubts = _doubts(log, weights, size, rows["snips"].estimate)
    if target.replayed is not None and replayed.sum() < _ENOUGH_CASES:
        doubts.append(
            f"The policy got only {replayed.sum()} decisions to learn from. A replay keeps about "
            f"{log.least_probability:.3g} of the log, its least probability."
        )
    return Evaluation(
        target=target.description,
        estimates=pd.DataFrame(list(rows.values()), index=pd.Index(list(rows), name="estimator")),
        effective_sample_size=size,
        cases=len(log),
        replayed_cases=int(replayed.sum()),
        warnings=(*log.warnings, *doubts),
        notes=(LEARNING_NOTE, *log.table.notes),
    )


def _doubts(log: Log, weights: Floats, size: float, estimate: float) -> list[str]:
    doubts = []
    advice = "Treat the estimates as rough; a longer log or higher floors would help."
    rare = size * min(estimate, 1 - estimate)
    if size < _ENOUGH_CASES:
        doubts.append(
            f"The effective sample size is only {size:.1f}, from {len(log):,} cases. {advice}"
        )
    elif log.is_binary and rare < _ENOUGH_RARE_OUTCOMES:
        doubts.append(
            f"The effective sample size of {size:,.1f} is too small for so rare an outcome: it "
            f"holds about {rare:.1f} {'successes' if estimate < 0.5 else 'failures'}. {advice}"
        )
    # Right probabilities, and a chance for every arm that the target wants, make the mean 1.
    gap = abs(weights.mean() - 1)
    if size >= _ENOUGH_CASES and gap > max(0.05, 4 * weights.std() / math.sqrt(len(log))):
        doubts.append(
            f"The weights average {weights.mean():.3g} and should average 1, so the estimates are "
            "biased. The probabilities may be wrong, the target may use arms that were not always "
            "eligible, or the rows may have been picked by arm or outcome."
        )
    return doubts
