"""The samplers against SciPy's distributions."""

from fractions import Fraction

import numba
import numpy as np
import pytest
from scipy import stats

from upcurve._engine import families, gamma_batch, samplers
from upcurve._engine.stream import key_for, new_position, seek, subkey, unit

pytestmark = pytest.mark.xdist_group("samplers")
KEY = key_for("samplers")
# The chance that a correct sampler fails one check, had the seed been another.
LEVEL = 1e-4


@numba.njit
def addressed(sampler, count, position, *parameters):
    """One draw from each address, as decisions take them."""
    draws = np.empty(count)
    for number in range(count):
        seek(position, KEY, number)
        draws[number] = sampler(position, *parameters)
    return draws


def draws(sampler, *parameters, count=200_000):
    return addressed(sampler, count, new_position(), *parameters)


@pytest.mark.parametrize(
    ("sampler", "parameters", "expected"),
    [
        (samplers.uniform, (), stats.uniform()),
        (samplers.exponential, (), stats.expon()),
        (samplers.normal, (), stats.norm()),
        *[(samplers.gamma, (shape,), stats.gamma(shape)) for shape in (0.3, 1.0, 2.5, 40.0, 1e7)],
        *[
            (samplers.beta, shapes, stats.beta(*shapes))
            for shapes in ((0.5, 0.5), (1.0, 1.0), (2.0, 9.0), (7e4, 3e4))
        ],
        (families.draw_outcome, (families.GAUSSIAN, -3.0, 2.0), stats.norm(-3, 2)),
        (families.draw_outcome, (families.EXPONENTIAL, 0.3, 1.0), stats.expon(scale=0.3)),
        (families.draw_outcome, (families.GAMMA, 6.0, 3.0), stats.gamma(3, scale=2)),
    ],
)
def test_continuous_samplers(sampler, parameters, expected):
    assert stats.kstest(draws(sampler, *parameters), expected.cdf).pvalue > LEVEL


def in_a_batch(shapes):
    position, batch = new_position(), gamma_batch.new_batch(len(shapes))
    batch.shapes[: len(shapes)] = shapes
    seek(position, KEY, 0)
    gamma_batch.draw_gammas(position, batch, len(shapes))
    return batch.draws[: len(shapes)], position[0]


@pytest.mark.parametrize("count", [1, 3, 4, 59, 60, 61, 2001])
def test_a_batch_draws_what_single_draws_would(count):
    shapes = np.random.default_rng(count).choice([0.1, 0.99, 1, 1.5, 8, 1e9], count)
    position, expected = new_position(), []
    seek(position, KEY, 0)
    starts = [int(position[0]) + place * 2**20 * 0x9E3779B97F4A7C15 for place in range(count + 1)]
    for start, shape in zip(starts, shapes, strict=False):
        position[0] = start % 2**64
        expected.append(samplers.gamma(position, shape))
    values, end = in_a_batch(shapes)
    assert (values.tolist(), end) == (expected, starts[-1] % 2**64)


@pytest.mark.parametrize("shape", [0.3, 1, 1.7, 12, 1e6])
def test_gammas_in_a_batch(shape):
    ranks = stats.gamma(shape).cdf(in_a_batch(np.full(1_000_000, shape))[0])
    assert stats.kstest(ranks, "uniform").pvalue > LEVEL
    assert stats.chisquare(np.histogram2d(ranks[::2], ranks[1::2], 8)[0].ravel()).pvalue > LEVEL


def test_the_shortcut_accepts_nothing_that_the_exact_test_rejects():
    rng = np.random.default_rng(1)
    for centre, deviate in zip(
        2 / 3 + rng.exponential(2, 2000), rng.uniform(-5, 5, 2000), strict=True
    ):
        cube = (1 + deviate / np.sqrt(9 * centre)) ** 3
        rate = np.exp(deviate**2 / 2 + centre * (1 - cube + np.log(cube))) if cube > 0 else 0
        assert not samplers.gamma_trial(centre, deviate / np.sqrt(9 * centre), rate + 1e-12)[1]


def test_the_normal_tail_and_wedges_have_their_mass():
    sizes = np.abs(draws(samplers.normal, count=8_000_000))
    edges = np.array([0, 0.05, 0.2, 1, 2, 3, 3.4, 3.654, 3.8, 4.1, 4.5, np.inf])
    expected = np.diff(stats.halfnorm.cdf(edges)) * len(sizes)
    assert stats.chisquare(np.histogram(sizes, edges)[0], expected).pvalue > LEVEL


@pytest.mark.parametrize(
    ("family", "mean", "parameter", "expected"),
    [
        (families.BERNOULLI, 0.015, 1, stats.bernoulli(0.015)),
        *[(families.POISSON, mean, 1, stats.poisson(mean)) for mean in (0.2, 29, 31, 5000)],
        *[(families.BINOMIAL, 0.3 * n, n, stats.binom(n, 0.3)) for n in (5, 31, 10_000)],
    ],
)
def test_counting_samplers(family, mean, parameter, expected):
    counts = draws(families.draw_outcome, family, float(mean), float(parameter), count=100_000)
    tops = np.unique(expected.ppf(np.linspace(0.001, 0.999, 25)))
    tops = tops[expected.sf(tops) > 0]
    seen = np.bincount(np.searchsorted(tops, counts), minlength=len(tops) + 1)
    shares = np.diff([0, *expected.cdf(tops), 1])
    assert stats.chisquare(seen, shares * len(counts)).pvalue > LEVEL


def test_neighbouring_addresses_are_independent():
    numbers = draws(samplers.uniform)
    pairs = np.histogram2d(numbers[::2], numbers[1::2], bins=16)[0]
    assert stats.chisquare(pairs.ravel()).pvalue > LEVEL
    assert len({subkey(key, part) for key in range(100) for part in range(100)}) == 10_000


def test_tiny_beta_shapes_give_the_ends_and_never_nan():
    values = draws(samplers.beta, 3e-5, 1e-5, count=20_000)
    assert values.mean() == pytest.approx(0.75, abs=0.008)


@pytest.mark.parametrize("top", [0, 1, 2**51, 0x123456789ABCD, 2**52 - 1])
def test_a_word_becomes_the_middle_of_its_share_of_the_unit_interval(top):
    assert unit(np.uint64(top << 12 | 0xFFF)) == Fraction(2 * top + 1, 2**53)
