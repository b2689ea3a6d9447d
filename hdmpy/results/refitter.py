"""A result's way back to its data, for follow-up work that is too costly to do unasked."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
from narwhals.dependencies import is_dask_dataframe

from hdmpy.data.build import build, check_place
from hdmpy.data.design import Design
from hdmpy.data.fingerprint import Fingerprint
from hdmpy.data.model import Model

CHANGED = "The data is no longer what this model was fitted on."


@dataclass(frozen=True, eq=False)
class Refitter:
    """The model, a reference to the user's data, and jobs to run on them.

    The data is not copied, and is left out of pickles.
    """

    model: Model
    data: Any
    fingerprint: Fingerprint
    jobs: Mapping[str, Callable[..., Any]]
    was_dask: bool

    @classmethod
    def of(cls, design: Design, **jobs: Callable[..., Any]) -> "Refitter":
        data = design.dataset.data
        data = data.copy(deep=False) if isinstance(data, pd.DataFrame) else data
        return cls(
            design.model,
            dict(data) if isinstance(data, Mapping) else data,
            design.fingerprint,
            jobs,
            is_dask_dataframe(data),
        )

    def run(self, job: str, data: Any, *arguments: Any, needs_memory: str | None = None) -> Any:
        if job not in self.jobs:
            raise ValueError("This is not available for this estimator.")
        data = self.data if data is None else data
        if data is None:
            raise ValueError("A pickled result does not hold its data. Pass it as data=.")
        check_place(needs_memory, data)
        if is_dask_dataframe(data) != self.was_dask:
            kind = "as a Dask DataFrame" if self.was_dask else "in memory"
            raise ValueError(f"Pass the data {kind}, as it was for the fit.")
        try:
            design = build(self.model, data, self.model.context)
        except ValueError as error:
            raise ValueError(f"{CHANGED} {error}") from None
        with design:
            if not self.fingerprint.matches(design.fingerprint):
                raise ValueError(f"{CHANGED} Fit it again.")
            return self.jobs[job](design, *arguments)

    def __getstate__(self) -> dict[str, Any]:
        return vars(replace(self, data=None))
