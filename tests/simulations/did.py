"""Print the table of docs/did.md. Run: python -m tests.simulations.did [draws] [name ...]"""

import sys
import warnings
import zlib
from functools import partial
from multiprocessing import Pool

from tests.simulations.runner import print_header, print_row  # isort: skip

import numpy as np
import pandas as pd

import hdmpy

CANDIDATES = 100
STATES = {3: 1, 4: 6, 5: 3, 6: 2, 7: 1, 8: 5}  # By first treated period, the number that adopt.


def effect(since):
    return (since >= 0) * (0.5 + 0.25 * np.clip(since, 0, None))


def frame(x, cohort, outlook, noise, **columns):
    """Units × periods. Untreated trends follow the outlook."""
    count, periods = noise.shape
    since = np.arange(1, periods + 1) - np.where(cohort > 0, cohort, np.inf)[:, None]
    y = np.outer(outlook, 1 + 0.3 * np.arange(periods)) + effect(since) + noise
    units = pd.DataFrame(x).add_prefix("x").assign(unit=range(count), cohort=cohort, **columns)
    rows = units.loc[units.index.repeat(periods)]
    return rows.assign(t=np.tile(np.arange(1, periods + 1), count), y=y.ravel())


def persistent(rng, count, periods, rho=0.6):
    noise = rng.standard_normal((count, periods))
    for t in range(1, periods):
        noise[:, t] = rho * noise[:, t - 1] + np.sqrt(1 - rho**2) * noise[:, t]
    return noise


def panel(rng, n=1000, confounders=4, strength=0.5):
    """Three cohorts and five periods. About half of the units are never treated."""
    x = rng.standard_normal((n, CANDIDATES))
    outlook = strength * x[:, :confounders].sum(axis=1)
    cohort = (0.7 * outlook + rng.logistic(size=n) > 0) * rng.integers(3, 6, n)
    return frame(x, cohort, outlook, persistent(rng, n, 5) * (0.7 + 0.3 * np.abs(x[:, :1])))


def unbalanced(rng):
    data = panel(rng)
    return data[rng.uniform(size=len(data)) > 0.15]


def cross_sections(rng):
    data = panel(rng, n=5000)
    return data[data.t.to_numpy() == 1 + data.unit.to_numpy() % 5].drop(columns="unit")


def states(rng, candidates=CANDIDATES, strength=1.0):
    """Fifty, over nine periods. Those with a better outlook adopt more often."""
    x = rng.standard_normal((50, candidates))
    outlook, cohort = strength * x[:, :2].sum(axis=1), np.zeros(50, dtype=int)
    adopters = np.argsort(-0.5 * outlook - rng.logistic(size=50))[: sum(STATES.values())]
    cohort[adopters] = rng.permutation(np.repeat(list(STATES), list(STATES.values())))
    return frame(x, cohort, outlook, persistent(rng, 50, 9))


def weighted_states(rng):
    data = states(rng, candidates=0)
    return data.assign(people=rng.lognormal(size=50)[data.unit])


def people_in_states(rng, is_panel=True):
    """Unequal states, whose people share their shocks."""
    shocks = states(rng, candidates=0)
    state = np.repeat(np.arange(50), 10 + rng.lognormal(2.5, 0.8, 50).astype(int))
    if not is_panel:
        state = np.tile(state, 9)
    x, cohort = rng.standard_normal((len(state), 5)), shocks.cohort.to_numpy()[::9][state]
    x[:, 0] += 0.3 * (cohort > 0)
    noise = persistent(rng, 50, 9)[state] / 2 + rng.standard_normal((len(state), 9))
    data = frame(x, cohort, x[:, 0], noise, state=state)
    if is_panel:
        return data
    wave = 1 + data.unit.to_numpy() // (len(state) // 9)
    return data[data.t.to_numpy() == wave].drop(columns="unit")


NOT_YET = {"control_group": "not_yet", "base_period": "universal"}
DESIGNS = {
    "1,000 units": (panel, {}),
    "The same, not yet treated": (panel, NOT_YET),
    "The same, cross-fitted": (panel, {"method": "cross_fit", "repeats": 1, "safeguard": False}),
    "The same, unbalanced": (unbalanced, {}),
    "Five cross-sections of 1,000": (cross_sections, {}),
    "300 units": (partial(panel, n=300), {}),
    "50 states": (states, {}),
    "50 states, two controls kept": (partial(states, candidates=2), {"keep": "x0 + x1"}),
    "50 states, no controls": (partial(states, candidates=0), {}),
    "The same, `small_sample=False`": (partial(states, candidates=0), {"small_sample": False}),
    "The same, not yet treated, universal": (partial(states, candidates=0), NOT_YET),
    "The same, weighted": (weighted_states, {"weights": "people"}),
    "People in 50 states, a panel": (people_in_states, {"cluster": "state"}),
    "The same as cross-sections": (partial(people_in_states, is_panel=False), {"cluster": "state"}),
}
for confounders, strength in [(4, 0.1), (4, 0.2), (4, 0.3), (50, 0.03), (50, 0.06), (50, 0.12)]:
    DESIGNS[f"1,000 units, {confounders} confounders of {strength}"] = (
        partial(panel, confounders=confounders, strength=strength),
        {},
    )


def covers(bounds, truth):
    return bool(((bounds[0] <= truth) & (truth <= bounds[1])).all())


def draw(name, number):
    generate, options = DESIGNS[name]
    data = generate(np.random.default_rng([zlib.crc32(name.encode()), number]))
    units = {"panel": "unit"} if "unit" in data else {}
    with warnings.catch_warnings(action="ignore", category=hdmpy.HdmWarning):
        did = hdmpy.didlasso("y ~ .", data, time="t", cohort="cohort", **units, **options)
    treated = data[(data.cohort > 0) & (data.t >= data.cohort)]
    truth = np.average(effect(treated.t - treated.cohort), weights=treated.get("people"))
    events, (low, high) = did.aggregate("event"), did.conf_int().to_numpy()[0]
    return (
        covers(did.safeguard.published.conf_int(), truth),
        covers(did.conf_int(), truth),
        covers(events.joint_conf_int(draws=5000), effect(events.params.index.to_numpy())),
        np.nan if np.isnan(did.pretest.pvalue) else did.pretest.pvalue < 0.05,
        did.params["ATT"] - truth,
        (high - low) / 3.92,
    )


if __name__ == "__main__":
    draws, wanted = int(sys.argv[1]) if sys.argv[1:] else 1000, sys.argv[2:]
    print_header("Design", "Published", "ATT", "Band", "Pre-trend test", "Width")
    with Pool() as pool:
        for name in DESIGNS:
            if not wanted or any(part in name for part in wanted):
                *shares, errors, widths = np.array(pool.map(partial(draw, name), range(draws))).T
                rates = [np.nanmean(own) if np.isfinite(own).any() else "none" for own in shares]
                print_row(name, *rates, f"{np.median(widths) / np.sqrt(np.mean(errors**2)):.2f}")
