"""Difference-in-differences with staggered adoption. `recipe.py` reads from the top."""
