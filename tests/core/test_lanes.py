import numpy as np
import pytest
from numba import njit

from mrfviewer.core import lanes
from mrfviewer.core.lanes import WIDTH


def apply(function, values):
    @njit
    def each(values, results):
        for start in range(0, values.size, WIDTH):
            lanes.store(results, start, function(lanes.load(values, start)))

    results = np.empty(values.size, np.float32)
    each(values, results)
    return results


@pytest.mark.parametrize(
    ("function", "reference", "values", "tolerance"),
    [
        (lanes.exp, np.exp, np.linspace(-60, 60, 4096), {"rtol": 5e-7}),
        (lanes.log, np.log, np.geomspace(1e-36, 1e36, 4096), {"rtol": 2e-7, "atol": 2e-7}),
        (lanes.cos_turns, lambda x: np.cos(2 * np.pi * x), np.linspace(-9, 9, 4096), {"atol": 5e-6}),
    ],
)
def test_functions_match_numpy(function, reference, values, tolerance):
    values = values.astype(np.float32)
    np.testing.assert_allclose(apply(function, values), reference(values.astype(float)), **tolerance)


def test_gather_registers_and_comparison():
    @njit
    def sums(table, offsets, like, results):
        totals = lanes.registers(like)
        for slot in range(len(like)):
            totals[slot] += lanes.gather(table, slot, lanes.load(offsets, 0)) * lanes.repeat(table, 2)
            lanes.store(results, slot * WIDTH, totals[slot])
        return lanes.any_less(totals[0], 1), lanes.any_less(totals[1], 1)

    table, results = np.arange(99, dtype=np.float32), lanes.aligned_zeros(2, WIDTH)
    offsets = np.arange(WIDTH, dtype=np.float32)[::-1] + np.float32(0.5)
    assert sums(table, offsets, (0, 0), results) == (True, False)
    np.testing.assert_array_equal(results, 2 * (np.floor(offsets) + np.array([[0], [1]])))
