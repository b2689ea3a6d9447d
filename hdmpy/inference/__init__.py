"""Final regressions, their covariances, and tests. Everything here works on arrays."""
