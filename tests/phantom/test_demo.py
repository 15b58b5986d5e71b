import numpy as np
import pytest

from mrfviewer.core.progress import silent
from mrfviewer.io.volumes import load_volume
from mrfviewer.mapping.further.gradient_echoes import GradientEchoes
from mrfviewer.mapping.further.measured import Train
from mrfviewer.mapping.further.spin_echoes import SpinEchoes
from mrfviewer.mapping.library import Library
from mrfviewer.mapping.request import ImageFile
from mrfviewer.mapping.signals.base import series_table
from mrfviewer.phantom.brain import REGION_NAMES
from mrfviewer.phantom.demo import make_demo
from mrfviewer.phantom.voxels import POST_GAIN
from mrfviewer.sequences.simulation import simulate
from mrfviewer.workspace.demo import demo_scans

SHAPE = (30, 36, 2)


@pytest.fixture(scope="module")
def clean():
    return make_demo(shape=SHAPE, snr=1e7)


def expected(demo, protocol):
    return simulate(protocol, {name: demo.truth[name][demo.regions > 0] for name in protocol.priors})


def test_the_scans_follow_from_the_truth(clean):
    inside = clean.regions > 0
    ratio = clean.post.data[inside] / clean.pre.data[inside]
    assert np.allclose(ratio, POST_GAIN * simulate(clean.vascular_protocol, clean.cylinders), atol=1e-3)
    trains, model = clean.fisp.data[inside], expected(clean, clean.fisp_protocol)
    agreement = np.abs(np.vecdot(trains, model)) / np.linalg.norm(trains, axis=1) / np.linalg.norm(model, axis=1)
    assert agreement.min() > 0.99999


def test_noise_is_everywhere_at_the_stated_level(clean):
    demo, inside = make_demo(shape=SHAPE, snr=40), clean.regions > 0
    for name, dtype in (("pre", np.float32), ("spin_echoes", np.float32), ("fisp", np.complex64)):
        scan = getattr(demo, name)
        noise_sd = np.sqrt(np.mean(np.abs(scan.data[~inside]) ** 2) / 2)
        peak = np.median(np.abs(getattr(clean, name).data[inside]).max(axis=1))
        assert peak / noise_sd == pytest.approx(40, 0.03)
        assert scan.simulated
        assert scan.data.dtype == dtype
    assert abs(np.corrcoef(demo.pre.data[~inside].ravel(), demo.post.data[~inside].ravel())[0, 1]) < 0.05


def test_the_trains_give_the_bloods_reversible_decay_and_a_little_more():
    demo = make_demo(shape=(64, 76, 3))
    voxels = np.ravel_multi_index(np.nonzero(demo.regions), demo.regions.shape, order="F")
    spin, gradient = (
        kind(Train(scan.echo_times_ms, series_table(scan)), np.sort(voxels), scan.grid)
        for kind, scan in ((SpinEchoes, demo.spin_echoes), (GradientEchoes, demo.gradient_echoes))
    )
    assert not gradient.notes
    protocol = demo.vascular_protocol
    blood = -np.log(protocol.gradient_echoes(demo.cylinders, gradient.times_ms, silent)) @ gradient.weights
    blood -= protocol.spin_echo_rates(demo.cylinders, spin.spacing_ms, silent)
    other = gradient.rates(voxels).rate - spin.rates(voxels).rate - blood
    for region, rate in (("grey matter", 0.3), ("white matter", 1.2), ("stroke", 0.3)):
        inside = demo.regions[demo.regions > 0] == REGION_NAMES.index(region) + 1
        assert np.median(other[inside]) == pytest.approx(rate, abs=0.2)


def test_both_lesions_are_hypoxic_and_only_the_stroke_restricts_diffusion(clean):
    def median(values, region):
        return np.median(values[clean.regions == REGION_NAMES.index(region) + 1])

    assert all(median(clean.truth["StO2"], region) < 50 for region in ("tumour rim", "tumour core", "stroke"))
    adcs = [median(clean.adc.data, region) for region in ("stroke", "white matter", "tumour rim", "CSF")]
    assert adcs == sorted(adcs)


def test_the_further_scans_are_written_with_their_sidecars():
    scans = {path.stem: load_volume(path) for path in demo_scans(silent)}
    assert all(scan.simulated for scan in scans.values())
    assert scans["demo_MESE"].echo_times_ms[0] == pytest.approx(12)
    assert scans["demo_MEGRE"].echo_times_ms[-1] <= 60
    adc = scans["demo_ADC"].data
    assert np.median(adc[adc > 0]) == pytest.approx(800, rel=0.1)


def test_the_raw_demo_shows_the_brain_where_the_series_has_it():
    (path,) = demo_scans(silent, raw=True)
    picture = Library().volume(ImageFile(path=path))
    series = load_volume(path.with_name("demo_fisp.nii"))
    assert picture.shares_grid(series) and picture.simulated and picture.frame_count == series.frame_count
    mean = np.abs(series.data).mean(axis=3)
    as_it_is, *mirrored = (
        np.corrcoef(picture.data[..., 0].ravel(), np.flip(mean, axes).ravel())[0, 1] for axes in ((), 0, 1, 2)
    )
    assert as_it_is > max(mirrored)
