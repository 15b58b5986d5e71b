"""Simulated scans of the simulated brain, with the true maps that made them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import ndimage

from mrfviewer.core import parallel
from mrfviewer.core.errors import InputError
from mrfviewer.core.progress import Progress, silent
from mrfviewer.core.volume import Volume
from mrfviewer.io.protocols.toml import load_protocol
from mrfviewer.kspace.raw_scan import RawScan
from mrfviewer.phantom import further
from mrfviewer.phantom.brain import REGION_NAMES, tissue_maps
from mrfviewer.phantom.spirals import acquire_spirals
from mrfviewer.phantom.tissues import OTHER_DECAY
from mrfviewer.phantom.voxels import POST_GAIN, REFOCUSING_LOSS, equivalent_cylinders
from mrfviewer.sequences.gesfidse import Gesfidse
from mrfviewer.sequences.protocol import Protocol
from mrfviewer.sequences.simulation import simulate

_PEAK = 1000.0
# The gradient echoes' SNR over the pair's.
_GRADIENT_ECHO_GAIN = 4 / 3
# The SD of the ADC map's logarithm, times the SNR.
_ADC_NOISE = 2.0


@dataclass(frozen=True, eq=False)
class Demo:
    """`truth` is NaN outside the brain; `regions` holds the labels of `brain.REGION_NAMES`, from 1.

    `cylinders` (N,) are the equal, randomly tilted vessels that give the signal of each voxel in the brain.
    `adc` is a measured map in µm²/s, and zero outside the brain. `spirals` acquires the FISP series as raw data.
    """

    pre: Volume
    post: Volume
    spin_echoes: Volume
    gradient_echoes: Volume
    adc: Volume
    vascular_protocol: Gesfidse
    fisp: Volume
    fisp_protocol: Protocol
    truth: dict[str, np.ndarray]
    cylinders: dict[str, np.ndarray]
    regions: np.ndarray
    affine: np.ndarray
    spirals: Callable[[Progress], RawScan]


def make_demo(
    progress: Progress = silent, shape: tuple[int, int, int] = (128, 152, 5), snr: float = 60, seed: int = 0
) -> Demo:
    """A vascular exam and a FISP series. `snr` is the median voxel's peak signal over the noise SD."""
    if not snr > 0:
        raise InputError("The SNR must be above zero.")
    progress("Drawing the brain", 0.0)
    brain = tissue_maps(shape, seed)
    truth = {name: values[brain.mask] for name, values in brain.maps.items()}
    x, y, z = (np.argwhere(brain.mask) / shape - 0.5).astype(np.float32).T
    density = _PEAK * truth["PD"] * (0.9 + 0.8 * x**2 + 0.6 * (y - 0.05) ** 2 + 0.08 * x)
    phase = 0.7 + 2.5 * x - 1.5 * y + 4 * x * y + 0.5 * z

    vascular, fisp = load_protocol("gesfidse"), load_protocol("fisp")
    assert isinstance(vascular, Gesfidse)
    pre = density[:, None] * _decay_without_contrast(vascular, truth)
    voxel_mm3 = float(np.linalg.det(brain.affine))
    vessels = {name: truth[name] for name in (*vascular.priors, "ADC")}
    cylinders = equivalent_cylinders(vessels, voxel_mm3, True, _arrangement(brain.mask, seed))
    post = pre * POST_GAIN * simulate(vascular, cylinders, progress)
    train = simulate(fisp, {name: truth[name] for name in fisp.priors}, progress)
    train *= (density * np.exp(1j * phase))[:, None]
    other_rates = np.array([OTHER_DECAY[name] for name in REGION_NAMES])[brain.regions[brain.mask] - 1]
    spin = density[:, None] * further.spin_echoes(vascular, truth, cylinders, progress)
    gradient = density[:, None] * further.gradient_echoes(vascular, truth, cylinders, other_rates, progress)
    adc_errors = np.random.default_rng((seed, 6)).normal(0, _ADC_NOISE / snr, shape)
    adc = np.nan_to_num(brain.maps["ADC"] * np.exp(adc_errors, dtype=np.float32))

    def noise_sd(like: np.ndarray) -> float:
        return float(np.median(np.abs(like).max(axis=1))) / snr

    def noisy(signals: np.ndarray, like: np.ndarray, scan: int) -> np.ndarray:
        return _with_noise(signals, brain.mask, noise_sd(like), (seed, scan), progress)

    def echo_train(name: str, times_ms: np.ndarray, signals: np.ndarray) -> Volume:
        return Volume(np.abs(signals), brain.affine, name, times_ms, {"field_T": vascular.field_T}, simulated=True)

    first = Volume(
        np.abs(noisy(pre, pre, 0)),
        brain.affine,
        "demo_pre",
        np.array(vascular.echo_times_ms),
        {"field_T": vascular.field_T, "spin_echo_ms": vascular.spin_echo_ms},
        simulated=True,
    )
    return Demo(
        pre=first,
        post=replace(first, data=np.abs(noisy(post, pre, 1)), name="demo_post"),
        spin_echoes=echo_train("demo_MESE", further.SPIN_ECHOES_MS, noisy(spin, spin, 4)),
        gradient_echoes=echo_train(
            "demo_MEGRE", further.GRADIENT_ECHOES_MS, noisy(gradient, gradient / _GRADIENT_ECHO_GAIN, 5)
        ),
        adc=Volume(adc, brain.affine, "demo_ADC", simulated=True),
        vascular_protocol=vascular,
        fisp=Volume(noisy(train, train, 2), brain.affine, "demo_fisp", simulated=True),
        fisp_protocol=fisp,
        truth={name: np.where(brain.mask, values, np.nan) for name, values in brain.maps.items()},
        cylinders=cylinders,
        regions=brain.regions,
        affine=brain.affine,
        spirals=partial(acquire_spirals, train, brain.mask, brain.affine, noise_sd(train)),
    )


def _arrangement(mask: np.ndarray, seed: int) -> np.ndarray:
    """Two smooth, standard normal fields (N, 2), for how the vessels are aligned and how their radii spread."""
    fields = ndimage.gaussian_filter(np.random.default_rng((seed, 3)).standard_normal((*mask.shape, 2)), (6, 6, 0, 0))[
        mask
    ]
    return (fields - fields.mean(axis=0)) / (fields.std(axis=0) + 1e-12)


def _decay_without_contrast(protocol: Gesfidse, truth: dict[str, np.ndarray]) -> np.ndarray:
    """T2 decay (N, D), and a reversible decay that grows with deoxygenated blood and undoes itself at the echo."""
    times = np.array(protocol.echo_times_ms, np.float32)
    refocused = np.arange(len(times)) >= protocol.free_decay_count
    dephased_ms = np.abs(times - refocused * np.float32(protocol.spin_echo_ms))
    reversible_per_ms = 0.002 + 0.005 * truth["BVf"] * (1 - truth["StO2"] / 100)
    decay = np.exp(-np.outer(1 / truth["T2"], times) - np.outer(reversible_per_ms, dephased_ms))
    decay[:, refocused] *= REFOCUSING_LOSS
    return decay


def _with_noise(
    signals: np.ndarray, mask: np.ndarray, noise_sd: float, seed: tuple[int, int], progress: Progress
) -> np.ndarray:
    """The complex64 series (x, y, z, D): `signals` (N, D) inside the mask, and noise everywhere."""
    series = np.empty((*mask.shape, signals.shape[1]), np.complex64)
    starts = np.concatenate([[0], np.cumsum(mask.sum(axis=(1, 2)))])

    def fill(part: slice) -> None:
        channels = series[part].view(np.float32)
        np.random.default_rng((*seed, part.start)).standard_normal(dtype=np.float32, out=channels)
        channels *= noise_sd
        series[part][mask[part]] += signals[starts[part.start] : starts[part.stop]]

    parallel.run(fill, parallel.chunks(len(mask), 4), progress, "Adding noise")
    return series
