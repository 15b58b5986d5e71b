import numpy as np
import pytest


@pytest.fixture
def blocks():
    """Makes a complex image of overlapping rectangles, with a smooth phase and a little noise."""

    def make(rows, cols, seed=0):
        random = np.random.default_rng(seed)
        image = np.zeros((rows, cols))
        for _ in range(12):
            (top, bottom), (left, right) = np.sort(random.uniform(0.1, 0.9, (2, 2))) * [[rows], [cols]]
            image[int(top) : int(bottom) + 1, int(left) : int(right) + 1] += random.uniform(0.2, 1)
        y, x = np.meshgrid(np.linspace(-1, 1, rows), np.linspace(-1, 1, cols), indexing="ij")
        noise = random.normal(size=(rows, 2 * cols)).view(complex)
        return image / image.max() * np.exp(1j * (0.5 + x - 0.7 * y * y)) + 0.002 * noise

    return make
