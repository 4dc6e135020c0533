import itertools

import numpy as np
import pytest
from scipy.optimize import linprog

import upcurve as uc
from upcurve import Floors, InputError, curves, worlds
from upcurve._engine.selection import allocate
from upcurve._simulation.experiment import Experiment
from upcurve._simulation.trial import Trials
from upcurve.policies import UCB, Policy

EXAMPLE_1 = worlds.Rising([curves.Hyperbolic(0.7, 1), curves.Hyperbolic(0.9, 20)], experience=1)
EC_CURVES = [curves.Ramp(1, 100, start=0.5), curves.Ramp(0.9, 90)]


class Script(Policy):
    """Follows `arms`, then repeats the last; or, `by_type`, gives case type n to its nth arm."""

    supports = frozenset({"case_types"})

    arms: tuple[int, ...]
    by_type: bool = False

    def start(self, setting):
        return self

    @staticmethod
    def score(state, ask, scores, stream):
        place = ask.case_type if state.by_type else min(ask.step, len(state.arms) - 1)
        scores[:] = np.arange(len(scores)) == state.arms[place]


def oracle(world, horizon, floors=None, lower_is_better=False, choice=None):
    fixed = 1, 1, floors or Floors(), None, lower_is_better, choice
    return Trials(Experiment(world, {}, horizon, *fixed)).setup(0).oracle(1)


def run(world, policy, horizon, **settings):
    return uc.simulate(
        world, policy, horizon=horizon, seed=1, workers=1, **{"trials": 1} | settings
    )


def every_sequence(means, arms, horizon, sharing=None, bonus=None):
    """The best total for each length, by trying everything."""
    sharing = np.eye(arms) if sharing is None else sharing
    sequences = np.array(list(itertools.product(range(arms), repeat=horizon)))
    gains = sharing[sequences]
    before = np.cumsum(gains, axis=1) - gains
    earned = sum((sequences == arm) * means(arm, before[..., arm]) for arm in range(arms))
    return np.cumsum(earned + (0 if bonus is None else bonus[sequences]), axis=1).max(axis=0)


def test_example_1s_best_arm_changes_at_195():
    policies = {"first": Script([0]), "second": Script([1])}
    regret = run(EXAMPLE_1, policies, 200).regret
    assert regret.index[regret["first"] == 0].tolist() == list(range(1, 195))
    assert regret.index[regret["second"] == 0].tolist() == list(range(195, 201))


@pytest.mark.parametrize(
    ("sharing", "sequence", "loss"),
    [({1: {0: 100}}, [1, 0], 1), ({1: {0: 100}, 0: {1: 100}}, [0, 1, 0], 0.6)],
    ids=["EC.1", "EC.2"],
)
def test_the_examples_of_shared_experience(sharing, sequence, loss):
    world = worlds.Rising(EC_CURVES, shared_experience=sharing)
    result = run(world, Script(sequence), 1000)
    totals = result.oracle_totals["with_floors"]
    assert totals.to_numpy() == pytest.approx(totals.index - loss)
    assert "dynamic programming" in result.oracle
    assert (result.regret == 0).all(axis=None)
    # Alone, the first arm loses 0.5, 0.495 and so on.
    assert oracle(world, 1000, choice="best-arm").totals[-1] == pytest.approx(1000 - 25.25)


@pytest.mark.parametrize(("arms", "horizon"), [(2, 12), (3, 8), (4, 6), (5, 5)])
@pytest.mark.parametrize("sign", [1, -1])
def test_shared_experience_against_every_sequence(arms, horizon, sign):
    rng = np.random.default_rng(arms)
    shapes = [curves.Exponential(rng.random(), 3, start=rng.random()) for _ in range(arms)]
    sharing, bonus = 3 * rng.random((arms, arms)), rng.random(arms) / 10
    shared = {arm: dict(enumerate(row)) for arm, row in enumerate(sharing.tolist())}
    world = worlds.Rising(shapes, shared_experience=shared, experience=2, bonus=bonus)
    best = every_sequence(lambda arm, s: sign * shapes[arm](2 + s), arms, horizon, sharing, bonus)
    assert oracle(world, horizon, lower_is_better=sign < 0).totals == pytest.approx(best)


@pytest.mark.parametrize("seed", range(6))
def test_curves_that_fall_against_every_sequence(seed):
    means = np.random.default_rng(seed).random((4, 7))
    means[: seed % 3].sort()
    means[4 - seed // 2 :] = -np.sort(-means[4 - seed // 2 :])
    best = every_sequence(lambda arm, s: means[arm, s.astype(int)], 4, 7)
    assert oracle(worlds.Tabulated(means), 7, choice="dynamic").totals == pytest.approx(best)


def test_which_oracle_is_the_default():
    tiring = worlds.Rising([curves.Ramp(0, 10, start=1), curves.Flat(0.45)])
    # 1, 0.9, ..., 0.5, and then the other arm.
    assert oracle(tiring, 100).totals[-1] == pytest.approx(4.5 + 94 * 0.45)
    assert oracle(tiring, 100, choice="best-arm").totals[-1] == pytest.approx(45)
    noisy = worlds.Tabulated([[0.9, 0.1, 0.5], [0.6, 0.4, 0.6]])
    assert oracle(noisy, 3)[:2] == ("the best single arm", pytest.approx([0.9, 1, 1.6]))


def test_past_its_limit_the_oracle_refuses_and_says_what_to_do():
    many = worlds.Rising(EC_CURVES * 5, shared_experience={1: {0: 1}})
    tiring = worlds.Rising([curves.Ramp(0, 10, start=1), curves.Flat(0.45)])
    for world, horizon in [(many, 1000), (tiring, 10**9)]:
        with pytest.raises(InputError, match=r"300,000,000 steps.*best-arm"):
            oracle(world, horizon)
    with pytest.raises(InputError, match="neither floors"):
        oracle(tiring, 10, Floors(each=0.1), choice="dynamic")


def by_linprog(values, own, best):
    lowest = own.copy()
    for arm, floor in zip(np.argsort(-values), best, strict=False):
        lowest[arm] = max(lowest[arm], floor)
    return linprog(-values, A_eq=[np.ones(len(own))], b_eq=[1], bounds=[(x, 1) for x in lowest]).x


@pytest.mark.parametrize("seed", range(20))
def test_floors_against_linprog(seed):
    rng = np.random.default_rng(seed)
    values, own, best = rng.random(6), rng.random(6) ** 3 / 9, rng.random(seed % 4) / 6
    eligible = np.arange(6) != seed % 8
    chances = np.zeros(6)
    assert allocate(values, eligible, own, best, False, np.zeros(7, np.int64), chances)
    assert chances[eligible] == pytest.approx(by_linprog(values[eligible], own[eligible], best))
    assert not chances[~eligible].any()

    floors = Floors(arms=dict(enumerate(own.tolist())), best=best)
    total = oracle(worlds.Bernoulli(values), 1000, floors).totals[-1]
    assert total == pytest.approx(1000 * by_linprog(values, own, best) @ values)


@pytest.mark.parametrize(
    ("floors", "expected"),
    [(Floors(each=0.2), [0.6, 0.2, 0.2]), (Floors(best=(0.5, 0.3)), [0.7, 0.3, 0])],
)
def test_known_shares_live_and_simulated(floors, expected):
    bandit = uc.Bandit([0, 1, 2], UCB(), floors=floors)
    for arm, outcome in enumerate([1, 0.5, 0]):
        bandit.record(arm, outcome)
    assert [bandit.probabilities()[arm] for arm in range(3)] == pytest.approx(expected)
    result = run(worlds.Bernoulli([0.9, 0.5, 0.1]), UCB(), 50_000, floors=floors)
    assert result.shares["UCB"].tolist() == pytest.approx(expected, abs=0.01)
    price = 50_000 * (0.9 - np.dot(expected, [0.9, 0.5, 0.1]))
    assert result.price_of_fairness == pytest.approx(price)
    assert result.price_of_fairness_share == pytest.approx(price / 45_000)


@pytest.mark.parametrize(
    "floors",
    [Floors(each=0.1), Floors(arms={0: 0.3, 2: 0.1}), Floors(each=0.05, best=(0.3, 0.25, 0.15))],
    ids=repr,
)
@pytest.mark.parametrize("seed", range(4))
def test_the_fair_oracle_of_rising_curves_against_every_ranking(floors, seed):
    rng = np.random.default_rng(seed)
    shapes = [curves.Sigmoid(0.3 + arm / 7, rng.uniform(0, 12 * arm + 1), 0.3) for arm in range(5)]
    sums = np.array([np.cumsum([0, *shape(np.arange(100))]) for shape in shapes])
    own, totals = np.array([floors.arms.get(arm, floors.each) for arm in range(5)]), []
    for ranking in itertools.permutations(range(5)):
        shares = own.copy()
        shares[list(ranking[: len(floors.best)])] = floors.best
        shares[ranking[0]] += 1 - shares.sum()
        cases = np.outer(shares, np.arange(1, 101))
        totals.append(sum(np.interp(cases[arm], range(101), sums[arm]) for arm in range(5)))
    found = oracle(worlds.Rising(shapes), 100, floors)
    assert found.totals == pytest.approx(np.max(totals, axis=0))
    assert found.unlimited_totals == pytest.approx(sums[:, 1:].max(axis=0))


def test_floors_with_shared_experience_count_what_the_leader_teaches():
    # The second arm's floor is worth 1 a case once the first has had one.
    shapes = [curves.Flat(0.5), curves.Ramp(1, 10**6), curves.Flat(0.6)]
    world = worlds.Rising(shapes, shared_experience={0: {1: 10**7}, 1: {1: 0}})
    found = oracle(world, 1000, Floors(arms={1: 0.5}))
    assert found.totals[-1] == pytest.approx(250 + 499)


def typed(seed, **settings):
    rng = np.random.default_rng(seed)
    kinds = [worlds.CaseType(name, rng.random(3), name + 1) for name in range(3)]
    shapes = [curves.Sigmoid(midpoint=midpoint, rate=0.1) for midpoint in (0, 40, 80)]
    return worlds.Rising(shapes, case_types=kinds, **settings)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("sharing", [None, {0: {2: 2}}])
def test_case_types_against_every_assignment(seed, sharing):
    assignments = itertools.product(range(3), repeat=3)
    policies = {str(arms): Script(arms, by_type=True) for arms in assignments}
    result = run(typed(seed, shared_experience=sharing), policies, 300)
    regret = result.final_regret.iloc[0]
    # The oracle picks before it sees the trial's mix, so a near rival may just pass it.
    assert (regret == 0).sum() == 1
    assert regret.min() > -1.5
    assert result.oracle == "the best fixed arm for each case type"


def test_case_types_with_floors():
    kinds = [worlds.CaseType("a", [0.9, 0.4], 3), worlds.CaseType("b", [0.2, 0.7])]
    for shape in curves.Flat(), curves.Ramp(length=1):
        world = worlds.Rising([shape] * 2, case_types=kinds, experience=1)
        result = run(world, UCB(), 20_000, floors=Floors(each=0.1))
        assert result.price_of_fairness == pytest.approx(20_000 * 0.1 * 0.5)
        assert result.shares["UCB"][0] == pytest.approx(0.75 * 0.9 + 0.25 * 0.1, abs=0.01)


@pytest.mark.parametrize(
    "floors",
    [
        Floors(best=(0.1, 0.8)),
        Floors(best=(0.4, 0.1, 0.3)),
        Floors(arms={1: 0.4}, best=(0.3, 0.3)),
        Floors(arms={3: 0.4}, best=(0.3, 0.3)),
        Floors(arms={3: 0.5}, best=(0.2, 0.25)),
        Floors(arms={1: 0.2, 3: 0.3}, best=(0.25, 0.25)),
        Floors(each=0.05, best=(0.5, 0.05)),
    ],
    ids=repr,
)
@pytest.mark.parametrize("sharing", [None, {0: {1: 1}}])
def test_curves_that_level_off_at_once_have_the_oracle_of_flat_arms(floors, sharing):
    plateaus = np.array([0.1, 0.6, 0.3, 0.9])
    shapes = [curves.Ramp(plateau, 1) for plateau in plateaus]
    found = oracle(worlds.Rising(shapes, shared_experience=sharing), 10_000, floors)
    own = np.array([floors.arms.get(arm, floors.each) for arm in range(4)])
    shares = by_linprog(plateaus, own, floors.best)
    # Only each arm's first case is lost.
    assert found.totals[-1] == pytest.approx(10_000 * shares @ plateaus, abs=2)
    assert found.ranking == (3, 1, 2)[: len(floors.best)]


def test_floors_that_help_have_no_price():
    tiring = worlds.Rising([curves.Ramp(0, 10, start=1)] * 2)
    found = oracle(tiring, 20, Floors(each=0.5))
    # Each arm gives 1, 0.9, ..., 0.1, and one alone would give half as much.
    assert found.totals[-1] == found.unlimited_totals[-1] == pytest.approx(11)
