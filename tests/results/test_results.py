"""Results as users handle them: summaries, pickles, tables, plots and other libraries."""

import csv
import dataclasses
import io
import pickle
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from linearmodels.iv import IV2SLS
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from pytest import approx
from statsmodels.iolib.summary import Summary
from statsmodels.iolib.summary2 import summary_col

import hdmpy
from tests.helpers import CALLS, X, simulate

NAMES = ["a_b", "<b>x</b>", "=cmd()", "50% $x^2$ ~{#}\\", "[x] | y --z"]


@pytest.fixture
def data():
    return simulate()


@pytest.fixture
def awkward(data):
    data = data.rename(columns=dict(zip(["x0", "x1", "x2", "x3", "x4"], NAMES, strict=True)))
    data["g"] = data.g.map({"a": "!", "b": "<5 & up", "c": "c"})
    return hdmpy.pdslasso("y ~ x5", data, treatment=[*NAMES, "I(x6**2)", "C(g)"])


@pytest.mark.parametrize("name", CALLS)
def test_results_are_frozen_picklable_and_fit_80_columns(name, data):
    long = "a_name_that_is_far_too_long_for_any_table_" * 3
    fit = CALLS[name](data.rename(columns={"x0": long}), X.replace("x0", long) + " + g")
    assert isinstance(fit.summary(), Summary)
    assert max(map(len, str(fit.summary()).splitlines())) <= 80
    assert str(pickle.loads(pickle.dumps(fit))) == str(fit)
    with pytest.raises(dataclasses.FrozenInstanceError):
        fit.nobs = 1
    params = fit.params
    params.iloc[0] = 99
    assert fit.params.iloc[0] != 99


def test_a_result_does_not_hold_the_candidates():
    x = np.random.default_rng(0).normal(size=(2000, 300))
    fit = hdmpy.pdslasso(
        "y ~ X", {"y": x[:, 0] + x[::-1, 1], "d": x[::-1, 2], "X": x}, treatment="d"
    )
    assert len(pickle.dumps(fit)) < x.nbytes / 50


def test_follow_ups_need_the_same_data(data):
    fit = CALLS["pdslasso"](data)
    restored = pickle.loads(pickle.dumps(fit))
    pd.testing.assert_frame_equal(restored.compare(data=data), fit.compare())
    with pytest.raises(ValueError, match="data="):
        restored.compare()
    with pytest.raises(ValueError, match="no longer"):
        fit.compare(data=data.assign(x7=data.x7 + 1))


def test_compare(data):
    table = CALLS["pdslasso"](data).compare()["estimate"].droplevel("term")
    assert table.to_dict() == approx(
        {
            "double selection": CALLS["pdslasso"](data).params["d"],
            "post-Lasso partialling out": CALLS["pdslasso"](data, method="partialling_out").params[
                "d"
            ],
            "Lasso partialling out": CALLS["pdslasso"](
                data, method="partialling_out", post=False
            ).params["d"],
            "no candidates": smf.ols("y ~ d", data).fit().params["d"],
            "all candidates": smf.ols(f"y ~ d + {X}", data).fit().params["d"],
        }
    )
    assert "all candidates" not in CALLS["pdslasso"](data[:150], f"({X})**2").compare().index


@pytest.mark.parametrize("name", ["pdslasso", "ivlasso", "telasso", "logit"])
def test_sensitivity(name, data):
    found = CALLS[name](data).sensitivity([0.5, 1])
    expected = CALLS[name](data, penalty=hdmpy.Penalty(0.55), safeguard=False)
    assert_allclose(found.table.loc[0.5, ["conf_low", "conf_high"]], expected.conf_int())


def test_plots_draw_the_results_on_the_given_axes(data):
    def drawn(plot):
        ax = Figure().subplots()
        assert plot(ax=ax) is ax
        ax.figure.savefig(io.BytesIO())
        return ax

    fit, path, cv = (
        CALLS["pdslasso"](data),
        hdmpy.lasso_path(f"y ~ {X}", data),
        CALLS["cvlasso"](data),
    )
    assert_allclose(drawn(fit.coefplot).lines[0].get_xdata().astype(float), fit.params)
    assert_allclose(drawn(cv.plot).lines[0].get_ydata().astype(float), cv.errors["mse"])
    assert_allclose(drawn(fit.sensitivity().plot).lines[0].get_ydata()[4], fit.params)
    assert {"x0", "x1"} <= {text.get_text() for text in drawn(path.plot).texts}
    assert drawn(lambda ax: path.plot("l1_norm", ax)).get_xlabel() == "L1 norm"
    assert len(drawn(CALLS["telasso"](data).overlap.plot).patches) == 2


def test_a_table_mixes_libraries(data):
    ours = CALLS["pdslasso"](data, end=" | t", cluster="id")
    ols, iv = smf.ols("y ~ d", data).fit(), IV2SLS.from_formula("y ~ 1 + [d ~ z0]", data).fit()
    table = hdmpy.table({"ours": ours, "OLS": ols, "IV": iv}, terms=["d"], labels={"d": "Dose"})
    frame = table.to_frame()
    assert frame.loc["Dose"].tolist() == [f"{fit.params['d']:.3f}***" for fit in (ours, ols, iv)]
    assert frame.iloc[2].tolist() == [
        f"({se['d']:.3f})" for se in (ours.bse, ols.bse, iv.std_errors)
    ]
    facts = frame.loc[["N", "Candidates", "Selected", "Fixed effects", "Clustered by"], "ours"]
    assert facts.tolist() == ["300", "20", "2", "t", "id"]
    for text in (
        str(table),
        table.to_markdown(),
        table.to_html(),
        table.to_latex(),
        table.to_csv(),
    ):
        assert f"{ours.params['d']:.3f}" in text


def test_names_are_inert_in_html_and_csv(awkward):
    class Text(HTMLParser):
        tags, text = frozenset(), ""

        def handle_starttag(self, tag, attrs):
            self.tags |= {tag}

        def handle_data(self, data):
            self.text += data

    for html in (awkward._repr_html_(), hdmpy.table([awkward])._repr_html_()):
        page = Text()
        page.feed(html)
        assert "b" not in page.tags and all(name in page.text for name in awkward.params.index)
    for text in (awkward.summary().as_csv(), hdmpy.table([awkward]).to_csv()):
        cells = [cell for row in csv.reader(io.StringIO(text)) for cell in row]
        assert "'=cmd()" in cells and not any(cell.startswith("=") for cell in cells)
    assert "<b>" not in hdmpy.table([awkward]).to_markdown()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex and pdftotext")
def test_latex_compiles_with_names_intact(awkward, tmp_path):
    for body in (hdmpy.table([awkward]).to_latex(), awkward.summary().as_latex()):
        preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
        (tmp_path / "t.tex").write_text(preamble + body + r"\end{document}")
        subprocess.run(
            ["pdflatex", "-halt-on-error", "t.tex"], cwd=tmp_path, check=True, capture_output=True
        )
        text = subprocess.check_output(
            ["pdftotext", "-layout", "t.pdf", "-"], cwd=tmp_path, text=True
        )
        for name in ("<b>x</b>", "C(g)[T.<5&up]", "=cmd()", "50%$x", "[x]|y--z"):
            assert name in text.replace(" ", "")


def test_other_table_makers(data):
    from maketables import ETable

    fit, ols = CALLS["pdslasso"](data, end=" | t"), smf.ols("y ~ d", data).fit()
    assert f"{fit.params['d']:.4f}" in str(summary_col([fit, ols], stars=True))
    for model in (fit, fit.for_maketables()):
        assert f"{fit.params['d']:.3f}" in ETable([model, ols]).df.to_string()
    assert "Candidates" in ETable([fit.for_maketables()]).df.to_string()


def test_maketables_finds_the_interval():
    fit = CALLS["pdslasso"](simulate())
    cells = fit.for_maketables().__maketables_coef_table__
    assert cells[["ci95l", "ci95u"]].to_numpy().tolist() == fit.conf_int().to_numpy().tolist()
