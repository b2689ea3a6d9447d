"""The public functions: their signatures and docstrings."""
