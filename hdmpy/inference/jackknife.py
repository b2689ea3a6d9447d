"""Instruments built from many weak ones without their overfitting, by the jackknife."""

from collections.abc import Sequence

import numpy as np

from hdmpy.arrays import NOTHING, Array, Index, cross, reciprocal
from hdmpy.inference.influence import Influence
from hdmpy.inference.left_out import LeftOut
from hdmpy.linalg.projection import Projection
from hdmpy.linalg.sample import Sample
from hdmpy.linalg.variables import Variables
from hdmpy.rows.column import Column, stack
from hdmpy.rows.groups import Groups
from hdmpy.tolerances import ABSORBED


class Jackknife:
    """The unbiased jackknife instrument G d = M_W d − M_W,gg (M_X,gg)⁻¹ M_X d of Kolesár (2013).

    W is the controls, X adds the instruments, and g is a row or its cluster. The instrument of a
    group never depends on the group's own first-stage errors. Where most instruments live inside
    one cluster, little would be left, and single rows are left out instead.

    Attributes
    ----------
    instruments : rows × endogenous variables, weighted.
    by_cluster : whether whole clusters were left out.
    stuck, stuck_count : columns for what the instruments fit exactly, such as a judge's only case.
        Adding them to the controls drops those rows.
    controls : the projection on W and those columns.
    """

    def __init__(
        self,
        sample: Sample,
        controls: Projection,
        whole: Projection,
        endogenous: Variables,
        clusters: Sequence[Groups],
    ) -> None:
        if not whole.has_leverages:
            raise ValueError("UJIVE needs leverages, and so fewer fixed effects. Absorb fewer.")
        for groups in [*clusters[:1], None]:
            self._of_whole = LeftOut(whole.hat, groups)
            self._of_controls = LeftOut(controls.hat, groups)
            self.stuck, self.stuck_count = self._of_whole.exact_beyond(self._of_controls)
            if self.stuck_count < (whole.rank - controls.rank) / 2:
                break
        self.by_cluster = groups is not None
        if self.stuck_count:
            controls = sample.widen(controls, NOTHING, self.stuck, self.stuck_count)
            self._of_controls = LeftOut(controls.hat, groups)
        self.controls, self._whole, self._sample = controls, whole, sample

        count, purged = len(endogenous), controls.residual(endogenous)
        both = sample.rows.store(stack(purged.values, whole.residual(endogenous).values))
        self._purged, self._unexplained = both[:, :count], both[:, count:]
        own_part = self._of_controls.shrink(self._of_whole.inflate(self._unexplained))
        instruments = self._purged - own_part
        is_real = sample.rows.sum(cross, instruments, instruments).diagonal() > (
            ABSORBED**2 * purged.squares()
        )
        self.instruments, self.count = instruments * is_real, count

    def strength(self) -> Array:
        """Each endogenous variable's first-stage signal, which is standard normal if there is none.

        See Mikusheva and Sun (2022).
        """
        signal = self._sample.rows.sum(cross, self.instruments, self._purged).diagonal()
        influence = Influence(self.count, self.instruments, self._purged)
        # Each pair of rows enters the signal twice, hence the factor of two.
        variances = 2 * influence.covariance(self._sample.score_variance).diagonal()
        return signal * reciprocal(np.sqrt(variances))

    def first_stage_scores(self, residual: Column) -> tuple[Column, Column]:
        """What noise in the instruments adds to the scores, and the residuals net of the controls.

        It matters when instruments are many, or when they identify different effects. The R package
        ManyIV has this term in its errors that allow for such heterogeneity.
        """
        residual = self._sample.rows.store(residual[:, None])
        own = self._of_whole.inflate(self._of_controls.shrink(residual))
        both = self._sample.adopt(stack(residual, own), 2)
        net = self.controls.residual(both[0])
        reverse = net - self._whole.residual(both[1])
        return reverse.values * self._unexplained, net.values


def published_ujive(
    sample: Sample, controls: Projection, whole: Projection, outcome: Index, endogenous: Index
) -> tuple[Array, Influence]:
    """UJIVE as the R package ManyIV computes it, for the columns `outcome` and `endogenous`.

    It is (Gd)′y/(Gd)′d with single rows left out. Gd is not orthogonal to the controls unless their
    leverages are equal, so this estimate changes when a constant is added to the outcome.
    """
    jackknife = Jackknife(sample, controls, whole, sample.variables(endogenous), clusters=())
    y, d = sample.weighted.dense(outcome)[:, 0], sample.weighted.dense(endogenous)
    products = sample.rows.sum(cross, jackknife.instruments, stack(y, d))
    bread = np.linalg.inv(products[:, 1:])
    coef = bread @ products[:, 0]
    extra, residuals = jackknife.first_stage_scores(y - d @ coef)
    return coef, Influence(len(coef), jackknife.instruments @ bread.T, residuals, extra @ bread.T)
