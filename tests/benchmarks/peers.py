"""hdmpy's public calls beside its peers' fastest, after checking that the answers agree."""

from functools import partial

import doubleml
import numpy as np
import pyfixest
import statspai
from numpy.testing import assert_allclose
from sklearn.linear_model import LassoCV, LogisticRegressionCV, lasso_path
from sklearn.model_selection import PredefinedSplit
from threadpoolctl import threadpool_limits

import hdmpy
from tests.benchmarks import designs
from tests.benchmarks.measure import glmnet, header, pypi_hdmpy, row, seconds

SHAPES = [(100, 200), (300, 1000), (1000, 5000), (5000, 500), (50_000, 200), (200_000, 500)]
CV_SHAPES = [(97, 8, 0.5), (1000, 100, 0.5), (10_000, 300, 0.95), (100_000, 100, 0.5)]
CV_SHAPES += [(90, 595, 0.9), (300, 1000, 0.5)]


def geometric_mean(ratios, *blanks):
    row("Geometric mean", "", *(f"{r:.1f}×" for r in np.exp(np.log(ratios).mean(axis=0))), *blanks)


def pdslasso():
    columns = "n × p", "Peer (s)", "`safeguard=False`", "Defaults", "Bare products"
    header("`pdslasso` against the faster of statspai and PyPI's hdmpy", *columns)
    ratios = []
    for n, p in SHAPES:
        x, d, y = designs.confounded(n, p)
        guarded = partial(hdmpy.pdslasso, "y ~ .", designs.frame(y=y, d=d, x=x), treatment="d")
        plain = partial(guarded, safeguard=False)
        peer = partial(statspai.rlasso_effect, x, y, d, method="double selection")
        assert_allclose(plain().params["d"], peer().alpha, 1e-6)
        ours, default, theirs = seconds(plain, guarded, peer)
        if n * p <= 10**7 and p <= 1000:
            estimate, other = pypi_hdmpy(x, y, d)
            assert not abs(estimate - peer().alpha) > 1e-6
            theirs = np.fmin(theirs, other)
        ratios.append([theirs / ours, theirs / default])
        bound = ""
        if guarded().safeguard.all_controls is not None:
            bound = f"{theirs / (2 * seconds(partial(np.matmul, x.T, x))[0]):.1f}×"
        row(f"{n:,} × {p:,}", f"{theirs:.3g}", *(f"{r:.1f}×" for r in ratios[-1]), bound)
    geometric_mean(ratios, "")


def elsewhere():
    """Shapes and data that nothing was tuned to."""
    header("`pdslasso` on other data", "Data", "n × p", "Peer (s)", "`safeguard=False`", "Defaults")
    for name, (x, d, y) in designs.others():
        guarded = partial(hdmpy.pdslasso, "y ~ .", designs.frame(y=y, d=d, x=x), treatment="d")
        plain = partial(guarded, safeguard=False)
        peer = partial(statspai.rlasso_effect, x, y, d, method="double selection")
        assert_allclose(plain().params["d"], peer().alpha, 1e-6)
        ours, default, theirs = seconds(plain, guarded, peer)
        ratios = f"{theirs / ours:.1f}×", f"{theirs / default:.1f}×"
        row(name, f"{len(x):,} × {x.shape[1]:,}", f"{theirs:.3g}", *ratios)


def poisson():
    """Two fixed effects. The peers take every control, also where ours selects among them."""
    columns = "n × p", "Levels", "Controls", "Peer (s)", "`safeguard=False`", "Defaults"
    header("Poisson against the faster of pyfixest and statspai", *columns)
    for n, p, levels in [
        (200_000, 20, 2000),
        (200_000, 100, 2000),
        (10_000, 20, 1000),
        (10_000, 100, 200),
    ]:
        data, controls = designs.counts(n, p, levels), " + ".join(f"x{j}" for j in range(p))
        formula, is_kept = f"y ~ d + {controls} | unit + period", p < 100
        peers = [
            partial(pyfixest.fepois, formula, data, vcov="hetero"),
            partial(statspai.fast.fepois, formula, data, vcov="hc1"),
        ]
        guarded = partial(
            hdmpy.pdslasso,
            f"y ~ {1 if is_kept else controls} | unit + period",
            data,
            treatment="d",
            keep=controls if is_kept else None,
            family="poisson",
        )
        for peer in peers:
            assert_allclose(guarded().safeguard.all_controls.params["d"], peer().coef()["d"], 1e-5)
        ours, default, *theirs = seconds(partial(guarded, safeguard=False), guarded, *peers)
        ratios = f"{min(theirs) / ours:.1f}×", f"{min(theirs) / default:.1f}×"
        kind = "kept" if is_kept else "selected"
        row(f"{n:,} × {p}", f"{levels:,} + 20", kind, f"{min(theirs):.3g}", *ratios)


def cross_fitting():
    header("Cross-fitting against DoubleML", "n × p", "`pdslasso`", "`telasso`")
    for n, p in [(1000, 50), (5000, 100), (30_000, 100)]:
        x, d, y = designs.confounded(n, p)
        b = (d + np.random.default_rng(1).logistic(scale=3, size=n) > 0).astype(float)
        options = {"treatment": "d", "method": "cross_fit", "repeats": 1}
        ratios = []
        for function, treatment in ((hdmpy.pdslasso, d), (hdmpy.telasso, b)):
            ours = partial(function, "y ~ .", designs.frame(y=y, d=treatment, x=x), **options)
            peer = partial(double_ml, doubleml.DoubleMLData.from_arrays(x, y, treatment))
            fit, theirs = ours(), peer()
            assert abs(fit.params["d"] - theirs.coef[0]) < 3 * fit.bse["d"]
            mine, other = seconds(ours, peer, budget=0)
            ratios.append(f"{other / mine:.0f}×")
        row(f"{n:,} × {p:,}", *ratios)


def double_ml(data):
    if not data.binary_treats.all():
        return doubleml.DoubleMLPLR(data, LassoCV(), LassoCV()).fit()
    logit = LogisticRegressionCV(l1_ratios=[1], solver="liblinear", scoring="neg_log_loss")
    return doubleml.DoubleMLIRM(data, LassoCV(), logit).fit()


def rlasso():
    header("`rlasso` against statspai", "n × p", "Peer (s)", "Speed-up")
    ratios = []
    for n, p in SHAPES:
        x, y, _ = designs.confounded(n, p)
        ours = partial(hdmpy.rlasso, "y ~ .", designs.frame(y=y, x=x))
        peer = partial(statspai.rlasso, x, y)
        assert ours().selected == [f"x{j}" for j in np.flatnonzero(peer().index)]
        mine, theirs = seconds(ours, peer)
        ratios.append([theirs / mine])
        row(f"{n:,} × {p:,}", f"{theirs:.3g}", f"{theirs / mine:.1f}×")
    geometric_mean(ratios)


def ivlasso():
    header("`ivlasso` against statspai", "n × p", "Peer (s)", "`safeguard=False`", "Defaults")
    ratios = []
    for n, p in SHAPES:
        x, z, d, y = designs.instrumented(n, p)
        formula = f"y ~ . + [d ~ {' + '.join(f'z{j}' for j in range(p // 2))}]"
        guarded = partial(hdmpy.ivlasso, formula, designs.frame(y=y, d=d, x=x, z=z))
        plain = partial(guarded, safeguard=False, method="partialling_out")
        peer = partial(statspai.rlasso_iv, y, d, z, x)
        assert_allclose(plain().params["d"], np.ravel(peer().coef)[0], 1e-6)
        ours, default, theirs = seconds(plain, guarded, peer)
        ratios.append([theirs / ours, theirs / default])
        row(f"{n:,} × {p:,}", f"{theirs:.3g}", *(f"{r:.1f}×" for r in ratios[-1]))
    geometric_mean(ratios)


@threadpool_limits.wrap(1)
def cvlasso():
    columns = "scikit-learn", "glmnet, tight", "glmnet, default"
    columns += "Path: scikit-learn", "Path: glmnet, tight"
    header("`cvlasso` and `lasso_path`, one thread", "n × p (ρ)", "Ours (s)", *columns)
    for n, p, rho in CV_SHAPES:
        x, y, _ = designs.confounded(n, p, rho)
        data = designs.frame(y=y, x=x)
        ours, path = (partial(f, "y ~ .", data) for f in (hdmpy.cvlasso, hdmpy.lasso_path))
        fit = ours()
        alphas, folds = fit.errors["lambda"].to_numpy() / (2 * n), fit.folds.to_numpy()
        ready = np.asfortranarray((x - x.mean(axis=0)) / x.std(axis=0))
        peer = partial(LassoCV(alphas=alphas, cv=PredefinedSplit(folds)).fit, ready, y)
        peer_path = partial(lasso_path, ready, y - y.mean(), alphas=alphas)
        error, tight, loose, tight_path = glmnet(x, y, alphas, folds)
        # glmnet weighs folds by their size, and scikit-learn scales once for all folds.
        assert_allclose([error, peer().mse_path_.mean(axis=1).min()], fit.errors["mse"].min(), 0.02)
        mine, theirs, my_path, their_path = seconds(ours, peer, path, peer_path)
        ratios = [
            theirs / mine,
            tight / mine,
            loose / mine,
            their_path / my_path,
            tight_path / my_path,
        ]
        row(f"{n:,} × {p:,} ({rho})", f"{mine:.3g}", *(f"{ratio:.1f}×" for ratio in ratios))
