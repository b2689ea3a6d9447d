"""Group-time effects with many controls (Callaway and Sant'Anna, 2021; Chang, 2020)."""

from dataclasses import dataclass, field

from hdmpy.arrays import Index, union
from hdmpy.data.rollout import Rollout
from hdmpy.effects.did.bad_controls import moved_by_treatment
from hdmpy.effects.did.cells import Cell, plan
from hdmpy.effects.did.cross_fitted import CrossFitter
from hdmpy.effects.did.estimation import Estimation, Estimator
from hdmpy.effects.did.groups import TwoGroups, each_comparison
from hdmpy.effects.did.models import Models, in_sample
from hdmpy.effects.did.options import DiDOptions
from hdmpy.effects.did.safeguard import CellCheck, check_cells
from hdmpy.effects.did.selection import Chosen, Controls, select
from hdmpy.effects.fit import LearnerFit


@dataclass(frozen=True, eq=False, kw_only=True)
class DiDEffects:
    """The published estimator's result, and what the safeguard made of it.

    Attributes
    ----------
    check : None if the safeguard is off, or has no candidates to check.
    suspects : the controls that the treatment seems to change.
    """

    rollout: Rollout
    options: DiDOptions
    chosen: dict[Cell, Chosen]
    selected: Index
    published: Estimation
    check: CellCheck | None
    suspects: Index
    learned: dict[str, LearnerFit] = field(default_factory=dict)

    @property
    def reported(self) -> Estimation:
        if self.check and self.check.longer and self.check.is_triggered:
            return self.check.longer
        return self.published


def difference_in_differences(rollout: Rollout, options: DiDOptions) -> DiDEffects:
    design, comparisons = rollout.design, plan(rollout, options)

    # 1. In each cell, a Lasso of the outcome's change among the untreated, and a logistic Lasso of
    #    being in the cohort.
    chosen: dict[Cell, Chosen] = {}
    for groups in each_comparison(rollout, comparisons if len(design.controls) else [], "Lassos"):
        chosen |= select(design, options, groups)
    controls = Controls.pooled(design, chosen)

    # 2. In each cell, the mean of the doubly robust score, on all that any Lasso selected.
    estimator = Estimator(rollout, options, comparisons)

    def estimate(controls: Controls, cross_fitter: CrossFitter | None = None) -> Estimation:
        def fit_models(groups: TwoGroups) -> Models:
            whole = in_sample(groups, controls)
            return cross_fitter.models(groups, whole) if cross_fitter else whole

        return estimator.estimate(fit_models)

    is_cross_fitted = options.method == "cross_fit"
    cross_fitter = CrossFitter(rollout, options, comparisons) if is_cross_fitted else None
    published, check = estimate(controls, cross_fitter), None
    if options.safeguard and len(design.controls) and not options.learners:
        check = check_cells(rollout, options, comparisons, controls, published, estimate)

    return DiDEffects(
        rollout=rollout,
        options=options,
        chosen=chosen,
        selected=design.controls if options.learners else controls.selected,
        published=published,
        check=check,
        suspects=moved_by_treatment(rollout, union(design.controls, design.sample.kept)),
        learned=cross_fitter.report.fits() if cross_fitter and cross_fitter.report else {},
    )
