"""A plan's terms, carried over to a log whose arms may have changed."""

from upcurve._analysis.fit.fit import Fit
from upcurve._analysis.plan.roster import make_roster
from upcurve._server.app.analysis.records import Place, Summary, Terms
from upcurve._tables.cells import name_key


def carried_over(terms: Terms, before: Summary, fitted: Fit, is_same_outcome: bool) -> Terms:
    """The places of arms that the log lacks are set aside, and come back if the arms do."""
    log = fitted._findings.log
    names = {name_key(name): str(name) for name in log.names}
    hires = {name_key(arm.name): arm.name for arm in before.arms if not arm.in_log}
    present = hires | names
    places = {name_key(it.name): it for it in (*terms.set_aside, *terms.roster)}
    roster = []
    if places:
        eligible = set(make_roster(log, None, None, None, ()).eligible)
        usual = {key: arm in eligible for arm, key in enumerate(names)}
        for key, name in (names | present).items():
            place = places.get(key) or Place(name=name, available=usual.get(key, True))
            roster.append(place.model_copy(update={"name": name}))
    split = ((present.get(name_key(name)), cases) for name, cases in terms.compare.items())
    changes = {
        "roster": roster,
        "set_aside": [place for key, place in places.items() if key not in present],
        "compare": {name: cases for name, cases in split if name is not None},
        "target": terms.target if is_same_outcome else None,
    }
    return terms.model_copy(update=changes)
