"""The studies of Tang et al., measured: the tables of docs/papers/tang-studies.md.

Every study runs as it is bundled, with its own seed and number of trials.
"""

import argparse
import functools
import re
from pathlib import Path

import upcurve as uc
from upcurve import bounds, curves, estimators, policies, worlds

PAGE = Path(__file__).resolve().parents[1] / "docs/papers/tang-studies.md"
LIVER = {
    "liver": "No delay",
    "liver-fair": "Floors",
    "liver-delay-60": "Delay, 60%",
    "liver-fair-delay-60": "Floors, delay, 60%",
    "liver-delay-85": "Delay, 85%",
    "liver-fair-delay-85": "Floors, delay, 85%",
}
MARKETING = {
    "": "No delay",
    "-variety": "Variety",
    "-delay": "Delay",
    "-variety-delay": "Variety, delay",
}
SHORT, LONG = 10_000, 1_000_000


@functools.cache
def result_of(name):
    return uc.study(name).run(workers=1, progress=False)


def table(header, rows):
    lines = [header, ["---", *["--:"] * (len(header) - 1)], *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def figure(value, error=None):
    digits = 1 if abs(value) < 100 else 0
    return f"{value:,.{digits}f}" + ("" if error is None else f" ± {error:.{digits}f}")


def regrets(columns):
    """Final regret by policy and study. Bold marks those that cannot be told from the lowest."""
    summaries = [result_of(name).summary() for name in columns]

    def cell(row):
        text = figure(row["mean"], row["se"])
        return text if row["behind_best_low"] > 0 else f"**{text}**"

    rows = [
        [label + " †" * told, *(cell(summary.loc[label]) for summary in summaries)]
        for label, told in summaries[0]["told_shapes"].items()
    ]
    return table(["Policy", *columns.values()], rows)


def over_time(name, steps):
    regret, last = result_of(name).regret, result_of(name).summary()
    rows = [
        [
            label + " †" * row["told_shapes"],
            *(figure(regret[label][step]) for step in steps),
            figure(row["mean"], row["se"]),
            figure(row["median"]),
        ]
        for label, row in last.iterrows()
    ]
    ends = [f"t = {step:,}" for step in (*steps, regret.index[-1])]
    return table(["Policy", *ends, "Median at the end"], rows)


def marketing(stem):
    return regrets({stem + ending: title for ending, title in MARKETING.items()})


def fairness():
    rows = []
    for name in ("liver-fair", "marketing-variety", "marketing-diminishing-variety"):
        result = result_of(name)
        shares, promised = result.oracle_totals["share"], result.fairness
        own = promised[promised["rank"].isna()]
        rows.append(
            [
                f"`{name}`",
                figure(result.price_of_fairness),
                f"{shares[shares.index[-1] // 2]:.2%}",
                f"{result.price_of_fairness_share:.2%}",
                f"{own['promised'].min():.1%}",
                f"{own['achieved'].min():.1%}",
            ]
        )
    header = ["Study", "Price", "Share, halfway", "Share, at the end", "Floor", "Least mean share"]
    return table(header, rows)


def bias():
    unknown = estimators.MaximumLikelihood(unknown=["midpoint"])
    early, late = uc.study("example-3").world.curves
    checks = {
        "Example 2: MAP, flat at 0.9": ("map", curves.Flat(0.9), (10, 300), 4000),
        "Example 1, slow arm: moments": ("moments", curves.Hyperbolic(0.9, 20), (10, 3000), 400),
        "Example 1, slow arm: plain mean": ("mean", curves.Hyperbolic(0.9, 20), (10, 3000), 400),
        "Example 3, early arm: midpoint unknown": (unknown, early, (100, 3000), 100),
        "Example 3, late arm: midpoint unknown": (unknown, late, (100, 3000), 100),
    }
    rows = []
    for label, (estimator, curve, cases, trials) in checks.items():
        check = bounds.check_bias(estimator, curve, cases=cases, trials=trials, seed=1)
        clear = int(check.table["clear"].sum())
        rows.append(
            [
                label,
                "{:,} to {:,}".format(*cases),
                f"{clear} of {len(check.table)}",
                f"{check.slope:.2f}" if clear >= 3 else "none",
                "never" if check.warm_up is None else f"{check.warm_up:,}",
            ]
        )
    return table(["Estimator", "Cases", "Points clear of noise", "Slope", "Allowed from"], rows)


def theorem():
    rows = []
    for name, arm in (("example-1", "quick"), ("example-3", "early")):
        study, shares = uc.study(name), result_of(name).shares
        bound = bounds.lucb_cases(study.world, study.horizon, study.policies["L-UCB"])[arm]
        rows.append([f"`{name}`", figure(study.horizon * shares["L-UCB"][arm]), figure(bound)])
    return table(["Study", "Cases of the lower plateau", "Theorem 1's bound"], rows)


def step_cost():
    world = worlds.Rising(
        [curves.Sigmoid(0.5 + 0.04 * arm, 1 + arm) for arm in range(10)], tell_shapes=True
    )
    unknown = estimators.MaximumLikelihood(unknown=["midpoint"], candidates=16)
    kinds = "Mean", "Reweighted", "Discounted", "Moments", "MaximumLikelihood", "MAP"
    timed = {kind: policies.LUCB(kind) for kind in kinds}
    timed["MaximumLikelihood, 16 candidates"] = policies.LUCB(unknown)
    short, long = (
        uc.simulate(
            world, timed, horizon=horizon, trials=LONG // horizon, seed=1, workers=1, progress=False
        ).summary()["microseconds"]
        for horizon in (SHORT, LONG)
    )
    rows = [
        [label, f"{short[label]:.2f}", f"{long[label]:.2f}", f"{long[label] / short[label]:.2f}"]
        for label in timed
    ]
    return table(["Estimator", f"µs over {SHORT:,}", f"µs over {LONG:,}", "Ratio"], rows)


TABLES = {
    "example-1": lambda: over_time("example-1", (195, 1500)),
    "example-3": lambda: over_time("example-3", (1200, 2100)),
    "nonparametric": lambda: over_time("nonparametric", (500, 1500, 3000)),
    "liver": lambda: regrets(LIVER),
    "liver-failures": lambda: regrets({"liver-failures": "Regret"}),
    "marketing": lambda: marketing("marketing"),
    "marketing-diminishing": lambda: marketing("marketing-diminishing"),
    "fairness": fairness,
    "bias": bias,
    "theorem": theorem,
    "step-cost": step_cost,
}


def write(name, text):
    marked = f"<!-- {name} -->\n{text}\n<!-- /{name} -->"
    pattern = f"(?s)<!-- {name} -->.*<!-- /{name} -->"
    page, found = re.subn(pattern, lambda _: marked, PAGE.read_text(encoding="utf-8"))
    if not found:
        raise SystemExit(f"{PAGE.name} has no place marked <!-- {name} -->")
    PAGE.write_text(page, encoding="utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=TABLES, help="this table; repeatable")
    parser.add_argument("--write", action="store_true", help="put the tables in the page")
    options = parser.parse_args()
    for name in options.only or TABLES:
        text = TABLES[name]()
        print(f"{name}\n\n{text}\n", flush=True)
        if options.write:
            write(name, text)


if __name__ == "__main__":
    main()
