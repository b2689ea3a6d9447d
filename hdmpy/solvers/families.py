"""Families of generalised linear models, each with its canonical link.

The methods are kernels: they take one block's outcomes and linear predictors.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import scipy

from hdmpy.arrays import Array

LARGEST_EXPONENT = 700  # A little more would overflow.


class Family(Protocol):
    """All that the reweighting loop and the estimators know of a family."""

    @property
    def largest_sd(self) -> float:
        """A bound on the outcome's standard deviation, which takes σ's place in λ."""

    def mean(self, linear_predictor: Array) -> Array: ...

    def variance(self, linear_predictor: Array) -> Array:
        """The outcome's variance, which is also the slope of its mean."""

    def residual(self, outcome: Array, linear_predictor: Array) -> Array:
        """The outcome less its mean."""

    def deviance(self, outcome: Array, linear_predictor: Array) -> Array:
        """Each row's deviance."""

    def escape(self, outcome: Array) -> Array:
        """The sign in which a row's linear predictor can grow for ever and only fit better."""

    def skewness(self, linear_predictor: Array) -> Array:
        """The slope of the log of the variance, for Firth's correction."""

    def information(self, outcome: Array) -> Array:
        """Counts whose least total over the rows says how many rows inform a fit."""


@dataclass(frozen=True)
class Logit:
    """Outcomes of zero and one, whose log odds are linear."""

    largest_sd: float = 0.5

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


LOGIT = Logit()
