"""What the Lasso of a product such as d:m should predict."""

import numpy as np

from hdmpy.arrays import Index
from hdmpy.data.design import Design
from hdmpy.learners.responses import Responses
from hdmpy.linalg.projection import least_squares
from hdmpy.linalg.sample import Sample


def net_of_parents(design: Design, sample: Sample, ids: Index) -> Responses:
    """These columns as responses, each product less what its lower-order terms among them explain.

    Moving the origin of m adds a multiple of d to d:m, and so would change what its Lasso selects.
    """
    mix = np.eye(len(ids))
    for k, column in enumerate(ids.tolist()):
        if column in design.parents:
            parents = np.flatnonzero(np.isin(ids, design.parents[column]))
            left = sample.unpenalised.residual(sample.variables(ids[np.append(parents, k)]))
            mix[parents, k] = -least_squares(left[:-1], left[-1:])[:, 0]
    return Responses(ids, mix)
