"""The plug-in Lasso as scikit-learn estimators, for pipelines and DoubleML."""

from typing import Any, Self

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from hdmpy.api.rlasso import rlasso, rlassologit, rlassopoisson
from hdmpy.arrays import Array
from hdmpy.learners.penalty import Penalty
from hdmpy.results.lasso import LassoResult


class _Rigorous(BaseEstimator):
    coef_: Array
    intercept_: Any

    def __init__(self, penalty: Penalty | None = None, post: bool = True) -> None:
        self.penalty = penalty
        self.post = post

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _fit(self, estimator: Any, X: Any, y: Array) -> tuple[Array, float]:
        result: LassoResult = estimator("y ~ X", {"y": y, "X": X}, penalty=self.penalty, post=False)
        # A refit that does not exist, as under separation, leaves the shrunk coefficients.
        params = (
            result.post_params.fillna(result.lasso_params) if self.post else result.lasso_params
        )
        return params.reindex(result.loadings.index, fill_value=0).to_numpy(), params["Intercept"]

    def _linear(self, X: Any) -> Array:
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse="csc", reset=False)
        return X @ self.coef_.ravel() + self.intercept_


class RigorousLasso(RegressorMixin, _Rigorous):
    """`hdmpy.rlasso` as a regressor: minimises RSS + λ Σ ψⱼ|bⱼ| at the plug-in λ.

    Parameters
    ----------
    penalty : hdmpy.Penalty, optional
    post : bool
        Refit by least squares on the selected columns.

    References
    ----------
    Belloni, Chen, Chernozhukov and Hansen (2012), Econometrica 80.

    Examples
    --------
    >>> import numpy as np
    >>> from hdmpy.sklearn import RigorousLasso
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 50))
    >>> RigorousLasso().fit(X, X[:, 3] + rng.normal(size=200)).coef_.nonzero()[0].tolist()
    [3]
    """

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, accept_sparse="csc", y_numeric=True, ensure_min_samples=2)
        constant = np.zeros(X.shape[1]), float(y[0])
        self.coef_, self.intercept_ = self._fit(rlasso, X, y) if y.min() < y.max() else constant
        return self

    def predict(self, X: Any) -> Array:
        return self._linear(X)


class RigorousLogit(ClassifierMixin, _Rigorous):
    """`hdmpy.rlassologit` as a classifier of two classes: minimises the deviance + λ Σ sd(xⱼ)|bⱼ|.

    Parameters
    ----------
    penalty : hdmpy.Penalty, optional
    post : bool
        Refit a logit on the selected columns, unless they separate the classes.

    References
    ----------
    Belloni, Chernozhukov and Wei (2016), Journal of Business & Economic Statistics 34.

    Examples
    --------
    >>> import numpy as np
    >>> from hdmpy.sklearn import RigorousLogit
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(500, 50))
    >>> RigorousLogit().fit(X, X[:, 3] > rng.logistic(size=500)).coef_.nonzero()[1].tolist()
    [3]
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, accept_sparse="csc", ensure_min_samples=2)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) != 2:
            raise ValueError(
                f"Only binary classification is supported. Found {len(self.classes_)} class(es)."
            )
        coef, intercept = self._fit(rlassologit, X, codes)
        self.coef_, self.intercept_ = coef[None], np.array([intercept])
        return self

    def decision_function(self, X: Any) -> Array:
        return self._linear(X)

    def predict_proba(self, X: Any) -> Array:
        return expit(np.outer(self._linear(X), [-1, 1]))

    def predict(self, X: Any) -> Array:
        likelier = (self._linear(X) > 0).astype(int)
        return self.classes_[likelier]


class RigorousPoisson(RegressorMixin, _Rigorous):
    """`hdmpy.rlassopoisson` as a regressor: minimises the Poisson deviance + λ Σ ψⱼ|bⱼ|.

    Parameters
    ----------
    penalty : hdmpy.Penalty, optional
    post : bool
        Refit on the selected columns, unless they predict some zeros perfectly.

    References
    ----------
    Breinlich and others (2021), World Bank Policy Research Working Paper 9629.

    Examples
    --------
    >>> import numpy as np
    >>> from hdmpy.sklearn import RigorousPoisson
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(500, 50))
    >>> RigorousPoisson().fit(X, rng.poisson(np.exp(X[:, 3] / 2))).coef_.nonzero()[0].tolist()
    [3]
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, accept_sparse="csc", y_numeric=True, ensure_min_samples=2)
        if y.min() == y.max() > 0:
            self.coef_, self.intercept_ = np.zeros(X.shape[1]), np.log(y[0])
        else:
            self.coef_, self.intercept_ = self._fit(rlassopoisson, X, y)
        return self

    def predict(self, X: Any) -> Array:
        return np.exp(self._linear(X))
