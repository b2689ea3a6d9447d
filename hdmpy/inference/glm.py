"""Unpenalised generalised linear models. As in Stata, separated rows are set aside."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from hdmpy.arrays import NOTHING, Array, Index, squares, union
from hdmpy.data.separated import Separated
from hdmpy.inference.covariance import Covariance
from hdmpy.inference.regression import Collinear, Regression, with_covariance, with_targets
from hdmpy.linalg.projection import Projection
from hdmpy.linalg.sample import Sample
from hdmpy.rows.column import ONES, Column, choose, derive
from hdmpy.rows.sums import extremes, total
from hdmpy.solvers.families import Family
from hdmpy.solvers.reweighting import Diverged, Likelihood, maximise, maximise_with_firth
from hdmpy.solvers.separation import separating_direction
from hdmpy.tolerances import UNSEPARATED

NEGLIGIBLE = 0.2  # A bias of this many standard errors costs half a point of coverage.
CERTAIN = 15  # A linear predictor beyond this may be on its way to infinity.
CULPRIT = 1e-7  # A column takes part in a separation if it has this share of the largest role.
LEAST_SD = 1e-150  # Its square is the least weight that does not round to zero.

Regressors = Callable[[Sample], Projection]  # The same columns, however a sample is weighted.


class Separation(ValueError):
    """Nothing is left to estimate from, once perfectly predicted rows are set aside."""

    def __init__(self, separated: Separated) -> None:
        super().__init__("The outcome is perfectly predicted (separation).")
        self.separated = separated


@dataclass(frozen=True, eq=False)
class GLMRegression:
    """A regression on the rows that are not `separated`, with or without Firth's correction."""

    regression: Regression
    separated: Separated
    is_firth: bool = False


@dataclass(frozen=True, eq=False)
class GLM:
    """An outcome of some family on a sample.

    Attributes
    ----------
    outcome : an unweighted vector.
    """

    family: Family
    sample: Sample
    outcome: Column

    @property
    def informative_rows(self) -> int:
        """For a logit, the number of zeros or of ones, whichever is less."""
        return int(self.sample.rows.sum(self.family.information, self.outcome).min())

    def on(self, sample: Sample) -> "GLM":
        return replace(self, sample=sample)

    def residual(self, linear_predictor: Column) -> Column:
        """The weighted outcome less its mean."""
        difference = derive(self.family.residual, self.outcome, linear_predictor)
        return self.sample.sqrt_weights * difference

    def sd(self, linear_predictor: Column) -> Column:
        """The outcome's standard deviation on each row, by which a Newton step reweights it."""
        return derive(_sd, self.family, linear_predictor)

    def likelihood(self, regressors: Projection) -> Likelihood:
        sample, columns = self.sample, regressors.dense_columns()
        return Likelihood(self.family, sample.rows, columns, self.outcome, sample.sqrt_weights)

    def fit(self, controls: Index) -> tuple[Column, Separated]:
        """The linear predictor from the kept columns and some controls, and what they separate.

        On separated rows it is infinite.
        """
        separated, rest = Separated(among=self.sample.nobs), self
        infinite = derive(self.family.escape, self.outcome) * np.inf
        while True:
            regressors = rest.sample.controlling(controls)
            found, direction = rest._maximum(regressors)
            if direction is None:
                if separated:
                    found = choose(separated.is_separated, infinite, found)
                return found, separated
            separated = rest._with_direction(separated, regressors, direction)
            if separated.count == self.sample.nobs:
                return infinite, separated
            rest = self.on(self.sample.where(~separated.is_separated))

    def _maximum(self, regressors: Projection) -> tuple[Column, Column | None]:
        """The linear predictor, or else a direction in which the likelihood rises for ever.

        Newton's method only names the suspects. A linear programme decides.
        """
        likelihood, rows = self.likelihood(regressors), self.sample.rows
        columns = likelihood.columns.values / self.sample.sqrt_weights[:, None]
        signs, zeros = derive(self.family.escape, self.outcome), np.zeros(regressors.rank)
        try:
            found = rows.store(likelihood.linear_predictor(maximise(likelihood, zeros, zeros)))
        except Diverged as error:
            found = error.linear_predictor
            least_margin = extremes(rows, signs * found)[0]
            if least_margin > 0:
                return found, found / least_margin
            is_suspect = (signs * found > CERTAIN) | (signs * error.move > UNSEPARATED)
            for allowed in (signs * is_suspect, signs):
                if (direction := separating_direction(rows, columns, allowed)) is not None:
                    return found, direction
            raise
        is_suspect = signs * found > CERTAIN
        if not total(rows, is_suspect):
            return found, None
        return found, separating_direction(rows, columns, signs * is_suspect)

    def _with_direction(
        self, known: Separated, regressors: Projection, direction: Column
    ) -> Separated:
        """Add those of this sample's rows on which a direction is not zero."""
        sample, is_new = self.sample, abs(direction) > 0.5
        slopes = regressors.slopes(sample.sqrt_weights * direction)
        size = np.abs(slopes) * regressors.sizes
        matters = size > CULPRIT * size.max()
        coefficients = np.zeros(sample.width)
        coefficients[regressors.ids[matters]] = slopes[matters]
        culprits = [k for k in regressors.ids[matters].tolist() if k not in sample.intercept]
        return Separated(
            is_separated=known.is_separated | is_new,
            count=known.count + int(total(sample.rows, is_new)),
            among=known.among,
            directions=(*known.directions, coefficients),
            culprits=(*known.culprits, *culprits),
        )

    def regress(
        self, controls: Index, covariance: Covariance, targets: Index = NOTHING
    ) -> GLMRegression:
        """The regression on the kept columns, the controls and the targets."""
        sample = self.sample
        with_targets(sample.controlling(controls), sample.variables(targets), targets)
        linear_predictor, separated = self.fit(union(controls, targets))
        if separated.count == sample.nobs:
            raise Separation(separated)
        rest = self
        if separated:
            rest = self.on(sample.where(~separated.is_separated).normalised())
            covariance = covariance.on(rest.sample)
        try:
            regression = rest._reweighted_regression(
                linear_predictor, controls, covariance, targets
            )
        except Collinear:
            if separated:  # The target itself separates, so its coefficient is infinite.
                raise Separation(separated) from None
            raise
        return GLMRegression(regression, separated)

    def regress_on_many(
        self, controls: Projection, covariance: Covariance, targets: Index
    ) -> GLMRegression:
        """A regression on many controls.

        Maximum likelihood inflates the coefficients by about the controls' share of the rows.
        Firth's correction is used unless that bias is negligible.
        """
        rows = self.sample.rows
        likelihood = self.likelihood(
            with_targets(controls, self.sample.variables(targets), targets)
        )
        linear_predictor = rows.store(likelihood.linear_predictor(maximise_with_firth(likelihood)))
        firth = self._reweighted_regression(linear_predictor, controls.ids, covariance, targets)

        # One Newton step leads from there to the maximum.
        standardised = firth.residual / self.sd(linear_predictor)
        bias = rows.sum(np.matmul, standardised, firth.influence.weights)
        if not (np.abs(bias) > NEGLIGIBLE * np.sqrt(firth.cov.diagonal()[firth.targets])).any():
            with suppress(Separation):
                return self.regress(controls.ids, covariance, targets)
        return GLMRegression(firth, Separated(), is_firth=True)

    def regress_on(
        self, regressors: Regressors, covariance: Covariance, targets: Index, is_firth: bool
    ) -> Regression | None:
        """The regression on columns that the design lacks. None if they separate some rows."""
        unweighted = regressors(self.sample)
        if is_firth:
            likelihood = self.likelihood(unweighted)
            coef = maximise_with_firth(likelihood)
            linear_predictor = self.sample.rows.store(likelihood.linear_predictor(coef))
        else:
            linear_predictor, direction = self._maximum(unweighted)
            if direction is not None:
                return None
        return self._at(linear_predictor, regressors, covariance, targets)

    def _reweighted_regression(
        self, linear_predictor: Column, controls: Index, covariance: Covariance, targets: Index
    ) -> Regression:
        def regressors(sample: Sample) -> Projection:
            sample.prefetch(union(controls, targets))
            return with_targets(sample.controlling(controls), sample.variables(targets), targets)

        return self._at(linear_predictor, regressors, covariance, targets)

    def _at(
        self, linear_predictor: Column, on: Regressors, covariance: Covariance, targets: Index
    ) -> Regression:
        """At its maximum the model is a weighted regression, which gives the usual sandwiches."""
        sd, residual = self.sd(linear_predictor), self.residual(linear_predictor)
        reweighted = self.sample.reweighted(sd)
        regressors = on(reweighted)
        standardised = residual / sd
        if covariance.kind == "nonrobust":  # The variance is known.
            standardised, covariance = ONES, replace(covariance, small_sample=False)
        regression = with_covariance(
            regressors,
            regressors.slopes(reweighted.sqrt_weights * linear_predictor),
            covariance,
            residual=standardised,
            rss=float(self.sample.rows.sum(squares, standardised)),
            tested=targets,
        )
        return replace(regression, residual=residual, rss=None)


def _sd(family: Family, linear_predictor: Array) -> Array:
    return np.sqrt(family.variance(linear_predictor)).clip(LEAST_SD)
