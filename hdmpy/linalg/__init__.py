"""Columns as arrays: projections, the candidate matrix and the error structure."""
