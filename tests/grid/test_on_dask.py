"""The grid's calls give on a Dask DataFrame what they give on pandas."""

from functools import partial

import pytest

import hdmpy
from tests.grid.calls import CALLS, of_each_estimator, simulate
from tests.grid.record import numbers
from tests.helpers import partitioned


def with_folds(**options):
    data = simulate(**options)
    return data.assign(third=data.id // 4 % 3 if len(data) > 100 else data.fold)


def on_dask(**options):
    return partitioned(with_folds(**options))


def in_two_halves(**options):
    return partitioned(with_folds(**options), shares=(0, 0.5, 1))


@pytest.mark.parametrize("name", of_each_estimator(29))
def test_dask_gives_what_pandas_gives(name):
    call, reference = CALLS[name], with_folds
    penalty, folds = call.keywords.get("penalty"), call.keywords.get("folds")
    if folds == "loo" or getattr(penalty, "quantile", None) == "simulated":
        with pytest.raises(ValueError, match="takes no Dask DataFrame"):
            call(load=on_dask)
        return
    if call.keywords.get("method") == "cross_fit":
        call = partial(call, folds="third", repeats=1)
    elif call.args[0] is hdmpy.cvlasso and isinstance(folds, int | None):
        call = partial(call, folds="third")
    if penalty == "cv":  # Its folds cannot be given, so only the partitioning can be varied.
        reference = in_two_halves

    expected = numbers(partial(call, load=reference))
    if not isinstance(expected, str):
        expected = pytest.approx(expected, rel=1e-8, abs=1e-11)
    assert numbers(partial(call, load=on_dask)) == expected
