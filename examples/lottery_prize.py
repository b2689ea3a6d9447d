"""How much less do lottery winners earn? Data of Imbens, Rubin and Sacerdote (2001)."""

import hdmpy

winners = hdmpy.datasets.fetch("lottery").query("winner == 1").eval("year = yearw - 1980")
before = " + ".join(f"xearn{k}" for k in range(1, 7))
traits = f"(male + workthen + tixbot + year + agew + educ + {before})**2"

# Earnings six years after winning, on the yearly prize; both in thousands of dollars.
fit = hdmpy.pdslasso(f"yearn7 ~ {traits}", winners, treatment="yearlpr")
print(fit.summary())
print(fit.compare().round(4).to_string())
