"""Exported files are judged by pypulseq's own reader, and by isochromats that follow its waveforms."""

import numpy as np
import pypulseq
import pytest

from mrfviewer import ExportSettings, InputError, Limits, export_sequence, load_protocol, simulate
from mrfviewer.io.choices import Choices
from mrfviewer.io.protocols.pulseq_export.settings import SCANNERS
from mrfviewer.io.raw.frame_lines import read_frame_lines, write_frame_lines
from mrfviewer.io.raw.scans import load_raw
from mrfviewer.sampling.candidates import Interleaves, Lines, Points, Spokes
from mrfviewer.sampling.files import load_design, save_design
from mrfviewer.sequences.catalogue import make_protocol

GESFIDSE = load_protocol("gesfidse").changed(contrast_ppm=2.5, field_T=7.0)
FISP = make_protocol(
    {
        "sequence": "fisp",
        "flip_deg": np.linspace(10, 60, 16).round().tolist(),
        "tr_ms": (14 + np.arange(16) % 3).tolist(),
        "te_ms": 3.5,
        "inversion_ms": 20,
    }
)
PREPARED = FISP.changed(
    dummy_pulses=2,
    preparations=[
        {"kind": "t2", "before_pulse": 6, "wait_ms": 300, "duration_ms": 60, "delay_ms": 6},
        {"kind": "saturation", "before_pulse": 12, "wait_ms": 10, "delay_ms": 150},
    ],
)
CENTRE = Lines((16, 16)).pattern([8])


def read(path, limits=SCANNERS["modest"]):
    units = {"grad_unit": "mT/m", "slew_unit": "T/m/s"}
    sequence = pypulseq.Sequence(
        pypulseq.Opts(max_grad=limits.gradient_mt_per_m, max_slew=limits.slew_t_per_m_s, **units)
    )
    sequence.read(str(path))
    return sequence


def isochromats(path, t1_s, t2_s, z_m, offsets_hz=0.0, x_m=0.0):
    """Each readout's central sample (readouts, spins). Spins lie at y = 0, and pulses are played in 25 steps."""
    sequence = read(path)
    z_m, x_m, offsets_hz = np.broadcast_arrays(z_m, x_m, offsets_hz)
    areas = [each.antiderivative() if each else np.zeros_like for each in sequence.get_gradients()]
    events = []
    start = 0.0
    for number, duration in sequence.block_durations.items():
        if sequence.block_events[number][[1, 5]].any():
            block = sequence.get_block(number)
            if rf := block.rf:
                steps = 25 if rf.shape_dur < 5e-3 else 500
                times = (np.arange(steps * 8) + 0.5) * rf.shape_dur / steps / 8
                turns = np.interp(times, rf.t, rf.signal).reshape(steps, 8).mean(axis=1) * rf.shape_dur / steps
                times = start + rf.delay + times.reshape(steps, 8).mean(axis=1)
                events += zip(times, 2 * np.pi * turns * np.exp(1j * rf.phase_offset), [None] * steps, strict=True)
            if adc := block.adc:
                events.append((start + adc.delay + (adc.num_samples // 2 + 0.5) * adc.dwell, 0, adc.phase_offset))
        start += duration
    times = np.array([event[0] for event in events])
    kx, _, kz = (np.diff(area(times), prepend=0) for area in areas)
    across = np.zeros(z_m.shape, complex)
    along = np.ones(z_m.shape)
    samples = []
    for (_, turn, receiver), step, dx, dz in zip(events, np.diff(times, prepend=0), kx, kz, strict=True):
        across *= np.exp(2j * np.pi * (dx * x_m + dz * z_m + offsets_hz * step) - step / t2_s)
        along = 1 + (along - 1) * np.exp(-step / t1_s)
        if receiver is not None:
            samples.append(across * np.exp(-1j * receiver))
            continue
        axis = np.exp(1j * np.angle(turn))
        across /= axis
        turned = (across.imag + 1j * along) * np.exp(1j * abs(turn))
        across = (across.real + 1j * turned.real) * axis
        along = turned.imag
    return np.array(samples)


def frame_lines(frames, counts=3, size=16):
    random = np.random.default_rng(0)
    lines = random.random((frames, size)).argsort().argsort() < np.reshape(counts, (-1, 1))
    return lines, np.broadcast_to(lines[:, :, None], (frames, size, 24))


@pytest.mark.parametrize(
    ("candidates", "scanner", "fov_mm"),
    [
        (Interleaves((128, 128)), "modest", 128),
        (Interleaves((64, 48)), "clinical", (240, 150)),
        (Interleaves((64, 64)), "preclinical", 20),
        (Spokes((64, 48)), "modest", 16),
    ],
)
def test_shots_keep_to_the_limits_and_are_the_designed_ones(tmp_path, candidates, scanner, fov_mm):
    path = tmp_path / "shots.seq"
    chosen = [433, 0, 97]
    save_design(path, candidates, chosen, (), ExportSettings(tr_ms=900, fov_mm=fov_mm, limits=SCANNERS[scanner]))
    sequence = read(path, SCANNERS[scanner])
    assert sequence.check_timing()[0]
    waves = sequence.waveforms()
    times = np.unique(np.concatenate([wave[0] for wave in waves]).round(7))
    gradients = np.array([np.interp(times, *wave) for wave in waves])
    assert np.linalg.norm(gradients, axis=0).max() <= sequence.system.max_grad
    assert np.linalg.norm(np.diff(gradients) / np.diff(times), axis=0).max() <= sequence.system.max_slew
    k = (sequence.calculate_kspace()[0].T * sequence.get_definition("FOV")).reshape(3, -1, 3)
    np.testing.assert_allclose(k, np.pad(candidates.pattern(chosen).k, [(0, 0), (0, 0), (0, 1)]), atol=0.02)
    assert load_design(path, candidates).chosen == chosen


@pytest.mark.parametrize("candidates", [Lines((16, 24), 0), Lines((16, 24), 1), Points((16, 24))])
def test_a_gradient_echo_reads_back(tmp_path, candidates):
    save_design(tmp_path / "gre.SEQ", candidates, [2, 8, 13], (), ExportSettings(tr_ms=900, te_ms=6.5))
    assert sorted(load_design(tmp_path / "gre.SEQ", type(candidates)((16, 24))).chosen) == [2, 8, 13]
    assert load_protocol(tmp_path / "gre.SEQ") == make_protocol({"sequence": "gradient_echo", "echo_times_ms": [6.5]})


def test_the_first_line_is_in_steady_state(tmp_path):
    export_sequence(tmp_path / "gre.seq", np.ones((16, 16), bool), ExportSettings(tr_ms=40, flip_deg=20))
    depths_m = np.linspace(-5e-3, 5e-3, 600)
    signal = isochromats(tmp_path / "gre.seq", 2.0, 0.03, depths_m).sum(axis=1)
    export_sequence(tmp_path / "rest.seq", CENTRE, ExportSettings(tr_ms=60_000, flip_deg=20))
    # Ernst's formula, in each layer of the slice.
    at_rest = isochromats(tmp_path / "rest.seq", 2.0, 0.03, depths_m)[0]
    te_s = load_protocol(tmp_path / "rest.seq").echo_times_ms[0] / 1000
    cosines = np.sqrt(1 - np.abs(at_rest * np.exp(te_s / 0.03)) ** 2)
    recovery = np.exp(-0.04 / 2)
    np.testing.assert_allclose(signal, at_rest @ ((1 - recovery) / (1 - recovery * cosines)), rtol=0.02)


def test_gesfidse_has_its_echo_times_and_its_spin_echo(tmp_path):
    path = tmp_path / "vascular.seq"
    export_sequence(
        path, CENTRE, ExportSettings(protocol=GESFIDSE, fov_mm=8, slice_mm=0.8, limits=SCANNERS["preclinical"])
    )
    times_s = np.array(GESFIDSE.echo_times_ms) / 1000
    echoes = isochromats(path, 1.5, 0.06, np.linspace(-4e-3, 4e-3, 2000)[:, None], np.array([0.0, 4.0])).sum(axis=1)
    # The phase that 4 Hz has gained tells the time since the excitation, or until the spin echo.
    dephased_s = np.angle(echoes[:, 1] / echoes[:, 0]) / (8 * np.pi)
    np.testing.assert_allclose(dephased_s, np.where(times_s < 0.03, times_s, times_s - 0.06), atol=1e-4)
    undecayed = echoes[:, 0] * np.exp(times_s / 0.06)
    np.testing.assert_allclose(undecayed, undecayed[0], rtol=0.04)
    assert load_protocol(path) == GESFIDSE
    (tmp_path / "own.toml").write_text(
        'sequence = "gesfidse"\nschedule = "vascular.seq"\nfield_T = 7\ncontrast_ppm = 2.5'
    )
    assert load_protocol(tmp_path / "own.toml") == GESFIDSE


@pytest.mark.parametrize(
    ("protocol", "wait_ms"), [(FISP, None), (PREPARED, None), (FISP.changed(ranges={"T1": (100, 1000)}), 500)]
)
def test_every_shot_of_a_train_gives_the_protocols_signal(tmp_path, protocol, wait_ms):
    path = tmp_path / "train.seq"
    export_sequence(path, Lines((16, 16)).pattern([7, 8]), ExportSettings(protocol=protocol, wait_ms=wait_ms))
    shots = isochromats(path, 1.0, 0.08, np.linspace(-7.5e-3, 7.5e-3, 240)[:, None], x_m=np.arange(-1, 2) / 9e3 * 1.5)
    shots = shots.sum(axis=(1, 2)).reshape(2, -1)
    back = load_protocol(path)
    stated = protocol.changed(
        slice_profile=back.slice_profile, **{"periodic": True, "wait_ms": wait_ms} if wait_ms else {}
    )
    for each in (stated, back):
        expected = simulate(each, {"T1": np.array([1000.0]), "T2": np.array([80.0])})[0]
        scale = np.vdot(expected, shots[0]) / np.vdot(expected, expected)
        assert (np.linalg.norm(shots - scale * expected, axis=1) < 0.04 * np.linalg.norm(shots[0])).all()
    np.testing.assert_allclose(back.flip_deg[protocol.dummy_pulses :], protocol.flip_deg, atol=1e-3)
    assert (back.inversion_ms, back.te_ms[-1], back.priors) == (20, 3.5, protocol.priors)


@pytest.mark.parametrize("name", ["lines.csv", "lines.cfl", "lines.seq"])
@pytest.mark.parametrize("protocol", [GESFIDSE, FISP])
def test_each_frames_lines_read_back(tmp_path, name, protocol):
    path = tmp_path / name
    frames = protocol.sample_count
    lines, masks = frame_lines(frames, 2 + np.arange(frames) % 3)
    if path.suffix == ".seq":
        export_sequence(path, masks, ExportSettings(protocol=protocol, fov_mm=200))
    else:
        write_frame_lines(path, lines)
    np.testing.assert_array_equal(read_frame_lines(path, 16), lines)


@pytest.mark.parametrize("by_frame", [False, True])
@pytest.mark.parametrize("listing", ["lines.csv", "lines.seq", "trajectory.seq"])
def test_readouts_in_the_order_of_the_sequence_reach_their_frames(tmp_path, listing, by_frame):
    lines, masks = frame_lines(16)
    export_sequence(tmp_path / "scan.seq", masks, ExportSettings(protocol=FISP, fov_mm=240))
    write_frame_lines(tmp_path / "scan.csv", lines)
    ky = np.round(read(tmp_path / "scan.seq").calculate_kspace()[0][1] * 0.16).reshape(3, 16, 24)
    # Each sample holds its frame and its line.
    samples = 1 + np.arange(16)[:, None] + 1j * ky
    np.save(tmp_path / "raw.npy", samples.swapaxes(0, 1) if by_frame else samples.reshape(-1, 24))
    field, ending = listing.split(".")
    choices = Choices(**{field: tmp_path / f"scan.{ending}"}, axes="trp" if by_frame else "rp")
    raw = load_raw(tmp_path / "raw.npy", choices, 16).read_slice(0)
    found = raw.samples[:, 0, 0]
    np.testing.assert_allclose(found.real, raw.frames + 1, atol=1e-4)
    assert lines[raw.frames, np.round(found.imag).astype(int) + 8].all()
    if field == "lines":
        np.testing.assert_allclose(found.imag, raw.lines - 8, atol=1e-4)


def test_each_scan_of_a_pair_takes_its_own_sequence(tmp_path):
    np.save(tmp_path / "raw.npy", np.ones((64, 16), complex))
    choices = Choices(lines=tmp_path / "scan_post.seq", axes="rp")
    for role, lines, is_after in (("post", [8, 11], True), ("pre", [3, 8], False)):
        if not is_after:
            with pytest.raises(InputError, match=r"put scan_pre\.seq beside it"):
                load_raw(tmp_path / "raw.npy", choices, 32, is_after)
        settings = ExportSettings(protocol=GESFIDSE, fov_mm=200)
        export_sequence(tmp_path / f"scan_{role}.seq", Lines((16, 16)).pattern(lines), settings)
        assert set(load_raw(tmp_path / "raw.npy", choices, 32, is_after).read_slice(0).lines) == set(lines)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"te_ms": 0.5}, r"TE must be at least \d\.\d\d ms, not 0.5 ms, at 24 mT/m and 100 T/m/s. Lengthen"),
        ({"protocol": GESFIDSE, "tr_ms": 100, "fov_mm": 200}, "TR must be at least 11"),
        ({"protocol": GESFIDSE.changed(spin_echo_ms=53), "fov_mm": 200}, "from echo 8 to the refocusing pulse"),
        ({"protocol": FISP.changed(inversion_ms=3)}, "The inversion time must be at least"),
        ({"protocol": FISP, "limits": Limits(b1_ut=8)}, "needs a B1"),
        ({"protocol": FISP, "tr_ms": 20}, "from its protocol"),
        ({"protocol": load_protocol("bssfp")}, "cannot be exported"),
        ({"fov_mm": float("nan")}, "field of view must be"),
    ],
)
def test_what_cannot_be_played_is_refused(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        export_sequence(tmp_path / "no.seq", CENTRE, ExportSettings(**settings))
    assert not list(tmp_path.iterdir())
