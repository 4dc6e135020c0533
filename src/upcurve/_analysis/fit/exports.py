"""The parts that the columns of a bandit's own export play, where the user has not named them."""

import contextlib
from dataclasses import replace

from upcurve._analysis.fit.roles import Roles
from upcurve._errors import InputError
from upcurve._limits import MAX_ADJUSTED_CATEGORIES, MAX_ADJUSTED_COLUMNS
from upcurve._live.queries.history import EXPORTED_COLUMNS
from upcurve._tables import Table
from upcurve._tables.cells import header_key, listed
from upcurve._tables.names import Names


def with_export_roles(table: Table, roles: Roles) -> Roles:
    """A bandit gets better at matching cases to arms, which would otherwise pass for practice."""
    if not (len(table) and all(map(table.has, EXPORTED_COLUMNS))):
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
    names, found = list(table.columns), []
    first, end = (names.index(it) if it in names else 0 for it in ("position", "outcome_at"))
    for name in ["case_type", *(names[first + 1 : end] if first else ())]:
        with contextlib.suppress(InputError, TypeError):
            values, count = table.covariate(name), len(table.names(name).labels)
            if count > 1 and not (isinstance(values, Names) and count > MAX_ADJUSTED_CATEGORIES):
                found.append(name)
    return found
