"""Inverse-propensity weights, and the doubly robust scores that they give."""

from typing import NamedTuple

from hdmpy.rows.column import Column


class Weighting(NamedTuple):
    """Weights that make a base arm's rows, and another arm's, like the rows of the estimand.

    Each is zero outside its arm.
    """

    of_base: Column
    of_arm: Column

    @classmethod
    def to_everyone(
        cls, is_base: Column, is_arm: Column, m_base: Column, m_arm: Column
    ) -> Weighting:
        """From the arms' indicators and propensities."""
        return cls(is_base / m_base, is_arm / m_arm)

    @classmethod
    def to_the_treated(
        cls, is_base: Column, is_arm: Column, m_base: Column, m_arm: Column
    ) -> Weighting:
        return cls(is_base * m_arm / m_base, is_arm)

    def score(self, value: Column, in_base: Column, in_arm: Column) -> Column:
        """That of the average effect on a value, given its fit in each arm."""
        corrections = self.of_arm * (value - in_arm) - self.of_base * (value - in_base)
        return in_arm - in_base + corrections

    def score_on_treated(self, value: Column, in_base: Column) -> Column:
        """That of the effect on the treated, which needs no fit in their own arm."""
        return (self.of_arm - self.of_base) * (value - in_base)
