"""From raw k-space to maps, beside BART and MRpro. Name the parts to run: maps, pulses, speed, images."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from measuring import DATA, threads
from scipy import io, ndimage
from spiral_scans import IDEAL_PULSES, bart_coefficients, dictionary_basis, jiang_train, spiral_scan

from mrfviewer import fit_scan
from mrfviewer.core.volume import Volume
from mrfviewer.io.cfl import read_cfl, write_cfl
from mrfviewer.io.protocols.toml import save_protocol
from mrfviewer.io.raw.ismrmrd.writing import write_ismrmrd
from mrfviewer.kspace.fourier import frequencies, to_image, to_kspace
from mrfviewer.kspace.raw_images import reconstructed
from mrfviewer.kspace.raw_scan import RawScan, RawSlice
from mrfviewer.mapping.case import Case
from mrfviewer.mapping.raw.stages import with_images

# For each SNR, BART's best weight on subject 0. It does better there without density weights.
WEIGHTS = {60: 0.0004, 20: 0.001}
PULSES = {"B1 0.8": {"b1": 0.8}, "Gaussian slice": {"slice_profile": np.exp(-(np.linspace(0, 1.6, 6) ** 2)).tolist()}}
# The child prints its own peak of memory, which `getrusage` would start at its parent's.
FIT = """import sys
from mrfviewer.__main__ import main
main(sys.argv[1:])
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))"""


def as_raw(scan, slices=1):
    readouts = RawSlice(scan.samples, np.arange(len(scan.samples)), scan.arm_of_frame, scan.arms)
    return RawScan.of_slices([readouts] * slices, scan.tissue.shape, np.eye(4), simulated=True)


def cpu_seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def scores(maps, scan, name):
    """The mean relative error and the coverage in solid tissue, and the share of the lesion's contrast that is kept."""
    value, truth = maps[name][:, :, 0], scan.truth[name]
    around = ndimage.binary_dilation(scan.lesion, iterations=4) & ~ndimage.binary_dilation(scan.lesion, iterations=2)
    kept, whole = (each[scan.lesion].mean() - np.nanmean(each[around]) for each in (value, truth))
    held = (maps[name, "p05"][:, :, 0] <= truth) & (truth <= maps[name, "p95"][:, :, 0])
    return np.nanmean(np.abs(value[scan.solid] / truth[scan.solid] - 1)), held[scan.solid].mean(), kept / whole


def mrpro_coefficients(scan, basis):
    """Ten density-weighted steps of CG, given the true sensitivities. Its tolerance takes double precision."""
    import torch
    from mrpro.algorithms.optimizers import cg
    from mrpro.data import KTrajectory, SpatialDimension
    from mrpro.operators import NonUniformFastFourierOp

    torch.set_num_threads(1)
    size = len(scan.tissue)
    matrix = SpatialDimension(1, size, size)
    ky, kx = torch.tensor(scan.arms, dtype=torch.float64).movedim(-1, 0)[:, None, None, None]
    fourier = NonUniformFastFourierOp((-2, -1), matrix, matrix, KTrajectory(0 * kx[..., :1, :1], ky, kx))
    radius = np.linalg.norm(scan.arms, axis=-1)
    density = torch.tensor(radius * np.abs(np.gradient(radius, axis=1)) + 1e-3, dtype=torch.float64)
    by_arm = np.eye(len(scan.arms))[scan.arm_of_frame]
    grams = torch.tensor(np.einsum("ta,tk,tl->akl", by_arm, basis.conj(), basis), dtype=torch.complex128)
    sums = np.einsum("ta,tk,tcp->kcap", by_arm, basis.conj(), scan.samples, optimize=True)
    coils = torch.tensor(scan.sensitivities)[:, None]

    def back(samples):
        return (coils.conj() * fourier.H(samples * density)[0]).sum(1, keepdim=True)

    def normal(images):
        return (back(torch.einsum("akl,lczap->kczap", grams, fourier(coils * images)[0])),)

    return cg(normal, back(torch.tensor(sums, dtype=torch.complex128)[:, :, None]), max_iterations=10)[0].squeeze()


def maps(size=192, frames=600):
    """Our protocol says nothing of its pulses. BART's is told them, and BART is given the true sensitivities."""
    unstated, ideal = jiang_train(DATA, frames), jiang_train(DATA, frames, **IDEAL_PULSES)
    basis = dictionary_basis(ideal, 5)
    for subject, snr in ((subject, snr) for subject in (1, 2) for snr in WEIGHTS):
        scan = spiral_scan(DATA, ideal, subject, size, snr, lesions=6)
        ours = fit_scan(as_raw(scan), source=unstated)
        with threads(1):
            our_seconds = cpu_seconds(lambda scan=scan: with_images(Case(as_raw(scan), source=unstated)))
        coefficients, seconds = bart_coefficients(scan, basis, WEIGHTS[snr], density_weighted=False)
        theirs = fit_scan(Volume(coefficients[:, :, None], np.eye(4)), source=ideal, basis=basis)
        print(f"Subject {subject}, SNR {snr}: {our_seconds:.2f} s, {seconds / our_seconds:.0f} times as fast as BART")
        for name in ("T1", "T2"):
            (error, held, kept), (bart_error, _, _) = (scores(each, scan, name) for each in (ours, theirs))
            print(f"  {name}: error {error:.2%}, {error / bart_error:.2f} × BART, held {held:.0%}, lesion {kept:.0%}")
    try:
        print(f"MRpro, without a prior: {cpu_seconds(lambda: mrpro_coefficients(scan, basis)):.1f} s")
    except ImportError:
        print("MRpro is not installed")


def pulses(size=160, frames=480):
    for title, settings in PULSES.items():
        scan = spiral_scan(DATA, jiang_train(DATA, frames, **IDEAL_PULSES | settings), 1, size, 60)
        found = fit_scan(as_raw(scan), source=jiang_train(DATA, frames))
        for name in ("T1", "T2"):
            print("{}, unstated; {}: error {:.2%}, held {:.0%}".format(title, name, *scores(found, scan, name)))


def speed(size=256, frames=1000):
    """The whole command, from the file to the written maps. The first run fills the cache."""
    scan = spiral_scan(DATA, jiang_train(DATA, frames, **IDEAL_PULSES), 1, size, 60)
    with tempfile.TemporaryDirectory() as folder:
        protocol, file = Path(folder) / "mrf.toml", Path(folder) / "scan.h5"
        save_protocol(jiang_train(DATA, frames), protocol)
        for run, slices in enumerate((1, 1, 10)):
            write_ismrmrd(file, as_raw(scan, slices), 5)
            arguments = ["fit", file, "--protocol", protocol, "-o", Path(folder) / str(run)]
            start = time.perf_counter()
            printed = subprocess.run([sys.executable, "-c", FIT, *arguments], capture_output=True, text=True).stdout
            print(
                f"{slices} slice(s), {file.stat().st_size / 1e6:.0f} MB: {time.perf_counter() - start:.1f} s, "
                f"{int(printed.split()[-1]) / 1e3:.0f} MB of memory"
            )


def bart_image(commands, **arrays):
    with tempfile.TemporaryDirectory() as folder:
        for name, array in arrays.items():
            write_cfl(Path(folder) / f"{name}.cfl", array)
        for command in commands:
            subprocess.run(["bart", *command.split()], cwd=folder, check=True, capture_output=True)
        return np.linalg.norm(np.atleast_3d(read_cfl(Path(folder) / "out.cfl").squeeze()), axis=2)


def image_error(image, reference):
    """Of the magnitude, at its best scale."""
    image = np.abs(image).squeeze()
    return np.linalg.norm(image * np.vdot(image, reference) / np.vdot(image, image) - reference) / np.linalg.norm(
        reference
    )


def spiral_phantom(size=360):
    stored = io.loadmat(DATA / "kspace/espirit_spiral.mat")
    k = size * np.stack([stored["k"].real.T, stored["k"].imag.T], axis=-1)
    samples = stored["data"].transpose(1, 2, 0)

    def ours(arms):
        return np.abs(reconstructed(RawScan.of_slices([RawSlice(samples[arms], 0 * arms, arms, k)], (size, size))))

    def bart(arms, weight, calibrating):
        centre = ["nufft -i -t -d 32:32:1 ck cy low", "fft -u 7 low lowk", f"resize -c 0 {size} 1 {size} lowk centre"]
        arrays = {"p": np.sqrt(stored["w"][:, arms])[None]}
        for prefix, each in (("", arms), ("c", calibrating)):
            arrays[f"{prefix}k"] = np.concatenate([k[each].T, 0 * k[each].T[:1]])
            arrays[f"{prefix}y"] = stored["data"][None, :, each]
        pics = f"pics -S -e -i 60 -l1 -r {weight} -p p -t k y s out"
        return bart_image([*centre, "ecalib -m1 centre s", pics], **arrays)

    every, third = np.arange(60), np.arange(0, 60, 3)
    error = image_error(ours(third), ours(every).squeeze())
    print(f"A third of the spiral's arms, beside the same program's full scan: {error:.1%}")
    full = bart(every, 0.002, every)
    for title, calibrating in (("those arms", third), ("the full scan", every)):
        best = min(image_error(bart(third, weight, calibrating), full) for weight in (0.002, 0.008))
        print(f"  BART, with sensitivities from {title}: {best:.1%}")


def folded_head(width=130):
    coils = to_image(read_cfl(DATA / "kspace/espirit_full.cfl").squeeze(), (0, 1))
    folded = np.zeros((len(coils), width, coils.shape[2]), np.complex64)
    np.add.at(folded, (slice(None), (frequencies(coils.shape[1]) + width // 2) % width), coils)
    kspace, full = to_kspace(folded, (0, 1)), np.linalg.norm(folded, axis=2)
    for step in (2, 3):
        sampled = (frequencies(width) % step == 0) | (np.abs(frequencies(width)) < 12)
        lines = np.flatnonzero(sampled)
        ours = reconstructed(
            RawScan.of_slices([RawSlice(kspace[:, lines].transpose(1, 2, 0), 0 * lines, lines=lines)], full.shape)
        )
        commands = [["ecalib -m2 y s", f"pics -S -i 100 -l1 -r {weight} y s out"] for weight in (0.002, 0.008)]
        best = min(image_error(bart_image(each, y=(kspace * sampled[:, None])[:, :, None]), full) for each in commands)
        print(f"A head that folds over, one line in {step}: {image_error(ours, full):.1%}; ESPIRiT {best:.1%}")


def images():
    spiral_phantom()
    folded_head()


if __name__ == "__main__":
    for part in (maps, pulses, speed, images):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
