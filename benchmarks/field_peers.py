"""Foresight beside Thompson sampling, LinUCB and Vowpal Wabbit, where cases differ.

The streams are the bundled studies, which are synthetic, and scikit-learn's digits (Alpaydin and
Kaynak, UCI Machine Learning Repository, CC BY 4.0). A figure is the share lost of the gap between
the oracle (0) and random choice (1), ± a standard error; for digits, the share right.

Foresight has its default settings throughout. Vowpal Wabbit's are chosen for each stream, on
another seed. It runs the first few of the same trials, and takes most of the 20 minutes.
"""

import argparse
import dataclasses

from sklearn.datasets import load_digits

import upcurve as uc
from upcurve import worlds

SEED, TUNING_SEED = 2027, 11
# Trials: of our policies, of Vowpal Wabbit, and of each of its settings in tuning.
STREAMS = {
    "drift-steady": (400, 16, 3),
    "drift-season": (400, 16, 3),
    "drift-switch": (400, 16, 3),
    "drift-wander": (400, 16, 3),
    "customers": (16, 6, 1),
    "customers-pushy": (16, 6, 1),
    "workforce": (48, 6, 1),
    "digits": (16, 16, 3),
}
# Tuning tries each list in turn, and keeps its best entry. The first is where it starts.
EXPLORATION = [f"--squarecb --gamma_scale {scale}" for scale in (50, 5, 500)]
LEARNING = ["", "-l 0.1", "--coin", "--sgd --power_t 0 -l 0.005"]
LINEAR_TERMS = ["", "--ignore_linear U"]
FAILURE_COSTS = [0, 0.5]
LEAVING_COSTS = [0, 3]


def study_of(stream):
    if stream != "digits":
        return uc.study(stream)
    frame = load_digits(as_frame=True).frame
    world = worlds.Labelled(frame, "target")
    return uc.Study(world, ["Foresight", "LinUCB", "Uniform"], horizon=len(frame))


def regrets(study, chosen, trials, seed):
    return study.run(policies=chosen, trials=trials, seed=seed, workers=1).final_regret


def tuned_vowpal_wabbit(study, trials):
    from field_vowpal import VowpalWabbit

    lists = [
        [0] if study.lower_is_better else FAILURE_COSTS,
        LEAVING_COSTS if isinstance(study.world, worlds.Customers) else [0],
        LEARNING,
        EXPLORATION,
        LINEAR_TERMS,
    ]
    best, tried = [values[0] for values in lists], {}

    def policy(setting):
        failure, leaving, *options = setting
        return VowpalWabbit(" ".join(filter(None, options)), failure, leaving)

    def regret(setting):
        if (key := tuple(setting)) not in tried:
            tried[key] = regrets(study, [policy(setting)], trials, TUNING_SEED).to_numpy().mean()
        return tried[key]

    for place, values in enumerate(lists):
        best = min(([*best[:place], value, *best[place + 1 :]] for value in values), key=regret)
    return policy(best)


def ratio(regret, yardstick):
    """A ratio of means over the same trials, with its standard error by the delta method."""
    yardstick = yardstick[: len(regret)]
    value = regret.mean() / yardstick.mean()
    error = (regret - value * yardstick).sem() / yardstick.mean()
    return f"{value:.3f} ± {error:.3f}"


def row_of(stream, arguments):
    study, (trials, peer_trials, tuning_trials) = study_of(stream), STREAMS[stream]
    trials = arguments.trials or trials
    ours = {
        label: policy
        for label, policy in study.policies.items()
        if label == "Uniform" or label in arguments.policies
    }
    found, setting = dict(regrets(study, ours, trials, arguments.seed).items()), ""
    if "VowpalWabbit" in arguments.policies:
        peer = tuned_vowpal_wabbit(study, tuning_trials)
        found |= dict(regrets(study, [peer], min(peer_trials, trials), arguments.seed).items())
        setting = f"`{peer.options}`" + "".join(
            f", {name} {value:g}"
            for name, value in dataclasses.asdict(peer).items()
            if name.endswith("_cost") and value
        )

    def figure(regret):
        if stream == "digits":
            right = 1 - regret / study.horizon
            return f"{right.mean():.3f} ± {right.sem():.3f}"
        return ratio(regret, found["Uniform"])

    cells = [figure(found[label]) if label in found else "" for label in arguments.policies]
    both = {"Foresight", "Thompson"} <= found.keys()
    return [stream, *cells, ratio(found["Foresight"], found["Thompson"]) if both else "", setting]


def main():
    everyone = ["Foresight", "Thompson", "LinUCB", "VowpalWabbit"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", nargs="+", choices=list(STREAMS), default=list(STREAMS))
    parser.add_argument("--policies", nargs="+", choices=everyone, default=everyone)
    parser.add_argument("--trials", type=int, help="in place of each stream's own number")
    parser.add_argument("--seed", type=int, default=SEED)
    arguments = parser.parse_args()
    header = ["Stream", *arguments.policies, "Foresight ÷ Thompson", "Vowpal Wabbit's settings"]
    print("| " + " | ".join(header) + " |\n|" + "---|" * len(header))
    for stream in arguments.streams:
        print("| " + " | ".join(row_of(stream, arguments)) + " |", flush=True)


if __name__ == "__main__":
    main()
