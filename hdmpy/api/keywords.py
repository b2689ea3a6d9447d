"""Checks of keywords that several estimators share."""

from collections.abc import Mapping, Sequence
from typing import Any

from hdmpy.learners.cross_fitting import CrossFitting
from hdmpy.learners.options import LassoOptions
from hdmpy.learners.outside import Learners
from hdmpy.messages import check_choice, check_used
from hdmpy.solvers.families import FAMILIES, Family

ESTIMATOR = ("fit", "get_params")  # A stack has no predict until it is fitted.


def check_method_uses(method: str, cross_fitting: CrossFitting, post: bool = True) -> None:
    """Refuse keywords that the method would ignore."""
    check_used(
        method == "cross_fit",
        'method="cross_fit"',
        folds=(cross_fitting.folds, CrossFitting.folds),
        repeats=(cross_fitting.repeats, CrossFitting.repeats),
    )
    subtracts_fits = method in ("partialling_out", "cross_fit")
    check_used(subtracts_fits, 'method="partialling_out" or "cross_fit"', post=(post, True))


def outside_learners(
    learner: Any, steps: Sequence[str], lassos: LassoOptions, **lasso_keywords: tuple[Any, Any]
) -> Learners | None:
    """An estimator for each step. The further keywords, with their defaults, serve only Lassos."""
    if learner is None:
        return None
    check_used(
        False,
        "the Lasso, which learner= replaces",
        penalty=(lassos.penalty, None),
        post=(lassos.post, True),
        sqrt=(lassos.sqrt, False),
        **lasso_keywords,
    )
    given = dict(learner) if isinstance(learner, Mapping) else dict.fromkeys(steps, learner)
    for step, own in given.items():
        check_choice("learner step", step, steps)
        if isinstance(own, type) or not all(hasattr(own, name) for name in ESTIMATOR):
            raise TypeError(
                "learner= takes a scikit-learn regressor or classifier, such as "
                f"RandomForestRegressor(), and not {own!r}."
            )
    from sklearn.base import clone

    from hdmpy.sklearn import RigorousLasso, RigorousLogit

    defaults = {
        step: RigorousLogit() if step == "propensity" else RigorousLasso() for step in steps
    }
    return Learners(defaults | {step: clone(own) for step, own in given.items()}, lassos.seed)


def method_with(learner: Any, method: Any, default: str) -> Any:
    """Outside learners are always cross-fitted."""
    if learner is None:
        return method
    if method not in (default, "cross_fit"):
        raise ValueError(f"learner= is always cross-fitted, so it takes no method={method!r}.")
    return "cross_fit"


def why_in_memory(lassos: LassoOptions, learners: Learners | None) -> str | None:
    """For `Model.needs_memory`."""
    return "An outside learner needs all rows as one matrix" if learners else lassos.needs_memory


def family_named(family: str, exposure: str | None) -> Family | None:
    """None stands for the linear model."""
    check_choice("family", family, FAMILIES)
    check_used(family == "poisson", 'family="poisson"', exposure=(exposure, None))
    return FAMILIES[family]
