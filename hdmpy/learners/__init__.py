"""How much to penalise: the plug-in rule, grids, criteria and cross-validation."""
