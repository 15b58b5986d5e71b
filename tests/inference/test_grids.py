import numpy as np

from mrfviewer.inference.grids import is_gridded, scatter


def test_an_uneven_grid_with_holes_is_interpolated():
    t1, t2 = np.meshgrid(np.r_[100:1000:50, 1000:3001:250], np.r_[10:100:5, 100:501:50])
    grid = np.column_stack([t1.ravel(), t2.ravel()]).astype(float)
    grid = grid[grid[:, 1] < grid[:, 0]]

    def signals(parameters):
        return np.column_stack([np.exp(-400 / parameters[:, 0]), np.exp(-60 / parameters[:, 1])])

    parameters, found = scatter(grid, signals(grid), 5000)
    assert is_gridded(grid) and not is_gridded(parameters)
    assert (parameters >= grid.min(axis=0)).all() and (parameters <= grid.max(axis=0)).all()
    assert np.abs(found - signals(parameters)).mean() < 2e-4
