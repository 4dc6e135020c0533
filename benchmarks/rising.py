"""Foresight beside its rivals on worlds whose arms learn. Prints Markdown tables.

Foresight's settings were chosen with seeds from 100 up. The default seed played no part in that.
"""

import argparse
import dataclasses
from pathlib import Path

from rising_worlds import delayed_worlds, main_worlds, other_worlds

import upcurve as uc
from upcurve import policies
from upcurve._arrays import arrays_in
from upcurve.policies._base import Setting

# The warm-up that Tang et al. give L-UCB in each of their studies.
WARM_UPS = {"liver": 20, "marketing": 2}


def run(entry, chosen, options, *, told=False, **changes):
    """Final regret: a row a trial, a column a policy."""
    world = dataclasses.replace(entry.world, tell_shapes=True) if told else entry.world
    trials = max(round(options.trials * entry.share_of_trials), 2)
    settings = {"trials": trials, "seed": options.seed, "workers": options.workers}
    result = uc.simulate(
        world, chosen, horizon=entry.horizon, progress=False, **settings, **entry.options | changes
    )
    return result.final_regret


def thompson(entry):
    family = entry.world._family()
    return policies.Thompson(family, entry.scale, prior=2 if family == "bernoulli" else 1)


def lucb_forms(warm_up):
    forms = {
        "likelihood": policies.LUCB(),
        "likelihood, Cw = 1": policies.LUCB(cw=1),
        "moments": policies.LUCB("moments"),
        "moments, Cw = 1": policies.LUCB("moments", cw=1),
    }
    if warm_up:
        forms |= {
            f"{label}, warm-up": dataclasses.replace(form, warm_up=warm_up)
            for label, form in forms.items()
        }
    return forms


def cell(regret):
    digits = 1 if abs(regret.mean()) < 100 else 0
    return f"{regret.mean():,.{digits}f} ({regret.quantile(0.9):,.0f})"


def share(ours, theirs):
    """The ratio of the means, and its standard error over paired trials."""
    ratio = ours.mean() / theirs.mean()
    return f"{ratio:.2f} ± {(ours - ratio * theirs).sem() / abs(theirs.mean()):.2f}"


def show(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def heading(title, *columns):
    print(f"\n{title}\n")
    show(*columns)
    print("|---|" + "--:|" * (len(columns) - 1))


def not_told(options):
    rivals = {
        "Thompson (1, 1)": policies.Thompson(),
        "UCB": policies.UCB(),
        "BMLE": policies.BMLE(),
        "L-UCB": policies.LUCB(),
        "RisingUCB": policies.RisingUCB(),
    }
    title = "Not told the shapes: mean regret (90th percentile)"
    heading(title, "World", "Share of Thompson's", "Foresight", "Thompson", *rivals)
    for name, entry in main_worlds(options.data).items():
        chosen = {"Foresight": policies.Foresight(), "Thompson": thompson(entry), **rivals}
        regret = run(entry, chosen, options)
        ratio = share(regret["Foresight"], regret["Thompson"])
        show(name, ratio, *(cell(regret[label]) for label in chosen))


def told(options):
    columns = "Share of L-UCB's", "Foresight", "Best L-UCB", "Its form"
    heading("Told the shapes", "World", *columns)
    for name, entry in main_worlds(None).items():
        chosen = {"Foresight": policies.Foresight(), **lucb_forms(WARM_UPS.get(name))}
        regret = run(entry, chosen, options, told=True)
        ours, best = regret.pop("Foresight"), regret.mean().idxmin()
        show(name, share(ours, regret[best]), cell(ours), cell(regret[best]), best)


def delayed(options):
    columns = "Foresight", "Foresight, told accuracy", "Thompson", "Best FL-UCB, told shapes"
    heading("The liver study with floors and delays", "Provisional values", *columns)
    for name, entry in delayed_worlds().items():
        accuracy = entry.options["delay"].accuracy
        chosen = [policies.Foresight(), policies.Foresight(accuracy=accuracy), thompson(entry)]
        regret = run(entry, dict(zip(columns, chosen, strict=False)), options)
        forms = {label: form for label, form in lucb_forms(20).items() if "likelihood" in label}
        rivals = run(entry, forms, options, told=True)
        best = rivals[rivals.mean().idxmin()]
        show(name, *(cell(regret[label]) for label in regret), cell(best))


def others(options):
    heading("Other worlds", "World", "Share of Thompson's", "Foresight", "Thompson")
    for name, entry in other_worlds().items():
        ours = policies.Foresight(entry.world._family())
        regret = run(entry, {"ours": ours, "theirs": thompson(entry)}, options)
        show(
            name,
            share(regret["ours"], regret["theirs"]),
            *map(cell, (regret["ours"], regret["theirs"])),
        )


def state_bytes(arms, horizon):
    setting = Setting(arms=tuple(map(uc.Arm, range(arms))), horizon=horizon)
    return sum(array.nbytes for array in arrays_in(policies.Foresight().start(setting)))


def costs(options):
    columns = "µs a step", "Thompson's", "kB an arm, 2 arms", "kB an arm, 20 arms"
    heading("Processor time at 20 arms, and memory", "Horizon", *columns)
    world = main_worlds(None)["agents"].world
    for horizon in (500, 5000, 500_000):
        chosen = [policies.Foresight(), policies.Thompson()]
        trials = max(100_000 // horizon, 2)
        result = uc.simulate(
            world,
            chosen,
            horizon=horizon,
            trials=trials,
            seed=options.seed,
            workers=1,
            progress=False,
        )
        times = [f"{each:.1f}" for each in result.summary()["microseconds"]]
        sizes = [f"{state_bytes(arms, horizon) / arms / 1000:.0f}" for arms in (2, 20)]
        show(f"{horizon:,}", *times, *sizes)


PARTS = {"not-told": not_told, "told": told, "delayed": delayed, "others": others, "costs": costs}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, help="a folder with imdb_curves.csv, lcdb_curves.csv and upworthy.csv"
    )
    parser.add_argument("--part", action="append", choices=PARTS, help="all of them by default")
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    for part in options.part or PARTS:
        PARTS[part](options)


if __name__ == "__main__":
    main()
