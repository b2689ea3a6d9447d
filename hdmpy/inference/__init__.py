"""Regressions, their influence functions and covariances, and tests."""
