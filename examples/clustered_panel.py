"""The union wage premium in a panel of young men. Data of Vella and Verbeek (1998)."""

from linearmodels.datasets import wage_panel

import hdmpy

men = wage_panel.load()
changing = "married + expersq + np.log(hours) + C(occupation)"
trends = "(educ + black + hisp):C(year)"
formula = f"lwage ~ {changing} + {trends} | nr + year"

print(hdmpy.pdslasso(formula, men, treatment="union", cluster="nr").summary())

by_group = hdmpy.pdslasso(formula, men, treatment="union + union:(black + hisp)", cluster="nr")
print(by_group.tidy().assign(romano_wolf=by_group.adjusted_pvalues()).round(3).to_string())
print(by_group.wald_test("union:black = 0, union:hisp = 0"))
