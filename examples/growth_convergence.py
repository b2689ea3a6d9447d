"""Do poorer countries grow faster? Data of Barro and Lee (1994)."""

import statsmodels.formula.api as smf

import hdmpy

growth = hdmpy.datasets.fetch("growth")
fit = hdmpy.pdslasso("Outcome ~ .", growth, treatment="gdpsh465")
print(fit.summary())

everything = " + ".join(growth.columns.drop("Outcome"))
fits = {
    "No controls": smf.ols("Outcome ~ gdpsh465", growth).fit(cov_type="HC3"),
    "All 60": smf.ols(f"Outcome ~ {everything}", growth).fit(cov_type="HC3"),
    "Double selection": fit,
}
labels = {"gdpsh465": "Initial log GDP", "Outcome": "Growth"}
print(hdmpy.table(fits, terms=["gdpsh465"], labels=labels))
print(fit.sensitivity())
