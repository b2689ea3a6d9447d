"""The candidates and their Gram rows, which all the Lassos of one estimate share."""

from dataclasses import dataclass

import numpy as np

from hdmpy.arrays import Array, Index, union
from hdmpy.linalg.candidates import Candidates
from hdmpy.linalg.cholesky import gram_solve
from hdmpy.linalg.sample import Sample
from hdmpy.linalg.variables import Variables
from hdmpy.rows.column import Column
from hdmpy.rows.interface import Rows
from hdmpy.solvers.gram import Gram, WideGram

WIDE = 8  # Columns for each row, from which the Gram matrix is too large to cache.
NARROW = 256  # Up to this many columns, the whole Gram matrix costs less than two more passes.


@dataclass(frozen=True, eq=False, kw_only=True)
class Selection:
    """One Lasso's outcome, in the data's units.

    Attributes
    ----------
    chosen, coefficients : the selected columns and their shrunk slopes.
    candidates : how many it could choose from.
    refitted : their least-squares slopes, if those came cheaply.
    restarted : whether the usual iteration collapsed into overfitting and was begun again.
    """

    chosen: Index
    coefficients: Array
    candidates: int
    lambda_: float
    sigma: float
    loadings: Array
    n_iter: int = 1
    converged: bool = True
    restarted: bool = False
    refitted: Array | None = None


@dataclass(frozen=True, eq=False)
class LassoProblem:
    """A sample's first columns as candidates. Coefficients are those of unit-length columns."""

    sample: Sample
    candidates: Candidates
    gram: Gram
    is_for_glm: bool = False

    @classmethod
    def of(
        cls, sample: Sample, count: int, whole_gram: bool = False, is_for_glm: bool = False
    ) -> LassoProblem:
        """`whole_gram` says that nearly all of the Gram matrix will be needed.

        A GLM's Lasso needs none of it, since it reweights the rows.
        """
        whole_gram = count <= sample.nobs and (whole_gram or (count <= NARROW and not is_for_glm))

        def measured() -> tuple[Candidates, Gram]:
            candidates = sample.candidates(count, whole_gram)
            gram = gram_of(candidates)
            if whole_gram and not sample.source.is_sparse[:count].any():
                gram.fetch(np.arange(count))
            return candidates, gram

        return cls(sample, *sample.once(("candidates", count, whole_gram), measured), is_for_glm)

    @property
    def size(self) -> int:
        return len(self.candidates.norms)

    @property
    def df_resid(self) -> int:
        """Rows less unpenalised columns."""
        return self.candidates.unpenalised.df_resid

    @property
    def is_wide(self) -> bool:
        return isinstance(self.gram, WideGram)

    def live(self, count: int) -> Index:
        """Those of the first `count` candidates that the unpenalised columns do not absorb."""
        return np.flatnonzero(self.candidates.norms[:count] > 0)

    def keeping(self, ids: Index) -> LassoProblem:
        """The same candidates, with these columns unpenalised too."""
        return self.of(self.sample.keeping(ids), self.size) if len(ids) else self

    def on(self, rows: Rows) -> LassoProblem:
        """The problem on fewer rows, with the unpenalised columns fitted on those alone."""
        return self.of(self.sample.on(rows), self.size, is_for_glm=self.is_for_glm)

    def where(self, condition: Column) -> LassoProblem:
        return self.on(self.sample.rows.where(condition))

    def refit(self, chosen: Index, xty: Array) -> Array:
        """Least squares on some candidates."""
        return gram_solve(self.gram.block(chosen), xty[chosen])

    def residuals(self, responses: Variables, fits: list[tuple[Index, Array]]) -> Column:
        """Rows × responses: each less its fit, which is some columns and their coefficients."""
        used = union(*(chosen for chosen, _ in fits))
        coefficients = np.zeros((len(used), len(fits)))
        for k, (chosen, values) in enumerate(fits):
            coefficients[used.searchsorted(chosen), k] = values
        return responses.values - self.candidates.combine(used, coefficients)

    def slopes(self, chosen: Index, coefficients: Array) -> Array:
        """Coefficients in the data's units."""
        return coefficients / self.candidates.norms[chosen]


def gram_of(candidates: Candidates) -> Gram:
    count, nobs = len(candidates.norms), candidates.unpenalised.rows.count
    return WideGram(candidates) if count >= WIDE * nobs else Gram(candidates.gram, count, nobs)
