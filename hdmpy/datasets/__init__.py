"""Simulated lottery data, and public data sets of the literature."""

from hdmpy.datasets.lottery import make_lottery
from hdmpy.datasets.public import fetch

__all__ = ["fetch", "make_lottery"]
