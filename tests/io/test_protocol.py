import numpy as np
import pytest

from mrfviewer.core.errors import InputError
from mrfviewer.io.protocols.toml import BUILT_IN, load_protocol, save_protocol


@pytest.fixture
def load(tmp_path):
    def write_and_load(text, **files):
        for name, content in files.items():
            (tmp_path / name).write_text(content, encoding="utf-8")
        (tmp_path / "scan.toml").write_text(text, encoding="utf-8")
        return load_protocol(tmp_path / "scan.toml")

    return write_and_load


@pytest.fixture
def schedules(data):
    return (data / "relaxometry/schedules").as_posix()


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_saved_protocol_reads_back(tmp_path, name):
    protocol = load_protocol(name)
    save_protocol(protocol, tmp_path / "saved.toml")
    assert load_protocol(tmp_path / "saved.toml") == protocol.changed(ranges=protocol.priors)


def test_any_letter_case_and_only_what_the_file_gives(load):
    protocol = load('\ufeffSequence = "GESFIDSE"\nFIELD_t = 3\n[Ranges]\nbvf = [1, 10]')
    assert protocol.model_fields_set == {"sequence", "field_T", "ranges"}
    assert (protocol.field_T, protocol.ranges) == (3, {"BVf": (1, 10)})


@pytest.mark.parametrize("flips", ["10\n20.5\n30", "10, 20.5, 30", "Flip\n10\n20,5\n30", "n;FA\n1;10\n2;20,5\n3;30"])
def test_a_list_in_a_file(load, flips):
    protocol = load('sequence = "fisp"\nflip_deg = "flips"\ntr_ms = 12\nte_ms = 2', flips=flips)
    assert protocol.flip_deg == (10, 20.5, 30)


def test_a_table_names_its_columns_and_units(load):
    table = "Flip angle (rad),TR [s],TE,note\n0.5,0.012,2,first\n1,0.013,2,\n"
    protocol = load('sequence = "fisp"\nschedule = "table"\nte_ms = 3', table=table)
    assert protocol.flip_deg == pytest.approx(np.degrees([0.5, 1]))
    assert (protocol.tr_ms, protocol.te_ms) == ((12, 13), (3,))


def test_text_files_and_pulseq_give_the_same_train(load, schedules):
    text = load(
        f'sequence = "fisp"\nflip_deg = "{schedules}/openmrf_yun_fa.txt"\n'
        f'tr_ms = "{schedules}/openmrf_yun_tr.txt"\nte_ms = 2'
    )
    pulseq = load(f'sequence = "fisp"\nschedule = "{schedules}/openmrf_test_mrf.seq"')
    assert pulseq.sample_count == 1000
    assert pulseq.flip_deg == pytest.approx(text.flip_deg, abs=1e-3)
    assert pulseq.tr_ms[:-1] == pytest.approx(text.tr_ms[:-1], abs=0.02)
    assert pulseq.te_ms == pytest.approx([2.02] * 1000, abs=0.03)
    assert pulseq.inversion_ms == pytest.approx(18.02)
    assert not any(pulseq.rf_phase_deg)


def test_a_matlab_schedule(load, schedules):
    protocol = load(f'sequence = "bssfp"\nschedule = "{schedules}/koma_MRFinput.mat"')
    assert (protocol.rf_phase_deg[:2], protocol.te_ms[0], max(protocol.flip_deg)) == ((0, 180), 5, 80)


def test_a_relative_schedule_needs_its_base_values(load, schedules):
    file = f'"{schedules}/vumc_MRF_1000.csv"'
    start = f'sequence = "bssfp"\nschedule = {file}\n'
    with pytest.raises(InputError, match=r"relative.*scale ="):
        load(start)
    protocol = load(
        f"{start}flip_deg = {{ file = {file}, scale = 70 }}\ntr_ms = {{ file = {file}, offset = 12 }}\n"
        f"te_ms = {{ file = {file}, column = 4, offset = 3 }}"
    )
    assert protocol.flip_deg[0] == pytest.approx(70 * 0.084857)
    assert (protocol.tr_ms[0], protocol.te_ms[0], protocol.rf_phase_deg[1]) == (12, 3, 180)


@pytest.mark.parametrize(
    ("line", "table", "message"),
    [
        ('flip_deg = "absent.txt"', "", "no such file"),
        ('flip_deg = "table"', "0.1\n1.2", "radians"),
        ('flip_deg = "table"', "10 12\n20 13", "choose one"),
        ('flip_deg = "table"', "TR\n12\n13", "holds tr"),
        ('flip_deg = { name = "table" }', "", "name a file"),
        ('schedule = "table"', "10 12\n20 13", "names no setting"),
        ("flip_deg = 5\nFLIP_DEG = 6", "", "given twice"),
        ("flip_deg = 5\nflips = 6", "", "flips: not a setting"),
        ("format_version = 3", "", "newer"),
        ("flip_deg = [", "", "cannot be read"),
    ],
)
def test_faults_name_the_file_and_the_cause(load, line, table, message):
    with pytest.raises(InputError, match=rf"scan\.toml.*{message}"):
        load(f'sequence = "fisp"\ntr_ms = 12\nte_ms = 2\n{line}', table=table)


def test_events_are_saved_in_version_2_and_plain_trains_in_version_1(load, tmp_path):
    plain = 'sequence = "bssfp"\nflip_deg = [10, 180, 30]\ntr_ms = 12\nte_ms = 2\n'
    events = (
        "periodic = true\nwait_ms = 900\ndummy_pulses = 2\ncrushed_pulses = 2\n"
        '[[Preparations]]\nKind = "T2"\nbefore_pulse = [1, 3]\nduration_ms = 40\n'
    )
    for version, text in [(1, plain), (2, plain + events)]:
        protocol = load(text)
        save_protocol(protocol, tmp_path / "saved.toml")
        assert (tmp_path / "saved.toml").read_text().startswith(f"format_version = {version}")
        assert load_protocol(tmp_path / "saved.toml") == protocol.changed(ranges=protocol.priors)


def test_a_file_s_unit_can_be_stated(load):
    protocol = load(
        'sequence = "fisp"\nflip_deg = { file = "table", column = 1, unit = "rad" }\n'
        'tr_ms = { file = "table", column = 2, unit = "s", offset = 1 }\nte_ms = 2',
        table="0.5 0.012\n1 0.013",
    )
    assert protocol.flip_deg == pytest.approx(np.degrees([0.5, 1]))
    assert protocol.tr_ms == pytest.approx([13, 14])


def test_joined_names_are_read_if_they_end_in_a_setting(load):
    table = "VariableFlip,VariableTR,TE,minTE,InversionEfficiency,EchoSpacing\n10,12,2,1,0.9,3\n20,13,2,1,0.9,3"
    protocol = load('sequence = "fisp"\nschedule = "table"', table=table)
    assert (protocol.flip_deg, protocol.tr_ms, protocol.te_ms) == ((10, 20), (12, 13), (2, 2))
    assert protocol.inversion_ms is None


def test_a_schedule_that_lacks_a_list_names_those_it_passed_over(load):
    with pytest.raises(InputError, match=r"nor table gives flip_deg or tr_ms; it also holds tips, gaps"):
        load('sequence = "fisp"\nschedule = "table"', table="tips,gaps,TE\n10,12,2\n20,13,2")
