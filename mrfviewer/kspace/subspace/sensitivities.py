"""The coils' sensitivities from the centre of the scan's own k-space, by ESPIRiT (Uecker et al. 2014)."""

from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from mrfviewer.kspace.fourier import fourier_rows, frequencies, to_kspace
from mrfviewer.kspace.raw_scan import RawSlice
from mrfviewer.kspace.solvers import conjugate_gradients, take_steps
from mrfviewer.kspace.subspace.encoding import OnLines
from mrfviewer.kspace.subspace.joint_coils import coil_images
from mrfviewer.kspace.subspace.off_grid import OffGrid
from mrfviewer.kspace.subspace.readouts import along_trajectories

_CENTRE = 24
_WINDOW = 6
# Sensitivities are smooth, so they are found on a grid this coarse.
_COARSE = 40
# Patterns weaker than this share of the strongest are taken for noise.
_LEAST_PATTERN = 0.02
# A second eigenvalue this near to 1 means that two parts of the object lie in one voxel.
_SECOND_SET = 0.7, 0.9
_LEAST_FOLDED = 0.004
# The centre has gaps if its density falls this far below the usual, or if it has fewer lines in a row than this.
_GAP = 0.5
_LEAST_LINES = 10
_JOINT_SIZE = 64


def sensitivities_of(readouts: RawSlice, shape: tuple[int, ...], curves: np.ndarray) -> np.ndarray:
    """(coils, sets, x, y). The first set has a norm of 1, and holds the image's smooth phase."""
    if readouts.coil_count == 1:
        return np.ones((1, 1, *shape), np.complex64)
    if readouts.calibration:
        readouts = replace(readouts.calibration, frames=np.zeros_like(readouts.calibration.frames))
        curves = np.ones((1, 1), np.float32)
    centre = (_centre_of_lines if readouts.is_cartesian else _centre_of_arms)(readouts, shape, curves)
    return espirit(centre, shape)


def espirit(centre: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Sensitivities (coils, sets, x, y) from the fully sampled `centre` (coils, rows, cols) of one image's k-space."""
    rows, cols = centre.shape[1:]
    taper = np.outer(np.hanning(rows + 2)[1:-1], np.hanning(cols + 2)[1:-1])
    blurred = _on_coarse_grid(centre * taper).transpose(1, 2, 0)[..., None]
    values, vectors = np.linalg.eigh(_consistency(centre))
    strongest, second = vectors[..., -1:], vectors[..., -2:-1]
    folded = np.clip((values[..., -2:-1, None] - _SECOND_SET[0]) / np.ptp(_SECOND_SET), 0, 1)
    energy = np.square(np.abs(blurred)).sum(axis=2, keepdims=True)
    if np.sum(energy * (folded == 1)) <= _LEAST_FOLDED * energy.sum():
        folded[:] = 0
    # Two equal eigenvalues have no order, so the first set is the mixture that is nearest to the blurred image.
    along_first, along_second = strongest.conj().mT @ blurred, folded * (second.conj().mT @ blurred)
    sets = [_unit(strongest * along_first + second * along_second, axis=2)]
    if folded.any():
        other = _unit(second * along_first.conj() - strongest * along_second.conj(), axis=2)
        sets.append(folded * _in_common_phase(other, folded))
    fine = _interpolated(np.concatenate(sets, axis=3).transpose(2, 3, 0, 1), shape)
    fine[:, 0] = _unit(fine[:, 0], axis=0)
    if folded.any():
        fine[:, 1] -= fine[:, 0] * (fine[:, 0].conj() * fine[:, 1]).sum(axis=0)
    return fine


def _consistency(centre: np.ndarray) -> np.ndarray:
    """(x, y, coils, coils) on the coarse grid: the projection onto the patterns that windows over `centre` show."""
    window = [int(np.clip(size // 3, 1, _WINDOW)) for size in centre.shape[1:]]
    coils = len(centre)
    patches = sliding_window_view(centre, window, (1, 2)).transpose(0, 3, 4, 1, 2).reshape(coils * np.prod(window), -1)
    powers, patterns = np.linalg.eigh(patches @ patches.conj().T)
    patterns = patterns[:, powers >= _LEAST_PATTERN**2 * powers[-1]]
    projection = (patterns @ patterns.conj().T).reshape(coils, *window, coils, *window)
    # It depends on place only through the shifts between two of a window's points.
    shifts = np.zeros((coils, coils, 2 * window[0] - 1, 2 * window[1] - 1), np.complex64)
    for row, col in np.ndindex(*window):
        shifts[:, :, row : row + window[0], col : col + window[1]] += projection[:, row, col, :, ::-1, ::-1]
    return _on_coarse_grid(shifts).transpose(2, 3, 0, 1) * np.float32(_COARSE / np.prod(window))


def _on_coarse_grid(kspace: np.ndarray) -> np.ndarray:
    down, across = (fourier_rows(_COARSE, frequencies(size)).conj().astype(np.complex64) for size in kspace.shape[-2:])
    return down.T @ kspace.astype(np.complex64) @ across


def _interpolated(coarse: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """(..., x, y), by Keys' cubic convolution."""

    def matrix(size: int) -> np.ndarray:
        gaps = frequencies(size)[:, None] * _COARSE / size - frequencies(_COARSE)
        gaps = np.abs((gaps + _COARSE / 2) % _COARSE - _COARSE / 2)
        near, far = np.polyval([1.5, -2.5, 0, 1], gaps), np.polyval([-0.5, 2.5, -4, 2], gaps)
        return np.select([gaps < 1, gaps < 2], [near, far]).astype(np.complex64)

    return matrix(shape[0]) @ coarse.astype(np.complex64) @ matrix(shape[1]).T


def _unit(vectors: np.ndarray, axis: int) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=axis, keepdims=True) + np.float32(1e-20))


def _in_common_phase(vectors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`vectors` (x, y, coils, 1), each turned to the phase of their principal direction."""
    table = (vectors * weights).reshape(-1, vectors.shape[2])
    principal = np.linalg.eigh(table.T @ table.conj()).eigenvectors[:, -1]
    return vectors * np.exp(-1j * np.angle(principal.conj() @ vectors))[..., None]


def _strongest_image(kspace: np.ndarray) -> np.ndarray:
    """The mixture (coils, rows, cols) of the curves' (coils, rank, rows, cols) that holds the most signal."""
    table = kspace.swapaxes(0, 1).reshape(kspace.shape[1], -1)
    mixture = np.linalg.eigh(table @ table.conj().T).eigenvectors[:, -1]
    mixture = mixture * np.exp(-1j * np.angle(mixture[np.abs(mixture).argmax()]))
    return np.tensordot(mixture.conj(), kspace, (0, 1))


def _middle(size: int, width: int) -> slice:
    return slice(max(size // 2 - width // 2, 0), size // 2 + (width + 1) // 2)


def _centre_of_lines(readouts: RawSlice, shape: tuple[int, ...], curves: np.ndarray) -> np.ndarray:
    """The run of lines without a gap about the strongest."""
    encoding = OnLines(readouts, shape, curves)
    axis = readouts.phase_axis
    sums = np.moveaxis(encoding.sums, 2 + axis, 0)[..., _middle(shape[1 - axis], _CENTRE + 8)]
    grams = fft.fftshift(encoding.gram.squeeze(1 - axis), 0)
    strengths = np.einsum("lkk->lk", grams).real
    strongest = int(np.square(np.abs(sums)).sum(axis=(1, 2, 3)).argmax())
    gaps = np.flatnonzero(strengths[:, 0] == 0)
    start = max([strongest - _CENTRE // 2, 0, *(gaps[gaps < strongest] + 1)])
    stop = min([start + _CENTRE, *gaps[gaps > strongest]])
    if stop - start < min(_LEAST_LINES, shape[axis]):
        return _centre_of(coil_images(*_coil_by_coil(readouts, shape, curves, _JOINT_SIZE)))
    # A line that few frames sample cannot tell the curves apart, so the weaker ones are held back.
    powers = np.square(np.abs(sums[strongest])).sum(axis=(0, 2))
    ridge = np.diag(1e-4 * strengths[strongest].max() * powers.max() / np.maximum(powers, 1e-12 * powers.max()))
    lines = np.linalg.solve((grams[start:stop] + ridge)[:, None], sums[start:stop])
    return _strongest_image(np.moveaxis(lines, 0, 2 + axis))


def _centre_of_arms(readouts: RawSlice, shape: tuple[int, ...], curves: np.ndarray) -> np.ndarray:
    """From a small reconstruction of each coil by itself, or of all together if the arms leave gaps."""
    encoding, data = _coil_by_coil(readouts, shape, curves, _CENTRE + 8)
    radii = np.hypot.outer(*(fft.fftfreq(size, 1 / size) for size in encoding.shape))
    central = encoding.density[radii < min(_CENTRE, *encoding.shape) / 2]
    if np.quantile(central, 0.05) < _GAP * np.median(central):
        return _centre_of(coil_images(*_coil_by_coil(readouts, shape, curves, _JOINT_SIZE)))
    inverse = 1 / (encoding.density + 0.05 * np.median(encoding.density))
    images = np.zeros_like(data)
    steps = conjugate_gradients(encoding.normal, data, images, 1e-4, lambda each: fft.ifft2(fft.fft2(each) * inverse))
    take_steps(steps, 12)
    return _centre_of(images)


def _coil_by_coil(
    readouts: RawSlice, shape: tuple[int, ...], curves: np.ndarray, size: int
) -> tuple[OffGrid, np.ndarray]:
    """The encoding of images of at most this `size`, with a set for each coil so that they stay apart; and Xᴴy."""
    readouts = along_trajectories(readouts, shape)
    assert readouts.trajectories is not None
    small = tuple(min(each, size) for each in shape)
    near = (np.abs(readouts.trajectories) <= np.array(small) / 2).all(axis=-1).any(axis=0)
    inner = replace(readouts, samples=readouts.samples.compress(near, 2), trajectories=readouts.trajectories[:, near])
    encoding = OffGrid(inner, small, curves)
    coils = np.eye(readouts.coil_count, dtype=np.complex64)[:, :, None, None] * np.ones(small, np.float32)
    return encoding, encoding.see_through(coils)


def _centre_of(images: np.ndarray) -> np.ndarray:
    rows, cols = (_middle(size, _CENTRE) for size in images.shape[2:])
    return _strongest_image(to_kspace(images)[..., rows, cols])
