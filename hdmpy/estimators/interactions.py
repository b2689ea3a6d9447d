"""What the Lasso of a product such as d:m should predict."""

import numpy as np

from hdmpy.arrays import Array, Index, reciprocal, squares
from hdmpy.data.design import Design
from hdmpy.linalg.sample import Sample


def purging(design: Design, sample: Sample, ids: Index) -> Array:
    """The matrix that turns these columns into their Lassos' responses.

    Moving the origin of m adds a multiple of d to d:m, and so would change what its Lasso selects.
    So each product loses what its lower-order terms among the columns explain. An id of -1 stands
    for the outcome.
    """
    mix = np.eye(len(ids))
    for k, column in enumerate(ids.tolist()):
        parents = np.flatnonzero(np.isin(ids, design.parents.get(column, [])))
        if len(parents):
            left = sample.span.residual(sample.dense(ids[np.append(parents, k)]))
            scale = reciprocal(np.sqrt(squares(left[:, :-1])))
            mix[parents, k] = -scale * np.linalg.lstsq(left[:, :-1] * scale, left[:, -1])[0]
    return mix
