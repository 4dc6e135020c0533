"""Laying candidate curves."""

import numba
import numpy as np

from upcurve._model.curves.candidates import CANDIDATES, _find_bands
from upcurve._model.curves.scale import BANDS
from upcurve._model.curves.shape_table import SLOTS


def test_each_point_falls_in_the_band_that_a_sorted_search_gives():
    rng = np.random.default_rng(1)
    masses = rng.random((BANDS, SLOTS)) * (rng.random((BANDS, SLOTS)) < 0.7)
    edges = np.vstack([np.zeros(SLOTS), masses.cumsum(axis=0)]).astype(np.float32)
    slots = np.arange(CANDIDATES) % SLOTS
    points = (rng.uniform(1e-4, 1 - 1e-4, CANDIDATES) * edges[-1, slots]).astype(np.float32)
    shares, bands = points.copy(), np.full(CANDIDATES, 7, np.uint32)
    numba.njit(lambda a, b, c: _find_bands(a, b, c))(edges.ravel(), shares, bands)
    wanted = [np.searchsorted(edges[:, s], p) - 1 for s, p in zip(slots, points, strict=True)]
    assert bands.tolist() == wanted
    assert {0, BANDS - 1} <= set(wanted)
    low, high = edges[bands, slots], edges[bands + 1, slots]
    np.testing.assert_allclose(shares, (points - low) / (high - low), rtol=1e-5)
