"""Simulated spiral fingerprinting of in-vivo maps, and BART's reconstruction of it.

Samples come from the maps' own grid of 230², through finufft alone, so they share neither the grid nor the operators
of the reconstruction.
"""

import os
import resource
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import finufft
import numpy as np
from scipy import io, ndimage

from mrfviewer.io.cfl import read_cfl, write_cfl
from mrfviewer.sequences.fisp import Fisp
from mrfviewer.sequences.simulation import make_dictionary, simulate

IDEAL_PULSES = {"b1": 1.0, "slice_profile": [1.0], "inversion_efficiency": 1.0}
LESION = {"T1": 1400.0, "T2": 110.0}
LESION_VOXELS = 4
# Coprime with the 48 arms, and close to the golden angle.
_ARM_STEP = 19
_CURVES = 24


@dataclass
class SpiralScan:
    """`samples` is (frames, coils, points). Frame t follows `arms[arm_of_frame[t]]`, in cycles per field of view.

    The rest is on the grid to reconstruct: the `truth` of T1 and T2 in ms, and masks.
    """

    samples: np.ndarray
    arms: np.ndarray
    arm_of_frame: np.ndarray
    noise_sd: float
    sensitivities: np.ndarray
    truth: dict
    tissue: np.ndarray
    solid: np.ndarray
    lesion: np.ndarray


def jiang_train(data, frames, **settings):
    """The start of the FISP train of Jiang et al. 2015."""
    flips, repeats = (np.loadtxt(data / f"relaxometry/schedules/openmrf_yun_{name}.txt") for name in ("fa", "tr"))
    timing = {"flip_deg": flips[:frames].tolist(), "tr_ms": repeats[:frames].tolist()}
    return Fisp.checked({"sequence": "fisp", "inversion_ms": 20.0, "te_ms": 2.5} | timing | settings)


def ring_of_coils(size, count):
    """(count, size, size), with a root sum of squares of 1."""
    along = (np.arange(size) - size // 2) / size
    place = along[:, None] + 1j * along
    angles = 2 * np.pi * (np.arange(count)[:, None, None] + 0.3) / count
    offset = place - 0.62 * np.exp(1j * angles)
    coils = np.exp(1j * (np.angle(offset) - angles / 2)) / (np.abs(offset) ** 2 + 0.06)
    return (coils / np.linalg.norm(coils, axis=0)).astype(np.complex64)


def regridded(image, size, order=1):
    """Over the same field of view, whose centre is voxel `size // 2`."""
    at = (np.arange(size) - size // 2) * len(image) / size + len(image) // 2
    return ndimage.map_coordinates(image, np.meshgrid(at, at, indexing="ij"), order=order, mode="nearest")


def _with_lesions(t1, t2, size, count):
    """Puts square lesions deep in white matter, apart from each other. Gives their mask on the grid of `size`."""
    white = regridded(((np.abs(t1 - 800) < 200) & (t2 < 80)).astype(float), size) > 0.5
    lesion = np.zeros((size, size), bool)
    for _ in range(count):
        depths = ndimage.distance_transform_edt(white & ~ndimage.binary_dilation(lesion, iterations=4))
        x, y = np.array(np.unravel_index(depths.argmax(), white.shape)) - LESION_VOXELS // 2
        lesion[x : x + LESION_VOXELS, y : y + LESION_VOXELS] = True
    inside = regridded(lesion.astype(float), len(t1), 0) > 0
    t1[inside] = LESION["T1"]
    t2[inside] = LESION["T2"]
    return lesion


def spiral_scan(data, protocol, subject, size, snr, coils=8, seed=0, lesions=1, field_hz=None, readout_s=0.006):
    """`snr` is that of the brightest frame of median tissue, were it fully sampled once on the grid of `size`.

    Above 230², the maps are upsampled. `field_hz` gives the off-resonance on a grid of the size that it is called with.
    """
    maps = np.load(data / f"relaxometry/brain_maps/subject{subject}.npz")["qmaps"]
    if size > maps.shape[1]:
        maps = np.array([regridded(each, size * 9 // 8) for each in maps])
    fine = maps.shape[1]
    density = maps[2] + 1j * maps[3]
    inside = np.abs(density) > 0.002
    t1, t2 = (np.where(inside, 1000 * each, 0) for each in maps[:2])
    lesion = _with_lesions(t1, t2, size, lesions)
    signals = simulate(protocol, {"T1": t1[inside], "T2": t2[inside]})
    curves = np.linalg.svd(signals[:: 1 + len(signals) // 1000], full_matrices=False)[2][:_CURVES]
    images = np.zeros((len(curves), fine, fine), np.complex64)
    images[:, inside] = curves.conj() @ signals.T * density[inside]

    arms = io.loadmat(data / "kspace/imr_spiral_trajectory.mat")["traj"].swapaxes(0, 1) * size
    arm_of_frame = np.arange(protocol.sample_count) * _ARM_STEP % len(arms)
    samples = np.zeros((len(arm_of_frame), coils, arms.shape[1]), np.complex64)
    # Under off-resonance, each short stretch of the readout sees the image at its own time.
    for points in np.array_split(np.arange(arms.shape[1]), 39 if field_hz else 1):
        turn = np.exp(2j * np.pi * field_hz(fine) * readout_s * points.mean() / arms.shape[1]) if field_hz else 1
        radians = np.ascontiguousarray(2 * np.pi / fine * arms[:, points].reshape(-1, 2).T, np.float32)
        for coil, sensitivity in enumerate(ring_of_coils(fine, coils)):
            seen = (images * sensitivity * turn).astype(np.complex64)
            each = finufft.nufft2d2(*radians, seen, eps=5e-5, nthreads=1).reshape(len(curves), len(arms), -1)
            samples[:, coil, points] = np.einsum("rt,rtp->tp", curves, each[:, arm_of_frame]) * size / fine**2
    noise_sd = float(np.median(np.abs(signals).max(axis=1) * np.abs(density[inside])) / snr)
    noise = np.random.default_rng((seed, subject)).standard_normal((*samples.shape, 2), np.float32)
    samples += noise_sd * noise.view(np.complex64)[..., 0]

    tissue, solid = (regridded(each.astype(float), size) > 0.999 for each in (inside, _solid(t1, t2)))
    truth = {"T1": regridded(t1, size), "T2": regridded(t2, size)}
    return SpiralScan(samples, arms, arm_of_frame, noise_sd, ring_of_coils(size, coils), truth, tissue, solid, lesion)


def _solid(t1, t2):
    return (t1 > 300) & (t1 < 2000) & (t2 > 20) & (t2 < 200)


def dictionary_basis(protocol, rank):
    """(frames, rank), as BART's users make it."""
    signals = make_dictionary(protocol, 2048).signals
    return np.linalg.svd(signals / np.linalg.norm(signals, axis=1, keepdims=True), full_matrices=False)[2][:rank].T


def bart_coefficients(scan, basis, weight, iterations=100, density_weighted=True):
    """(size, size, rank) from `bart pics -B` on one thread, given the true sensitivities; and its CPU seconds."""
    k = scan.arms[scan.arm_of_frame].transpose(2, 1, 0)
    radius = np.hypot(*k)
    density = radius * np.abs(np.gradient(radius, axis=0))
    arrays = {
        "k": np.concatenate([k, 0 * k[:1]])[:, :, None, None, None],
        "samples": scan.samples.T[None, :, None, :, None],
        "coils": scan.sensitivities.transpose(1, 2, 0)[:, :, None],
        "basis": basis[None, None, None, None, None],
        "weights": np.sqrt(density / density.max() + 1e-3)[None, :, None, None, None],
    }
    command = f"bart pics -d0 -e -S -i {iterations} -R L:7:7:{weight} -t k -B basis"
    command += " -p weights" if density_weighted else ""
    with tempfile.TemporaryDirectory() as folder:
        for name, array in arrays.items():
            write_cfl(Path(folder) / f"{name}.cfl", array)
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        subprocess.run([*command.split(), "samples", "coils", "out"], cwd=folder, env=environment, check=True)
        seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        return read_cfl(Path(folder) / "out.cfl").squeeze(), seconds
