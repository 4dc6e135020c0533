"""Reading a bandit's own export: what its columns are for, and which outcomes are settled."""

import contextlib
from dataclasses import replace

import numpy as np

from upcurve._analysis.fit.roles import Roles
from upcurve._arrays import Floats
from upcurve._descriptions import counted
from upcurve._errors import InputError
from upcurve._limits import MAX_ADJUSTED_CATEGORIES, MAX_ADJUSTED_COLUMNS
from upcurve._live.queries.history import EXPORTED_COLUMNS, Row
from upcurve._tables import Table
from upcurve._tables.cells import header_key, listed
from upcurve._tables.names import Names


def is_export(table: Table) -> bool:
    return len(table) > 0 and all(map(table.has, EXPORTED_COLUMNS))


def without_cancelled(table: Table) -> Table:
    return table.take(np.array([it != "cancelled" for it in table.text("status")], bool))


def settled_outcomes(table: Table, outcome: Floats) -> Floats:
    """NaN for a provisional one, and for one that came before its case's default would have."""
    status, at = np.array(table.text("status"), object), table.times("at")
    is_unsettled = status == "provisional"
    if (status == "expired").any():
        is_young = at > at[status == "expired"].max()
        is_waiting = is_young & (is_unsettled | (status == "pending"))
        is_unsettled |= at >= at[is_waiting].min(initial=np.inf)
    if count := np.count_nonzero(is_unsettled & ~np.isnan(outcome)):
        table.note(
            f"Set aside {counted(count, 'outcome')} of the export as provisional or too recent: "
            "until their cases mature, the outcomes that are in are not a fair sample."
        )
    return np.where(is_unsettled, np.nan, outcome)


def with_export_roles(table: Table, roles: Roles) -> Roles:
    """A bandit gets better at matching cases to arms, which would otherwise pass for practice."""
    if not is_export(table):
        return roles
    named, read = {header_key(name) for name in roles.columns if name}, []
    if roles.order is None and "at" not in named:
        roles, read = replace(roles, order="at"), ["'at' is the order"]
    if (roles.segment, roles.prior_experience) == (None, None) and "segment" not in named:
        segments = table.names("segment")
        if len(segments.labels) > 1 and (segments.codes >= 0).mean() > 0.5:
            roles = replace(roles, segment="segment")
            read.append("experience is counted within each 'segment'")
    if not (roles.adjust_for or roles.categories):
        features = [it for it in _features(table) if header_key(it) not in named]
        if features := features[: MAX_ADJUSTED_COLUMNS - len(roles.adjusted)]:
            roles = replace(roles, adjust_for=tuple(features))
            read.append(f"outcomes are adjusted for {listed(features)}")
    if read:
        table.note(f"This is a bandit's export, so {'; '.join(read)}.")
    return roles


def _features(table: Table) -> list[str]:
    """Those that vary, and that a fit can adjust for: no vectors, and no long lists of labels."""
    keys, found = list(map(header_key, table.columns)), []
    # A user may have added columns of their own, such as what happened later.
    ends = sorted(
        keys.index(it) for it in map(header_key, ("position", "outcome_at")) if it in keys
    )
    between = table.columns[ends[0] : ends[-1]] if ends else ()
    own = set(map(header_key, Row._fields))
    for name in ["case_type", *(it for it in between if header_key(it) not in own)]:
        with contextlib.suppress(InputError, TypeError):
            values, count = table.covariate(name), len(table.names(name).labels)
            if count > 1 and not (isinstance(values, Names) and count > MAX_ADJUSTED_CATEGORIES):
                found.append(name)
    return found
