"""scikit-learn's estimators as learners. They need the controls as one matrix in memory."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from hashlib import blake2b
from typing import Any

import numpy as np

from hdmpy.arrays import Array, Index
from hdmpy.learners.cross_fitting import Predicted
from hdmpy.learners.folds import ranked_units
from hdmpy.limits import check_memory
from hdmpy.linalg.sample import Sample
from hdmpy.rows.column import ONES, ROW_NUMBERS, Column
from hdmpy.rows.interface import Rows
from hdmpy.rows.local import LocalRows


@dataclass(frozen=True, eq=False)
class Features:
    """Some columns of a sample, on its rows in a shuffled order that their values set.

    A learner's result then does not depend on the order of the data. Clusters stay together, so
    that its own cross-validation splits few of them, and autocorrelated rows stay in time order.

    Attributes
    ----------
    order : the sample's rows in that order, which the arrays below follow.
    is_training, is_tested : the rows to fit on, and those to predict.
    """

    sample: Sample
    order: Index
    ids: Index
    matrix: Array
    is_training: Array
    is_tested: Array

    @classmethod
    def of(cls, sample: Sample, ids: Index, order: Index) -> Features:
        if not len(ids):
            raise ValueError("learner= needs at least one control.")
        check_memory(len(ids), sample.nobs)
        matrix = sample.rows.collect(sample.unweighted.dense(ids))
        everyone = np.ones(sample.nobs, dtype=bool)
        return cls(sample, order, ids, matrix[order], everyone, everyone)

    def read(self, column: Column) -> Array:
        return self.sample.rows.collect(column)[self.order]

    def attach(self, values: Array) -> Column:
        """The reverse of `read`."""
        assert isinstance(self.sample.rows, LocalRows)
        return self.sample.rows.attach(values[self.order.argsort()])

    def on(self, rows: Rows) -> Features:
        """Fit on these rows, and predict the others."""
        is_training = np.isin(self.read(ROW_NUMBERS), rows.collect(ROW_NUMBERS))
        return replace(self, is_training=is_training, is_tested=~is_training)

    def where(self, condition: Column) -> Features:
        """Fit on fewer rows, and predict the same ones."""
        return replace(self, is_training=self.is_training & self.read(condition))


def shuffled(sample: Sample, seed: int) -> Index:
    """The order for `Features`."""
    rng, rows, errors = np.random.default_rng(seed), sample.rows, sample.score_variance
    keys = [rng.permutation(sample.nobs)[rows.collect(ranked_units(sample, None).codes)]]
    if errors.lags:
        keys.append(rows.collect(errors.lags.stamps))
    elif errors.clusters:
        clusters = ranked_units(sample, errors.clusters[0])
        keys.append(rng.permutation(clusters.count)[rows.collect(clusters.codes)])
    return np.lexsort(keys)


@dataclass(frozen=True, eq=False)
class Learners:
    """The user's estimator for each step. They are cloned, and never fitted themselves.

    Predictions are remembered, so that a follow-up on the same rows fits nothing again.
    """

    steps: Mapping[str, Any]
    seed: int
    _remembered: dict[bytes, Array] = field(default_factory=dict)

    def fresh(self) -> Learners:
        """The same estimators, for other rows."""
        return Learners(self.steps, self.seed)

    def name(self, step: str) -> str:
        return type(_last_step(self.steps[step])[1]).__name__

    def predict(self, step: str, features: Features, target: Column) -> Column:
        """A target's mean given the features, on their tested rows, and zero on the others."""
        y = features.read(target)[features.is_training]
        parts = features.ids, features.is_training, features.is_tested, y
        key = blake2b(b"".join([step.encode(), *(part.tobytes() for part in parts)])).digest()
        if key not in self._remembered:
            self._remembered[key] = self._fit_and_predict(step, features, y)
        predictions = np.zeros(len(features.order))
        predictions[features.is_tested] = self._remembered[key]
        return features.attach(predictions)

    def _fit_and_predict(self, step: str, features: Features, y: Array) -> Array:
        from sklearn.base import is_classifier

        tested, estimator = features.matrix[features.is_tested], self._seeded(step)
        if y.min() == y.max():  # As take-up is in an arm that cannot be treated.
            return np.full(len(tested), y[0])
        if not is_classifier(estimator):
            self._fit(estimator, step, features, y)
            predictions = np.asarray(estimator.predict(tested), dtype=float).reshape(len(tested))
        else:
            values, classes = np.unique(y, return_inverse=True)
            self._check_classifier(estimator, step, features, len(values))
            self._fit(estimator, step, features, classes)
            predictions = estimator.predict_proba(tested) @ values
        if not np.isfinite(predictions).all():
            raise ValueError(f"The {step} learner, {self.name(step)}, predicts missing values.")
        return predictions

    def _seeded(self, step: str) -> Any:
        """A copy in which every random state that the user left open is the call's seed."""
        from sklearn.base import clone

        estimator = clone(self.steps[step])
        unset = [
            name
            for name, value in estimator.get_params().items()
            if name.split("__")[-1] == "random_state" and value is None
        ]
        return estimator.set_params(**dict.fromkeys(unset, self.seed))

    def _check_classifier(self, estimator: Any, step: str, features: Features, count: int) -> None:
        described = f"The {step} learner, {self.name(step)}, is a classifier"
        if features.sample.effects:
            raise ValueError(f"{described}. With fixed effects it must be a regressor.")
        if count > 2:
            raise ValueError(
                f"{described}, but what it predicts has over two values. Give that step a "
                f'regressor, as in learner={{"{step}": ..., ...}}.'
            )
        if not hasattr(estimator, "predict_proba"):
            raise ValueError(f"{described} without predict_proba. It must give probabilities.")

    def _fit(self, estimator: Any, step: str, features: Features, y: Array) -> None:
        x, sqrt_weights = features.matrix[features.is_training], features.sample.sqrt_weights
        if sqrt_weights is ONES:
            estimator.fit(x, y)
            return
        weights = features.read(sqrt_weights)[features.is_training] ** 2
        try:
            estimator.fit(x, y, **{f"{_last_step(estimator)[0]}sample_weight": weights})
        except (TypeError, ValueError) as error:
            if "sample_weight" not in str(error) and "sample weight" not in str(error):
                raise
            raise ValueError(
                f"The {step} learner, {self.name(step)}, takes no sample weights, so it cannot be "
                "used with weights=. Choose one whose fit takes sample_weight."
            ) from error


def _last_step(estimator: Any) -> tuple[str, Any]:
    """The estimator at the end of any pipelines, and the prefix of its parameters."""
    from sklearn.pipeline import Pipeline

    prefix = ""
    while isinstance(estimator, Pipeline):
        name, estimator = estimator.steps[-1]
        prefix += f"{name}__"
    return prefix, estimator


@dataclass(frozen=True, eq=False)
class Step:
    """The `Learner` of one unweighted vector."""

    learners: Learners
    step: str
    target: Column

    def fit(self, training: Features) -> Predicted:
        return Predicted(self.learners.predict(self.step, training, self.target)[:, None])
