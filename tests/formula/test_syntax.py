"""Formula text means what was written, or is refused by name."""

import pickle
import random
import re
import traceback
from functools import partial

import numpy as np
import polars as pl
import pytest
from formulaic import Formula
from formulaic.errors import FormulaicError
from numpy.testing import assert_allclose

import hdmpy
from tests.helpers import CALLS, assert_same, every, simulate


@pytest.fixture
def data():
    return simulate()


@pytest.mark.parametrize("text", ["1/w", "w*k", "w + 1", "(w**2)", "5 - w", "np.sqrt(w)/k"])
def test_arithmetic_in_weights(data, text):
    by_hand = data.assign(v=eval(text, {"np": np}, data))
    assert_same(CALLS["pdslasso"](data, weights=text), CALLS["pdslasso"](by_hand, weights="v"))


@pytest.mark.parametrize("text", ["1/w", "y - x5", "-y", "100*y", "y - 1", "y/w"])
def test_arithmetic_in_the_outcome(data, text):
    by_hand = data.assign(v=data.eval(text))
    assert_same(hdmpy.rlasso(f"{text} ~ x0 + x1", data), hdmpy.rlasso("v ~ x0 + x1", by_hand))


@pytest.mark.parametrize("keyword", ["treatment", "keep", "include", "cluster"])
@pytest.mark.parametrize(
    "text", ["1/k", "k/1", "k - 1", "1 - k", "k + 1", "-k", "2*k", "1*k", "k + 0", "(k - 1):x1"]
)
def test_no_part_of_a_keyword_is_dropped(data, keyword, text):
    with pytest.raises(ValueError, match=r"I\("):
        hdmpy.pdslasso("y ~ x0", data, **({"treatment": "d"} | {keyword: text}))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ 1/x0", {}),
        ("y ~ (x0 - 1):x1", {}),
        ("y ~ x0:-x1", {}),
        ("y ~ (1 + x0)**2", {}),
        ("y ~ . - np.log(w)", {}),
        ("(y + x1) ~ x0", {}),
        ("y ~ x0", {"treatment": "d/w"}),
        ("y ~ lag(x0)", {"time": "t", "panel": "id + k"}),
        ("y ~ x0", {"weights": "2"}),
    ],
)
def test_arithmetic_that_is_no_formula_says_so(data, formula, options):
    with pytest.raises(ValueError, match=r"I\("):
        hdmpy.pdslasso(formula, data, **({"treatment": "d"} | options))


def fifth_power(values):
    return values**5


def as_text(values):
    return 1.0 * (values.astype(str) == "2")


@pytest.mark.parametrize(
    ("term", "by_hand"),
    [
        ("I(~p)", lambda d: ~d.p),
        ("`a~b`", lambda d: d.x3),
        ("I(s == 'a~(b')", lambda d: d.g == "a"),
        (r"I(s == 'it\'s]')", lambda d: d.g == "b"),
        ("I(sum(x3**j for j in range(1, 4)))", lambda d: d.x3 + d.x3**2 + d.x3**3),
        ("I([g == 'a' for g in g])", lambda d: d.g == "a"),
        ("x3.apply(lambda v: np.exp(v) * 2)", lambda d: np.exp(d.x3) * 2),
        ("I(" + " + ".join(["x3"] * 400) + ")", lambda d: 400 * d.x3),
        ("x3.sort_values()", lambda d: d.x3),
        ("I(t.astype(str) == '2')", lambda d: d.t == 2),
        ("as_text(t)", lambda d: d.t == 2),
        ("I(p.astype(str) == 'True')", lambda d: d.p),
        ("x3.where(p, 0)", lambda d: d.x3 * d.p),
        ("np.add(p, p)", lambda d: 2.0 * d.p),
        ("np.log1p(p)", lambda d: np.log(2) * d.p),
        ("I(long % 2)", lambda d: d.id % 2),
        ("I(long - 10**17)", lambda d: d.id),
        ("I(long == 10**17 + 1)", lambda d: d.id == 1),
        ("I(k**-1)", lambda d: 1 / d.k),
        ("np.log(big**5)", lambda d: 5 * np.log(d.big)),
        ("np.power(big, 5)", lambda d: (1.0 * d.big) ** 5),
        ("fifth_power(big)", lambda d: (1.0 * d.big) ** 5),
        ("np.prod([big, big, big, big], axis=0)", lambda d: (1.0 * d.big) ** 4),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
@pytest.mark.parametrize("convert", [lambda d: d, lambda d: d.convert_dtypes(), pl.from_pandas])
def test_expressions(data, term, by_hand, convert):
    data = data.assign(p=data.x5 > 0, long=data.id + 10**17, big=10**5 * (1 + data.t))
    data["s"], data["a~b"] = data.g.map({"a": "a~(b", "b": "it's]", "c": "c"}), data.x3
    fit = hdmpy.ivlasso(f"y ~ {term} + [d ~ z0]", convert(data), keep=term)
    expected = hdmpy.ivlasso("y ~ [d ~ z0]", data.assign(v=by_hand(data)), keep="v")
    assert_same(fit, expected)
    assert_allclose(fit.regression.params, expected.regression.params, 1e-7)


def test_long_identifiers_inside_a_cluster_with_gaps(data):
    long = (10 * data.id + data.t + 10**17).astype("Int64").mask(data.index == 0)
    fit = CALLS["pdslasso"](data.assign(long=long), cluster="I(long // 10)")
    assert_same(fit, CALLS["pdslasso"](data[1:], cluster="id"))


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("I(" + "(" * 600 + "x0" + ")" * 600 + ")", "too deeply nested"),
        ("(" * 600 + "x0" + ")" * 600, "too deeply nested"),
        ("I(" + " + ".join(["x0"] * 100_000) + ")", "too long"),
        ("{x0 # + x1}", "#"),
        ("I((v := x0))", ":="),
        ("x0 + {}", "empty"),
        ("(x0]", "brackets"),
        ("x0 - [d ~ z0]", "one bracket"),
    ],
    ids=lambda value: value[:20],
)
def test_clear_refusals(data, term, message):
    with pytest.raises(ValueError, match=message):
        CALLS["rlasso"](data, term)


def test_prediction_remembers_summaries_and_refuses_what_it_cannot_repeat(data):
    kept = "I(x0 - x0.mean()) + I(x1 / np.std(x1)) + I(x2 > x2.quantile(0.3))"
    fit = pickle.loads(pickle.dumps(hdmpy.rlasso("y ~ 1", data, keep=kept)))
    assert_allclose(fit.predict(data[:3]), fit.fittedvalues[:3])
    for term in ("x0.rank()", "I(x0.groupby(id).transform('mean'))"):
        fit = hdmpy.rlasso("y ~ 1", data, keep=term)
        assert_allclose(fit.predict(data), fit.fittedvalues)
        with pytest.raises(ValueError, match="depends on the other rows"):
            fit.predict(data[:25])


NAMES = [f"x{j}" for j in range(8)] + ["g", "k"]
FACTORS = [*NAMES, "C(k)", "I(x0**2)", "np.exp(x1)", "`x2`", "{x3 + 1}", "poly(x4, 2)", "lag(x5)"]
NOISE = [*"+-*/:^~|()[]{}`'\",.#%=\\ 012", "**", "%in%", "I(", "C(", "lambda", "None", "é", "\n"]


def random_sum(rng, depth=0):
    def product():
        if depth < 2 and rng.random() < 0.25:
            return f"({random_sum(rng, depth + 1)})" + rng.choice(["", "", "**2"])
        return (
            rng.choice(["", ":", "*", "/"]).join(rng.sample(FACTORS, 2))
            if rng.random() < 0.3
            else rng.choice(FACTORS)
        )

    return product() + "".join(
        rng.choice([" + "] * 6 + [":", " - "]) + product() for _ in range(rng.randrange(3))
    )


def damaged(rng, text):
    pieces = re.findall(r"\w+|\W", text)
    for _ in range(rng.choice([0, 1, 1, 2, 3])):
        place = rng.randrange(len(pieces) + 1)
        pieces[place : place + rng.randrange(2)] = rng.choices(NOISE + NAMES, k=rng.randrange(2))
    return "".join(pieces)


def fit_or_refusal(function, formula, data, **options):
    """The fit, or None if the package itself raised an error in words."""
    try:
        return function(formula, data, **options)
    except (ValueError, TypeError) as error:
        last = traceback.extract_tb(error.__traceback__)[-1]
        is_ours = last.filename.startswith(hdmpy.__path__[0]) and last.line.startswith("raise")
        assert is_ours and len(str(error).split()) > 4, (formula, options, error)
        return None


@pytest.mark.parametrize("seed", range(6))
def test_fuzzed_controls_are_formulaic_s_or_are_refused(seed):
    rng, data, compared = random.Random(seed), simulate(120)[["y", *NAMES]], 0
    for _ in range(300):
        text = damaged(rng, random_sum(rng))
        fit = fit_or_refusal(hdmpy.ridge, f"y ~ {text}", data, lam=1)
        if fit is None or "|" in text or re.search(r"(?<![\w)])\.", text):
            continue
        labels = [re.sub(r"\[.*?\]", "", label) for label in fit.loadings.index]
        found = {frozenset(re.findall(r"x\d|\b[gk]\b", label)) for label in labels}
        if "-" not in text:
            assert set().union(*found) == set(re.findall(r"x\d|\b[gk]\b", text)), text
        if re.search(r"(\*|\^)\s*\d\d", text):  # formulaic would list every ordered product.
            continue
        try:
            terms = Formula(text)
        except FormulaicError:
            continue
        expected = {frozenset(re.findall(r"x\d|\b[gk]\b", str(term))) for term in terms}
        assert found == expected - {frozenset()}, text
        compared += 1
    assert compared > 30


@pytest.mark.parametrize("seed", every(3, range(6)))
def test_fuzzed_roles_use_every_column_named_or_are_refused(seed):
    rng, data, fitted = random.Random(seed), simulate(120), 0
    parts = {"treatment": "z5:x7 + z6", "keep": "C(k):z7", "weights": "1/w", "cluster": "id^g"}
    parts["formula"] = "y ~ x0 + x1 + [d ~ z0*x6 + z1] | id[x5] + t"
    ivlasso = partial(hdmpy.ivlasso, safeguard=False, small_sample=False)
    for _ in range(150):
        part = rng.choice([*parts, "formula"])
        call = parts | {part: damaged(rng, parts[part])}
        fit = fit_or_refusal(ivlasso, call.pop("formula"), data, **call)
        text = fit.model.formula if fit and part == "formula" else call.get(part, "")
        if fit is None or "-" in text:
            continue
        fitted += 1
        # A column that the model reads loses its rows when it has gaps.
        for name in sorted(set(re.findall(r"\w+", text)) & set(data))[:2]:
            gappy = data.assign(**{name: data[name].mask(data.index < 5)})
            assert ivlasso(fit.model.formula, gappy, **call).nobs == 115, (text, name)
    assert fitted > 15


def test_a_long_sum_in_one_call(data):
    fit = hdmpy.rlasso("y ~ x1", data, keep=f"I(({' + '.join(['x0'] * 20_000)}) / 20_000)")
    assert_allclose(fit.params, hdmpy.rlasso("y ~ x1", data, keep="x0").params)
