"""The tolerances that several files share. One that a single file needs stands at its top.

A column's *size* is its length, and its *spread* is its length about its mean.
"""

# What a projection leaves of a column, as a share of its length.

# Less than this share of the size is rounding in double precision.
RESIDUE_OF_SIZE = 1e-13
# With less than this share of its spread, a control adds nothing to a regression.
RESIDUE_OF_SPREAD = 1e-11
# With less than this share of its spread, a candidate is absorbed. The bound is loose enough to
# catch dependence that was rounded to single precision.
ABSORBED = 1e-7
# A target needs this share of its spread: a copy in single precision leaves less.
COLLINEAR = 1e-6

# Shares of a sum of squares.

# If a projection leaves less than this, four digits have cancelled, and it is done once more.
CANCELLED = 1e-4
# A sum of squares that comes from cross-products must be this share of the terms that make it up.
# It is then right to eleven digits. A smaller one is computed again from the rows.
FRAGILE = 1e-5

# An eigenvalue of a projection, or one less a leverage, below this is zero.
SINGULAR = 1e-9
# A blend of columns that separates a logit's rows is at least one in size on those. Below this,
# it is zero.
UNSEPARATED = 1e-6
