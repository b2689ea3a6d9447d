"""Simulated lottery data with known effects."""

import numpy as np
import pandas as pd
import scipy

from hdmpy.messages import check_count

EFFECTS = {"prize": -0.05, "training": 3.0}


def make_lottery(n: int = 2000, seed: int = 0) -> pd.DataFrame:
    """Simulate lottery winners and their later earnings, in thousands of dollars.

    Two effects on `earnings` are known, and stored in ``data.attrs["effects"]``.

    - `prize`, the yearly prize, has the effect −0.05. It is confounded: it rises with `tickets`,
      `male`, `age` and past earnings.
    - `training` has the effect 3. Everyone also enters one `lottery` for a place, with winning
      `odds` that differ between lotteries. An `offer` raises take-up, by more in some lotteries
      than in others. Unobserved ability raises both take-up and earnings.

    The other columns are `high_school` and `college` (years), `working`, and `earnings_1` to
    `earnings_6` (one to six years before). Their means and spreads follow the survey below.

    Parameters
    ----------
    n : int
        Rows. There is one lottery for every 40, and at most 100.
    seed : int

    Returns
    -------
    pandas.DataFrame

    References
    ----------
    Imbens, Rubin and Sacerdote (2001), Estimating the effect of unearned income on labor earnings,
    savings, and consumption, American Economic Review 91.

    Examples
    --------
    >>> import hdmpy
    >>> hdmpy.datasets.make_lottery(237, seed=1).attrs["effects"]
    {'prize': -0.05, 'training': 3.0}
    """
    check_count("n", n, 10)
    rng = np.random.default_rng(seed)
    age = rng.normal(47, 14.2, n).clip(21, 85).round()
    male = rng.binomial(1, 0.58, n)
    high_school = np.where(rng.random(n) < 0.84, 4, rng.integers(0, 4, n))
    college = (high_school == 4) * rng.choice(6, n, p=[0.37, 0.15, 0.17, 0.08, 0.17, 0.06])
    tickets = (rng.negative_binomial(2, 0.33, n) + 1).clip(max=12)
    working = (rng.random(n) < 0.85 - 0.3 * (age > 60)).astype(int)
    level = rng.gamma(1.5, 1 / 1.5, n) * (6.5 + 5 * male + 1.2 * college) * (0.35 + working)
    past = {
        f"earnings_{k}": level * (1.14 - 0.038 * k) * rng.gamma(16, 1 / 16, n) for k in range(1, 7)
    }
    luck = rng.lognormal(-0.32, 0.8, n)
    prize = luck * (8 + 3.5 * tickets + 14 * male + 0.2 * age + past["earnings_1"])

    count = min(max(n // 40, 2), 100)
    lottery = rng.integers(0, count, n)
    odds = rng.uniform(0.25, 0.75, count).round(2)[lottery]
    offer = (rng.random(n) < odds).astype(int)
    ability = rng.normal(size=n)
    appeal = rng.uniform(0.1, 0.6, count)[lottery]
    training = (scipy.special.ndtr(ability) > 0.8 - appeal * offer).astype(int)

    untreated = (
        6.5 + 0.6 * past["earnings_1"] + 0.15 * past["earnings_2"] + 1.5 * male - 0.17 * (age - 30)
    )
    untreated += (
        8 * (odds - 0.5) + 4 * ability + rng.normal(size=n) * (4 + 0.2 * past["earnings_1"])
    )
    data = pd.DataFrame(
        {
            "earnings": untreated + EFFECTS["prize"] * prize + EFFECTS["training"] * training,
            "prize": prize,
            "age": age,
            "male": male,
            "high_school": high_school,
            "college": college,
            "tickets": tickets,
            "working": working,
            **past,
            "lottery": lottery,
            "odds": odds,
            "offer": offer,
            "training": training,
        }
    )
    data.attrs["effects"] = dict(EFFECTS)
    return data
