"""A hundred simulated lotteries for training places, each with an instrument of its own."""

import hdmpy

data = hdmpy.datasets.make_lottery(n=4000, seed=1)
formula = "earnings ~ age + male + earnings_1 + [training ~ offer:C(lottery)] | lottery"

default = hdmpy.ivlasso(formula, data)
print(default.summary())

fits = {
    "Default": default,
    "Lasso IV": hdmpy.ivlasso(formula, data, safeguard=False),
    "2SLS on all": hdmpy.ivlasso(formula, data, keep="offer:C(lottery)"),
    "Fuller": hdmpy.ivlasso(formula, data, method="fuller"),
}
print(hdmpy.table(fits))
print(f"The true effect is {data.attrs['effects']['training']}.")
