"""A simulated panel of firms in Parquet files, fitted on a local Dask cluster."""

import tempfile

import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.distributed import Client

import hdmpy

EFFECT, FILES, ROWS, FIRMS = 0.5, 8, 20_000, 500


def simulate(year):
    """One year's workers. Training depends on the firm and on two of thirty traits."""
    rng = np.random.default_rng(year)
    data = pd.DataFrame(rng.normal(size=(ROWS, 30))).add_prefix("x")
    firm = rng.integers(FIRMS, size=ROWS)
    training = data.x0 + 0.5 * data.x1 + np.sin(firm) + rng.normal(size=ROWS)
    wage = EFFECT * training + data.x0 - data.x1 + np.sin(firm) + rng.normal(size=ROWS)
    return data.assign(wage=wage, training=training, firm=firm, year=year)


if __name__ == "__main__":  # The workers are processes that import this file.
    addresses = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with tempfile.TemporaryDirectory() as folder, Client(n_workers=2, **addresses):
        dd.from_map(simulate, range(2010, 2010 + FILES)).to_parquet(folder, write_index=False)
        workers = dd.read_parquet(folder)
        fit = hdmpy.pdslasso(
            "wage ~ . | firm + year", workers, treatment="training", cluster="firm"
        )
        print(fit.summary())
        print(f"The true effect is {EFFECT}. The residuals' sd is {fit.resid.std().compute():.3f}.")
