"""Families of generalised linear models, each with its canonical link.

The methods are kernels: they take one block's outcomes and linear predictors.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import scipy

from hdmpy.arrays import Array

LARGEST_EXPONENT = 700  # A little more would overflow.
LEAST_SD = 1e-150  # Its square is the least weight that does not round to zero.


class Family(Protocol):
    """All that the reweighting loop and the estimators know of a family."""

    @property
    def name(self) -> str: ...

    @property
    def has_units(self) -> bool:
        """Whether the outcome has no upper bound. A few rows with large means then carry a fit."""

    @property
    def largest_sd(self) -> float | None:
        """A bound on the standard deviation of an outcome without units."""

    @property
    def is_biased(self) -> bool:
        """Whether many controls or fixed effects inflate its other coefficients."""

    def link(self, mean: Array) -> Array: ...

    def mean(self, linear_predictor: Array) -> Array: ...

    def variance(self, linear_predictor: Array) -> Array:
        """The outcome's variance, which is also the slope of its mean."""

    def residual(self, outcome: Array, linear_predictor: Array) -> Array:
        """The outcome less its mean."""

    def deviance(self, outcome: Array, linear_predictor: Array) -> Array:
        """Each row's deviance."""

    def escape(self, outcome: Array) -> Array:
        """The sign in which a row's linear predictor can grow for ever and fit better, or zero."""

    def skewness(self, linear_predictor: Array) -> Array:
        """The slope of the log of the variance, for Firth's correction."""

    def information(self, outcome: Array) -> Array:
        """Counts whose least total over the rows says how many rows inform a fit."""


@dataclass(frozen=True)
class Logit:
    """Outcomes of zero and one, whose log odds are linear."""

    name: str = "logit"
    has_units: bool = False
    largest_sd: float | None = 0.5
    is_biased: bool = True

    def link(self, mean: Array) -> Array:
        return scipy.special.logit(mean)

    def mean(self, linear_predictor: Array) -> Array:
        return scipy.special.expit(linear_predictor)

    def variance(self, linear_predictor: Array) -> Array:
        odds = np.exp(-np.abs(linear_predictor))
        return odds / (1 + odds) ** 2

    def residual(self, outcome: Array, linear_predictor: Array) -> Array:
        sign = self.escape(outcome)
        return sign / (1 + np.exp(np.minimum(sign * linear_predictor, LARGEST_EXPONENT)))

    def deviance(self, outcome: Array, linear_predictor: Array) -> Array:
        margin = self.escape(outcome) * linear_predictor
        return 2 * (np.log1p(np.exp(-np.abs(margin))) + np.maximum(-margin, 0))

    def escape(self, outcome: Array) -> Array:
        return 2 * outcome - 1

    def skewness(self, linear_predictor: Array) -> Array:
        return 1 - 2 * self.mean(linear_predictor)

    def information(self, outcome: Array) -> Array:
        """The ones and the zeros, of which the rarer count."""
        return np.array([outcome.sum(), len(outcome) - outcome.sum()])


@dataclass(frozen=True)
class Poisson:
    """Outcomes of zero or more, whose log mean is linear. They need not be counts."""

    name: str = "Poisson"
    has_units: bool = True
    largest_sd: float | None = None
    is_biased: bool = False

    def link(self, mean: Array) -> Array:
        return np.log(mean)

    def mean(self, linear_predictor: Array) -> Array:
        return np.exp(np.minimum(linear_predictor, LARGEST_EXPONENT / 3))  # Its square must exist.

    def variance(self, linear_predictor: Array) -> Array:
        return self.mean(linear_predictor)

    def residual(self, outcome: Array, linear_predictor: Array) -> Array:
        return outcome - self.mean(linear_predictor)

    def deviance(self, outcome: Array, linear_predictor: Array) -> Array:
        is_positive = outcome > 0
        size = np.where(is_positive, outcome, 1)
        gap = np.minimum(linear_predictor - np.log(size), LARGEST_EXPONENT / 3)
        return 2 * size * np.where(is_positive, np.expm1(gap) - gap, np.exp(gap))

    def escape(self, outcome: Array) -> Array:
        return np.where(outcome > 0, 0.0, -1.0)

    def skewness(self, linear_predictor: Array) -> Array:
        return np.ones(len(linear_predictor))

    def information(self, outcome: Array) -> Array:
        """Zeros inform a fit too, but only as many of them as there are other rows."""
        return np.array([len(outcome), 2 * np.count_nonzero(outcome)], dtype=float)


def standard_deviation(family: Family, linear_predictor: Array) -> Array:
    """The outcome's, by which a Newton step reweights each row."""
    return np.sqrt(family.variance(linear_predictor)).clip(LEAST_SD)


LOGIT, POISSON = Logit(), Poisson()
FAMILIES: dict[str, Family | None] = {"gaussian": None, "logit": LOGIT, "poisson": POISSON}
