"""Learners of conditional means, their penalties and folds, and the cross-fitting loop."""
