"""Formula text for polynomial dictionaries."""

from collections.abc import Iterable
from itertools import combinations_with_replacement
from math import comb

from hdmpy.formula.terms import quote
from hdmpy.limits import check_width
from hdmpy.messages import check_count


def polynomial(columns: Iterable[object], degree: int = 2) -> str:
    """Formula text for every product of the columns up to a total degree.

    Parameters
    ----------
    columns : iterable of column names
    degree : int
        Two gives levels, squares and pairwise interactions.

    Returns
    -------
    str
        A bracketed sum, ready to stand in a formula.

    References
    ----------
    Belloni, Chernozhukov and Hansen (2014), High-dimensional methods and inference on structural
    and treatment effects, Journal of Economic Perspectives 28.

    Examples
    --------
    >>> import hdmpy
    >>> hdmpy.polynomial(["age", "educ"])
    '(age + educ + I(age**2) + age:educ + I(educ**2))'
    """
    check_count("degree", degree, 1)
    names = [
        quote(name) for name in dict.fromkeys([columns] if isinstance(columns, str) else columns)
    ]
    if not names:
        raise ValueError("polynomial needs at least one column.")
    check_width(comb(len(names) + degree, degree) - 1, 0)
    terms = (
        ":".join(
            name if product.count(name) == 1 else f"I({name}**{product.count(name)})"
            for name in dict.fromkeys(product)
        )
        for total in range(1, degree + 1)
        for product in combinations_with_replacement(names, total)
    )
    return f"({' + '.join(terms)})"
