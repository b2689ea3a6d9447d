"""Confounders that a distant origin hides from the Lasso.

The square of a birth year is almost the year itself. What it adds is a sliver of its length, so no
penalty admits it. Here each such column is stripped of its lower-order ones, and offered again.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import sparse

from hdmpy.arrays import BATCH, TILE, Array, Index, hashed, reciprocal, slices, squares, union
from hdmpy.learners.problem import LassoProblem, gram_of
from hdmpy.linalg.candidates import Candidates
from hdmpy.linalg.dense import DenseCandidates
from hdmpy.rows.column import ROW_NUMBERS, derive
from hdmpy.tolerances import RESIDUE_OF_SPREAD

ALIKE = 0.95  # Two columns are near copies above this correlation, whatever their names.
SCREEN = 0.85  # Their sketches are then correlated above this, but for one time in 5,000.
SKETCH = 40  # Random blends of the rows that make a column's sketch.
COPY = 1e-14  # Columns whose correlation is this close to one are exact copies, and add nothing.
MOST_COMPARED = 5000  # Candidates among which near copies are sought.
MOST_PARENTS = 15  # A product of four factors has that many, with itself.
MOST_NUMBERS = 2**26  # In the stripped columns: half a gigabyte.
POWER = re.compile(r"I\(`?([^`]+?)`? \*\* (\d)\)")
PRODUCT = re.compile(r"I\((\w+(?: \* \w+)+)\)")


@dataclass(frozen=True, eq=False)
class Novelties:
    """What some candidates add to their lower-order ones, as candidates in turn.

    Attributes
    ----------
    families : for each, the original column and those that it was stripped of.
    """

    problem: LassoProblem
    families: list[Index]

    def columns(self, chosen: Index) -> Index:
        return union(*(self.families[k] for k in chosen.tolist()))


def novelties(problem: LassoProblem, names: Sequence[str], allowed: Array) -> Novelties | None:
    candidates = problem.candidates
    live = np.flatnonzero(allowed & (candidates.norms > 0))
    parents = _near_copies(candidates, live)
    parents |= _lower_orders({k: names[k] for k in live.tolist()})
    families = [
        np.array([child, *lower[:MOST_PARENTS]]) for child, lower in sorted(parents.items())
    ]
    if not families or len(families) * problem.sample.nobs > MOST_NUMBERS:
        return None

    used, sizes = union(*families), np.array([len(family) for family in families])
    columns = candidates.columns(used)
    recipes: dict[int, Array] = {}
    for size in np.unique(sizes).tolist():
        alike = np.flatnonzero(sizes == size)
        places = used.searchsorted([families[k] for k in alike])
        triangles = problem.sample.rows.sum(_triangles, columns, places)
        recipes.update(zip(alike, _stripping(np.concatenate(triangles, axis=2)), strict=True))
    entries = np.concatenate([recipes[k] for k in range(len(families))])
    mix = sparse.csc_array(
        (entries, used.searchsorted(np.concatenate(families)), np.append(0, sizes.cumsum()))
    )
    purged = candidates.unpenalised.purge(columns @ mix, len(families))
    stripped = DenseCandidates(purged, len(families), candidates.unpenalised)
    return Novelties(LassoProblem(problem.sample, stripped, gram_of(stripped)), families)


def _triangles(columns: Array, places: Index) -> list[Array]:
    """Families × columns × a few rows that have the inner products of this block's many."""
    found = []
    for some in slices(len(places), places.shape[1] * len(columns), BATCH // 4):
        found.append(np.linalg.qr(columns.T[places[some]].mT, mode="r"))
    return [np.concatenate(found).mT]


def _stripping(columns: Array) -> Array:
    """For each family of unit columns, the blend that is what the others leave of the first."""
    count, size, _ = columns.shape
    recipes = np.tile(np.eye(size), (count, 1, 1))
    for k in reversed(range(size)):
        length = np.sqrt(np.vecdot(columns[:, k], columns[:, k]))
        scale = reciprocal(length * (length > RESIDUE_OF_SPREAD))[:, None]
        columns[:, k] *= scale
        recipes[:, k] *= scale
        for _ in range(2):  # The second sweep removes the first one's rounding.
            slopes = columns[:, :k] @ columns[:, k, :, None]
            columns[:, :k] -= slopes * columns[:, None, k]
            recipes[:, :k] -= slopes * recipes[:, None, k]
    return recipes[:, 0]


def _lower_orders(names: dict[int, str]) -> dict[int, list[int]]:
    """For each power or product, the columns whose factors it contains."""
    factors = {k: _factors(name) for k, name in names.items() if ":" in name or name[:2] == "I("}
    if not factors:
        return {}
    place = {frozenset([(name, 1)]): k for k, name in names.items()}
    place |= {frozenset(powers.items()): k for k, powers in factors.items()}
    parents = {}
    for child, powers in factors.items():
        lower = product(*(range(power + 1) for power in powers.values())) if len(powers) < 6 else ()
        keys = (frozenset(p for p in zip(powers, some, strict=True) if p[1]) for some in lower)
        if found := [place[key] for key in keys if place.get(key, child) != child]:
            parents[child] = found
    return parents


def _factors(name: str) -> Counter[str]:
    """A column's factors and their powers, from its label."""
    powers: Counter[str] = Counter()
    for factor in name.split(":"):
        if match := POWER.fullmatch(factor):
            powers[match[1]] += int(match[2])
        elif match := PRODUCT.fullmatch(factor):
            powers.update(match[1].split(" * "))
        else:
            powers[factor] += 1
    return powers


def _near_copies(candidates: Candidates, live: Index) -> dict[int, list[int]]:
    """For each column, the earlier ones that it nearly copies, as a stored square does its root."""
    if not 1 < len(live) <= MOST_COMPARED:
        return {}
    # A few random blends of the rows screen the pairs, far more cheaply than all rows would.
    sketch = candidates.cross(derive(_random_signs, ROW_NUMBERS, width=SKETCH))[live]
    sketch = (sketch * reciprocal(np.sqrt(squares(sketch.T)))[:, None]).astype(np.float32)
    pairs = []
    for some in slices(len(live), len(live), TILE):
        likeness = sketch[some] @ sketch[: some.stop].T
        np.fill_diagonal(likeness[:, some], 0)
        for row in np.flatnonzero(np.maximum(likeness.max(axis=1), -likeness.min(axis=1)) > SCREEN):
            earlier = np.flatnonzero(np.abs(likeness[row, : some.start + row]) > SCREEN)[-3:]
            pairs += [(live[some.start + row], other) for other in live[earlier]]
    if not pairs:
        return {}

    used = union(np.ravel(pairs))
    rows, places = candidates.unpenalised.rows, used.searchsorted(pairs)
    correlations = np.abs(rows.sum(_pair_products, candidates.columns(used), places))
    parents: dict[int, list[int]] = {}
    for (child, other), correlation in zip(pairs, correlations, strict=True):
        if ALIKE < correlation < 1 - COPY:
            parents.setdefault(int(child), []).append(int(other))
    return parents


def _pair_products(columns: Array, pairs: Index) -> Array:
    return np.array([columns[:, one] @ columns[:, other] for one, other in pairs])


def _random_signs(row_numbers: Index) -> Array:
    """Signs that depend on each row's number alone."""
    bits = hashed(row_numbers, seed=0)
    return (bits[:, None] >> np.arange(SKETCH, dtype=np.uint64) & np.uint64(1)) * 2.0 - 1
