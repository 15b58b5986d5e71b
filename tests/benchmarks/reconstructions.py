"""Plain reconstructions of a simulated spiral scan, as other programs make them, with its true sensitivities."""

import finufft
import numpy as np


def _density(scan):
    radius = np.linalg.norm(scan.arms, axis=2)
    return (radius * np.abs(np.gradient(radius, axis=1)) + 1e-3).astype(np.float32)


def _plan(kind, scan, count, arms):
    size = scan.sensitivities.shape[1]
    plan = finufft.Plan(kind, (size, size), count, eps=1e-3, isign=3 - 2 * kind, dtype="complex64", nthreads=1)
    plan.setpts(*np.ascontiguousarray(2 * np.pi / size * arms.reshape(-1, 2).T, np.float32))
    return plan


def gridded_frames(scan):
    """(size, size, frames), each from its own arm."""
    frames = np.zeros((*scan.solid.shape, len(scan.samples)), np.complex64, order="F")
    for index, (arm, density) in enumerate(zip(scan.arms, _density(scan), strict=True)):
        plan = _plan(1, scan, len(scan.sensitivities), arm)
        for frame in np.flatnonzero(scan.arm_of_frame == index):
            frames[..., frame] = (plan.execute(scan.samples[frame] * density) * scan.sensitivities.conj()).sum(axis=0)
    return frames


def least_squares(scan, basis, iterations):
    """Coefficients (size, size, rank), by density-weighted conjugate gradients."""
    coils = scan.sensitivities
    count = basis.shape[1] * len(coils)
    to_images, to_samples = (_plan(kind, scan, count, scan.arms) for kind in (1, 2))
    weights = np.eye(len(scan.arms))[scan.arm_of_frame][:, :, None] * basis[:, None]
    gram = np.einsum("tar,ts->ars", weights.conj(), basis)

    def adjoint(samples):
        images = to_images.execute(np.ascontiguousarray((samples * _density(scan)).reshape(count, -1), np.complex64))
        return (images.reshape(-1, *coils.shape) * coils.conj()).sum(axis=1)

    def normal(images):
        samples = to_samples.execute((images[:, None] * coils).reshape(count, *coils.shape[1:]))
        samples = samples.reshape(-1, len(coils), *scan.arms.shape[:2])
        return adjoint(np.einsum("ars,scap->rcap", gram, samples, optimize=True))

    residual = direction = adjoint(np.einsum("tar,tcp->rcap", weights.conj(), scan.samples, optimize=True))
    images = np.zeros_like(residual)
    for _ in range(iterations):
        change = normal(direction)
        energy = np.vdot(residual, residual).real
        step = energy / np.vdot(direction, change).real
        images = images + step * direction
        residual = residual - step * change
        direction = residual + np.vdot(residual, residual).real / energy * direction
    return images.transpose(1, 2, 0)


def coverage_and_width(maps, scan):
    """In solid tissue, for T1 and T2: the share of truths inside the intervals, and the median SD over the RMSE."""
    found = {}
    for name, truth in scan.truth.items():
        value, sd, low, high = (maps[name, layer][scan.solid, 0] for layer in ("value", "sd", "p05", "p95"))
        truth = truth[scan.solid]
        coverage = np.mean((low <= truth) & (truth <= high))
        found[name] = coverage, np.nanmedian(sd) / np.sqrt(np.nanmean((value - truth) ** 2))
    return found
