"""A fit handed to a live bandit: as its history, or as curves for every segment to start from."""

import dataclasses
import uuid
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from upcurve._analysis.fit.case_log import CaseLog, earlier_cases
from upcurve._analysis.fit.effects import column_effects
from upcurve._analysis.fit.findings import Findings
from upcurve._analysis.fit.guardrail import Guardrail
from upcurve._arms import Arm
from upcurve._arrays import Floats, Integers
from upcurve._descriptions import brief, checked
from upcurve._errors import InputError
from upcurve._fairness import Caps, Floors
from upcurve._limits import MAX_HORIZON
from upcurve._live.bandit import Bandit
from upcurve._model.case_mix import Effect
from upcurve._model.families import BERNOULLI, COUNTS, GAUSSIAN
from upcurve._model.sampled.case_mix import Covariate
from upcurve._tables.cells import header_key, listed, name_key
from upcurve._tables.words import YES_OR_NO
from upcurve._warnings import warn
from upcurve.policies import Foresight, Policy
from upcurve.policies._foresight.practice import CarryOver

_PRIOR_POINTS = 10
_FORECAST_AT = np.array([2, 4, 8, 16])  # Times the arm's experience.
# A segment may differ from the log, so however long that is, its own cases must soon outweigh it.
_MOST_PRIOR_CASES = 200
_MOST_PRIOR_EVENTS = 100


def continued(
    findings: Findings,
    policy: Policy | None,
    settings: dict[str, Any],
    references: Sequence[str] | None = None,
    times: Floats | None = None,
) -> Bandit:
    """A bandit that holds the whole log: under the user's own `references`, or else by row."""
    log = findings.log
    _check_settings(log, settings)
    if policy is None or isinstance(policy, Foresight) or log.adjust_for or log.groups:
        policy = _foresight(findings, policy, "adjusts for case mix")
        policy = dataclasses.replace(policy, carry_over=policy.carry_over or _carry_over(findings))
    if settings.get("horizon") is not None:
        # A bandit's horizon counts the cases that a segment already holds.
        to_come = checked(settings["horizon"], int, "horizon")
        held = round(len(log.arm) / log.segment_count)
        settings["horizon"] = to_come + held if 0 < to_come <= MAX_HORIZON else to_come
    order, before = _consecutive(log)
    arms = [Arm(name, experience=each) for name, each in zip(log.names, before, strict=True)]
    features = {column.name: _kind_of(column) for column in log.adjust_for}
    if log.groups is not None and (log.groups.code != log.groups.of_arm[log.arm]).any():
        features[str(log.roles.group)] = "category"
    elif log.groups is not None:
        # The choice of an arm settles the group, so it is no fact about a new case.
        group, own = str(log.roles.group), (log.group_names[it] for it in log.groups.of_arm)
        arms = [dataclasses.replace(it, features={group: next(own)}) for it in arms]
        settings["arm_features"] = {group: "category", **(settings.get("arm_features") or {})}
    more = checked(settings.get("features") or {}, Mapping[str, str], "features")
    if log.segments is not None and "pool_segments" in policy.supports:
        settings.setdefault("pool_segments", True)
    settings["lower_is_better"] = log.lower_is_better
    if findings.guardrail is not None:
        settings["caps"] = _within_guardrail(findings.guardrail, settings)
    with_features: dict[str, Any] = settings | {"features": {**features, **more} or None}
    bandit = Bandit(arms, policy, **with_features)
    try:
        table, keywords = cases_table(log, references, times)
        keywords["context"] = list(features)
        bandit.record_table(table.iloc[order], **keywords)
    except BaseException:
        bandit.close()
        raise
    return bandit


def cases_table(
    log: CaseLog, references: Sequence[str] | None, times: Floats | None
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The log, and the keywords with which `record_table` takes it."""
    table, id = _as_table(log)
    at = f"{id} {uuid.uuid4().hex}" if times is not None else None
    if references is not None:
        table[id] = references
    if at is not None and times is not None:
        table[at] = pd.to_datetime(times, unit="s", utc=True).round("s")
    return table, {
        "arm": str(log.roles.arm),
        "outcome": str(log.roles.outcome),
        "id": id,
        "at": at,
        "status": _add_statuses(log, table),
        "segment": log.roles.segment,
        "context": [*(it.name for it in log.adjust_for), *filter(None, [log.roles.group])],
    }


def _add_statuses(log: CaseLog, table: pd.DataFrame) -> str | None:
    """A case that was followed too briefly may yet have the event, which must replace 0."""
    if log.follow_up is None:
        return None
    is_open = (log.outcome == 0) & (log.follow_up.days < log.follow_up.window)
    name = f"status {uuid.uuid4().hex}"
    table[name] = np.select([np.isnan(log.outcome), is_open], ["pending", "expired"], "final")
    return name


def _within_guardrail(guardrail: Guardrail, settings: dict[str, Any]) -> Caps | None:
    """As in a plan, an arm that is probably past it is capped at its floor."""
    floors = checked(settings.get("floors") or Floors(), Floors, "floors")
    caps = checked(settings.get("caps") or Caps(), Caps, "caps")
    past, column = guardrail.arms.index[guardrail.is_past].tolist(), guardrail.rule.column
    if len(past) == len(guardrail.arms):
        warn(f"Every arm is probably past the guardrail on {column!r}, so none is held back.")
    elif past:
        warn(f"Capped at their floors, for the guardrail on {column!r}: {listed(past, 20)}.")
        held = {arm: max(floors.each, floors.arms.get(arm, 0), *floors.best) for arm in past}
        caps = dataclasses.replace(caps, arms={**caps.arms, **held})
    return caps or None


def _carry_over(findings: Findings) -> CarryOver | None:
    transfer, kind = findings.posterior.parts[0].transfer, findings.log.case_type
    if transfer is None or kind is None or not kind.labels:
        return None
    share, *mix = _stable(np.append(transfer.carry_over.share, transfer.mix[:-1]))
    return CarryOver(kind.name, share, dict(zip(map(str, kind.labels), mix, strict=True)))


def _kind_of(column: Covariate) -> str:
    return "number" if column.labels is None else "category"


def with_prior(findings: Findings, policy: Policy | None, names: Sequence[str | int]) -> Foresight:
    """Foresight, knowing the fitted curves. They take the spelling of `names` where they match."""
    log = findings.log
    spelt = {name_key(name): name for name in names}
    if names and spelt.keys().isdisjoint(map(name_key, log.names)):
        raise InputError(
            f"The prior has curves for {listed(log.names, 20)}, and none of those is an arm of "
            "this bandit."
        )
    exact = set(names)
    curves: Any = [
        {"arm": name if name in exact else spelt.get(name_key(name), name)}
        | _as_cases(findings, arm)
        for arm, name in enumerate(log.names)
    ]
    return dataclasses.replace(_foresight(findings, policy, "starts from a fit"), prior=curves)


def _check_settings(log: CaseLog, settings: dict[str, Any]) -> None:
    for key, reason in (
        ("arms", "its arms are the log's; use add_arm and retire_arm afterwards"),
        ("prior", "it starts from the log itself"),
        ("case_types", "fit with case_type, and give it in the context"),
    ):
        if key in settings:
            raise InputError(f"fit.bandit takes no {key}: {reason}.")
    if settings.get("lower_is_better") not in (None, log.lower_is_better):
        raise InputError(
            f"The log was fitted with lower_is_better={log.lower_is_better}; the bandit must agree."
        )


def _foresight(findings: Findings, given: Policy | None, need: str) -> Foresight:
    """The caller's Foresight, or a new one, with the fit's family and case mix."""
    family: Any = findings.log.family.name
    if given is None:
        given = Foresight()
    if not isinstance(given, Foresight):
        raise InputError(f"Only Foresight {need}, not {brief(given)}; leave the policy out.")
    if given.family not in (Foresight().family, family):
        raise InputError(
            f"The policy's family is {given.family!r}, but the log was fitted as {family!r}. "
            "Leave it out of the policy, or give it to fit as well."
        )
    case_mix = {
        column.name: _for_storing(column, effect)
        for column, effect in zip(findings.log.adjust_for, _effects(findings), strict=True)
    }
    return dataclasses.replace(given, family=family, case_mix=case_mix or None)


def _effects(findings: Findings) -> list[Effect]:
    """On the family's link scale, which for a Gaussian outcome is its own units."""
    parts, found = findings.posterior.parts, []
    scales = [part.cases.unit if part.cases.family is GAUSSIAN else 1.0 for part in parts]
    if len(parts) == 2:  # The log of a chance moves by less than its log odds.
        scales[0] = 1 - float(parts[0].cases.outcome.mean())
    for each in zip(*(column_effects(findings.log, part).values() for part in parts), strict=True):
        points, levels = each[0].points, each[0].levels
        *weights, blank = np.sum(
            [
                scale * np.array([effect._of(value, "") for value in (*(levels or points), None)])
                for scale, effect in zip(scales, each, strict=True)
            ],
            axis=0,
        ).tolist()
        if levels is None:
            found.append(Effect(points, weights, blank=blank))
        else:
            found.append(Effect(levels=dict(zip(levels, weights, strict=True)), blank=blank))
    return found


def _for_storing(column: Covariate, effect: Effect) -> Effect:
    weights = effect.effects if effect.levels is None else effect.levels.values()
    *effects, blank = _stable(np.array([*weights, effect.blank]))
    if effect.levels is not None:
        return Effect(levels=dict(zip(effect.levels, effects, strict=True)), blank=blank)
    if column.is_yes_or_no:
        levels = {word: effects[-1 if yes else 0] for word, yes in YES_OR_NO.items()}
        return Effect(levels=levels, blank=blank)
    return Effect(effect.points, effects, blank=blank)


def _as_cases(findings: Findings, arm: int) -> dict[str, object]:
    """Points on the arm's curve, each worth as many cases as would pin it down that closely."""
    posterior, family = findings.posterior, findings.log.family
    reach = findings.log.experience[findings.log.arm == arm].max() + 1
    seen = np.unique((np.linspace(1, np.cbrt(reach), _PRIOR_POINTS) ** 3 - 1).round())
    experience = np.append(seen, reach * _FORECAST_AT)
    draws = posterior.means(arm, experience)
    mean = draws.mean(axis=0)
    noise = posterior.variance(
        [part.links(arm, experience).mean(axis=0) for part in posterior.parts]
    )
    most = np.full(len(mean), float(_MOST_PRIOR_CASES))
    if family in (BERNOULLI, COUNTS):
        most = np.maximum(most, _MOST_PRIOR_EVENTS / family.variance(mean).clip(1e-9))
    # The points share one body of evidence, but those of the forecast tell what the others do not.
    sharing = np.where(experience > reach, len(_FORECAST_AT), len(seen))
    worth = np.minimum(noise / draws.var(axis=0).clip(1e-300) / sharing, most / len(mean))
    return {
        "experience": experience.tolist(),
        "mean": _stable(mean),
        "cases": _stable(worth),
        "sd": None if family is BERNOULLI else _stable(np.sqrt(noise.mean(keepdims=True)))[0],
    }


def _stable(values: Floats) -> list[float]:
    """A stored description must match exactly, and the last digits differ between machines."""
    return [float(f"{value:.9g}") for value in values]


def _consecutive(log: CaseLog) -> tuple[Integers, Floats]:
    """The log as a bandit counts experience: the cases' order, and each arm's before its first.

    The order is the log's, so that the calendar is learned, but an arm's own cases in a segment
    go by its experience.
    """
    group = log.arm if log.segment is None else log.segment * len(log.names) + log.arm
    order = np.empty(len(group), dtype=np.int64)
    order[np.argsort(group, kind="stable")] = np.lexsort((log.experience, group))
    cases = log.cases_by_arm()
    before = (log.experience_now() - cases).clip(0) * (log.segment is None)
    counted = before + np.bincount(log.arm, earlier_cases(group)) / cases
    stated = np.bincount(log.arm, log.experience) / cases
    moved = np.flatnonzero(np.abs(counted - stated) > 0.1 * stated + (log.segment is None))
    if moved.size:
        counting = "ending at its present experience" if log.segment is None else "from 0"
        warn(
            f"{log.roles.experience!r} does not grow by 1 a case for "
            f"{listed(log.names[arm] for arm in moved)}. A bandit counts an arm's cases as "
            f"consecutive, {counting}, so it will misjudge their pace."
        )
    return order, before


def _as_table(log: CaseLog) -> tuple[pd.DataFrame, str]:
    """The cases, and the name of the column of their ids."""
    columns: dict[str, Any] = {
        str(log.roles.arm): np.array(log.names, dtype=object)[log.arm],
        str(log.roles.outcome): log.outcome,
    }
    if log.segments is not None:
        columns[str(log.roles.segment)] = np.array(log.segments.labels, dtype=object)[log.segment]
    if log.groups is not None:
        columns[str(log.roles.group)] = np.array(log.group_names, dtype=object)[log.groups.code]
    for column in log.adjust_for:
        columns[column.name] = (
            column.values
            if column.labels is None
            else pd.Categorical.from_codes(
                column.values.astype(np.int64), pd.Index(np.array(column.labels, object))
            )
        )
    id = "id"
    while header_key(id) in map(header_key, columns):
        id += "2"
    ids = [f"row-{row}" for row in log.rows]
    if log.roles.out_of or log.roles.exposure:
        ids = [
            f"{id}-{place + 1:.0f}" for id, place in zip(ids, earlier_cases(log.rows), strict=True)
        ]
    return pd.DataFrame(columns | {id: ids}), id
