"""HRUCB and LinUCB against the formulas, worked with NumPy and SciPy on the stored cases."""

import numpy as np
import pytest
from scipy import stats

import upcurve as uc
from tests.conformance.driving import state_of
from upcurve.policies import HRUCB, LinBMLE, LinUCB
from upcurve.policies._contextual.lifetimes import log_lifetime

pytestmark = pytest.mark.xdist_group("HRUCB")
RNG = np.random.default_rng(1)
X = RNG.uniform(-0.5, 0.5, (300, 3))
R = RNG.normal(X @ [0.6, 0.5, 0.3], np.sqrt(2 + X @ [0.5, 0.8, 0.9]))
CONTEXT = RNG.uniform(-0.5, 0.5, (5, 3))


def trained(policy, features=X, outcomes=R, **options):
    bandit = uc.Bandit(range(5), policy=policy, seed=1, **options)
    for row, outcome in zip(features, outcomes, strict=True):
        bandit.record(0, outcome, context=row)
    return bandit


def scores(bandit, **asked):
    bandit.probabilities(**asked)
    return bandit._ledger.learners.by_key[None].run.work.scores


def by_the_book(slope, intercept, ridge):
    """(3.10) to (3.12): each arm's mean, variance and width."""
    inverse = np.linalg.inv(X.T @ X + ridge * np.eye(3))
    theta = inverse @ X.T @ R
    phi = inverse @ X.T @ (((R - X @ theta) ** 2 - intercept) / slope)
    widths = np.sqrt(np.einsum("ai,ij,aj->a", CONTEXT, inverse, CONTEXT))
    return CONTEXT @ theta, slope * CONTEXT @ phi + intercept, widths


def test_the_estimators_equal_a_refit_on_all_residuals():
    mean, variance, _ = by_the_book(0.5, 2, 3)
    risk = stats.norm.cdf(-0.4, mean, np.sqrt(variance))
    predicted = trained(HRUCB(link=(0.5, 2), ridge=3)).predict(CONTEXT, threshold=-0.4)
    np.testing.assert_allclose(predicted, np.c_[mean, variance, risk, 1 / risk], rtol=1e-9)
    assert list(predicted) == ["mean", "variance", "risk", "lifetime"]


@pytest.mark.parametrize("objective", ["lifetime", "total"])
def test_the_theoretical_index(objective):
    (c1, c2, c3, c4), n, d, ridge, bound, top = (2, 3, 0.1, 0.01), 300, 3, 2, 4, 4

    def first(delta):
        return top * np.sqrt(d * np.log((n + ridge) / (delta * ridge))) + np.sqrt(ridge)

    third = 0.1 / n**2 / 3
    second = np.sqrt(2 * d * top**2 * ((np.log(c1 / third) / c2) ** 2 + 1))
    crossed = np.sqrt(2 * d * top * np.log(d / third))
    rho = (first(third) * (first(third) + 2 * crossed) + second) / 0.5 + bound**2 * np.sqrt(ridge)
    mean, variance, widths = by_the_book(0.5, 2, ridge)
    value = (mean if objective == "total" else 1) / stats.norm.cdf(0.2, mean, np.sqrt(variance))
    index = value + (c3 * first(0.1) + c4 * rho) * widths
    policy = HRUCB(0.2, link=(0.5, 2), ridge=ridge, constants=(c1, c2, c3, c4), objective=objective)
    found = scores(trained(policy), context=CONTEXT)
    np.testing.assert_allclose(found, np.sign(index) * np.log1p(np.abs(index)), rtol=1e-9)


def test_the_practical_index_raises_the_mean():
    mean, variance, widths = by_the_book(1, 2, 1)
    sd = np.sqrt(variance)
    expected = -stats.norm.logcdf(0, mean + 0.5 * np.sqrt(np.log(302)) * sd * widths, sd)
    np.testing.assert_allclose(scores(trained(HRUCB(0, link=(1, 2))), context=CONTEXT), expected)


def test_textbook_linucb():
    mean, _, widths = by_the_book(1, 2, 3)
    bandit = trained(LinUCB(width=0.7, ridge=3, standardise=False))
    np.testing.assert_allclose(scores(bandit, context=CONTEXT), mean + 0.7 * widths)


def test_linbmle_adds_half_the_bias_times_the_squared_width():
    mean, _, widths = by_the_book(1, 2, 3)
    bandit = trained(LinBMLE(bias=0.7, ridge=3, standardise=False))
    expected = mean + 0.7 * np.sqrt(300) * widths**2 / 2
    np.testing.assert_allclose(scores(bandit, context=CONTEXT), expected)


def test_standardised_means_are_ridge_regression_with_an_intercept():
    scaled = (X - X.mean(axis=0)) / X.std(axis=0)
    weights = np.linalg.solve(scaled.T @ scaled + 5 * np.eye(3), scaled.T @ R)
    expected = R.mean() + (CONTEXT - X.mean(axis=0)) / X.std(axis=0) @ weights
    np.testing.assert_allclose(trained(LinUCB(ridge=5)).predict(CONTEXT)["mean"], expected)


def test_a_threshold_known_by_its_distribution():
    sample = (-1, -0.2, 0.9)
    predicted = trained(HRUCB(sample)).predict(CONTEXT)
    risks = stats.norm.cdf(np.c_[list(sample)], predicted["mean"], np.sqrt(predicted["variance"]))
    np.testing.assert_allclose(predicted["risk"], risks.mean(axis=0))
    np.testing.assert_allclose(predicted["lifetime"], (1 / risks).mean(axis=0))


@pytest.mark.parametrize("margin", [-30, -6, -1, 0, 8, 34.9, 35.1, 500, 1e8])
def test_lifetimes_do_not_underflow(margin):
    found = log_lifetime(float(margin), 1.0, 1.0, 0.0, np.empty(0))
    assert found == pytest.approx(-stats.norm.logcdf(-margin), rel=1e-11, abs=0)


def test_units_and_offsets_change_nothing():
    scale, shift = np.array([1000, 1e-3, 7]), np.array([1e7, -5, 0])
    plain = trained(HRUCB()).predict(CONTEXT, -0.5)
    moved = trained(HRUCB(), X * scale + shift, R * 1000 + 20_000)
    predicted = moved.predict(CONTEXT * scale + shift, 19_500)
    np.testing.assert_allclose(predicted["lifetime"], plain["lifetime"], rtol=1e-6)
    np.testing.assert_allclose(predicted["variance"], plain["variance"] * 1e6, rtol=1e-6)


def test_where_lower_is_better_people_leave_above_the_threshold():
    mirrored = trained(HRUCB(), X, -R, lower_is_better=True).predict(CONTEXT, 0.5)
    np.testing.assert_allclose(mirrored["risk"], trained(HRUCB()).predict(CONTEXT, -0.5)["risk"])


def test_the_sample_grows_with_people_and_membership_is_fixed_when_decided():
    bandit = uc.Bandit(range(5), policy=HRUCB(0, growth=2), seed=1)
    ids = [bandit.decide(context=CONTEXT, person=person).id for person in "aaabbbbac"]
    for id, outcome in reversed(list(zip(ids, 2.0 ** np.arange(9), strict=True))):
        bandit.observe(id, outcome)
    model = state_of(bandit).model
    assert (model.gram[0, 0], model.moment[0]) == (5, 1 + 2 + 8 + 16 + 256)


def test_a_persons_threshold_carries_over():
    bandit = uc.Bandit(range(5), policy=HRUCB())
    bandit.decide(context=CONTEXT, person="a", threshold=0.25)
    bandit.decide(context=CONTEXT, person="a")
    assert bandit.history()["threshold"].tolist() == [0.25, 0.25]
    with pytest.raises(uc.InputError, match="needs a threshold"):
        bandit.decide(context=CONTEXT, person="b")


def test_with_one_feature_an_arm_it_prefers_the_steady_arm_to_the_better_mean():
    rng, bandit = np.random.default_rng(2), uc.Bandit(range(3), policy=HRUCB(0), seed=1)
    for _ in range(1500):
        decision = bandit.decide(context=np.eye(3))
        bandit.observe(decision.id, rng.normal([3, 1, 0][decision.arm], [4, 0.5, 1][decision.arm]))
    assert bandit.summary()["share"][1] > 0.95


def test_a_block_for_each_arm_lets_the_best_arm_depend_on_the_person():
    rng, bandit = np.random.default_rng(3), uc.Bandit(["young", "old"], LinUCB(), seed=1)
    right = []
    for age in rng.uniform(20, 60, 600):
        decision = bandit.decide(context=np.kron(np.eye(2), [1, age]))
        gain = (age - 40) / 10 * (1 if decision.arm == "old" else -1)
        bandit.observe(decision.id, rng.normal(gain))
        right.append(gain > 0)
    assert np.mean(right[300:]) > 0.95


@pytest.mark.parametrize("policy", [HRUCB(0), LinUCB()], ids=repr)
def test_the_same_features_for_every_eligible_arm_give_a_warning(policy, recwarn):
    bandit = uc.Bandit(["a", "b", "c"], policy)
    bandit.decide(context=[[41, 3], [41, 4], [41, 3]])
    bandit.decide(context=[[41, 3]] * 3, eligible=["b"])
    assert not recwarn
    for context, eligible in ([[41, 3]] * 3, None), ([[0, 0], [41, 3], [41, 3]], ["b", "c"]):
        with pytest.warns(UserWarning, match="cannot tell the arms apart.*features="):
            bandit.decide(context=context, eligible=eligible)


@pytest.mark.filterwarnings("ignore:every arm has the same row")
@pytest.mark.parametrize("policy", [HRUCB(0), HRUCB(0, link=(1, 2)), LinUCB()], ids=repr)
@pytest.mark.parametrize(
    "features", [np.zeros((3, 2)), np.full((3, 2), 7.0), np.array([[1, 2], [2, 4], [3, 6.0]]) * 1e9]
)
def test_constant_zero_and_collinear_features_give_finite_scores(policy, features):
    bandit = uc.Bandit(range(3), policy=policy, seed=1)
    for outcome in R[:40]:
        bandit.observe(bandit.decide(context=features).id, outcome)
    assert np.isfinite(scores(bandit, context=features)).all()
    assert np.isfinite(bandit.predict(features)).all(axis=None)


@pytest.mark.filterwarnings("ignore:every arm has the same row")
@pytest.mark.parametrize(
    ("context", "message"),
    [
        ([[1, 2], [1]], "ragged"),
        ([[1, 2], [1, np.inf]], "holds inf in row 1, column 1"),
        ([[1, 2], [np.nan, 0]], "holds nan in row 1, column 0"),
        ([1, 2], "a row of features for each arm"),
        ([[1, 2]] * 3, "3 rows"),
        ({"a": [1, 2]}, "no features for 'b'"),
        ({"a": [1, 2], "b": [1, 2], "c": [1, 2]}, "unknown arm in the context 'c'"),
        ([[1, 2, 3]] * 2, "3 features, but earlier ones had 2"),
        (np.zeros((2, 129)), "the limit is 128"),
        (None, "needs a context"),
    ],
)
def test_a_bad_context_is_refused(context, message):
    bandit = uc.Bandit(["a", "b"], policy=LinUCB())
    bandit.decide(context={"b": [0, 1], "a": [1, 0]})
    with pytest.raises(uc.InputError, match=message):
        bandit.decide(context=context)
    assert len(bandit.history()) == 1
