"""Projections, candidates and score variances, as small matrices beside handles to the rows."""
