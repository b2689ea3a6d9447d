"""The effect estimators' recipes. Each takes a design and its own options, and returns a fit."""
