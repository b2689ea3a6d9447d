"""Checks for controls that are too weak to select. docs/safeguards.md has the rules."""
