"""Instrumental variables. `recipe.py` reads from the top."""
