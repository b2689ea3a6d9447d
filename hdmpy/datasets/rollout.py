"""A simulated panel in which a policy is adopted at different times."""

import numpy as np
import pandas as pd

from hdmpy.messages import check_count

YEARS = np.arange(2010, 2018)
COHORTS = np.array([0, 2013, 2015, 2016])
TRAITS = 20


def make_rollout(n: int = 600, seed: int = 0) -> pd.DataFrame:
    """Simulate counties that adopt a policy in 2013, 2015, 2016 or never.

    The policy raises `jobs` by 0.5 in its first year, and by 0.25 more in each further one.
    Counties with more `industry` and `schooling` adopt it more often, and grow faster anyway. So
    trends are parallel only given those two.

    Parameters
    ----------
    n : int
        The number of counties.
    seed : int

    Returns
    -------
    pandas.DataFrame
        One row for each county and year from 2010 to 2017: county, year, adopted (zero for never),
        jobs, industry, schooling, and trait_1 to trait_20, which matter for nothing.

    Examples
    --------
    >>> import hdmpy
    >>> hdmpy.datasets.make_rollout(100).shape
    (800, 26)
    """
    check_count("n", n, 1)
    check_count("seed", seed, 0)
    rng = np.random.default_rng(seed)
    names = ["industry", "schooling", *(f"trait_{j}" for j in range(1, TRAITS + 1))]
    counties = pd.DataFrame(rng.standard_normal((n, len(names))), columns=names)
    outlook = 0.6 * counties["industry"].to_numpy() + 0.4 * counties["schooling"].to_numpy()
    adopts = outlook + rng.logistic(size=n) > 0
    adopted = COHORTS[adopts * rng.integers(1, len(COHORTS), n)]

    since = YEARS - np.where(adopted > 0, adopted, np.inf)[:, None]
    effects = (since >= 0) * (0.5 + 0.25 * since.clip(0))
    trends = np.outer(0.1 + 0.3 * outlook, YEARS - YEARS[0])
    jobs = (
        50 + 5 * rng.standard_normal((n, 1)) + trends + effects + rng.standard_normal(since.shape)
    )
    county = np.repeat(np.arange(n), len(YEARS))
    panel = {"county": county, "year": np.tile(YEARS, n), "adopted": adopted[county]}
    return pd.DataFrame(panel).assign(jobs=jobs.ravel()).join(counties, on="county")
