"""A lottery study from its first stage to its final table, on simulated data.

Places in a training course are offered by lot, within lotteries whose odds differ. Not every
winner attends, and some losers find another way in. The course raises earnings by 3.
"""

import hdmpy

data = hdmpy.datasets.make_lottery(n=20_000, seed=2)
background = hdmpy.polynomial(["age", "male", "college", "earnings_1", "earnings_2"])

# 1. The offer must not predict what came before it.
before = hdmpy.pdslasso("age + male + earnings_1 ~ 1 | lottery", data, treatment="offer")
print(f"Balance: p = {before.wald_test().pvalue:.2f}")

# 2. One fit holds all three regressions, on one set of controls.
fit = hdmpy.ivlasso(f"earnings ~ {background} + [training ~ offer] | lottery", data)
print(fit.summary())

# 3. The table. Its LaTeX is table.to_latex().
table = hdmpy.table(
    {
        "First stage": fit.first_stage_regressions["training"],
        "Reduced form": fit.reduced_form,
        "2SLS": fit,
    },
    labels={
        "offer": "Won the lottery",
        "training": "Attended",
        "earnings": "Earnings",
        "Control mean": "Mean among losers",
    },
    stats=["control_mean", "first_stage_F"],
    rows={"Anderson-Rubin 95% set": ["", "", fit.anderson_rubin_set()]},
    omit=["Instruments", "Standard errors"],
)
print(table)

# 4. Does the course do more for some?
print(fit.group_effects("male").tidy().round(3))
print(f"The true effect is {data.attrs['effects']['training']} for everyone.")
