"""A seeded grid of calls that crosses the estimators with their options and with awkward data."""

from collections import defaultdict
from functools import cache, partial
from itertools import product

import numpy as np
import pandas as pd

import hdmpy
from hdmpy import Penalty, Rolling
from tests.helpers import every


def total(prefix, count):
    return " + ".join(f"{prefix}{j}" for j in range(count))


X, Z, WIDE = total("x", 20), total("z", 12), total("x", 150)


@cache
def simulate(n=480, p=20, dense=0.0, strength=1.0, seed=0):
    """A panel of 12 periods. `dense` adds many small confounders, which the safeguards find."""
    rng = np.random.default_rng(seed)
    unit, period = np.arange(n) // 12, np.arange(n) % 12
    x, z = rng.normal(size=(n, p)) + 0.4 * rng.normal(size=(n, 1)), rng.normal(size=(n, 12))
    small, shock = dense * x[:, 3:] @ (-1.0) ** np.arange(p - 3), rng.normal(size=n)
    data = pd.DataFrame(x).add_prefix("x").join(pd.DataFrame(z).add_prefix("z"))
    data = data.assign(id=unit, t=period, year=1990.0 + rng.integers(0, 30, n))
    data = data.assign(g=rng.choice(list("abcd"), n), judge=rng.integers(0, 40, n))
    data = data.assign(w=rng.uniform(0.5, 2, n), m=5 + rng.normal(size=n), state=unit // 4)
    first_stage = strength * (z[:, 0] + 0.7 * z[:, 1]) + 0.12 * z.sum(axis=1)
    data["d"] = x[:, 0] + small + first_stage + 0.3 * np.sin(data.judge) + shock
    data["e"] = x[:, 2] + z[:, 2] - z[:, 3] + rng.normal(size=n)
    data["offer"] = (0.5 * x[:, 0] + small + rng.logistic(size=n) > 0).astype(float)
    data["took"] = (3 * data.offer + x[:, 1] + rng.logistic(size=n) > 1.5).astype(float)
    data["few"] = (x[:, 0] + rng.logistic(size=n) > 2.5).astype(float)
    data["law"] = ((unit < 3) & (period > 5)).astype(float)
    data["lone"] = ((unit == 1) & (period > 5)).astype(float)
    data["policy"] = (unit % 3 == 0).astype(float)
    noise = rng.normal(size=n) * (1 + 0.3 * np.abs(x[:, 1])) + 0.5 * rng.normal(size=n)[unit]
    signal = 0.5 * data.d + x[:, 0] + x[:, 1] + 2 * small + (data.g == "a") + data.took
    data["y"] = signal + 0.01 * (data.year - 2005) ** 2 + 0.5 * shock + noise
    data["b"] = (0.4 * data.d + x[:, 1] + 2 * small + rng.logistic(size=n) > 0).astype(float)
    data["rare"] = ((data.b == 1) & (rng.random(n) < 0.05)).astype(float)
    data["untreated"] = ((data.offer == 0) & (rng.random(n) < 0.1)).astype(float)
    data["start"] = np.array([0, 10, 0, 11])[unit % 4]
    data["gappy"] = data.x0.where(rng.random(n) > 0.05) + rng.normal(size=n)
    return data.assign(copy=2 * data.x0 + 1, fold=rng.integers(0, 3, n), row=np.arange(n))


DATA = {
    "sparse": {},
    "dense": {"dense": 0.12, "seed": 1},
    "weak": {"strength": 0.05, "seed": 2},
    "wide": {"n": 144, "p": 150, "seed": 3},
    "wide and dense": {"n": 240, "p": 150, "dense": 0.06, "seed": 4},
    "very wide": {"n": 48, "p": 400, "seed": 5},
    "long": {"n": 2400, "seed": 6},
    "dummies": {"n": 7200, "seed": 7},
}
# What follows the formula, and the keywords.
ERRORS = {
    "plain": ("", {}),
    "classical": ("", {"cov_type": "nonrobust"}),
    "Stata": ("", {"small_sample": False, "penalty": Penalty.stata()}),
    "HC2": (" | id", {"cov_type": "HC2"}),
    "weights": ("", {"weights": "w", "keep": "x5 + g"}),
    "effects": (" | id + t", {"weights": "w"}),
    "slopes": (" | id[year] + judge", {}),
    "clusters": ("", {"cluster": "id"}),
    "panel": (" | id + t", {"cluster": "id"}),
    "weighted panel": (" | id + t", {"cluster": "state", "weights": "w"}),
    "CR1": (" | judge", {"cluster": "id", "cov_type": "CR1"}),
    "CR3": ("", {"cluster": "id", "cov_type": "CR3"}),
    "two-way": ("", {"cluster": ["id", "judge"]}),
    "HAC": ("", {"cov_type": "HAC"}),
    "panel HAC": (" | id", {"cov_type": "HAC", "time": "t", "panel": "id"}),
    "DK": ("", {"cov_type": "DK", "time": "t"}),
}
CONTROLS = {
    "gaps": (f"{X} + gappy", {"missing": "indicator"}),
    "dropped rows": (f"{X} + gappy", {}),
    "calendar": (f"{X} + year + I(year**2) + I(year**3) + copy", {}),
    "kept year": (f"{X} + I(year**2) + I(year**3)", {"keep": "year"}),
    "products": ("(x0 + x1 + x2 + g + m)**2", {"include": "x2"}),
    "no intercept": (f"0 + {X}", {}),
    "lags": (f"{X} + lag(x0)", {"time": "t", "panel": "id"}),
}
PENALTIES = {
    "square root": {"sqrt": True},
    "simulated": {"penalty": Penalty(quantile="simulated", draws=200)},
    "centred": {"penalty": Penalty(center=True, cluster_factor=True), "cluster": "id"},
    "Lasso residuals": {"penalty": Penalty(residuals="lasso")},
}
CROSS_FIT = {"method": "cross_fit", "folds": 3, "repeats": 2}
METHODS = [{}, {"method": "partialling_out"}, CROSS_FIT]
IV_METHODS = [*METHODS, *({"method": name} for name in ("ujive", "liml", "fuller"))]
LOGIT = {"family": "logit", "treatment": "d"}
CALLS = {}


def add(function, data, formula, **keywords):
    shown = formula.replace(WIDE, "X").replace(X, "X").replace(Z, "Z")
    options = ", ".join(f"{key}={value}" for key, value in keywords.items() if key != "penalty")
    name = f"{function.__name__}({shown[:60]}, {data}, {options})"
    while name in CALLS:
        name += "'"
    CALLS[name] = partial(call, function, formula, data, **keywords)


def call(function, formula, data, /, load=simulate, **keywords):
    return function(formula, load(**DATA[data]), **keywords)


def of_each_estimator(step):
    """The names of its first call, and of every so many after that."""
    names = defaultdict(list)
    for name, call in CALLS.items():
        names[call.args[0]].append(name)
    return [name for own in names.values() for name in every(step, own)]


def add_error_structures():
    for (end, options), data in product(ERRORS.values(), ("sparse", "dense")):
        add(hdmpy.rlasso, data, f"y ~ {X}{end}", **options)
        for method in METHODS:
            add(hdmpy.pdslasso, data, f"y ~ {X}{end}", treatment="d", **options, **method)
        add(hdmpy.ivlasso, data, f"y ~ {X} + [d ~ z0 + z1]{end}", **options | {"keep": "z0 + z1"})
        if not end:
            add(hdmpy.rlassologit, data, f"b ~ {X}", **options)
            add(hdmpy.pdslasso, data, f"b ~ {X}", **LOGIT, **options)
    for end, options in ERRORS.values():
        for method in IV_METHODS:
            add(hdmpy.ivlasso, "sparse", f"y ~ {X} + [d ~ {Z}]{end}", **options, **method)
        add(hdmpy.ivlasso, "weak", f"y ~ {X} + [d ~ {Z}]{end}", **options)
        add(hdmpy.ivlasso, "dense", f"y ~ {X} + [d + e ~ {Z}]{end}", treatment="took", **options)
        add(hdmpy.pdslasso, "wide and dense", f"y ~ {WIDE}{end}", treatment="d", **options)
        for selection in ("joint", "separate"):
            targets = {"treatment": "d + e + took", "selection": selection}
            add(hdmpy.pdslasso, "sparse", f"y ~ {X}{end}", **targets, **options)
    for treatment, cov_type in product(("law", "lone"), (None, "CR1", "CR3")):
        options = {"treatment": treatment, "cluster": "id", "cov_type": cov_type}
        add(hdmpy.pdslasso, "sparse", f"y ~ {X} | id + t", **options)
    for data in ("sparse", "long"):
        add(hdmpy.pdslasso, data, f"y ~ {X}", treatment="policy", cluster="id")


def add_formulas():
    for controls, options in CONTROLS.values():
        add(hdmpy.rlasso, "sparse", f"y ~ {controls}", **options)
        add(hdmpy.rlassologit, "sparse", f"b ~ {controls}", missing=options.get("missing", "drop"))
        add(hdmpy.pdslasso, "dense", f"b ~ {controls}", **LOGIT, **options)
        add(hdmpy.telasso, "dense", f"y ~ {controls}", treatment="offer", **options)
        for method in METHODS:
            add(hdmpy.pdslasso, "dense", f"y ~ {controls}", treatment="d", **options, **method)
            add(hdmpy.ivlasso, "dense", f"y ~ {controls} + [d ~ {Z}]", **options, **method)
    for method in METHODS:
        add(hdmpy.pdslasso, "sparse", f"y ~ {X}", treatment="d + d:m", **method)
        add(hdmpy.pdslasso, "sparse", f"y ~ {X}", treatment="d + d:g", **method)
        add(hdmpy.ivlasso, "sparse", f"y ~ {X} + [d + d:m ~ z0 + z0:m]", **method)
        add(hdmpy.ivlasso, "sparse", f"y ~ {X} + [d ~ z0]", treatment="e", **method)
        add(hdmpy.ivlasso, "sparse", f"y ~ [d ~ {Z}]", **method)
    add(hdmpy.pdslasso, "sparse", f"y ~ {X}", treatment="d + d:m", selection="separate")
    add(hdmpy.pdslasso, "sparse", f"b ~ {X}", treatment="d + d:m", family="logit")
    add(hdmpy.pdslasso, "sparse", f"b ~ {X}", keep="rare", **LOGIT)
    add(hdmpy.pdslasso, "sparse", f"b ~ {X} + rare", include="rare", **LOGIT)
    add(hdmpy.pdslasso, "sparse", f"b ~ {X}", treatment="rare", family="logit")
    add(hdmpy.pdslasso, "sparse", f"y ~ {X}", treatment="copy")
    add(hdmpy.pdslasso, "sparse", f"y ~ {X} | id", treatment="policy")
    add(hdmpy.rlassologit, "sparse", f"b ~ {X}", keep="rare")
    add(hdmpy.rlasso, "sparse", f"copy ~ {X}")
    add(hdmpy.ivlasso, "weak", f"y ~ {X} + [d ~ x5:z7 + x6:z8]")


def add_penalties():
    for options in [*PENALTIES.values(), {"penalty": "cv"}, {"penalty": "bic"}]:
        add(hdmpy.pdslasso, "sparse", f"y ~ {X}", treatment="d", **options)
        add(hdmpy.ivlasso, "sparse", f"y ~ {X} + [d ~ {Z}]", **options)
    for options, (end, errors) in product(PENALTIES.values(), map(ERRORS.get, ("plain", "panel"))):
        add(hdmpy.rlasso, "sparse", f"y ~ {X}{end}", **options | errors)
    add(hdmpy.rlasso, "sparse", f"y ~ {X}", cov_type="HAC", **PENALTIES["simulated"])
    add(hdmpy.pdslasso, "sparse", f"y ~ {X}", treatment="d", penalty="cv", **CROSS_FIT)
    add(hdmpy.rlasso, "sparse", f"y ~ {X} | id", post=False)
    add(hdmpy.rlassologit, "sparse", f"b ~ {X}", post=False)
    for method in METHODS[1:]:
        add(hdmpy.pdslasso, "sparse", f"y ~ {X}", treatment="d", keep="g", post=False, **method)
        add(hdmpy.ivlasso, "sparse", f"y ~ {X} + [d ~ {Z}]", post=False, **method)


def add_wide_designs():
    for data, safeguard in product(("wide", "wide and dense"), (True, False)):
        controls = f"{WIDE} + year + I(year**2)"
        add(hdmpy.pdslasso, data, f"y ~ {controls}", treatment="d", safeguard=safeguard)
        add(hdmpy.pdslasso, data, f"y ~ {WIDE}", treatment="d + e", selection="separate")
        add(hdmpy.pdslasso, data, f"b ~ {WIDE}", safeguard=safeguard, **LOGIT)
        add(hdmpy.ivlasso, data, f"y ~ {controls} + [d ~ {Z}]", safeguard=safeguard)
        add(hdmpy.telasso, data, f"y ~ {WIDE}", treatment="offer", safeguard=safeguard)
        add(hdmpy.telasso, data, f"y ~ {WIDE}", treatment="offer", **CROSS_FIT)
    controls = total("x", 400)
    add(hdmpy.rlasso, "very wide", f"y ~ {controls}")
    add(hdmpy.pdslasso, "very wide", f"y ~ {controls}", treatment="d")
    add(hdmpy.cvlasso, "very wide", f"y ~ {controls}", folds=3, n_lambdas=10)
    add(hdmpy.ridge, "very wide", f"y ~ {controls}", lam=50)


def add_arms_and_outcomes():
    for end, options in map(ERRORS.get, ("plain", "weights", "panel", "two-way")):
        add(hdmpy.pdslasso, "dense", f"y + e + took ~ {X}{end}", treatment="d", **options)
        add(hdmpy.ivlasso, "sparse", f"y + e ~ {X} + [d ~ {Z}]{end}", **options)
    for method, estimand in product(({}, CROSS_FIT), ("ate", "atet")):
        add(hdmpy.telasso, "dense", f"y ~ {X}", treatment="g", estimand=estimand, **method)
    add(hdmpy.telasso, "dense", f"y + e ~ {X}", treatment="g", cluster="id")


def add_counts():
    methods = [{}, {"method": "partialling_out"}, CROSS_FIT]
    poisson = {"treatment": "d", "family": "poisson"}
    for end, options in ERRORS.values():
        add(hdmpy.pdslasso, "sparse", f"b ~ {X}{end}", exposure="w", **poisson, **options)
    for method, (end, options) in product(methods, map(ERRORS.get, ("plain", "panel"))):
        add(hdmpy.pdslasso, "dense", f"b ~ {X}{end}", keep="rare", **poisson, **method, **options)
        add(hdmpy.pdslasso, "sparse", f"b ~ {X}{end}", **LOGIT, **method, **options)
    add(hdmpy.pdslasso, "sparse", f"b + took ~ {X} | id", treatment="d + e", family="poisson")
    add(hdmpy.pdslasso, "wide and dense", f"b ~ {WIDE}", **poisson)
    add(hdmpy.telasso, "sparse", f"y ~ {X} | g", treatment="offer")
    for end in ("", " | id + t"):
        add(hdmpy.rlassopoisson, "sparse", f"b ~ {X}{end}", exposure="w", cluster="id")
        add(hdmpy.rlassologit, "sparse", f"b ~ {X}{end}", post=False, keep="x9")
    for family, end in product(("logit", "poisson"), ("", " | t")):
        add(hdmpy.lasso, "sparse", f"b ~ {X}{end}", lam=20, family=family)
        add(hdmpy.lasso_path, "sparse", f"b ~ {X}{end}", n_lambdas=4, family=family)
        add(hdmpy.cvlasso, "sparse", f"b ~ {X}{end}", folds="fold", n_lambdas=3, family=family)


def add_dummies():
    """These designs are large enough to be stored sparsely."""
    cells, instruments = "x0 + x1 + C(judge):C(g)", "z0:C(judge) + z1:C(judge)"
    for end, options in map(ERRORS.get, ("plain", "weights", "panel", "two-way")):
        add(hdmpy.rlasso, "dummies", f"d ~ {cells}{end}", **options)
        add(hdmpy.pdslasso, "dummies", f"y ~ {cells}{end}", treatment="d", **options)
        for method in ("double_selection", "ujive", "liml"):
            formula = f"y ~ {cells} + [d ~ {instruments}]{end}"
            add(hdmpy.ivlasso, "dummies", formula, method=method, **options)
    add(hdmpy.pdslasso, "dummies", f"y ~ {cells}", treatment="d", keep="C(t)", **CROSS_FIT)
    add(hdmpy.pdslasso, "dummies", f"b ~ {cells}", keep="g", **LOGIT)
    add(hdmpy.telasso, "dummies", f"y ~ {cells}", treatment="offer", keep="g")
    add(hdmpy.cvlasso, "dummies", f"y ~ {cells}", folds=3, n_lambdas=8)
    for cluster in (None, "id"):
        formula = "y ~ x0 + [d ~ C(judge):C(g)] | t"
        add(hdmpy.ivlasso, "sparse", formula, method="ujive", cluster=cluster)


def add_average_effects():
    methods = [{}, {"method": "double_selection"}, CROSS_FIT]
    targets = [{"treatment": "offer"}, {"treatment": "took", "instrument": "offer"}]
    for data, method, target, estimand in product(
        ("sparse", "dense"), methods, targets, ("ate", "atet")
    ):
        add(hdmpy.telasso, data, f"y ~ {X}", estimand=estimand, **target, **method)
    extras = [{"cluster": "id"}, {"weights": "w", "keep": "g"}, {"post": False}, {"trim": 0.2}]
    for options, target in product([*extras, {"small_sample": False}], targets):
        add(hdmpy.telasso, "sparse", f"y ~ {X}", **target, **options)
        add(hdmpy.telasso, "long", f"y ~ {X}", **target, **options)
    for estimand, method in product(("ate", "atet"), ({}, CROSS_FIT)):
        options = {"estimand": estimand, **method}
        add(hdmpy.telasso, "sparse", f"y ~ {X}", treatment="few", keep="g", **options)
        add(hdmpy.telasso, "sparse", f"y ~ {X}", treatment="offer", keep="untreated", **options)


def add_toolbox():
    shapes = [{}, {"adaptive": True}, {"penalty_weights": {"x4": 0, "x0": 2}}, {"weights": "w"}]
    for options, end in product([*shapes, {"keep": "g"}], ("", " | id")):
        add(hdmpy.lasso, "sparse", f"y ~ {X}{end}", lam=100, **options)
        add(hdmpy.lasso_path, "sparse", f"y ~ {X}{end}", n_lambdas=12, **options)
        add(hdmpy.cvlasso, "sparse", f"y ~ {X}{end}", n_lambdas=12, folds=4, ols=True, **options)
    add(hdmpy.lasso, "sparse", f"y ~ {X}", lam=30, sqrt=True, post=True, cluster="id")
    add(hdmpy.lasso, "sparse", f"y ~ 0 + {X}", lam=100, algorithm="coordinate_descent")
    add(hdmpy.elastic_net, "sparse", f"y ~ {X}", lam=100, rescale=True)
    for method in ("lar", "lasso", "stagewise", "stepwise"):
        add(hdmpy.lars, "sparse", f"y ~ {X}", method=method)
    for data, controls in (("sparse", X), ("wide", WIDE)):
        add(hdmpy.ridge, data, f"y ~ {controls}", lam=100)
        add(hdmpy.cvlasso, data, f"y ~ {controls}", l1_ratio=[0, 0.5, 1], n_lambdas=6, folds=3)
        add(hdmpy.cvlasso, data, f"y ~ {controls}", folds="loo", l1_ratio=0, n_lambdas=6)
    for folds, end in product(("fold", Rolling("t", horizon=2)), ("", " | id + t", " | judge")):
        add(hdmpy.cvlasso, "sparse", f"y ~ {X}{end}", folds=folds, n_lambdas=8)
    add(hdmpy.cvlasso, "sparse", f"y ~ {X} | id", folds="loo", cluster="state", n_lambdas=8)
    add(hdmpy.cvlasso, "sparse", f"y ~ {X}", cov_type="HAC", n_lambdas=8, post=True)
    add(hdmpy.cvlasso, "sparse", f"b ~ {X}", n_lambdas=8)


def add_rollouts():
    rollout = {"time": "t", "cohort": "start", "anticipation": 1}
    panel = rollout | {"panel": "id"}
    add(hdmpy.didlasso, "sparse", f"y ~ {X}", **panel, small_sample=False)
    add(hdmpy.didlasso, "long", f"y ~ {X}", **panel)
    add(hdmpy.didlasso, "long", f"y ~ {X}", **panel, control_group="not_yet", weights="w")
    add(hdmpy.didlasso, "long", f"y ~ {X} + gappy", **panel, base_period="universal", keep="g")
    add(hdmpy.didlasso, "long", "y ~ x0 + x1 + x2", **rollout, cluster="id")


add_error_structures()
add_formulas()
add_penalties()
add_wide_designs()
add_dummies()
add_average_effects()
add_toolbox()
add_arms_and_outcomes()
add_counts()
add_rollouts()
