"""Rows laid out for kernels: tiles of `WIDTH` rows, with one row in each lane."""

import numpy as np

from mrfviewer.core.jit import kernel
from mrfviewer.core.lanes import WIDTH, aligned_zeros


def tiled(rows: np.ndarray, centre: np.ndarray, scale: float) -> np.ndarray:
    """(rows − centre) / scale as float32 (tiles, columns, WIDTH). The last row fills the last tile."""
    rows = np.ascontiguousarray(rows, np.float64 if rows.dtype == np.float64 else np.float32).view()
    rows.flags.writeable = False  # One compiled kernel then serves read-only input too.
    tiles = aligned_zeros(-(-len(rows) // WIDTH), rows.shape[1], WIDTH)
    _transpose(rows, centre.astype(rows.dtype), rows.dtype.type(1 / scale), tiles)
    return tiles


@kernel
def _transpose(rows: np.ndarray, centre: np.ndarray, factor: float, tiles: np.ndarray) -> None:
    for tile in range(len(tiles)):
        for lane in range(WIDTH):
            row = np.uint64(min(tile * WIDTH + lane, len(rows) - 1))
            for column in range(rows.shape[1]):
                tiles[tile, column, lane] = (rows[row, column] - centre[column]) * factor
