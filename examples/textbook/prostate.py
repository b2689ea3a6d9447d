"""The prostate data of Stamey and others (1989): paths, ridge, elastic net and adaptive Lasso."""

import hdmpy

men = hdmpy.datasets.fetch("prostate")
print(hdmpy.lasso_path("lpsa ~ .", men))

# The levels that cross-validation chose in Chen Qiang's (2018) Stata slides.
fits = {
    "Lasso": hdmpy.lasso("lpsa ~ .", men, lam=14.566138),
    "Ridge": hdmpy.ridge("lpsa ~ .", men, lam=12.093063),
    "Elastic net": hdmpy.elastic_net("lpsa ~ .", men, lam=15.986318, l1_ratio=0.5),
    "Adaptive": hdmpy.lasso("lpsa ~ .", men, lam=3.156, adaptive=True),
}
print(hdmpy.table(fits, digits=7))

# Our folds are not Stata's, so the choice differs a little.
print(hdmpy.cvlasso("lpsa ~ .", men, l1_ratio=[0, 0.5, 1]).summary())
