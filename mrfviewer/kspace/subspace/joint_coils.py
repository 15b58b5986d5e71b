"""Each coil's image where even the centre of k-space has gaps, by solving for the image and smooth coils together.

This is the regularised nonlinear inversion of Uecker et al. 2008.
"""

import numpy as np

from mrfviewer.kspace.fourier import frequencies
from mrfviewer.kspace.solvers import conjugate_gradients, take_steps
from mrfviewer.kspace.subspace.encoding import Encoding

_NEWTON_STEPS = 12
_SOLVER_STEPS = 25
# Half steps of frequency let a coil differ between opposite edges of the field of view.
_FREQUENCIES = np.arange(-8, 8.1, 0.5)
# In cycles per field of view, beyond which a coil's spectrum falls off.
_CORNER = 2.0
_FALL = 2.0


def coil_images(encoding: Encoding, data: np.ndarray) -> np.ndarray:
    """(coils, rank, x, y), for an `encoding` with one set for each coil, and its Xᴴy."""
    problem = _Bilinear(encoding, data)
    for step in range(_NEWTON_STEPS):
        problem.improve(0.5**step)
    return problem.coil_images


class _Bilinear:
    """The unknowns are one vector: the image (rank, x, y), and then the coils' spectra over their prior's SDs."""

    def __init__(self, encoding: Encoding, data: np.ndarray) -> None:
        self._encoding = encoding
        self._strength = np.float32(encoding.coverage.max())
        self._data = data * np.float32(100 / np.linalg.norm(data))
        self._waves = [
            (np.exp(2j * np.pi * np.outer(frequencies(size) / size, _FREQUENCIES)) / np.sqrt(2 * size)).astype("c8")
            for size in encoding.shape
        ]
        radii = np.hypot.outer(_FREQUENCIES, _FREQUENCIES)
        self._sds = ((1 + (radii / _CORNER) ** 2) ** -_FALL).astype(np.float32)
        self._unknowns = np.zeros(data[0].size + len(data) * radii.size, np.complex64)
        self._unknowns[: np.prod(encoding.shape)] = 1
        self._start = self._unknowns.copy()

    @property
    def coil_images(self) -> np.ndarray:
        image, coils = self._parts(self._unknowns)
        return coils * image

    def improve(self, ridge: float) -> None:
        image, coils = self._parts(self._unknowns)

        def adjoint(seen: np.ndarray) -> np.ndarray:
            spectra = self._waves[0].conj().T @ (seen * image.conj()).sum(axis=1) @ self._waves[1].conj() * self._sds
            return np.concatenate([(seen * coils.conj()).sum(axis=0).ravel(), spectra.ravel()])

        def system(change: np.ndarray) -> np.ndarray:
            of_image, of_coils = self._parts(change)
            return adjoint(self._normal(coils * of_image + of_coils * image)) + np.float32(ridge) * change

        right = adjoint(self._data - self._normal(coils * image)) + np.float32(ridge) * (self._start - self._unknowns)
        change = np.zeros_like(right)
        take_steps(conjugate_gradients(system, right, change, 0.05), _SOLVER_STEPS)
        self._unknowns += change

    def _normal(self, images: np.ndarray) -> np.ndarray:
        return self._encoding.normal(images) / self._strength

    def _parts(self, vector: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The image (rank, x, y) and the coils (coils, 1, x, y)."""
        image, spectra = np.split(vector, [self._data[0].size])
        coils = self._waves[0] @ (spectra.reshape(-1, *self._sds.shape) * self._sds) @ self._waves[1].T
        return image.reshape(self._data.shape[1:]), coils[:, None]
