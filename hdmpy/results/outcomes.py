"""Several outcomes' results as one estimate set."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from hdmpy.arrays import Array
from hdmpy.effects.estimate import with_blocks
from hdmpy.inference.degrees import Degrees
from hdmpy.messages import counted, listing, nearest
from hdmpy.report.account import Account
from hdmpy.results.base import Result
from hdmpy.results.effect import EffectResult

AS_IF_NORMAL = 1e12  # Degrees of freedom, where some outcomes have Student's law and others not.


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class OutcomeResults(Result):
    """The effects on several outcomes, indexed by outcome and target.

    ``fits["read"]`` is that outcome's own result, as its single call would give it. Joint bands,
    adjusted p-values and Wald tests run across all outcomes and targets. In a test, write a
    coefficient as ``read:d``.

    Attributes
    ----------
    nobs : int
        The most rows that any outcome has.
    """

    _results: dict[str, EffectResult]

    @classmethod
    def of(cls, results: dict[str, EffectResult], of_scores: Array) -> OutcomeResults:
        """`of_scores` is the covariance of all their scores, which gives their correlations."""
        each = list(results.values())
        pairs = [(outcome, term) for outcome, own in results.items() for term in own._names]
        degrees = np.concatenate([own._df for own in each])
        is_plain = len(set(degrees)) == 1 and not any(own._degrees for own in each)
        return cls(
            _names=[f"{outcome}:{term}" for outcome, term in pairs],
            _levels=pd.MultiIndex.from_tuples(pairs, names=["outcome", "term"]),
            _coef=np.concatenate([own._coef for own in each]),
            _cov=with_blocks(of_scores, [own.cov_params().to_numpy() for own in each]),
            _degrees=None if is_plain else Degrees(np.minimum(degrees, AS_IF_NORMAL)),
            df_resid=min(own.df_resid for own in each),
            use_t=any(own.use_t for own in each),
            nobs=max(own.nobs for own in each),
            _account=_account(results),
            _equation=None,
            _results=results,
        )

    def __getitem__(self, outcome: str) -> Any:
        if outcome not in self._results:
            raise KeyError(f"No outcome {outcome!r}. The nearest are {nearest(outcome, self)}.")
        return self._results[outcome]

    def __iter__(self) -> Iterator[str]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    def keys(self) -> list[str]:
        """The outcomes."""
        return list(self._results)

    def values(self) -> list[Any]:
        """Their results."""
        return list(self._results.values())

    def items(self) -> list[tuple[str, Any]]:
        """Each outcome with its result."""
        return list(self._results.items())

    def _coefficients(self, alpha: float) -> pd.DataFrame:
        """With Romano and Wolf's p-values in place of the t statistics."""
        table = super()._coefficients(alpha)
        table = table.drop(columns=table.columns[2])
        is_testable = not self.cov_params().isna().any(axis=None)
        table.insert(3, "P joint", self.adjusted_pvalues() if is_testable else np.nan)
        return table.set_axis(self._names)


def _account(results: dict[str, EffectResult]) -> Account:
    """The facts that all outcomes share, and a line for each."""
    accounts = [own._account for own in results.values()]
    shared = [line for line in accounts[0].facts if all(line in own.facts for own in accounts)]
    notes: dict[str, list[str]] = {}
    for outcome, own in results.items():
        for note in own.notes:
            notes.setdefault(note, []).append(outcome)
    return replace(
        accounts[0],
        title=f"Effects on {counted(len(results), 'outcome')}",
        outcome=" + ".join(results),
        facts=[("Estimator", _shortest([own.title for own in accounts])), *shared],
        findings=[
            *((outcome, _line(own, shared)) for outcome, own in results.items()),
            ("P joint", "Romano-Wolf p-values, across all outcomes and targets"),
        ],
        notes=[f"For {listing(outcomes)}: {note}" for note, outcomes in notes.items()],
        statistics={},
    )


def _shortest(titles: Sequence[str]) -> str:
    """The safeguard only adds to a title."""
    return min(titles, key=len)


def _line(result: EffectResult, shared: Sequence[tuple[str, str]]) -> str:
    parts = [counted(result.nobs, "row"), counted(len(result.controls), "control")]
    if ("Covariance", result.cov_type) not in shared:
        parts.append(result.cov_type)
    if result.safeguard.triggered:
        parts.append("safeguard TRIGGERED")
    return "; ".join(parts)
