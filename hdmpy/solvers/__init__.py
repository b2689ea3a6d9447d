"""Exact solvers. They see unit-length columns only through inner products."""
