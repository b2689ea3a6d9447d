"""The winners in Imbens, Rubin and Sacerdote's (2001) survey, beside the simulated ones."""

import pandas as pd

import hdmpy

names = {"yearn7": "earnings", "yearlpr": "prize", "agew": "age", "male": "male"}
names |= {
    "tixbot": "tickets",
    "workthen": "working",
    "xearn6": "earnings_1",
    "xearn1": "earnings_6",
}
samples = {
    "survey": hdmpy.datasets.fetch("lottery").query("winner == 1").rename(columns=names),
    "simulated": hdmpy.datasets.make_lottery(237),
}
moments = {
    name: data[list(names.values())].agg(["mean", "std"]).T for name, data in samples.items()
}
print(pd.concat(moments, axis=1).round(2))

formula = f"earnings ~ {hdmpy.polynomial(list(names.values())[2:])}"
print(
    hdmpy.table(
        {k: hdmpy.pdslasso(formula, data, treatment="prize") for k, data in samples.items()}
    )
)
