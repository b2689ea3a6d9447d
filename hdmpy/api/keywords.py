"""Checks of keywords that several estimators share."""

from hdmpy.learners.cross_fitting import CrossFitting
from hdmpy.messages import check_used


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
