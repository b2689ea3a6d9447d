"""What each call of the grid gives, as a few numbers.

When a result is meant to change, run `python -m tests.grid.record` and read the difference.
"""

import json
import warnings
from pathlib import Path

import numpy as np

import hdmpy
from tests.grid.calls import CALLS

RECORD = Path(__file__).with_name("recorded.json")


def digest(values):
    """Their number and a weighted sum of their sizes, which changes if any of them does."""
    values = np.nan_to_num(np.ravel(np.asarray(values, dtype=float)), nan=7, posinf=11, neginf=13)
    return [len(values), np.abs(values) @ (2 + np.sin(np.arange(len(values))))]


def numbers(call):
    """A fit's estimates, errors and diagnostics; or the message with which it is refused."""
    try:
        fit = call()
    except ValueError as error:
        return str(error)
    if isinstance(fit, hdmpy.PathResult):
        return digest(fit.params) + digest(fit.table)
    found = [*digest(fit.params), *digest(fit.bse), *digest(fit.df_t), *digest(fit.rsquared)]
    if isinstance(fit, hdmpy.LassoResult):
        found += [fit.lambda_, *digest(fit.lasso_params), *digest(fit.loadings)]
    if isinstance(fit, hdmpy.OutcomeResults):
        found += digest(fit.cov_params())
    if isinstance(fit, hdmpy.DiDResult):
        found += digest(fit.cells.params) + digest(fit.cells.cov_params())
    if isinstance(fit, hdmpy.CVResult):
        found += digest(fit.errors)
    if isinstance(fit, hdmpy.EffectResult):
        found += [len(fit.controls), *digest(fit.lassos), *digest(fit.safeguard.published.bse)]
        if fit.safeguard.all_controls is not None:
            found += digest(fit.safeguard.all_controls.bse)
        if fit.first_stage is not None:
            found += [*digest(fit.first_stage), fit.sup_score_test().statistic]
    return found


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    lines = []
    for name, call in CALLS.items():
        found = numbers(call)
        if not isinstance(found, str):
            found = [float(f"{number:.11g}") for number in found]
        lines.append(f"{json.dumps(name)}: {json.dumps(found)}")
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
