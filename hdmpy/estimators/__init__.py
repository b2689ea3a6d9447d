"""The public functions. Each reads as the recipe of its paper."""
