"""Changing a bandit's settings and arms, copying it, and erasing."""

from typing import Any

from fastapi import Response

from upcurve._arms import Arm
from upcurve._descriptions import brief
from upcurve._errors import InputError
from upcurve._fairness import Caps, Floors
from upcurve._model.labels import name_key
from upcurve._server import changes
from upcurve._server.app.addresses import NameInPage, page_of
from upcurve._server.app.bandits import fields
from upcurve._server.app.bandits.shown import Shown
from upcurve._server.app.pages import Visit, page_router, paged, refused_on
from upcurve._server.app.wording import counted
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
        family=getattr(spec.policy, "family", "bernoulli" if shown.is_binary else "gaussian"),
        policies={kind: kind} | fields.POLICIES,
        families=fields.FAMILIES,
        as_percent=fields.as_percent,
    )


@router.post("/settings")
@refused_on(settings_page)
def change(visit: Visit, name: NameInPage) -> Response:
    shown = Shown(visit, name)
    bandit, notice = shown.bandit, "The settings are saved."
    match visit.field("action"):
        case "shares":
            changes.update(bandit, **_shares(visit, shown))
        case "policy":
            horizon = fields.optional_number(visit, "horizon", "the horizon")
            changes.update(bandit, horizon=horizon, policy=fields.policy_in(visit, bandit.policy))
        case "add":
            experience = fields.optional_number(visit, "experience", "the experience") or 0
            arm = Arm(_arm_called(visit.field("arm"), shown), experience=experience)
            state = "was already" if arm.name in bandit.arms else "is now"
            changes.add_arm(bandit, arm)
            notice = f"{shown.arm(arm.name)} {state} among the arms."
        case "roster":
            notice = _change_roster(visit, shown)
        case "copy":
            changes.copy(visit.catalog, name, visit.field("name"))
            return visit.redirect(page_of(visit.field("name")), "This is the copy.")
        case other:
            raise InputError(f"this page has no form called {brief(other)}")
    return visit.redirect(visit.address, notice)


@router.get("/erase")
def erase_page(visit: Visit, name: NameInPage) -> Response:
    """Says what would go. Only its form erases."""
    shown = Shown(visit, name)
    key, value = _target(shown)
    count = shown.bandit.survey.count_erasable(key, value)
    return shown.page("erase", "settings", what=_ERASABLE[key], value=value, count=count)


@router.post("/erase")
@refused_on(erase_page)
def erase(visit: Visit, name: NameInPage) -> Response:
    shown = Shown(visit, name)
    if not visit.field("sure"):
        raise InputError("tick the box to confirm")
    key, value = _target(shown)
    with collected() as warnings:
        count = shown.bandit.erase(**{key: value})
    left = " Cases remain under a name that looks the same." * bool(warnings)
    return visit.redirect(shown.link(), f"Erased {counted(count, 'case')}.{left}")


@router.get("/delete")
def delete_page(visit: Visit, name: NameInPage) -> Response:
    shown = Shown(visit, name)
    count = int(shown.bandit.summary(all_segments=True)["decisions"].sum())
    return shown.page("delete", "settings", count=count)


@router.post("/delete")
@refused_on(delete_page)
def delete(visit: Visit, name: NameInPage) -> Response:
    if visit.field("name").split() != name.split():
        raise InputError("that is not the bandit's name, so nothing was deleted")
    visit.catalog.open(name).delete()
    return visit.redirect("/", "The bandit is deleted.")


def _shares(visit: Visit, shown: Shown) -> dict[str, Any]:
    """Arms that are not on the form keep their floors and caps, as do the ranks."""
    settings: dict[str, Any] = {}
    for word, before in (
        ("floor", shown.spec.floors or Floors()),
        ("cap", shown.spec.caps or Caps()),
    ):
        own: dict[Any, float | None] = dict(before.arms)
        for place, arm in enumerate(shown.arm_names):
            if (field := f"{word}-{place}") in visit.fields:
                own[arm] = fields.share_in(visit, field, f"the {word} of {arm}", own.get(arm))
        after = before.to_dict()
        after["each"] = fields.share_in(visit, word, f"the {word}", after["each"])
        after["arms"] = {arm: share for arm, share in own.items() if share is not None}
        after = {key: value for key, value in after.items() if value is not None}
        settings[f"{word}s"] = after if before.from_dict(after) else None
    return settings


def _arm_called(text: str, shown: Shown) -> str | int:
    """As in a file, a name that differs only in capitals or spacing is the same arm."""
    exact = {str(arm): arm for arm in shown.arm_names}
    return exact.get(
        text, {name_key(arm): arm for arm in shown.arm_names}.get(name_key(text), text)
    )


def _change_roster(visit: Visit, shown: Shown) -> str:
    if visit.field("retire"):
        arm = fields.option_at(visit.field("retire"), shown.arm_names, "an arm")
        shown.bandit.retire_arm(arm)
        return f"{shown.arm(arm)} is retired. Its late outcomes still count."
    arm = fields.option_at(visit.field("restore"), shown.arm_names, "an arm")
    changes.add_arm(shown.bandit, Arm(arm))
    return f"{shown.arm(arm)} is in use again."


def _target(shown: Shown) -> tuple[str, Any]:
    query, view = shown.visit.query_params, shown.bandit.view
    if "what" not in query and (segment := shown.scope()) != shown.whole and segment is not None:
        return "segment", segment
    key, text = query.get("what", ""), query.get("name", "").strip()
    if key not in _ERASABLE or not text:
        raise InputError("name a case, a segment or a person to erase")
    meant = {"segment": view.segment_called, "person": view.person_called}.get(key, str)
    return key, meant(text)
