"""What the parts find when they evaluate factors that have yet to learn from all the rows."""

from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from hdmpy.arrays import Array
from hdmpy.data.encodings import Levels
from hdmpy.data.factors import Factors, check_finite
from hdmpy.data.memory import Unanswered
from hdmpy.data.partitioned import questions
from hdmpy.data.partitioned.labels import Labels
from hdmpy.data.text import check_counts
from hdmpy.messages import BadRows
from hdmpy.rows.sums import merged

Use = tuple[str, bool]  # A factor, and whether it serves to sort the rows into groups.


@dataclass(eq=False)
class Findings:
    """Those of the parts add up.

    Attributes
    ----------
    shares : of the next answers that the transforms need.
    labels, given : the labels of factors whose levels are not known, and any that C() names.
    bare : those of them that were not marked as categories.
    numeric : the factors that gave numbers.
    sums : for columns whose gaps are to be filled, the weighted sum and the weight of the rest.
    bad_rows : the number of rows behind each error, by the two halves of its message.
    unfinished : the uses that must be evaluated again.
    """

    shares: dict[questions.Path, Any] = field(default_factory=dict)
    labels: dict[Use, Labels] = field(default_factory=dict)
    given: dict[Use, Any] = field(default_factory=dict)
    bare: set[str] = field(default_factory=set)
    numeric: set[Use] = field(default_factory=set)
    sums: dict[str, Array] = field(default_factory=dict)
    bad_rows: Counter[tuple[str, str]] = field(default_factory=Counter)
    unfinished: set[Use] = field(default_factory=set)

    def __add__(self, other: Findings) -> Findings:
        return Findings(
            shares=_by_key(self.shares, other.shares),
            labels=_by_key(self.labels, other.labels),
            given=self.given | other.given,
            bare=self.bare | other.bare,
            numeric=self.numeric | other.numeric,
            sums=_by_key(self.sums, other.sums),
            bad_rows=self.bad_rows + other.bad_rows,
            unfinished=self.unfinished | other.unfinished,
        )

    def check_rows(self) -> None:
        for (before, after), count in self.bad_rows.items():
            raise BadRows(before, count, after)

    def teach(self, factors: Factors) -> None:
        """Put what was found in the factors' memory, with the checks that all data gets."""
        self.check_rows()
        for path, total in self.shares.items():
            questions.answer(factors.memory.states, path, total)
        for (name, is_grouping), labels in self.labels.items():
            if (name, is_grouping) in self.numeric:
                raise ValueError(
                    f"{name} gives numbers in some partitions and text in others. Make it one or "
                    f"the other, or write C({name})."
                )
            if name in self.bare and not is_grouping:
                counts = pd.Series(labels.counts, pd.Index(labels.values))
                check_counts(
                    name, counts.sort_values(ascending=False, kind="stable"), name in factors.swept
                )
            factors.levels(name, labels.values, self.given[name, is_grouping], is_grouping)
        for label, (total, weight) in self.sums.items():
            factors.memory.means[label] = float(total / weight) if weight else 0.0


def _by_key(first: Mapping[Any, Any], second: Mapping[Any, Any]) -> dict[Any, Any]:
    return {key: merged([first.get(key), second.get(key)]) for key in {**first, **second}}


class _Heard(Exception):
    """A factor's labels have been noted, and there is no more to learn from it."""


class Listening(Factors):
    """Factors that note what they would have learned, had their rows been all."""

    def __init__(self, plain: Factors, most_levels: int) -> None:
        super().__init__(plain.table, plain.memory, plain.memory.context)
        self.rows, self.evaluator = plain.rows, plain.evaluator
        self.findings, self._most_levels = Findings(), most_levels

    def listen(self, uses: Iterable[Use], weights: str | None = None) -> Findings:
        """Evaluate some factors. Means that fill gaps are weighted by the factor `weights`."""
        for factor, is_grouping in uses:
            try:
                with suppress(_Heard):
                    if weights:
                        self.weights = self.vector(weights, "weight")
                    if not isinstance(self.read(factor, is_grouping), Levels):
                        self.findings.numeric.add((factor, is_grouping))
            except Unanswered:
                self.findings.unfinished.add((factor, is_grouping))
            except BadRows as error:
                self.note(error)
        self.findings.shares = dict(questions.shares(self.memory.states))
        return self.findings

    def note(self, error: BadRows) -> None:
        before, count, after = error.args
        self.findings.bad_rows[before, after] = count

    def _check_labels(self, name: str, series: pd.Series) -> None:
        self.findings.bare.add(name)

    def levels(
        self, name: str, series: pd.Series, given: Any = None, grouping: bool = False
    ) -> Levels:
        if (name, grouping) in self.memory.levels:
            return super().levels(name, series, given, grouping)
        self.findings.labels[name, grouping] = Labels.of(name, series, self._most_levels)
        self.findings.given[name, grouping] = given
        raise _Heard

    def mean(self, label: str, values: Array) -> float:
        if label in self.memory.means:
            return self.memory.means[label]
        present = ~np.isnan(values)
        check_finite(label, values[present])
        weights = present if self.weights is None else present * self.weights
        self.findings.sums[label] = np.array([weights[present] @ values[present], weights.sum()])
        return 0.0
