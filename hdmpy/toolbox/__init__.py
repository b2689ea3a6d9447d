"""Single penalised regressions, their paths, and their cross-validation."""
