"""Takings decisions and house prices. Data of Belloni, Chen, Chernozhukov and Hansen (2012)."""

import hdmpy

courts = hdmpy.datasets.fetch("eminent_domain_cs")
controls, judges = (" + ".join(courts.filter(regex=f"^{letter}")) for letter in "xz")

# Every control enters the final regression; the Lasso chooses among the judges' traits.
print(hdmpy.ivlasso(f"y ~ {controls} + [d ~ {judges}]", courts, include=controls).summary())
