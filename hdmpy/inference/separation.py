"""The rows of a sample that a GLM's columns and fixed effects predict perfectly."""

import numpy as np

from hdmpy.arrays import Array, Index, cross, reciprocal
from hdmpy.data.separated import Separated
from hdmpy.linalg.index import LinearIndex
from hdmpy.linalg.projection import Projection
from hdmpy.linalg.sample import Sample
from hdmpy.rows.column import Column, derive, look_up
from hdmpy.rows.sums import together, total
from hdmpy.solvers.separation import separating_direction
from hdmpy.tolerances import UNSEPARATED

CULPRIT = 1e-7  # A column takes part in a separation if it has this share of the largest role.
FIRST_PROBES, MOST_PROBES = 2, 2048


def by_whole_levels(known: Separated, sample: Sample, signs: Column) -> Separated:
    """Add the levels of any one effect in which all rows can escape in the same direction."""
    places = [k for k, effect in enumerate(sample.effects) if effect.has_intercept]
    sums = [sample.effects[k].groups.sums(signs) for k in places]
    for place, of_signs in zip(
        places, sample.rows.sum(together, *sums) if sums else (), strict=True
    ):
        groups = sample.effects[place].groups
        sides = np.sign(of_signs) * (np.abs(of_signs) == groups.sizes)
        if sides.any():
            effects = [np.zeros((own.groups.count, len(own.variables))) for own in sample.effects]
            effects[place][:, 0] = sides
            pairs = zip(sample.effects, effects, strict=True)
            index = LinearIndex(np.zeros(sample.width), tuple(e.widened(v, 0) for e, v in pairs))
            is_new = look_up(sides != 0, groups.codes)
            return _added(known, sample, is_new, index, [], [place])
    return known


def direction(sample: Sample, controls: Index, signs: Column) -> Column | None:
    """A blend that is zero where `signs` is, and elsewhere zero or of that sign; or None."""
    regressors = sample.controlling(controls)
    if not sample.effects:
        columns = regressors.dense_columns().values / sample.sqrt_weights[:, None]
        return separating_direction(sample.rows, columns, signs)
    blends = _zero_without_a_sign(sample, controls, regressors, signs)
    return None if blends is None else separating_direction(sample.rows, blends, signs)


def _zero_without_a_sign(
    sample: Sample, controls: Index, regressors: Projection, signs: Column
) -> Column | None:
    """A basis of the blends of columns and fixed effects that are zero on all rows without a sign.

    A random blend, less its fit on those rows alone, is a random one of them. Once some are
    dependent on the others, the basis is complete.
    """
    assert regressors.absorber
    unsigned = sample.reweighted(derive(np.asarray, signs.equals(0), float))
    on_unsigned, rng, count = unsigned.controlling(controls), np.random.default_rng(0), FIRST_PROBES
    sizes = regressors.absorber.sizes
    scale = np.append(
        reciprocal(sizes) * sizes.mean(), np.full(len(regressors.basis), sample.nobs**0.5)
    )
    while count <= MOST_PROBES:
        mix = scale[:, None] * rng.standard_normal((len(scale), count))
        probes = derive(np.asarray, regressors.sparse_columns @ mix, width=count)
        probes = probes / sample.sqrt_weights[:, None]
        left = probes - LinearIndex.fitted(unsigned, on_unsigned, probes, count).on(sample)
        left = derive(_without_rounding, left, signs)
        values, vectors = np.linalg.eigh(sample.rows.sum(cross, left, left))
        is_real = values > UNSEPARATED**2 * max(sample.nobs, values[-1])
        if not is_real.all():
            return (
                left @ (vectors[:, is_real] / np.sqrt(values[is_real])) if is_real.any() else None
            )
        count *= 4
    raise ValueError(
        f"The rows that inform the fit leave over {MOST_PROBES:,} fixed effects undetermined, "
        "which is too many to test for separation. Absorb coarser ones."
    )


def _without_rounding(values: Array, signs: Array) -> Array:
    is_real = (signs != 0) & (np.abs(values).max(axis=1) > UNSEPARATED)
    return values * is_real[:, None]


def with_direction(known: Separated, sample: Sample, controls: Index, found: Column) -> Separated:
    """Add those of a sample's rows on which a direction is not zero."""
    regressors = sample.controlling(controls)
    index = LinearIndex.fitted(sample, regressors, found[:, None], 1).first
    size = np.abs(index.coef[regressors.ids]) * regressors.sizes
    of_effects = [np.abs(own).max() for own in index.effects]
    least = CULPRIT * max([*size, *of_effects])
    index.coef[regressors.ids[size <= least]] = 0
    culprits = [k for k in regressors.ids[size > least].tolist() if k not in sample.intercept]
    guilty = [place for place, own in enumerate(of_effects) if own > UNSEPARATED]
    return _added(known, sample, abs(found) > 0.5, index, culprits, guilty)


def _added(
    known: Separated,
    sample: Sample,
    is_new: Column,
    index: LinearIndex,
    culprits: list[int],
    guilty_effects: list[int],
) -> Separated:
    return Separated(
        is_separated=known.is_separated | is_new,
        count=known.count + int(total(sample.rows, is_new)),
        among=known.among,
        directions=(*known.directions, index),
        culprits=(*known.culprits, *culprits),
        guilty_effects=(*known.guilty_effects, *guilty_effects),
    )
