"""Average effects by augmented inverse-probability weighting. `recipe.py` reads from the top."""
