"""Series as scanners write them: one for each time, and trains whose settings vary."""

import json

import nibabel as nib
import numpy as np
import pytest
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, MRImageStorage, generate_uid

from mrfviewer.core.errors import InputError
from mrfviewer.io.choices import Choices, Question
from mrfviewer.io.volumes import load_volume
from mrfviewer.mapping.exam import Exam
from mrfviewer.mapping.fitting.fit import Fit
from mrfviewer.mapping.library import Library
from mrfviewer.mapping.protocol_in_force import protocol_in_force
from mrfviewer.mapping.request import ImageFile, Request
from mrfviewer.workspace.sorting import Answers, sort_files
from mrfviewer.workspace.stored import Workspace

INVERSIONS_MS = 1100, 50, 2500, 400


def write_image(folder, value, series=1, z=0, private=(), **tags):
    image = Dataset()
    image.file_meta = FileMetaDataset()
    image.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    image.update({"SOPClassUID": MRImageStorage, "SOPInstanceUID": generate_uid(), "Modality": "MR"})
    image.update({"StudyInstanceUID": "1.2.3", "SeriesInstanceUID": f"1.2.3.{series}", "SeriesNumber": series})
    image.update({"PatientID": "Doe17", "ImageType": ["ORIGINAL", "PRIMARY", "M"], "ScanningSequence": "SE"})
    image.update({"RepetitionTime": 5000, "EchoTime": 10, "FlipAngle": 90, "InstanceNumber": z + 1})
    image.update({"ImageOrientationPatient": [1, 0, 0, 0, 1, 0], "ImagePositionPatient": [0, 0, 2 * z]})
    image.update({"PixelSpacing": [1, 1], "SliceThickness": 2, "Manufacturer": "SIEMENS"})
    image.set_pixel_data(np.full((8, 8), round(value), np.uint16), "MONOCHROME2", 16)
    image.update(tags)
    for tag in private:
        image.add_new(*tag)
    image.save_as(folder / f"{image.SOPInstanceUID}.dcm", enforce_file_format=True)


def write_inversions(folder, first=1, **tags):
    for series, time in enumerate(INVERSIONS_MS, first):
        write_image(folder, time, series, InversionTime=time, SeriesDescription=f"IR {time}", **tags)


def protocol_of(folder, **settings):
    return protocol_in_force(Library().case(Request(Exam.of(ImageFile(path=folder)), **settings))).protocol


def test_each_inversion_keeps_its_own_scale_sign_and_tr(tmp_path):
    for series, time in enumerate(INVERSIONS_MS, 1):
        scaling = {"RescaleSlope": series, "RescaleIntercept": -600}
        write_image(tmp_path, 100, series, InversionTime=time, RepetitionTime=time + 3000, **scaling)
    assert load_volume(tmp_path).data[0, 0, 0].tolist() == [-400, -200, -500, -300]
    protocol = protocol_of(tmp_path)
    assert (protocol.inversion_ms, protocol.tr_ms) == ((50, 400, 1100, 2500), (3050, 3400, 4100, 5500))
    assert load_volume(tmp_path, Choices(series="2")).data.ndim == 3


@pytest.mark.parametrize(("family", "sequence"), [("SE", "spin_echo"), ("GR", "gradient_echo")])
def test_a_series_for_each_echo(tmp_path, family, sequence):
    for series, time in enumerate([40, 10, 20], 1):
        for z in range(2):
            write_image(tmp_path, time + z, series, z, EchoTime=time, ScanningSequence=family)
    assert load_volume(tmp_path).data[0, 0].tolist() == [[10, 20, 40], [11, 21, 41]]
    protocol = protocol_of(tmp_path)
    assert (protocol.sequence, protocol.echo_times_ms) == (sequence, (10, 20, 40))


def test_echoes_of_unequal_tr_are_not_joined(tmp_path):
    for series, time in enumerate([10, 20, 40], 1):
        write_image(tmp_path, 1, series, EchoTime=time, RepetitionTime=50 * time)
    with pytest.raises(Question):
        load_volume(tmp_path)


@pytest.mark.parametrize(
    "other",
    [{"PatientID": "Roe4"}, {"StudyInstanceUID": "1.2.4"}, {"z": 3}, {"PixelSpacing": [2, 2]}, {"EchoTime": 30}],
)
def test_another_scan_is_never_joined(tmp_path, other):
    write_inversions(tmp_path)
    write_image(tmp_path, 1, 5, InversionTime=800, SeriesDescription="IR 800", **other)
    with pytest.raises(Question) as asked:
        load_volume(tmp_path)
    assert load_volume(tmp_path, Choices(series=asked.value.guess)).data[0, 0, 0].tolist() == sorted(INVERSIONS_MS)
    with pytest.raises(InputError, match="cannot be joined"):
        load_volume(tmp_path, Choices(series="1,2,5"))


def test_a_second_run_is_a_scan_of_its_own(tmp_path):
    write_inversions(tmp_path)
    write_inversions(tmp_path, first=5)
    with pytest.raises(Question) as asked:
        load_volume(tmp_path)
    assert [row[0] for row in asked.value.rows[8:]] == ["1-4", "5-8"]
    assert load_volume(tmp_path, Choices(series="1,2,7")).data[0, 0, 0].tolist() == [50, 1100, 2500]


def test_the_kind_of_image_is_asked_once(tmp_path):
    write_inversions(tmp_path)
    write_inversions(tmp_path, ImageType=["ORIGINAL", "PRIMARY", "R", "ND"], RescaleSlope=-1, RescaleIntercept=0)
    with pytest.raises(Question, match="1-4:real"):
        load_volume(tmp_path)
    assert load_volume(tmp_path, Choices(series="1-4:real")).data[0, 0, 0].tolist() == [-50, -400, -1100, -2500]


def test_unequal_receiver_gains_earn_a_warning(tmp_path):
    for series, time in enumerate(INVERSIONS_MS, 1):
        gain = [(0x00190010, "LO", "GEMS_ACQU_01"), (0x00191095, "SS", series)]
        write_image(tmp_path, 1, series, private=gain, InversionTime=time, Manufacturer="GE MEDICAL SYSTEMS")
    assert [note.doubt for note in load_volume(tmp_path).notes] == ["wrong scan"]


def test_a_file_for_each_inversion(tmp_path):
    def write(subject):
        for number, time in enumerate(INVERSIONS_MS):
            name = tmp_path / f"sub-{subject}_inv-{number}_IRT1"
            nib.Nifti1Image(np.full((4, 4, 2), time, np.float32), np.eye(4)).to_filename(name.with_suffix(".nii"))
            name.with_suffix(".json").write_text(json.dumps({"InversionTime": time / 1000, "RepetitionTime": 3}))

    write("01")
    assert load_volume(tmp_path).name == "sub-01_IRT1.nii"
    protocol = protocol_of(tmp_path)
    assert (protocol.inversion_ms, protocol.tr_ms) == ((50, 400, 1100, 2500), (3000,))
    write("02")
    with pytest.raises(InputError, match="cannot be joined"):
        load_volume(tmp_path, Choices(series="sub-01_inv-0_IRT1,sub-02_inv-1_IRT1"))


@pytest.mark.parametrize("efficiency", [0.7, 0.85, 1])
@pytest.mark.parametrize("stored", [np.abs, np.real], ids=["magnitude", "signed"])
def test_the_inversions_efficiency_is_measured(tmp_path, efficiency, stored):
    random = np.random.default_rng(0)
    t1 = random.uniform(300, 2000, (24, 24, 1, 1))
    signals = 1 - (1 + efficiency) * np.exp(-np.array(INVERSIONS_MS) / t1)
    noisy = signals + random.normal(0, 0.01, (24, 24, 1, 8)).view(complex)
    nib.Nifti1Image(stored(noisy), np.eye(4)).to_filename(tmp_path / "scan.nii")
    (tmp_path / "scan.json").write_text(json.dumps({"InversionTime": [time / 1000 for time in INVERSIONS_MS]}))
    for edits, expected in ({}, efficiency), ({"inversion_efficiency": "1"}, 1):
        fit = Fit(Library().case(Request(Exam.of(ImageFile(path=tmp_path)), edits=edits)))
        assert fit.settings.protocol.inversion_efficiency == pytest.approx(expected, abs=0.015)


TRAIN = {"FlipAngle": [5, 40, 0, 40, 12], "RepetitionTime": [12, 14, 11, 15, 13], "EchoTime": [4, 2, 5, 2, 3]}


def write_train(folder, keywords, name="mrf_fisp"):
    for frame in range(5):
        tags = {keyword: TRAIN[keyword][frame] for keyword in keywords}
        for z in range(2):
            write_image(folder, 10 * frame + z, z=z, InstanceNumber=2 * frame + z + 1, SequenceName=name, **tags)


@pytest.mark.parametrize("keywords", [*([keyword] for keyword in TRAIN), list(TRAIN)])
def test_a_train_stays_in_the_order_acquired(tmp_path, keywords):
    write_train(tmp_path, keywords)
    assert load_volume(tmp_path).data[0, 0].tolist() == [[0, 10, 20, 30, 40], [1, 11, 21, 31, 41]]


def test_a_trains_headers_give_its_schedule(tmp_path):
    write_train(tmp_path, TRAIN)
    protocol = protocol_of(tmp_path)
    assert protocol.sequence == "fisp"
    assert [list(each) for each in (protocol.flip_deg, protocol.tr_ms, protocol.te_ms)] == list(TRAIN.values())


def test_an_unnamed_train_asks_for_its_sequence(tmp_path):
    write_train(tmp_path, TRAIN, name="research")
    with pytest.raises(InputError, match="not the kind of sequence"):
        protocol_of(tmp_path)
    assert protocol_of(tmp_path, sequence="bssfp").sample_count == 5


def test_a_train_that_lacks_an_image_is_refused(tmp_path):
    write_train(tmp_path, TRAIN)
    next(tmp_path.iterdir()).unlink()
    with pytest.raises(InputError, match="incomplete"):
        load_volume(tmp_path)


def test_one_echo_time_for_all_frames_names_the_flag(tmp_path, cli):
    for frame in range(4):
        write_image(tmp_path, 100 - frame, InstanceNumber=frame + 1, ScanningSequence="GR")
    status, _, errors = cli("fit", tmp_path, "--protocol", "gradient_echo", "-o", tmp_path / "maps")
    assert status and "one echo time for its 4 frames" in errors and "--echo-times" in errors


def test_the_window_fits_the_folder_until_a_protocol_comes(tmp_path):
    write_inversions(tmp_path)
    library = Library()
    workspace, _ = sort_files([tmp_path], Workspace(), library, Answers())
    assert [request.sequence for request in workspace.requests] == ["inversion_recovery"]
    protocol = tmp_path / "own.toml"
    protocol.write_text('sequence = "inversion_recovery"\ninversion_efficiency = 0.9\n')
    (request,) = sort_files([protocol], workspace, library, Answers())[0].requests
    found = protocol_in_force(library.case(request)).protocol
    assert (found.inversion_efficiency, found.sample_count) == (0.9, 4)


@pytest.mark.parametrize("kept_bytes", [0, 100, 140, 400])
def test_an_echo_that_cannot_be_read_is_not_passed_over(tmp_path, kept_bytes):
    for echo in range(1, 5):
        write_image(tmp_path, echo, EchoTime=10 * echo, EchoNumbers=echo, SOPInstanceUID=f"1.2.{echo}")
    (tmp_path / "notes.txt").write_text("")
    lost = tmp_path / "1.2.4.dcm"
    lost.write_bytes(lost.read_bytes()[:kept_bytes])
    with pytest.raises(InputError, match=f"a file of {kept_bytes} bytes"):
        load_volume(tmp_path)
    lost.unlink()
    assert load_volume(tmp_path).data[0, 0, 0].tolist() == [1, 2, 3]
