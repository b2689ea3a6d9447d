"""Simulated data with known effects, and public data sets of the literature."""

from hdmpy.datasets.lottery import make_lottery
from hdmpy.datasets.public import fetch
from hdmpy.datasets.rollout import make_rollout

__all__ = ["fetch", "make_lottery", "make_rollout"]
