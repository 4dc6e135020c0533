"""Changing a bandit's settings and arms, copying it, and erasing."""

import dataclasses
from typing import Any

from fastapi import Response

from upcurve._arms import Arm, checked_name
from upcurve._descriptions import brief, counted
from upcurve._errors import InputError
from upcurve._fairness import Caps, Floors
from upcurve._limits import MAX_HORIZON
from upcurve._live.names import as_number, meant
from upcurve._server.app.addresses import NameInPage, page_of
from upcurve._server.app.bandits import fields
from upcurve._server.app.bandits.shown import Shown
from upcurve._server.app.pages import Visit, page_router, paged, refused_on
from upcurve._service import settings
from upcurve._warnings import collected

_ARMS_ON_A_PAGE = 100
_ERASABLE = {"id": "case", "segment": "segment", "person": "person"}

router = page_router("/bandits/{name}")


@router.get("/settings")
def settings_page(visit: Visit, name: NameInPage) -> Response:
    shown = Shown(visit, name)
    spec, kind = shown.spec, type(shown.spec.policy).__name__
    return shown.page(
        "settings",
        "settings",
        arms=paged(visit, list(enumerate(shown.arm_names)), _ARMS_ON_A_PAGE),
        in_use=set(shown.bandit.arms),
        floors=spec.floors or Floors(),
        caps=spec.caps or Caps(),
        kind=kind,
        family=getattr(spec.policy, "family", None)
        or ("bernoulli" if shown.is_binary else "gaussian"),
        policies={kind: kind} | fields.POLICIES,
        families=fields.FAMILIES,
        as_percent=fields.as_percent,
        as_days=fields.as_days,
        changes=paged(visit, list(shown.bandit.changes().itertuples()), 20, "changes"),
    )


@router.post("/settings")
@refused_on(settings_page)
def change(visit: Visit, name: NameInPage) -> Response:
    shown = Shown(visit, name)
    bandit, spec, notice = shown.bandit, shown.spec, "The settings are saved."
    match visit.field("action"):
        case "shares":
            visit.require_unchanged(spec.floors, spec.caps)
            settings.update(bandit, _shares(visit, shown))
        case "late":
            visit.require_unchanged(spec.matures, spec.default_outcome, spec.holdout)
            given = fields.lateness_in(visit, spec.matures)
            settings.update(bandit, given | ({} if given["holdout"] else {"control": None}))
        case "policy":
            visit.require_unchanged(spec.horizon, spec.policy)
            horizon = fields.optional_number(visit, "horizon", "the horizon")
            policy = fields.policy_in(visit, bandit.policies())
            settings.update(bandit, {"horizon": horizon, "policy": policy})
        case "add":
            experience = fields.optional_number(visit, "experience", "the experience") or 0
            if not 0 <= experience <= MAX_HORIZON:
                message = f"the cases that it has had must be from 0 to {MAX_HORIZON:,}"
                raise InputError(message, field="experience")
            kinds = spec.arm_features or {}
            typed = {name: visit.field(f"feature-{place}") for place, name in enumerate(kinds)}
            facts = bandit.features_called(typed, kinds)
            arm = Arm(meant(_arm_name(visit), shown.arm_names), experience=experience)
            arm = dataclasses.replace(arm, features=facts) if facts else arm
            state = "was already" if arm.name in bandit.arms else "is now"
            settings.add_arm(bandit, arm)
            notice = f"{shown.arm(arm.name)} {state} among the arms."
        case "roster":
            notice = _change_roster(visit, shown)
        case "copy":
            visit.catalog.copy(name, visit.field("name"))
            return visit.redirect(page_of(visit.field("name")), "This is the copy.")
        case other:
            raise InputError(f"this page has no form called {brief(other)}")
    return visit.redirect(visit.address, notice)


@router.get("/erase")
def erase_page(visit: Visit, name: NameInPage) -> Response:
    """Says what would go. Only its form erases."""
    shown = Shown(visit, name)
    key, value = _target(shown)
    count = shown.bandit.count_erasable(key, value)
    others = [
        (
            other,
            shown.link("erase", other)
            if key == "segment"
            else shown.link("erase", what=key, name=other),
        )
        for other in shown.bandit.lookalikes(key, value)
    ]
    return shown.page(
        "erase", "settings", what=_ERASABLE[key], value=value, count=count, others=others
    )


@router.post("/erase")
@refused_on(erase_page)
def erase(visit: Visit, name: NameInPage) -> Response:
    shown = Shown(visit, name)
    if not visit.field("sure"):
        raise InputError("tick the box to confirm")
    key, value = _target(shown)
    with collected() as warnings:
        count = shown.bandit.erase(**{key: value})
    # Where a name like it remains, this page offers that next.
    left = " Cases remain under a name that looks the same." * bool(warnings)
    address = visit.address if warnings else shown.link()
    return visit.redirect(address, f"Erased {counted(count, 'case')}.{left}")


@router.get("/delete")
def delete_page(visit: Visit, name: NameInPage) -> Response:
    shown = Shown(visit, name)
    count = int(shown.bandit.summary()["decisions"].sum())
    return shown.page("delete", "settings", count=count)


@router.post("/delete")
@refused_on(delete_page)
def delete(visit: Visit, name: NameInPage) -> Response:
    if visit.field("name").split() != name.split():
        raise InputError("that is not the bandit's name, so nothing was deleted")
    visit.catalog.open(name).delete()
    return visit.redirect("/", "The bandit is deleted.")


def _arm_name(visit: Visit) -> str:
    return str(checked_name(visit.field("arm"), "the new arm's name", "arm"))


def _shares(visit: Visit, shown: Shown) -> dict[str, Any]:
    """Arms that are not on the form keep their floors and caps, as do the ranks."""
    found: dict[str, Any] = {}
    for word, before in (
        ("floor", shown.spec.floors or Floors()),
        ("cap", shown.spec.caps or Caps()),
    ):
        shares = [(None, fields.share_in(visit, word, f"the {word}", before.each))] + [
            (arm, fields.share_in(visit, field, f"the {word} of {arm}", before.arms.get(arm)))
            for place, arm in enumerate(shown.arm_names)
            if (field := f"{word}-{place}") in visit.fields
        ]
        found[f"{word}s"] = settings.with_shares(before, shares)
    return found


def _change_roster(visit: Visit, shown: Shown) -> str:
    if visit.field("retire"):
        arm = fields.option_at(visit.field("retire"), shown.arm_names, "an arm")
        shown.bandit.retire_arm(arm)
        return f"{shown.arm(arm)} is retired. Its late outcomes still count."
    arm = fields.option_at(visit.field("restore"), shown.arm_names, "an arm")
    settings.add_arm(shown.bandit, Arm(arm))
    return f"{shown.arm(arm)} is in use again."


def _target(shown: Shown) -> tuple[str, Any]:
    query = shown.visit.query_params
    if query.get("segment"):
        return "segment", checked_name(query["segment"], "a segment's name")
    if (number := as_number(query.get("segment_number", ""))) is not None:
        return "segment", number
    key, text = query.get("what", ""), query.get("name", "").strip()
    if key not in _ERASABLE or not text:
        raise InputError("name a case, a segment or a person to erase")
    return key, shown.bandit.called(key, str(checked_name(text, key)))
