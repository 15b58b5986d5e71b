"""Pulseq files as protocols. The reference plays each file's waveforms on Bloch isochromats."""

import numpy as np
import pypulseq as pp
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from mrfviewer.core.errors import InputError
from mrfviewer.io.protocols.pulseq_file import open_pulseq
from mrfviewer.io.protocols.toml import load_protocol, save_protocol
from mrfviewer.sequences.simulation import simulate

THICKNESS_M = 5e-3
FLIPS = 35 + 25 * np.sin(np.arange(16) / 2)
OLD = """[VERSION]
major 1
minor {minor}
revision 1

[BLOCKS]
{blocks}

[RF]
1 250 1 2 0 0 0

[ADC]
1 20 100000 0 0 0

[DELAYS]
1 1800
2 4000

[SHAPES]

shape_id 1
num_samples 200
1
0
0
197

shape_id 2
num_samples 200
0
0
198
"""


def load(path, *lines, sequence="fisp"):
    toml = path.with_suffix(".toml")
    toml.write_text("\n".join([f'sequence = "{sequence}"', f"schedule = '{path}'", *lines]))
    return load_protocol(toml)


def old_file(minor):
    """Three TRs of 8 ms: a pulse of 0.2 ms, 1.8 ms, a readout of 2 ms, and 4 ms."""
    rows = ["0 1 0 0 0 0", "1 0 0 0 0 0", "0 0 0 0 0 1", "2 0 0 0 0 0"] * 3
    blocks = "\n".join(f"{number} {row}{' 0' * (minor > 2)}" for number, row in enumerate(rows, 1))
    return OLD.format(minor=minor, blocks=blocks)


def hard(flip_deg, use, phase_deg=0, **more):
    return pp.make_block_pulse(np.radians(flip_deg), duration=1e-3, phase_offset=np.radians(phase_deg), use=use, **more)


def lobe(area, channel="z"):
    return pp.make_trapezoid(channel, area=area, duration=2e-3)


def add_train(sequence, flips=FLIPS, dummies=0, depth=0):
    for number, flip in enumerate(flips):
        shape = {"duration": 2e-3, "slice_thickness": THICKNESS_M, "apodization": 0.5, "return_gz": True}
        pulse, select, rephase = pp.make_sinc_pulse(np.radians(flip), use="excitation", **shape)
        sequence.add_block(pulse, select)
        sequence.add_block(lobe(rephase.area + depth))
        sequence.add_block(pp.make_delay(1e-3), *([pp.make_adc(10, dwell=1e-5)] if number >= dummies else []))
        sequence.add_block(lobe(1000, "x"), lobe(rephase.area - depth))


def written(sequence, folder):
    sequence.write(str(folder / "train.seq"))
    return folder / "train.seq"


def bloch(sequence, t1, t2, depths_m):
    """The first sample of each readout, from a grid of isochromats over x and z."""
    x, z = (each.ravel() for each in np.meshgrid(np.arange(37) / 37e3, depths_m))
    m = np.tile([0.0, 0, 1], (len(x), 1))

    def advance(m, seconds, turns_z, turns_xy=0j):
        axes = np.column_stack(np.broadcast_arrays(turns_xy.real, turns_xy.imag, turns_z + 0 * x))
        relaxed = np.exp(-500 * seconds / np.array([t2, t2, t1]))
        m = Rotation.from_rotvec(2 * np.pi * axes).apply((m - [0, 0, 1]) * relaxed + [0, 0, 1])
        return (m - [0, 0, 1]) * relaxed + [0, 0, 1]

    for block in map(sequence.get_block, sequence.block_events):
        if rf := block.rf:
            # Each ramp of the slice's gradient lies outside the pulse.
            ramp = block.gz.amplitude * block.gz.rise_time / 2 * z if block.gz else 0
            m = advance(m, rf.delay, ramp)
            steps = 40
            times = (np.arange(steps) + 0.5) * rf.shape_dur / steps
            waveform = np.interp(times, rf.t, rf.signal) * np.exp(
                1j * (rf.phase_offset + 2 * np.pi * rf.freq_offset * times)
            )
            for turns in waveform * rf.shape_dur / steps:
                m = advance(m, rf.shape_dur / steps, block.gz.flat_area / steps * z if block.gz else 0, turns)
            m = advance(m, block.block_duration - rf.delay - rf.shape_dur, ramp)
        elif block.gy:
            m = advance(m * [0, 0, 1], block.block_duration, 0)
        else:
            if block.adc:
                yield m.mean(axis=0) @ [1, 1j, 0]
            turns = (block.gx.area * x if block.gx else 0) + (block.gz.area * z if block.gz else 0)
            m = advance(m, block.block_duration, turns)


def shape_error(signals, reference):
    scale = np.vdot(signals, reference) / np.vdot(signals, signals)
    return np.linalg.norm(scale * signals - reference) / np.linalg.norm(reference)


@pytest.fixture(scope="module")
def prepared():
    """An inversion, dummy pulses, a T2 preparation, fat saturation and a saturation. Gradients along y crush."""
    sequence = pp.Sequence()
    crusher = lobe(1000, "y")
    for blocks in [
        [hard(180, "inversion"), crusher, pp.make_delay(0.02)],
        [hard(90, "excitation"), pp.make_delay(0.02), hard(180, "refocusing", 90), pp.make_delay(0.02)],
        [hard(90, "saturation"), crusher, pp.make_delay(0.2)],
    ]:
        sequence.add_block(pp.make_delay(0.3), crusher)
        for block in blocks:
            sequence.add_block(block)
        if len(blocks) == 4:
            for block in [hard(90, "excitation", 180), crusher, hard(90, "saturation", freq_offset=-800), crusher]:
                sequence.add_block(block)
        add_train(sequence, FLIPS[:8], dummies=2)
    return sequence


@pytest.mark.parametrize("labelled", [True, False])
def test_preparations_and_dummy_pulses_agree_with_the_waveforms(prepared, tmp_path, labelled):
    path = written(prepared, tmp_path)
    if not labelled:
        text = path.read_text()
        for use in "eirs":
            text = text.replace(f" {use}\n", " u\n")
        path.write_text(text)
    train = load(path, "slice_profile = [1]")
    assert train.unread_pulses == (1, 2, 9, 10, 17, 18)
    assert [(each.kind, each.before_pulse) for each in train.preparations] == [("pulses", (n,)) for n in (9, 9, 17)]
    assert not train.model_fields_set & {"b1", "inversion_efficiency"}
    assert shape_error(simulate(train, {"T1": 900, "T2": 80})[0], list(bloch(prepared, 900, 80, [0]))) < 1e-2
    save_protocol(train, tmp_path / "saved.toml")
    assert load_protocol(tmp_path / "saved.toml").identity == train.identity


def test_a_balanced_train_with_a_saturation_and_a_half_pulse(tmp_path):
    sequence = pp.Sequence()
    for block in [hard(90, "excitation"), lobe(1000, "y"), pp.make_delay(0.1), hard(20, "excitation", 180)]:
        sequence.add_block(block)
    sequence.add_block(pp.make_delay(1e-3))
    for number, flip in enumerate(FLIPS):
        phase_deg = 180 * (number % 2)
        sequence.add_block(hard(flip, "excitation", phase_deg))
        sequence.add_block(pp.make_delay(3e-3), pp.make_adc(10, dwell=1e-5, phase_offset=np.radians(phase_deg)))
    train = load(written(sequence, tmp_path), sequence="bssfp")
    assert (len(train.preparations), train.unread_pulses, train.slice_profile) == (1, (1,), (1,))
    reference = np.array(list(bloch(sequence, 900, 200, [0]))) * (-1) ** np.arange(16)
    assert shape_error(simulate(train, {"T1": 900, "T2": 200, "df": 0})[0], reference) < 1e-2


def test_the_slice_profile_agrees_with_the_waveforms(tmp_path):
    sequence = pp.Sequence()
    add_train(sequence)
    train = load(written(sequence, tmp_path))
    reference = list(bloch(sequence, 600, 80, THICKNESS_M * np.linspace(-1.2, 1.2, 49)))
    errors = [
        shape_error(simulate(each, {"T1": 600, "T2": 80})[0], reference)
        for each in (train, train.changed(slice_profile=[1]))
    ]
    assert errors[0] < 0.02
    assert errors[1] > 5 * errors[0]


@pytest.mark.parametrize("depths", [(0, 0, 0), (-200, 0, 200)])
def test_a_slab_gives_its_last_repeat_and_a_slice_gives_all(tmp_path, depths):
    sequence = pp.Sequence()
    for depth in depths:
        for block in [hard(180, "inversion"), lobe(1000)]:
            sequence.add_block(block)
        add_train(sequence, depth=depth)
        sequence.add_block(pp.make_delay(0.5))
    path = written(sequence, tmp_path)
    last, every = (load(path, f"every_repeat = {choice}") for choice in ("false", "true"))
    assert (last.sample_count, last.repeats, every.sample_count) == (16, 3, 48)
    assert load(path).sample_count == (16 if any(depths) else 48)
    assert (last.slice_profile == (1,)) == any(depths)
    values = {"T1": 1500, "T2": 80}
    assert simulate(last, values) == pytest.approx(simulate(every, values)[:, -16:], abs=1e-5)
    assert load(path, "every_repeat = true", "repeats = 2").sample_count == (32 if any(depths) else 96)
    assert load(path, "every_repeat = false", "periodic = true").wait_ms == last.wait_ms


@pytest.mark.parametrize("minor", [2, 3])
@pytest.mark.parametrize("line_end", ["\n", " \r\n"])
def test_files_before_version_1_4_keep_their_timing(tmp_path, minor, line_end):
    (tmp_path / "old.seq").write_bytes(old_file(minor).replace("\n", line_end).encode("utf-8-sig"))
    train = load(tmp_path / "old.seq")
    assert train.tr_ms == (8, 8, 8)
    assert train.te_ms == pytest.approx([1.95] * 3, abs=1e-3)
    assert train.flip_deg == pytest.approx([18] * 3)


def test_rotations_turn_the_gradients(tmp_path):
    sequence = pp.Sequence()
    add_train(sequence, FLIPS[:2])
    plain = written(sequence, tmp_path)
    head, rest = plain.read_text().replace("revision 0", "revision 1").split("[BLOCKS]\n")
    rows, rest = rest.split("\n\n", 1)
    extensions = (
        "[EXTENSIONS]\n1 2 1 0\n2 1 1 1\n\nextension LABELSET 1\n1 1 UNHEARD\n\n"
        "extension ROTATIONS 2\n1 0.707107 0 0 0.707107\n\n"
    )
    (tmp_path / "turned.seq").write_text(f"{head}[BLOCKS]\n{rows[:-1]}2\n\n{extensions}{rest}")
    blocks = open_pulseq(tmp_path / "turned.seq").blocks
    assert blocks[3].area[:2] == pytest.approx([1000, 0], abs=0.01)
    assert blocks[7].area[:2] == pytest.approx([0, 1000], abs=0.01)
    assert load(tmp_path / "turned.seq") == load(plain)


def test_the_cardiac_and_the_3d_file(data, tmp_path):
    def shared(name):
        (tmp_path / name).write_bytes((data / "relaxometry/schedules" / name).read_bytes())
        return load(tmp_path / name)

    cardiac = shared("openmrf_cardiac.seq")
    assert cardiac.sample_count == 768
    assert [each.before_pulse for each in cardiac.preparations if each.kind == "inversion"] == [(193,), (385,), (577,)]
    # From the first inversion's centre, at 1,130.28 ms, to the last pulse's.
    events = cardiac.events()
    played_ms = events.pulses["tr_ms"][:-1].sum() + sum(ms for steps in events.preparations for _, ms in steps)
    assert played_ms == pytest.approx(16_400.38 - 1130.28, abs=0.05)
    slab = shared("usc_fisp_3d.seq")
    assert (slab.sample_count, slab.repeats, slab.slice_profile) == (317, 48, (1,))
    assert 48 * (slab.inversion_ms + sum(slab.tr_ms) + slab.wait_ms) == pytest.approx(448_835.52)


@pytest.mark.parametrize(
    ("blocks", "message"),
    [
        (lambda adc: [hard(30, "excitation"), adc, adc], "second readout"),
        (lambda adc: [hard(90, "excitation"), hard(180, "refocusing"), adc], "no excitation"),
        (lambda adc: [hard(15, "excitation"), hard(15, "excitation"), adc, lobe(1000)], "Composite"),
        (lambda adc: [hard(30, "excitation")], "a readout after 0"),
    ],
)
def test_what_cannot_be_simulated_is_named(tmp_path, blocks, message):
    sequence = pp.Sequence()
    for block in blocks(pp.make_adc(10, dwell=1e-4)) * 3:
        sequence.add_block(block)
    with pytest.raises(InputError, match=rf"train\.seq.*{message}"):
        load(written(sequence, tmp_path))


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 60), st.sampled_from(["", "0", "-1", "x", "1 2", "nan", "[RF]", "7 1 1 1 1 1 1 1"]))
def test_a_damaged_file_loads_or_gets_a_message(tmp_path_factory, row, text):
    rows = old_file(3).splitlines()
    rows[row % len(rows)] = text
    path = tmp_path_factory.getbasetemp() / "damaged.seq"
    path.write_text("\n".join(rows))
    try:
        assert np.isfinite(load(path).flip_deg).all()
    except InputError as error:
        assert "damaged" in str(error)
