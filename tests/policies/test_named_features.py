"""LinUCB and HRUCB on named features, against one large ridge regression in NumPy."""

import numpy as np
import pytest
from scipy import stats

import upcurve as uc
from tests.policies.scoring import Compiled
from upcurve.policies import HRUCB, LinUCB, Setting
from upcurve.policies._contextual import hybrid_variance
from upcurve.policies._contextual.features import capacity_of, encode
from upcurve.policies._runtime import start_run

pytestmark = pytest.mark.xdist_group("HRUCB")
KINDS = ("number", "category", "number")
ARMS = 4


def synthetic_cases(count, seed):
    """Rows, arms and outcomes. The last arm gets no case."""
    rng = np.random.default_rng(seed)
    rows = np.c_[rng.normal(40, 10, count), rng.integers(0, 3, count), rng.lognormal(size=count)]
    arms = rng.integers(0, ARMS - 1, count)
    means = 5 + rows[:, 0] / 10 * (arms - 0.5) + (rows[:, 1] == arms)
    outcomes = rng.normal(means, 1 + arms * (rows[:, 1] == 1))
    rows[rng.random(rows.shape) < 0.1] = np.nan
    return rows, arms, outcomes


ROWS, CHOSEN, OUTCOMES = synthetic_cases(300, 1)
ASKED = np.array([[35, 1, 2], [np.nan, 7, 0.5], [60, np.nan, np.nan]])


class Run(Compiled):
    def __init__(self, policy, kinds=KINDS, arms=ARMS, sign=1.0):
        arms = tuple(map(uc.Arm, range(arms)))
        setting = Setting(arms=arms, features=len(kinds), feature_kinds=kinds, sign=sign)
        super().__init__(start_run(policy, setting, np.zeros(len(arms)), (), np.zeros((0, 0))))
        self.policy, self.state = policy, self.run.state

    def feed(self, rows=ROWS, arms=CHOSEN, outcomes=OUTCOMES):
        for row, arm, outcome in zip(rows, arms, outcomes, strict=True):
            self.use(row, arm)
            self.learn(row, arm, outcome)
        return self

    def predict(self, row):
        return self.policy._predict(self.state, row[None], np.nan)

    def columns(self, rows):
        encoder = self.state.named.encoder
        out = np.zeros((len(rows), capacity_of(encoder)))
        for row, target in zip(rows, out, strict=True):
            encode(encoder, row, target)
        return out[:, : encoder.fitted.used[0]]


class Reference:
    """A block of shared columns, and a block for each arm."""

    def __init__(self, columns, arms, ridge):
        size, self.arms = columns.shape[1], arms
        shared = np.r_[0, np.full(size - 1, len(KINDS))]
        self.own = ridge * np.r_[1, np.full(size - 1, np.sqrt(len(KINDS)) / 2)]
        self.ridges = np.r_[ridge * shared, np.tile(self.own, ARMS)]
        self.design = self.blocks(columns, arms)
        self.inverse = np.linalg.inv(self.design.T @ self.design + np.diag(self.ridges))

    @staticmethod
    def blocks(columns, arms):
        flags = np.c_[np.ones(len(arms)), np.eye(ARMS)[arms]]
        return np.array([np.kron(*pair) for pair in zip(flags, columns, strict=True)])

    def for_each_arm(self, column_row):
        return self.blocks(np.tile(column_row, (ARMS, 1)), np.arange(ARMS))

    def weights(self, outcomes):
        return self.inverse @ self.design.T @ outcomes

    def noise(self, outcomes):
        weights = self.weights(outcomes)
        unexplained = ((outcomes - self.design @ weights) ** 2).sum() + self.ridges @ weights**2
        return (unexplained + outcomes.var(ddof=1)) / len(outcomes)

    def widths(self, column_row):
        rows = self.for_each_arm(column_row)
        return np.r_[np.sqrt(np.diag(rows @ self.inverse @ rows.T))[:-1], np.inf]


@pytest.mark.parametrize("sign", [1.0, -1.0])
@pytest.mark.parametrize("pending", [0, 40])
def test_linucb_is_the_hybrid_ridge_regression(pending, sign):
    known = len(ROWS) - pending
    run = Run(LinUCB(width=0.7, ridge=2), sign=sign)
    run.feed(ROWS[:known], CHOSEN[:known], OUTCOMES[:known])
    for row, arm in zip(ROWS[known:], CHOSEN[known:], strict=True):
        run.use(row, arm)
    observed = Reference(run.columns(ROWS[:known]), CHOSEN[:known], 2)
    decided, noise = Reference(run.columns(ROWS), CHOSEN, 2), observed.noise(OUTCOMES[:known])
    for row, columns in zip(ASKED, run.columns(ASKED), strict=True):
        means = observed.for_each_arm(columns) @ observed.weights(OUTCOMES[:known])
        expected = sign * means + 0.7 * np.sqrt(noise) * decided.widths(columns)
        np.testing.assert_allclose(run.scores(row), expected, rtol=1e-9)
        np.testing.assert_allclose(run.predict(row)["mean"], means, rtol=1e-9)
        np.testing.assert_allclose(run.predict(row)["variance"], noise, rtol=1e-9)


def variances_by_refitting(run, asked, rows=ROWS, leading=None):
    columns = run.columns(rows)
    means = Reference(columns, CHOSEN, 1)
    noise, squares = means.noise(OUTCOMES), (OUTCOMES - means.design @ means.weights(OUTCOMES)) ** 2
    for arm in range(ARMS - 1):
        own = columns[arm == CHOSEN]
        hat = own @ np.linalg.solve(own.T @ own + np.diag(means.own), own.T)
        squares[arm == CHOSEN] += noise * np.diag(hat).mean()
    spread = Reference(columns[:, :leading], CHOSEN, 1)
    fitted = spread.for_each_arm(asked[:leading]) @ spread.weights(squares)
    shrunk = (len(ROWS) * fitted + 20 * noise) / (len(ROWS) + 20)
    return np.maximum(shrunk, noise * np.minimum(means.widths(asked), 1))


def test_hrucb_regresses_the_squared_residuals_of_a_refit():
    run = Run(HRUCB(3)).feed()
    reference = Reference(run.columns(ROWS), CHOSEN, 1)
    for row, columns in zip(ASKED, run.columns(ASKED), strict=True):
        means = reference.for_each_arm(columns) @ reference.weights(OUTCOMES)
        sd, predicted = np.sqrt(variances_by_refitting(run, columns)), run.predict(row)
        np.testing.assert_allclose(predicted["variance"], sd**2, rtol=1e-8)
        np.testing.assert_allclose(predicted["risk"], stats.norm.cdf(3, means, sd), rtol=1e-7)
        hopes = means + 0.5 * np.sqrt(np.log(302)) * sd * reference.widths(columns)
        np.testing.assert_allclose(run.scores(row), -stats.norm.logcdf(3, hopes, sd), rtol=1e-7)


@pytest.mark.parametrize(("leading", "most"), [(2, 30_000), (4, 49_000)])
def test_short_of_room_the_variance_uses_the_leading_columns_and_says_so(
    leading, most, monkeypatch, recwarn
):
    monkeypatch.setattr(hybrid_variance, "MAX_COEFFICIENTS", most)
    run, rows = Run(HRUCB(3)), np.nan_to_num(ROWS)
    assert len(recwarn) == (leading <= len(KINDS))
    with pytest.warns(UserWarning, match=f"only the first {leading - 1} numbers and labels"):
        found = run.feed(rows).predict(ASKED[0])["variance"]
    expected = variances_by_refitting(run, run.columns(ASKED)[0], rows, leading)
    np.testing.assert_allclose(found, expected, rtol=1e-8)


@pytest.mark.parametrize("policy", [LinUCB(), HRUCB(3)], ids=repr)
class TestEither:
    def test_units_and_offsets_change_nothing(self, policy):
        scale, shift = np.array([1e4, 1, 1e-5]), np.array([1.8e9, 0, -3])
        plain, moved = Run(policy).feed(), Run(policy).feed(ROWS * scale + shift)
        for row in ASKED:
            np.testing.assert_allclose(moved.scores(row * scale + shift), plain.scores(row), 1e-6)

    def test_outcomes_may_come_in_any_order_and_be_taken_back(self, policy):
        run = Run(policy)
        for row, arm in zip(ROWS, CHOSEN, strict=True):
            run.use(row, arm)
            run.learn(row, arm, 50)
        run.scores(ASKED[0])
        for case in np.random.default_rng(2).permutation(len(ROWS)):
            run.learn(ROWS[case], CHOSEN[case], 50, -1.0)
            run.learn(ROWS[case], CHOSEN[case], OUTCOMES[case])
        np.testing.assert_allclose(run.scores(ASKED[0]), Run(policy).feed().scores(ASKED[0]), 1e-8)

    def test_a_replay_that_never_scores_gives_the_same_bits(self, policy):
        run = Run(policy)
        for case, (row, arm) in enumerate(zip(ROWS, CHOSEN, strict=True)):
            run.scores(row)
            run.use(row, arm)
            if case % 3:
                run.learn(row, arm, OUTCOMES[case])
        replayed = Run(policy)
        for case, (row, arm) in enumerate(zip(ROWS, CHOSEN, strict=True)):
            replayed.use(row, arm)
            if case % 3:
                replayed.learn(row, arm, OUTCOMES[case])
        assert run.scores(ASKED[0]).tolist() == replayed.scores(ASKED[0]).tolist()

    @pytest.mark.parametrize(
        "row", [[np.nan] * 3, [0, 0, 0], [1e15, 2.0**53 - 1, -1e15]], ids=["nan", "zero", "huge"]
    )
    def test_no_score_is_nan_from_the_first_case_on(self, policy, row):
        run, row = Run(policy), np.array(row, float)
        for case in range(30):
            given = row if case % 2 or case < 10 else ROWS[case]
            scores = run.scores(given)
            assert np.isfinite(scores[: min(case, ARMS)]).all()
            assert (scores[case:] == np.inf).all()
            run.use(given, case % ARMS)
            if case > 5:
                run.learn(given, case % ARMS, OUTCOMES[case] * (case > 12))

    def test_nothing_is_predicted_before_an_outcome(self, policy):
        assert np.isnan(Run(policy).predict(ASKED[0])["mean"]).tolist() == [True] * ARMS


def test_hrucb_finds_a_variance_that_follows_the_last_of_100_features():
    rng = np.random.default_rng(3)
    rows, arms = rng.normal(size=(3000, 100)), rng.integers(0, 2, 3000)
    rows[:, -1] = rng.integers(0, 2, 3000)
    outcomes = rng.normal(5, np.where(rows[:, -1] == arms, 3, 1))
    run = Run(HRUCB(3), ("number",) * 100, 2).feed(rows, arms, outcomes)
    found = [run.predict(np.r_[np.zeros(99), last])["variance"] for last in (0, 1)]
    np.testing.assert_allclose(found, [[9, 1], [1, 9]], atol=1.5)


def test_100_features_and_1000_arms_against_the_same_model_as_a_gaussian_process():
    rng = np.random.default_rng(4)
    rows = rng.normal(size=(1000, 100))
    outcomes = rng.normal(rows.sum(axis=1))
    run = Run(LinUCB(), ("number",) * 100, 1000).feed(rows, np.arange(1000), outcomes)
    columns = run.columns(rows)[:, 1:]
    products = columns @ columns.T
    # 1e7 stands for the flat prior of the shared intercept.
    shared, own = 1e7 + products / 100, 1 + products / 5
    weights = np.linalg.solve(shared + np.diag(np.diag(own) + 1), outcomes)
    expected = shared[0] @ weights + own[0] * weights
    np.testing.assert_allclose(run.predict(rows[0])["mean"], expected, atol=1e-4)


@pytest.mark.parametrize(
    ("policy", "kinds", "arms", "message"),
    [
        (LinUCB(standardise=False), KINDS, 2, "always standardised"),
        (HRUCB(0, link=(1, 2)), KINDS, 2, "not for named features"),
        (LinUCB(), ("category",) * 100, 5000, "room for 1,988 arms, not 5,000"),
    ],
)
def test_what_cannot_work_is_refused(policy, kinds, arms, message):
    with pytest.raises(uc.InputError, match=message):
        Run(policy, kinds, arms)
