"""A simulated census the size of Angrist and Krueger's (1991): 1,530 quarter-of-birth dummies."""

import numpy as np
import pandas as pd

import hdmpy

RETURN = 0.08


def simulate(n=330_000, seed=0):
    """Quarter of birth shifts schooling a little, by an amount that differs between states."""
    rng = np.random.default_rng(seed)
    shares = rng.lognormal(0, 0.8, 51)
    state, year = rng.choice(51, n, p=shares / shares.sum()), rng.integers(30, 40, n)
    quarter, ability = rng.integers(1, 5, n), rng.standard_normal(n)
    cell = rng.normal(0, 0.5, (51, 40))[state, year]
    school = 12.5 + cell + rng.uniform(0, 0.3, 51)[state] * (quarter - 2.5)
    school += 1.5 * ability + 2.5 * rng.standard_normal(n)
    wage = 5 + RETURN * school + 0.1 * cell + 0.2 * ability + 0.55 * rng.standard_normal(n)
    columns = {"wage": wage, "school": school, "state": state, "year": year}
    return pd.DataFrame(columns | {f"q{k}": quarter == k for k in (2, 3, 4)})


if __name__ == "__main__":
    cells = "C(state):C(year)"  # The dummies stay sparse without being asked.
    fit = hdmpy.ivlasso(f"wage ~ {cells} + [school ~ (q2 + q3 + q4):{cells}]", simulate())
    print(fit.summary())
    print(f"The true return is {RETURN}.")
