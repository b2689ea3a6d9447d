"""From a formula and data to arrays: roles, the one sample mask and input checks."""
