"""The values at a grid's points."""

import numpy as np
import pytest

from pimfast._model.axes import Axis, values_at, values_between


@pytest.mark.parametrize(("first", "stop"), [(0, 210), (1, 2), (5, 40), (29, 31), (100, 209)])
def test_consecutive_points_have_the_values_of_their_numbers(first, stop):
    axes = [Axis(name, range(3, 3 + n)) for name, n in zip("abcde", (7, 1, 5, 3, 2), strict=True)]
    expected = values_at(axes, np.arange(first, stop))
    np.testing.assert_equal(values_between(axes, first, stop), expected)
