"""`upcurve status`."""

import math
from typing import TYPE_CHECKING, Any

from upcurve._cli.output import print_json, print_table, say
from upcurve._cli.store.options import AsJson, Name, Segment, Store, opened, segment_with_cases

if TYPE_CHECKING:
    from upcurve._live.managed import ManagedBandit as Bandit


def status(
    store: Store, name: Name = None, segment: Segment = None, as_json: AsJson = False
) -> None:
    """Show each arm's cases, mean outcome, and share beside its floor."""
    with opened(store, name) as bandit:
        chosen = segment_with_cases(segment, bandit)
        arms = bandit.summary(segment=chosen).reset_index().to_dict("records")
        is_split = chosen is None and bandit.view.segments(limit=1)
        by_arm = bandit.view.totals() if is_split else {}
        totals: list[Any] = [{"arm": arm, **counts} for arm, counts in by_arm.items()]
        if as_json:
            description = bandit.view.description()
            print_json({"description": description, "arms": arms, "all_segments": totals or None})
            return
        say(f"This is {bandit.label}.")
        say(_heading(bandit))
    if not totals or any(row["decisions"] for row in arms):
        say("\nCases with no segment:" if totals else "")
        _print_arms(arms)
    if totals:
        say("\nAll segments together; choose one with --segment:")
        rows = [[arm, *(f"{n:,}" for n in counts.values())] for arm, counts in by_arm.items()]
        print_table(list(totals[0]), rows)


def _heading(bandit: "Bandit") -> str:
    spec = bandit.spec
    policy = repr(spec.policy)
    parts = [f"Policy: {policy if len(policy) < 100 else type(spec.policy).__name__}."]
    if spec.horizon:
        parts.append(f"Horizon: {spec.horizon:,}.")
    if spec.lower_is_better:
        parts.append("Lower outcomes are better.")
    if spec.floors and any(spec.floors.best):
        shares = ", ".join(f"{share:.1%}" for share in spec.floors.best)
        parts.append(f"Floors by rank, the best arm first: {shares}.")
    return " ".join(parts)


def _print_arms(arms: list[Any]) -> None:
    counts = "decisions", "outcomes", "pending", "provisional"
    forms = dict.fromkeys(counts, ",") | {"experience": ",.10g", "mean": ".4g"}
    forms |= {"share": ".1%", "floor": ".1%"}
    print_table(
        ["arm", *forms],
        (
            [
                f"{row['arm']} (retired)" if row["retired"] else row["arm"],
                *("-" if math.isnan(row[key]) else f"{row[key]:{it}}" for key, it in forms.items()),
            ]
            for row in arms
        ),
    )
