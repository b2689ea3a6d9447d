"""How far an omitted confounder of a given strength could move an estimate.

Its strength is two shares: what it explains of the outcome's residual variance, and of the
treatment's. The bias is then at most `reach` × √(r2_outcome × r2_treatment/(1 − r2_treatment)).
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import scipy

from hdmpy.arrays import Array
from hdmpy.inference.student import critical

Bounds = dict[str, Array]


@dataclass(frozen=True, eq=False, kw_only=True)
class Confounding(ABC):
    """An estimate and its exposure to confounders. `degrees` are those of its t statistic."""

    estimate: float
    reach: float
    degrees: float

    @property
    def sign(self) -> int:
        return -1 if self.estimate < 0 else 1

    @abstractmethod
    def at(self, r2_outcome: Array, r2_treatment: Array, alpha: float) -> Bounds:
        """The estimate less the largest bias towards zero, its standard error, and an interval."""

    @abstractmethod
    def robustness_at_level(self, share: float, alpha: float) -> float:
        """The equal shares at which the interval first allows for `robustness`'s loss."""

    def robustness(self, share: float) -> float:
        """The equal shares at which a confounder can take away this share of the estimate."""
        return _equal_shares(self._needed(share))

    def _needed(self, share: float) -> float:
        return share * abs(self.estimate) / self.reach


def _multiple(r2_outcome: Array, r2_treatment: Array) -> Array:
    return np.sqrt(r2_outcome * r2_treatment / (1 - r2_treatment))


def _equal_shares(multiple: float) -> float:
    """The r with r/√(1 − r) equal to a multiple."""
    return float(2 * multiple / (np.sqrt(multiple**2 + 4) + multiple))


@dataclass(frozen=True, eq=False, kw_only=True)
class OfRegression(Confounding):
    """Cinelli and Hazlett (2020): the regression as it would be with the confounder in it."""

    error: float
    df_resid: int
    is_classical: bool

    def at(self, r2_outcome: Array, r2_treatment: Array, alpha: float) -> Bounds:
        estimate = self.estimate - self.sign * self.reach * _multiple(r2_outcome, r2_treatment)
        spare = self.df_resid / (self.df_resid - 1)
        error = self.error * np.sqrt((1 - r2_outcome) / (1 - r2_treatment) * spare)
        margin = error * critical(self.degrees, alpha / 2)
        return {
            "estimate": estimate,
            "std_error": error,
            "conf_low": estimate - margin,
            "conf_high": estimate + margin,
        }

    def robustness_at_level(self, share: float, alpha: float) -> float:
        degrees = min(self.degrees, self.df_resid - 1)  # The confounder takes one.
        error = self.error * np.sqrt(self.df_resid / (self.df_resid - 1))
        needed, margin = (
            self._needed(share),
            float(critical(degrees, alpha / 2) * error / self.reach),
        )
        if needed <= margin:
            return 0.0
        if needed * margin > 1:  # A weaker link to the outcome then does more, by a wider interval.
            return (needed**2 - margin**2) / (1 + needed**2)
        return _equal_shares(needed - margin)


def like_benchmark(
    of_outcome: float, of_treatment: float, times_outcome: Array, times_treatment: Array
) -> tuple[Array, Array]:
    """The shares of a confounder some times as strong as a control that has these partial R²."""
    r2_treatment = times_treatment * of_treatment / (1 - of_treatment)
    shared = times_treatment * of_treatment**2
    shared = shared / ((1 - times_treatment * of_treatment) * (1 - of_treatment))
    gain = (np.sqrt(times_outcome) + np.sqrt(shared)) ** 2 / (1 - shared)
    return gain * of_outcome / (1 - of_outcome), r2_treatment


@dataclass(frozen=True, eq=False, kw_only=True)
class Debiased(Confounding):
    """Chernozhukov, Cinelli, Newey, Sharma and Syrgkanis (2022): bounds on both sides.

    Attributes
    ----------
    cov : that of the estimate and of `reach`.
    """

    cov: Array

    def _error(self, multiple: Array | float) -> Array:
        """That of the estimate plus a multiple of `reach`."""
        (of_estimate, between), (_, of_reach) = self.cov
        return np.sqrt(of_estimate + 2 * multiple * between + multiple**2 * of_reach)

    def at(self, r2_outcome: Array, r2_treatment: Array, alpha: float) -> Bounds:
        """Each end of the interval is a one-sided limit for its own bound."""
        multiple, z = _multiple(r2_outcome, r2_treatment), critical(self.degrees, alpha)
        low, high = self.estimate - multiple * self.reach, self.estimate + multiple * self.reach
        return {
            "estimate": low if self.sign > 0 else high,
            "std_error": self._error(-self.sign * multiple),
            "conf_low": low - z * self._error(-multiple),
            "conf_high": high + z * self._error(multiple),
            "low": low,
            "high": high,
        }

    def robustness_at_level(self, share: float, alpha: float) -> float:
        needed, z = self._needed(share), critical(self.degrees, alpha)

        def slack(multiple: float) -> float:
            return float(needed - multiple - z * self._error(-self.sign * multiple) / self.reach)

        if slack(0) <= 0:
            return 0.0
        return _equal_shares(scipy.optimize.brentq(slack, 0, needed))
