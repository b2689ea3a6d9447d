"""A gravity equation: what does a trade agreement do to trade? The data is simulated.

Pairs that sign an agreement also adopt some of 40 other policies, three of which move trade. The
agreement itself raises log trade by 0.3.
"""

import numpy as np
import pandas as pd

import hdmpy

rng = np.random.default_rng(0)
countries, years = 30, 8
cells = pd.MultiIndex.from_product(
    [range(countries), range(countries), range(years)], names=["exporter", "importer", "year"]
)
data = cells.to_frame(index=False).query("exporter != importer").reset_index(drop=True)
pair = (data.exporter * countries + data.importer).to_numpy()
signed = rng.uniform(0, 2 * years, countries**2)
data["agreement"] = 1 * (data.year > signed[pair])
for k in range(40):
    adopted = signed + rng.normal(0, 3 + k / 4, countries**2)
    data[f"policy_{k}"] = 1 * (data.year > adopted[pair])

size = rng.normal(size=(countries, 1)) + rng.normal(0, 0.2, (countries, years))
log_mean = size[data.exporter, data.year] + size[data.importer, data.year] + 0.3 * data.agreement
log_mean += rng.normal(size=countries**2)[pair] + 0.4 * data.eval("policy_0 + policy_1 - policy_2")
shipments = rng.poisson(np.exp(log_mean) * rng.gamma(20, 1 / 20, len(data)))
data["trade"] = 1e6 * shipments
print(f"{(data.trade == 0).mean():.0%} of the flows are zero.")

# Trade stays in levels, zeros included. Pairs that never trade are set aside.
effects = "exporter:year + importer:year + exporter:importer"
options = {"treatment": "agreement", "family": "poisson", "cluster": "exporter:importer"}
policies = " + ".join(data.filter(like="policy"))
fit = hdmpy.pdslasso(f"trade ~ {policies} | {effects}", data, **options)
print(fit.summary())

naive = hdmpy.pdslasso(f"trade ~ 1 | {effects}", data, **options)
print(hdmpy.table({"No controls": naive, "Selected controls": fit}))
