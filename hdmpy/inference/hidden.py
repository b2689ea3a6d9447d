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

from hdmpy.arrays import Array, Index, blocks, reciprocal, squares, union
from hdmpy.learners.problem import Workspace
from hdmpy.linalg.dense import DenseCandidates

ALIKE = 0.95  # Two columns are near copies above this correlation, whatever their names.
MOST_COMPARED = 5000  # Candidates among which near copies are sought.
MOST_PARENTS = 15
MOST_NUMBERS = 2**26
POWER = re.compile(r"I\(`?([^`]+?)`? \*\* (\d)\)")
PRODUCT = re.compile(r"I\((\w+(?: \* \w+)+)\)")


@dataclass(frozen=True, eq=False)
class Novelties:
    """What some candidates add to their lower-order ones, as candidates in turn.

    Attributes
    ----------
    families : for each, the original column and those that it was stripped of.
    """

    work: Workspace
    families: list[Index]

    def columns(self, chosen: Index) -> Index:
        return union(*(self.families[k] for k in chosen.tolist()))


def novelties(work: Workspace, names: Sequence[str], allowed: Array) -> Novelties | None:
    live = np.flatnonzero(allowed & (work.matrix.norms > 0))
    parents = _near_copies(work, live)
    for child, lower in _lower_orders({k: names[k] for k in live.tolist()}).items():
        parents[child] = lower
    families = [
        np.array([child, *lower[:MOST_PARENTS]]) for child, lower in sorted(parents.items())
    ]
    nobs = work.sample.nobs
    if not families or len(families) * nobs > MOST_NUMBERS:
        return None

    values, sizes = np.empty((nobs, len(families)), order="F"), np.array(list(map(len, families)))
    for size in np.unique(sizes).tolist():
        alike = np.flatnonzero(sizes == size)
        for part in blocks(len(alike), size * nobs, 2**20):
            ids = np.concatenate([families[k] for k in alike[part]])
            used = union(ids)
            columns = work.matrix.columns(used).T[used.searchsorted(ids)].reshape(-1, size, nobs)
            values[:, alike[part]] = _stripped(columns).T
    matrix = DenseCandidates.build(values, work.matrix.span)
    return Novelties(Workspace(work.sample, matrix, work.order), families)


def _stripped(columns: Array) -> Array:
    """In each family of unit-length columns, what the others leave of the first."""
    for k in range(columns.shape[1] - 1, -1, -1):
        length = np.sqrt(np.vecdot(columns[:, k], columns[:, k]))
        columns[:, k] *= reciprocal(length * (length > 1e-11))[:, None]
        for _ in range(2 * (k > 0)):  # The second sweep removes the first one's rounding.
            columns[:, :k] -= (columns[:, :k] @ columns[:, k, :, None]) * columns[:, None, k]
    return columns[:, 0]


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


def _near_copies(work: Workspace, live: Index) -> dict[int, list[int]]:
    """For each column, the earlier ones that it nearly copies, as a stored square does its root."""
    if not 1 < len(live) <= MOST_COMPARED:
        return {}
    # A few random blends of the rows screen the pairs, far more cheaply than all rows would.
    blends = np.random.default_rng(0).standard_normal((work.sample.nobs, 40))
    sketch = work.matrix.inner(blends)[live]
    sketch = (sketch * reciprocal(np.sqrt(squares(sketch.T)))[:, None]).astype(np.float32)
    parents: dict[int, list[int]] = {}
    for part in blocks(len(live), len(live), 2**18):
        close = np.abs(sketch[part] @ sketch[: part.stop].T) > 0.85
        for row in np.flatnonzero(close.sum(axis=1) > 1).tolist():
            others = live[np.flatnonzero(close[row, : part.start + row])[-3:]]
            child = int(live[part.start + row])
            columns = work.matrix.columns(np.append(others, child))
            size = np.abs(columns[:, -1] @ columns[:, :-1])
            if found := others[(size > ALIKE) & (size < 1 - 1e-14)].tolist():
                parents[child] = found
    return parents
