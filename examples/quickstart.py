"""The three estimators on Card's (1995) schooling data and on a simulated lottery."""

from linearmodels.datasets import card

import hdmpy

men = card.load()
background = "(exper + black + south + smsa + smsa66 + momdad14 + sinmom14 + south66)**2 + expersq"

print("\nCard (1995): what predicts log wages?")
print(hdmpy.rlasso(f"lwage ~ educ + {background}", men).summary())

print("\nCard (1995): the return to schooling, with controls chosen from 37 candidates")
print(hdmpy.pdslasso(f"lwage ~ {background}", men, treatment="educ").summary())

print("\nCard (1995): the same, instrumented by growing up near a college")
print(hdmpy.ivlasso(f"lwage ~ {background} + [educ ~ nearc4]", men, keep="nearc4").summary())

lottery = hdmpy.datasets.make_lottery(n=4000, seed=0)
truth = lottery.attrs["effects"]
traits = hdmpy.polynomial(["age", "male", "college", "tickets", "earnings_1", "earnings_2"])

print("\nSimulated lottery: what predicts the prize?")
print(hdmpy.rlasso(f"prize ~ {traits}", lottery).summary())

print(f"\nSimulated lottery: the effect of the prize on earnings, which is {truth['prize']}")
print(hdmpy.pdslasso(f"earnings ~ {traits}", lottery, treatment="prize").summary())

print(f"\nSimulated lottery: the effect of training, which is {truth['training']}")
formula = f"earnings ~ {traits} + [training ~ offer:C(lottery)] | lottery"
print(hdmpy.ivlasso(formula, lottery).summary())
