"""Whole coefficient paths: on a grid, or from knot to knot."""

from dataclasses import dataclass
from itertools import islice
from typing import Literal

import numpy as np

from hdmpy.arrays import Array
from hdmpy.data.design import Design
from hdmpy.learners.objective import Penalised
from hdmpy.solvers.homotopy import DEPENDENT, knots, stepwise
from hdmpy.solvers.path import Path, collect
from hdmpy.toolbox.shape import Shape

Method = Literal["lar", "lasso", "stagewise", "stepwise"]


@dataclass(frozen=True, eq=False)
class PathFit:
    """A model's solutions at descending levels of λ."""

    design: Design
    shape: Shape
    model: Penalised
    levels: Array
    path: Path


def knot_to_knot(design: Design, method: Method, max_steps: int | None) -> PathFit:
    """Least angle regression or one of its relatives."""
    _, model = Shape().prepare(design)
    gram, xty = model.problem.gram, model.problem.xty
    if method == "stepwise":
        steps = stepwise(gram, xty)
    else:
        steps = knots(gram, xty, np.ones(len(xty)), variant=method)
    found = list(islice(steps, None if max_steps is None else max_steps + 1))
    levels = 2 * np.sqrt(design.sample.nobs) * np.array([level for level, _, _ in found])
    levels[levels < DEPENDENT * levels[0]] = 0  # The path has reached least squares.
    return PathFit(design, Shape(), model, levels, collect(step[1:] for step in found))
