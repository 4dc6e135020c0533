"""Ridge regression on named features, with shared weights and weights of each arm's own.

This is the hybrid model of Li, Chu, Langford and Schapire (2010): the mean is (β + θₐ)ᵀz. With Gₐ
and bₐ an arm's Σ zzᵀ and Σ r·z, Λ the ridges of θₐ and Mₐ = (Gₐ + Λ)⁻¹,

    S = the ridges of β + Σₐ (Λ − ΛMₐΛ),   β = S⁻¹ Σₐ ΛMₐbₐ,   β + θₐ = Mₐ(bₐ + Λβ),

and the squared width is zᵀMₐz + uᵀS⁻¹u with u = ΛMₐz. So a decision costs arms × columns², and
columns³ for each Mₐ that has changed.

With features of arms, β is Σₖ tₐₖ βₖ over an arm's traits t, the first of which is 1. S then has a
block for each pair of traits, in which each arm counts tₐₖ tₐₗ times.

The sums are of raw columns, so that the scale can move. A symmetric matrix is packed as the rows
of its lower triangle, so that its leading columns are a prefix however many more there are.
"""

import math
from typing import NamedTuple

import numpy as np

from upcurve._arrays import Booleans, Floats
from upcurve._compile.decorators import kernel, routine
from upcurve._errors import InputError
from upcurve.policies._base import Setting
from upcurve.policies._contextual.features import (
    Columns,
    Encoder,
    capacity_of,
    count_row,
    new_encoder,
    raw_columns,
    standardise,
)
from upcurve.policies._contextual.linear import (
    add_multiple,
    dot,
    factorise,
    noise_of,
    solve,
    whiten,
)

# Room is set aside for every column, but memory is touched only for the arms and columns in use.
MAX_HYBRID_VALUES = 1_000_000_000
# Traits times columns. Later traits are left out.
_MOST_SHARED = 192
_LIKE_ARMS = 30.0


class System(NamedTuple):
    """What is solved from one set of Gram matrices, or from their leading columns."""

    own_ridges: Floats
    shared_ridges: Floats
    """By trait and column."""
    traits: Floats
    ridges: Floats
    """Those of S, as it is laid out now."""
    is_fresh: Booleans
    inverses: Floats
    """Each arm's Mₐ."""
    factor: Floats
    """S's Cholesky factor, in the form that `factorise` gives."""
    matrix: Floats
    summed: Floats
    vector: Floats


class Fit(NamedTuple):
    decided: System
    observed: System
    raw: Floats
    row: Floats
    targets: Floats
    weights: Floats
    """Each arm's β + θₐ."""
    means: Floats
    widths: Floats
    noise: Floats


class Hybrid(NamedTuple):
    encoder: Encoder
    decided: Floats
    """Each arm's Σ zzᵀ over all cases, so that pending ones narrow the widths too."""
    gram: Floats
    """The same over the cases with an outcome."""
    moment: Floats
    squares: Floats
    cache: Fit


@kernel
def packed(size: int) -> int:
    """The length of a packed matrix, and so the place where its next row would start."""
    return size * (size + 1) // 2


def new_system(setting: Setting, ridge: float, size: int) -> System:
    # More features make each one's effect smaller. docs/policies.md says how these were chosen.
    own = np.full(size, ridge * math.sqrt(setting.features) / 2)
    arms, entries, traits = (
        len(setting.arms),
        math.comb(size + 1, 2),
        np.ones((len(setting.arms), 1)),
    )
    if setting.arm_features is not None:
        traits = np.hstack([traits, setting.arm_features])
    count, room = traits.shape[1], max(size, min(size * traits.shape[1], _MOST_SHARED))
    shared = np.full((count, size), ridge * count * max(setting.features, 1), float)
    own[0], shared[0, 0] = ridge, 0
    # Features are expected to explain most of how arms differ.
    own *= 1 if count == 1 else _LIKE_ARMS
    return System(
        own_ridges=own,
        shared_ridges=shared,
        traits=traits,
        ridges=np.zeros(room),
        is_fresh=np.zeros(arms, bool),
        inverses=np.zeros((arms, entries)),
        factor=np.zeros((room, room)),
        matrix=np.zeros((room, room)),
        summed=np.zeros(entries),
        vector=np.zeros(room),
    )


def new_hybrid(setting: Setting, ridge: float) -> Hybrid:
    encoder = new_encoder(setting.feature_kinds)
    arms, size = len(setting.arms), capacity_of(encoder)
    entries = math.comb(size + 1, 2)
    if arms > (most := MAX_HYBRID_VALUES // (4 * entries)):
        raise InputError(
            f"these {setting.features} features can take {size:,} columns, which leaves room for "
            f"{most:,} arms, not {arms:,}; use fewer features, and above all fewer categories"
        )
    cache = Fit(
        decided=new_system(setting, ridge, size),
        observed=new_system(setting, ridge, size),
        raw=np.zeros(size),
        row=np.zeros(size),
        targets=np.zeros((arms, size)),
        weights=np.zeros((arms, size)),
        means=np.zeros(arms),
        widths=np.zeros(arms),
        noise=np.zeros(1),
    )
    decided, gram = np.zeros((arms, entries)), np.zeros((arms, entries))
    return Hybrid(encoder, decided, gram, np.zeros((arms, size)), np.zeros(1), cache)


@routine
def add_packed_outer(matrix: Floats, factor: float, row: Floats) -> None:
    for place in range(len(row)):
        if row[place]:
            add_multiple(matrix[packed(place) :], factor * row[place], row, place + 1)


@routine
def multiply(matrix: Floats, vector: Floats, product: Floats) -> None:
    """`product` = the packed `matrix` times `vector`."""
    for place in range(len(vector)):
        row = matrix[packed(place) :]
        product[place] = dot(row, vector, place + 1)
        add_multiple(product, vector[place], row, place)


@kernel
def _load(model: Hybrid, features: Floats) -> int:
    """Fill `cache.raw`, and return the number of columns."""
    raw_columns(model.encoder, features, model.cache.raw)
    size: int = model.encoder.fitted.used[0]
    return size


@routine
def add_case(model: Hybrid, arm: int, features: Floats, weight: float) -> bool:
    """Returns whether the columns or their scale changed."""
    changed = count_row(model.encoder, features, weight)
    add_packed_outer(model.decided[arm], weight, model.cache.raw[: _load(model, features)])
    model.cache.decided.is_fresh[arm] = False
    if changed:
        model.cache.decided.is_fresh[:] = False
        model.cache.observed.is_fresh[:] = False
    return changed


@routine
def add_outcome(model: Hybrid, arm: int, features: Floats, outcome: float, weight: float) -> None:
    """Leaves the case's raw columns in `cache.raw`."""
    raw = model.cache.raw[: _load(model, features)]
    add_packed_outer(model.gram[arm], weight, raw)
    add_multiple(model.moment[arm], weight * outcome, raw, len(raw))
    model.squares[0] += weight * outcome * outcome
    model.cache.observed.is_fresh[arm] = False


@routine
def _invert(system: System, columns: Columns, gram: Floats, inverse: Floats, size: int) -> None:
    matrix, factor = system.matrix, system.factor
    for row in range(size):
        for column in range(row + 1):
            matrix[row, column] = matrix[column, row] = gram[packed(row) + column]
    for row in range(size):
        standardise(columns, matrix[row][:size])
    for row in range(size):
        for column in range(row):
            matrix[row, column], matrix[column, row] = matrix[column, row], matrix[row, column]
    for row in range(size):
        standardise(columns, matrix[row][:size])
    factorise(matrix, system.own_ridges[:size], factor)
    # The inverse is the sum of the outer products of the rows of the factor's inverse.
    inverse[: packed(size)] = 0
    for row in range(size):
        matrix[row][:row] = 0
        matrix[row, row] = factor[row, row]
        for earlier in range(row):
            share = -factor[row, earlier] * factor[row, row]
            add_multiple(matrix[row], share, matrix[earlier], earlier + 1)
        add_packed_outer(inverse, 1.0, matrix[row][: row + 1])


@routine
def refresh(system: System, columns: Columns, grams: Floats, size: int) -> None:
    """Bring S and the Mₐ of arms with cases up to date.

    S is summed anew, never updated, so that a lost cache comes back bit for bit.
    """
    ridges, summed, traits = system.own_ridges, system.summed, _traits_in_use(system, size)
    for arm in range(len(grams)):
        if grams[arm, 0] and not system.is_fresh[arm]:
            _invert(system, columns, grams[arm], system.inverses[arm], size)
            system.is_fresh[arm] = True
    for one in range(traits):
        for other in range(one + 1):
            summed[: packed(size)] = arms = 0.0
            for arm in range(len(grams)):
                if grams[arm, 0]:
                    weight = system.traits[arm, one] * system.traits[arm, other]
                    add_multiple(summed, weight, system.inverses[arm], packed(size))
                    arms += weight
            for row in range(size):
                block = system.matrix[one * size + row][other * size :]
                for column in range(size if other < one else row + 1):
                    entry = summed[packed(max(row, column)) + min(row, column)]
                    block[column] = -ridges[row] * entry * ridges[column]
                block[row] += arms * ridges[row]
                system.ridges[one * size + row] = system.shared_ridges[one, row]
    factorise(system.matrix, system.ridges[: traits * size], system.factor)


@kernel
def _traits_in_use(system: System, size: int) -> int:
    return int(min(system.traits.shape[1], len(system.vector) // size))


@routine
def regress(system: System, grams: Floats, targets: Floats, weights: Floats, size: int) -> None:
    """Each arm's β + θₐ from its bₐ in `targets`, after `refresh`."""
    ridges, traits = system.own_ridges, _traits_in_use(system, size)
    shared = system.vector[: traits * size]
    shared[:] = 0
    for arm in range(len(grams)):
        if grams[arm, 0]:
            multiply(system.inverses[arm], targets[arm][:size], weights[arm])
            for trait in range(traits):
                add_multiple(shared[trait * size :], system.traits[arm, trait], weights[arm], size)
    for place in range(len(shared)):
        shared[place] *= ridges[place % size]
    solve(system.factor, shared)
    pull = system.matrix[0][:size]
    for arm in range(len(grams)):
        weights[arm][:size] = 0
        for trait in range(traits):
            add_multiple(weights[arm], system.traits[arm, trait], shared[trait * size :], size)
        for place in range(size):
            pull[place] = targets[arm, place] + ridges[place] * weights[arm, place]
        if grams[arm, 0]:
            multiply(system.inverses[arm], pull, weights[arm])


@routine
def split_width(system: System, grams: Floats, arm: int, row: Floats, shared: Floats) -> float:
    """Returns zᵀMₐz, and fills `shared` with a vector whose square is uᵀS⁻¹u."""
    size, traits = len(row), _traits_in_use(system, len(row))
    for place in range(size):
        shared[place] = row[place] / system.own_ridges[place]
    if grams[arm, 0]:
        multiply(system.inverses[arm], row, shared)
    own = max(dot(shared, row, size), 0.0)
    for place in range(size):
        shared[place] *= system.own_ridges[place]
        for trait in range(1, traits):
            shared[trait * size + place] = system.traits[arm, trait] * shared[place]
    whiten(system.factor, shared[: traits * size])
    return own


@kernel
def total(sums: Floats) -> float:
    """Column 0 over all arms: of a Gram matrix, the number of cases."""
    found = 0.0
    for arm in range(len(sums)):
        found += sums[arm, 0]
    return found


@routine
def _set_weights(model: Hybrid, size: int) -> None:
    cache, count = model.cache, total(model.gram)
    # About their mean, outcomes lose less to rounding.
    mean = total(model.moment) / count if count else 0.0
    for arm in range(len(model.gram)):
        cache.targets[arm][:size] = 0
        if model.gram[arm, 0]:
            for place in range(size):
                columns = model.gram[arm, packed(place)]
                cache.targets[arm, place] = model.moment[arm, place] - mean * columns
            standardise(model.encoder.fitted, cache.targets[arm][:size])
    regress(cache.observed, model.gram, cache.targets, cache.weights, size)
    explained = count * mean * mean
    for arm in range(len(model.gram)):
        explained += dot(cache.weights[arm], cache.targets[arm], size)
        cache.weights[arm, 0] += mean
    # What is explained is net of the ridges' penalty, so only the intercept costs a case.
    cache.noise[0] = noise_of(count, count * mean, model.squares[0], explained, 1)


@routine
def fit(model: Hybrid, features: Floats) -> None:
    """Fill the cache: the case's columns, the noise, and each arm's weights, mean and width.

    An arm with no case has an infinite width, unless it has traits and others have had cases.
    """
    cache, columns, size = model.cache, model.encoder.fitted, _load(model, features)
    row = cache.row[:size]
    for place in range(size):
        row[place] = cache.raw[place]
    standardise(columns, row)
    refresh(cache.observed, columns, model.gram, size)
    _set_weights(model, size)
    system = cache.observed
    if total(model.decided) > total(model.gram):
        system = cache.decided
        refresh(system, columns, model.decided, size)
    shared = _traits_in_use(system, size) * size
    is_guided = shared > size and total(model.decided) > 0
    for arm in range(len(cache.means)):
        cache.means[arm], cache.widths[arm] = dot(cache.weights[arm], row, size), math.inf
        if model.decided[arm, 0] or is_guided:
            own = split_width(system, model.decided, arm, row, system.vector)
            cache.widths[arm] = math.sqrt(own + dot(system.vector, system.vector, shared))
