"""The other libraries' runs, each with its default settings.

river and mabwiser would take up to half an hour for the horizon. Their steps all cost the same
once every arm is tried, so they make fewer. So does pymab's simulator at 1,000 arms.
"""

import random

import numpy as np
import pymab
from mabwiser.mab import MAB, LearningPolicy
from pymab import policies
from river import bandit, proba
from vowpalwabbit import Workspace
from work import HORIZON, coin_tosses, contexts_of, means_of, visits

_PYMAB = {
    "UCB": policies.UCBPolicy,
    "KLUCB": policies.KLUCBPolicy,
    "Thompson": policies.BernoulliThompsonSamplingPolicy,
}


def pymab_simulated(kind, arms):
    horizon = HORIZON if arms <= 100 else 5 * arms

    def run():
        pymab.Experiment(
            environment=pymab.BanditEnvironment(means_of(arms), pymab.BernoulliReward()),
            policies={kind: _PYMAB[kind](n_arms=arms)},
            config=pymab.ExperimentConfig(horizon, n_replicates=1, seed=1),
        ).run()
        return horizon

    return run


def pymab_live(kind, arms):
    means, draws = coin_tosses(arms)

    def run():
        policy, rng = _PYMAB[kind](n_arms=arms), np.random.default_rng(1)
        for draw in draws:
            arm = policy.select_action(rng=rng)
            policy.update(action=arm, reward=float(draw < means[arm]))
        return len(draws)

    return run


def pymab_contextual(shape):
    steps = contexts_of(shape)

    def run():
        policy = policies.LinUCBPolicy(n_arms=shape[0], n_features=shape[1])
        rng = np.random.default_rng(1)
        for context, outcomes in steps:
            arm = policy.select_action(rng=rng, context=context)
            policy.update(action=arm, reward=outcomes[arm], context=context)
        return len(steps)

    return run


def river_live(kind, arms):
    means, draws = coin_tosses(arms)
    names, draws = list(range(arms)), draws[: 2 * HORIZON // arms]

    def run():
        if kind == "UCB":
            policy = bandit.UCB(delta=1, seed=1)
        else:
            policy = bandit.ThompsonSampling(proba.Beta(seed=1), seed=1)
        for arm in names:
            policy.update(arm, draws[0] < means[arm])
        for draw in draws:
            arm = policy.pull(names)
            policy.update(arm, draw < means[arm])
        return len(draws)

    return run


def mabwiser_live(kind, arms):
    means, draws = coin_tosses(arms)
    names, draws = list(range(arms)), draws[: HORIZON // (2 * arms)]

    def run():
        learning = LearningPolicy.UCB1() if kind == "UCB" else LearningPolicy.ThompsonSampling()
        policy = MAB(names, learning, seed=1)
        policy.fit(names, [int(draws[0] < mean) for mean in means])
        for draw in draws:
            arm = policy.predict()
            policy.partial_fit([arm], [int(draw < means[arm])])
        return len(draws)

    return run


def vowpal_wabbit_live():
    """Each case is parsed once, for both predicting and learning."""
    steps, arms = visits(), [f"|A a{arm}" for arm in range(8)]

    def run():
        workspace = Workspace("--cb_explore_adf --squarecb -q UA --quiet")
        choose = random.Random(1).choices
        for context, outcomes in steps:
            case = "shared |U age:{age} spent:{spent} country={country}".format_map(context)
            examples = workspace.parse([case, *arms])
            chances = workspace.predict(examples)
            (arm,) = choose(range(8), chances)
            examples[1 + arm].set_label_string(f"0:{-outcomes[arm]}:{chances[arm]}")
            workspace.learn(examples)
            workspace.finish_example(examples)
        return len(steps)

    return run
