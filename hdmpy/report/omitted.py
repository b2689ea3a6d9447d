"""What the summary of omitted-variable bounds says."""

from hdmpy.inference.confounding import Confounding, OfRegression
from hdmpy.report.account import Lines


def findings(
    confounding: Confounding, values: tuple[float, float], share: float, alpha: float
) -> Lines:
    """`values` are the robustness values for the estimate and for its interval."""
    loss = "explain it away" if share == 1 else f"take away {share:.0%} of it"
    method, test = "debiased bounds, with one-sided limits", f"one-sided {alpha:g} level"
    if isinstance(confounding, OfRegression):
        errors = "classical errors" if confounding.is_classical else "the fit's wider errors"
        method, test = f"Cinelli and Hazlett's, with {errors}", f"{alpha:g} level"
    return [
        ("Method", method),
        (
            "Robustness value",
            f"{values[0]:.1%}. The estimate is {confounding.estimate:.4g}. To {loss}, a confounder "
            "must explain this share of the residual variance of the outcome or of the treatment.",
        ),
        ("For significance", f"{values[1]:.1%}, at the {test}"),
    ]
