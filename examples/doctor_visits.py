"""Does a deductible keep people from the doctor? Counts from the RAND Health Insurance Experiment.

The data is statsmodels' extract, from Cameron and Trivedi (2005). It names no families, so the
errors cannot be clustered by them as they would be in a paper.
"""

import statsmodels.api as sm

import hdmpy

data = sm.datasets.randhie.load_pandas().data
print(f"Visits have mean {data.mdvis.mean():.1f} and variance {data.mdvis.var():.1f}.")

# The outcome is overdispersed. That changes neither the model nor the call.
health = "(physlm + disea + hlthg + hlthf + hlthp + lpi + fmde)**2"
fit = hdmpy.pdslasso(f"mdvis ~ {health}", data, treatment="idp + lncoins", family="poisson")
print(fit.summary())

print(fit.ratios().round(3))  # The factor by which visits change.
print(fit.marginal_effects().tidy().round(3))  # The same in visits a year.

crossed = hdmpy.pdslasso(
    f"mdvis ~ {health}",
    data,
    treatment="idp + lncoins",
    family="poisson",
    method="cross_fit",
    repeats=1,
)
print(hdmpy.table({"Double selection": fit, "Cross-fitted": crossed}, ratios=True))
