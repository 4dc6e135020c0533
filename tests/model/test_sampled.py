import numpy as np
import pytest
from scipy import optimize, signal, special

from upcurve._model.families import BERNOULLI, FAMILIES
from upcurve._model.priors import FIT_PRIORS
from upcurve._model.sampled import model as parts
from upcurve._model.sampled.case_mix import Covariate, estimate_case_mix
from upcurve._model.sampled.cases import Cases
from upcurve._model.sampled.cells import gather
from upcurve._model.sampled.diagnostics import diagnose
from upcurve._model.sampled.posterior import infer
from upcurve._model.sampled.ridge import Ridge
from upcurve._model.sampled.sampler import Effort, _Chains, sample
from upcurve._model.sampled.streaks import _correlations
from upcurve._model.shapes import progress


def binary_model(arms, arm, experience, outcome, time=None):
    cases = Cases(BERNOULLI, arms, arm, experience * 1.0, outcome * 1.0, time=time)
    mix = estimate_case_mix(cases, [])
    return parts.Model(cases, gather(cases, mix), mix, direction=1.0, learning_chance=0.5)


@pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)
def test_the_plateau_gives_back_the_average(family):
    average, done, gain = np.meshgrid([0.001, 0.4, 0.999], [0, 0.3, 1], [-6, -0.5, 0, 2, 9])
    plateau = family.plateau(average, done, gain)
    mixed = done * family.mean(plateau) + (1 - done) * family.mean(plateau - gain)
    assert mixed == pytest.approx(average, rel=1e-8)


@pytest.mark.slow
def test_without_the_likelihood_the_sampler_returns_the_prior(monkeypatch):
    """Every move still follows the data, so a wrong Jacobian or correction would show here."""
    monkeypatch.setattr("upcurve._model.sampled.sampler._MANY_CELLS", 0)
    monkeypatch.setattr(Ridge, "firmness", lambda *_: (np.full(3, 0.6), np.full(3, 0.3)))
    arm, experience = np.repeat([0, 1, 2], 3), np.array([0, 1, 2, 0, 9, 20, 50, 60, 70])
    time = np.array([0.0, 3, 6, 1, 4, 7, 2, 5, 8])
    model = binary_model(3, arm, experience, np.array([0, 0, 1, 0, 1, 1, 1, 1, 1]), time)
    model._log_likelihood = lambda settings, links: (0 * links[..., 0], 0 * links[..., :2])
    # Long enough for bias to stand out from sampling error.
    effort = Effort(kept=400, doublings=0, chains=384)
    (state, _, _), _ = sample(model, effort, lambda draws: draws.shared, lambda share: None)
    standard = (state.population - model.prior_mean) / model.prior_sd
    assert standard.mean(axis=0) == pytest.approx(0, abs=0.1)
    assert standard.std(axis=0) == pytest.approx(1, abs=0.08)
    population = state.population.T[..., None]
    slower = state.log_half_life - population[parts.PACE]
    apart = state.log_gain - population[parts.GAIN] - population[parts.TILT] * slower
    own = np.array([apart, slower]) / np.exp(population[[parts.GAIN_SPREAD, parts.PACE_SPREAD]])
    assert own.std(axis=(1, 2)) == pytest.approx(1, abs=0.02)
    assert state.learning.mean() == pytest.approx(0.5, abs=0.03)
    assert (state.shape == parts.FLAT).mean() == pytest.approx(0.4 / 1.4, abs=0.03)
    assert (state.calendar == 0).mean() == pytest.approx(FIT_PRIORS.calendar_still, abs=0.04)
    assert (state.streaks == 0).mean() == pytest.approx(FIT_PRIORS.steady, abs=0.04)
    assert (state.setback == 0).mean() == pytest.approx(
        np.exp(model.setbacks.log_prior[:, 0]).mean(), abs=0.01
    )


def test_one_arm_agrees_with_weighting_draws_from_the_prior(monkeypatch):
    curves_alone = FIT_PRIORS._replace(steady=1 - 1e-9, setback_chance=1e-9)
    for module in ("streaks", "setbacks"):
        monkeypatch.setattr(f"upcurve._model.sampled.{module}.FIT_PRIORS", curves_alone)
    outcome = np.array([0, 0, 1, 0, 0, 1, 0, 1, 1, 0, 1, 1, 1, 1, 0, 1, 1, 1]) * 1.0
    arm, experience = np.zeros(18, dtype=int), np.arange(18.0)
    model, random, draws = (
        binary_model(1, arm, experience, outcome),
        np.random.default_rng(1),
        10**5,
    )
    prior = random.normal(model.prior_mean, model.prior_sd, (draws, 7)).T
    centre = random.normal(model.centre, model.centre_sd, draws)
    level = random.normal(centre, np.exp(prior[parts.LEVEL_SPREAD]))
    slower = random.normal(0, np.exp(prior[parts.PACE_SPREAD]))
    gain = random.lognormal(
        prior[parts.GAIN] + prior[parts.LEAN] * model.standing(level) + prior[parts.TILT] * slower,
        np.exp(prior[parts.GAIN_SPREAD]),
    ).clip(max=25)
    half_life = np.exp(prior[parts.PACE] + slower).clip(1)
    learns = random.random(draws) < 0.5 / 1.4
    shape = np.where(learns, random.choice(["power", "exponential", "sigmoid"], draws), "flat")
    done = np.empty((draws, 19))
    for name in parts.SHAPES:
        done[shape == name] = progress(name, half_life[shape == name, None], np.arange(19))
    plateau = BERNOULLI.plateau(special.expit(level), done[:, :18].mean(axis=1), gain)
    means = done * special.expit(plateau)[:, None]
    means += (1 - done) * special.expit(plateau - gain)[:, None]
    # The model takes each of these runs of cases at its middle.
    runs = np.split(np.arange(18), [1, 2, 4, 5, 8, 10, 14])
    assert model.cells.cases[0].tolist() == list(map(len, runs))
    middles = np.hstack(
        [means[:, [np.median(run).astype(int), run[len(run) // 2]]] for run in runs]
    )
    rates = middles.reshape(draws, -1, 2).mean(axis=2).repeat(list(map(len, runs)), axis=1)
    weights = np.where(outcome, rates, 1 - rates).prod(axis=1)

    cases = Cases(BERNOULLI, 1, arm, experience, outcome)
    posterior = infer(cases, [], np.array([18.0]), np.ones(1), effort=Effort(kept=400, chains=96))
    expected = np.average(learns, weights=weights)
    assert posterior.learning_probability == pytest.approx(expected, abs=0.02)
    levels = [0.05, 0.5, 0.95]
    current = np.quantile(means[:, 18], levels, weights=weights, method="inverted_cdf")
    found = np.quantile(posterior.means(0, np.array([18.0])), levels)
    assert found == pytest.approx(current, abs=0.02)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::RuntimeWarning:autograd")
def test_five_arms_agree_with_a_no_u_turn_sampler(monkeypatch):
    """Mici's sampler, on the model as the manual states it, with one shape and case by case."""
    import autograd
    import autograd.numpy as anp
    import mici

    curves_alone = FIT_PRIORS._replace(steady=1 - 1e-9, setback_chance=1e-9)
    for module in ("streaks", "setbacks"):
        monkeypatch.setattr(f"upcurve._model.sampled.{module}.FIT_PRIORS", curves_alone)
    exponential = np.eye(4)[parts.SHAPES.index("exponential")] + 1e-12
    monkeypatch.setattr(_Chains, "_draw_shares", lambda _, counts: exponential + 0.0 * counts)
    monkeypatch.setattr(_Chains, "_jump_curves", lambda _: None)
    monkeypatch.setattr("upcurve._model.sampled.sampler._SWAP_CHANCE", 0)
    random, practice = np.random.default_rng(4), np.arange(61.0)
    truth = 0.9 - random.uniform(0, 0.2, (5, 1)) - 0.5 * 0.5 ** (practice[:60] / 12)
    outcome = (random.random((5, 60)) < truth) * 1.0
    arm, experience = np.repeat(np.arange(5), 60), np.tile(practice[:60], 5)
    model = binary_model(5, arm, experience, outcome.ravel())

    def curves(z):
        population = model.prior_mean + model.prior_sd * z[[0, 1, 22, 2, 3, 4, 5]]
        gain, lean, tilt, gain_sd, pace, pace_sd, level_sd = population
        slower = anp.exp(pace_sd) * z[17:22]
        gain = gain + tilt * slower
        level = model.centre + z[6] + anp.exp(level_sd) * z[7:12]
        standing = anp.clip((level - model.standing.usual) * model.standing.scale, -3, 3)
        odds_ratio = anp.exp(-anp.exp(gain + lean * standing + anp.exp(gain_sd) * z[12:17]))
        half_life = anp.exp(anp.maximum(pace + slower, 0))
        done = 1 - 0.5 ** (practice / half_life[:, None])
        usual, average = anp.mean(done[:, :60], axis=1), 1 / (1 + anp.exp(-level))
        # The plateau's odds x solve usual·x/(1 + x) + (1 − usual)·rx/(1 + rx) = average.
        a = odds_ratio * (1 - average)
        b = usual + (1 - usual) * odds_ratio - average * (1 + odds_ratio)
        odds = (anp.sqrt(b**2 + 4 * a * average) - b) / (2 * a)
        start, plateau = odds * odds_ratio / (1 + odds * odds_ratio), odds / (1 + odds)
        return start[:, None] + (plateau - start)[:, None] * done, plateau

    def cost(z):
        means = curves(z)[0][:, :60]
        likelihood = anp.sum(anp.log(outcome * means + (1 - outcome) * (1 - means)))
        return (anp.sum(z**2) + z[6] ** 2 * (model.centre_sd**-2 - 1)) / 2 - likelihood

    system = mici.systems.EuclideanMetricSystem(cost, grad_neg_log_dens=autograd.grad(cost))
    nuts = mici.samplers.DynamicMultinomialHMC(
        system, mici.integrators.LeapfrogIntegrator(system, 0.18), random, max_tree_depth=5
    )
    traces = nuts.sample_chains(0, 700, [np.zeros(23)], adapters=[], display_progress=False).traces
    drawn = [curves(z) for z in traces["pos"][0][100:]]

    cases = Cases(BERNOULLI, 5, arm, experience, outcome.ravel())
    posterior = infer(cases, [], np.full(5, 60.0), np.ones(5), effort=Effort(kept=500))
    for ours, theirs in (
        (posterior.current, [means[:, 60] for means, _ in drawn]),
        (posterior.plateau, [plateau for _, plateau in drawn]),
    ):
        ours, theirs = (np.quantile(each, [0.05, 0.5, 0.95], axis=0) for each in (ours, theirs))
        assert np.abs((ours - theirs) / (theirs[2] - theirs[0])).max() < 0.1


def test_case_mix_effects_match_a_plain_logistic_regression():
    random = np.random.default_rng(1)
    arm, experience = np.arange(6000) % 2, np.arange(6000) // 2 * 1.0
    urgent = (random.random(6000) < 0.2 + 0.5 * arm) * 1
    outcome = (random.random(6000) < special.expit(1 + 0.5 * arm - 1.2 * urgent)) * 1.0
    design = np.c_[np.ones(6000), arm, urgent]
    plain = optimize.minimize(
        lambda b: np.logaddexp(0, design @ b).sum() - outcome @ design @ b, [0] * 3
    )

    cases = Cases(BERNOULLI, 2, arm, experience, outcome)
    for column in (Covariate("urgent", urgent, ["no", "yes"]), Covariate("urgent", urgent * 1.0)):
        mix = estimate_case_mix(cases, [column])
        effect = mix.columns[0].effect
        no, yes = (effect._of(value, "urgent") for value in column.labels or (0, 1))
        assert yes - no == pytest.approx(plain.x[2], abs=0.004)
        assert np.where(urgent, yes, no) == pytest.approx(mix.offset)


@pytest.mark.parametrize("fade", [0, 0.8])
def test_the_effective_size_of_an_autoregression_is_the_textbook_one(fade):
    shocks = np.random.default_rng(1).normal(size=(2100, 8, 1))
    draws = signal.lfilter([1], [1, -fade], shocks, axis=0)[100:]
    found = diagnose(draws)
    assert found.effective_size == pytest.approx(16_000 * (1 - fade) / (1 + fade), rel=0.12)
    assert found.r_hat < 1.01
    draws[:, :4] += 2 * draws.std()
    assert not diagnose(draws).converged


def test_runs_of_an_autoregression_are_correlated_as_their_cases_are():
    count = np.array([1, 4, 2, 7])
    cases = np.exp(-np.abs(np.subtract.outer(np.arange(16), np.arange(16))) / 3)
    means = (np.repeat(np.arange(4), count) == np.arange(4)[:, None]) / count[:, None]
    between, with_ends = _correlations(count[None] * 1.0, 3.0)
    assert between[0] == pytest.approx(means @ cases[1:-1, 1:-1] @ means.T)
    assert with_ends[0] == pytest.approx(means @ cases[1:-1, [0, -1]])


@pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)
def test_a_slide_along_the_ridge_can_be_undone_and_has_its_jacobian(family):
    arm, experience = np.arange(80) % 2, np.arange(80) // 2 * 1.0
    outcome = (np.random.default_rng(1).random(80) < 0.3 + experience / 100) * 1.0
    cases = Cases(family, 2, arm, experience, outcome)
    mix = estimate_case_mix(cases, [])
    model = parts.Model(cases, gather(cases, mix), mix, 1.0, 0.5)
    chains = _Chains(model, np.random.default_rng(1), 16)
    old = chains.state._replace(shape=np.full(chains.size, 2))
    new = old._replace(shape=old.shape - 1, log_half_life=old.log_half_life + 0.2)
    follow, firm = chains.ridge.follow, np.ones(chains.size, bool)
    there, jacobian = follow(old, new, firm)
    possible = np.isfinite(jacobian)
    assert possible.mean() > 0.5
    back, _ = follow(new._replace(log_gain=there), old, firm)
    assert back[possible] == pytest.approx(old.log_gain[possible])
    nearby, _ = follow(old._replace(log_gain=old.log_gain + 1e-6), new, firm)
    assert np.log((nearby - there)[possible] / 1e-6) == pytest.approx(jacobian[possible], abs=1e-3)
