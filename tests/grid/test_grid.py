"""No change to the code's structure changes a result."""

import json

import pytest

from tests.grid.calls import CALLS, of_each_estimator
from tests.grid.record import RECORD, numbers
from tests.helpers import use_three_blocks

RECORDED = json.loads(RECORD.read_text(encoding="utf-8"))


def assert_as_recorded(name):
    expected = RECORDED[name]
    if not isinstance(expected, str):
        expected = pytest.approx(expected, rel=1e-8, abs=1e-11)
    assert numbers(CALLS[name]) == expected


@pytest.mark.parametrize("name", CALLS)
def test_results_are_as_recorded(name):
    assert_as_recorded(name)


@pytest.mark.parametrize("name", of_each_estimator(5))
def test_three_unequal_blocks_give_the_same(name, monkeypatch):
    use_three_blocks(monkeypatch)
    assert_as_recorded(name)
