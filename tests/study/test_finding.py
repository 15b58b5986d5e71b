"""Exams are found in folders as labs keep them. Only names and headers matter here, so the images are blank."""

import json
import shutil
from pathlib import PurePath

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, MRImageStorage, generate_uid

from mrfviewer.study.finding.exams import NO_PAIR, find_exams
from mrfviewer.study.finding.places import place_of
from mrfviewer.study.labels import day_numbers, days_in_order
from mrfviewer.study.opened import OpenStudy
from mrfviewer.study.sources import read_source

ECHOES_S = (0.0033 * np.arange(1, 9)).tolist()


def write(folder, name, frames=8, **fields):
    path = folder / f"{name}.nii"
    path.parent.mkdir(parents=True, exist_ok=True)
    values = np.random.default_rng(list(name.encode())).random((2, 2, 2, frames), np.float32)
    nib.save(nib.Nifti1Image(values, np.eye(4)), path)
    path.with_suffix(".json").write_text(json.dumps(({"EchoTime": ECHOES_S} if frames > 1 else {}) | fields))


def write_series(folder, number, description, patient, date, echoes=8):
    folder.mkdir(parents=True, exist_ok=True)
    study, series = (generate_uid(entropy_srcs=[patient, date, str(each)]) for each in ("", number))
    for echo in range(1, echoes + 1):
        image = Dataset()
        image.file_meta = FileMetaDataset()
        image.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        image.update({"SOPClassUID": MRImageStorage, "SOPInstanceUID": generate_uid(), "Modality": "MR"})
        image.update({"StudyInstanceUID": study, "SeriesInstanceUID": series, "SeriesNumber": number})
        image.update({"PatientName": patient, "StudyDate": date, "SeriesDescription": description})
        image.update({"EchoTime": 3.3 * echo, "EchoNumbers": echo, "ImageType": ["ORIGINAL", "PRIMARY", "M"]})
        image.update({"ImageOrientationPatient": [1, 0, 0, 0, 1, 0], "ImagePositionPatient": [0, 0, 0]})
        image.update({"PixelSpacing": [1, 1], "SliceThickness": 2, "RepetitionTime": 4000, "FlipAngle": 90})
        image.set_pixel_data(np.full((8, 8), round(900 * np.exp(-echo / 12)), np.uint16), "MONOCHROME2", 16)
        image.save_as(folder / f"{patient}_{date}_{number}_{echo}.dcm", enforce_file_format=True)


def subjects(folder):
    return list(OpenStudy(read_source(folder), folder.parent / "home").subjects.values())


def names(subject):
    return {column: file.name.split(".")[0] for column, file in subject.files.items()}


def test_the_rat(data):
    first, second, third = subjects(data / "vascular" / "rat_A02")
    assert [each.label for each in (first, second, third)] == ["A02, day 19", "A02, day 20", "A02, day 25"]
    assert names(first) == {
        "series": "A02_D19T01_MGEFIDSE_post_Masked",
        "pre": "A02_D19T01_MGEFIDSE_pre_Masked",
        "mask": "A02-D19T01-ROI-Brain_20190628-164507490",
        "anatomy": "A02_D19T01_Anat_T2w_Masked",
        "spin_echoes": "A02_D19T01_MSME_Masked",
        "gradient_echoes": "A02_D19T01_MGE2Dfrom3D",
        "diffusion": "A02_D19T01_DWI_processed_Masked",
    }
    assert len(third.files) == 6 and all("D25T07" in name for name in names(third).values())


def test_an_mp3_project(tmp_path):
    echoes = {"EchoTime": {"value": [1000 * each for each in ECHOES_S]}}
    for exam in ("R1_Before", "R1_Treated", "R2_Treated"):
        for half in ("pre", "post"):
            write(tmp_path, f"Raw_data/{exam}_MGEFIDSE_{half}", **echoes)
            write(tmp_path, f"Derived_data/{exam}_MGEFIDSE_{half}_Masked", **echoes)
        write(tmp_path, f"Raw_data/{exam}_DCE", **echoes)
        for region in ("Brain", "Tumor", "Contra"):
            write(tmp_path, f"ROI_data/{exam.replace('_', '-')}-ROI-{region}_20190628-164507490", 1)
    found = subjects(tmp_path)
    assert [each.label for each in found] == ["R1, Before", "R1, Treated", "R2, Treated"]
    assert all(each.series.parent.name == "Raw_data" and each.mask for each in found)
    assert all(each.outlines.keys() == {"Tumor", "Contra"} for each in found)


@pytest.mark.parametrize(
    "halves", [("acq-pre", "acq-post"), ("ce-pre", "ce-post"), ("acq-gesfidse", "acq-gesfidse_ce-uspio")]
)
def test_a_bids_dataset(tmp_path, halves):
    for subject, session in (("01", "post"), ("01", "pre"), ("02", "pre")):
        prefix = f"sub-{subject}/ses-{session}/anat/sub-{subject}_ses-{session}"
        for half in halves:
            for echo, time in enumerate(ECHOES_S, 1):
                write(tmp_path, f"{prefix}_{half}_echo-{echo}_MEGRE", 1, EchoTime=time)
        write(tmp_path, f"{prefix}_T2w", 1)
        write(tmp_path, f"{prefix}_MESE")
        write(tmp_path, f"derivatives/manual/{prefix}_label-lesion_mask", 1)
        write(tmp_path, f"derivatives/other/{prefix}_desc-smooth_MESE")
    (tmp_path / "participants.tsv").write_text("participant_id\tgroup\nsub-01\tsham\nsub-02\tn/a\n")
    found = subjects(tmp_path)
    assert [(each.prefix, each.group) for each in found] == [
        ("sub-01_ses-pre", "sham"),
        ("sub-01_ses-post", "sham"),
        ("sub-02_ses-pre", ""),
    ]
    for each in found:
        assert names(each)["series"] == f"{each.prefix}_{halves[1]}_echo-1_MEGRE"
        assert each.scan_kinds == ["pair", "spin-echo train", "anatomy", "regions"] and list(each.outlines) == [
            "lesion"
        ]


@pytest.mark.parametrize(
    "pattern",
    [
        "{s}/d{d}_{h}",
        "{s}/day {d}/{h}",
        "F98/{s}/{d}/{h}",
        "day{d}/{s}_gesfidse_{h}",
        "{h}_{s}_D{d}",
        "{s}/d{d}/9_myseq_{h}",
        "{s}/J{d}/{h}/scan",
    ],
)
def test_folders_of_nifti(tmp_path, pattern):
    exams = [("rat2", "3"), ("rat2", "10"), ("rat10", "3")]
    for subject, day in exams:
        for half in ("pre", "post"):
            write(tmp_path, pattern.format(s=subject, d=day, h=half))
    found = subjects(tmp_path)
    assert [(each.name, each.day) for each in found] == exams
    assert all(str(each.series).replace("post", "pre") == str(each.pre).replace("post", "pre") for each in found)


def test_a_second_run_is_an_exam_of_its_own(tmp_path):
    for name in ("run-1_acq-pre", "run-1_acq-post", "run-2_acq-pre", "run-2_acq-post"):
        write(tmp_path, f"sub-1/ses-3/anat/sub-1_ses-3_{name}_GESFIDSE")
    assert [(each.day, "run-2" in each.pre.name) for each in subjects(tmp_path)] == [("3", False), ("3b", True)]


def test_a_found_scan_that_the_fit_refuses_is_left_out(cli, write_pair, tmp_path):
    write_pair(tmp_path / "scans" / "A1")
    write(tmp_path / "scans", "A1/dwi", 3)
    status, printed, errors = cli("batch", tmp_path / "scans", "-o", tmp_path / "out")
    assert status == 0 and "1 fitted" in printed and "diffusion scan that was found is left out" in errors


def test_an_exam_without_its_pair_is_shown_as_such(tmp_path):
    for name in ("A1_d1_pre", "A1_d1_post", "A1_d2_pre", "A1_d1_MSME_post"):
        write(tmp_path, name)
    whole, half = subjects(tmp_path)
    assert (whole.problem, whole.further, half.problem) == ("", {}, NO_PAIR)


def test_names_and_dates_in_paths_become_neutral(tmp_path):
    for exam in ("Doe_Jane/2024-03-01", "Doe_Jane/2024-03-08", "Roe_Rick/2024-03-02", "X12/2024-03-02"):
        for half in ("pre", "post"):
            write(tmp_path, f"{exam}/{half}", PatientID=exam.partition("/")[0])
    assert [each.prefix for each in subjects(tmp_path)] == [
        *("sub-S01_ses-0", "sub-S01_ses-7", "sub-S02_ses-0", "sub-S03_ses-0")
    ]


@pytest.mark.parametrize("flat", [False, True])
def test_dicom_studies(tmp_path, flat):
    for patient, date in (("Doe^Jane", "20240301"), ("Doe^Jane", "20240308"), ("Roe^Rick", "20240301")):
        for number, description, echoes in ((2, "T2 TSE", 1), (3, "MSME", 8), (9, "MGEFIDSE", 8), (10, "MGEFIDSE", 8)):
            folder = tmp_path if flat else tmp_path / f"{patient}_{date}" / f"{number}"
            write_series(folder, number, description, patient, date, echoes)
    found = subjects(tmp_path)
    assert sorted(each.day for each in found) == ["0", "0", "7"] and {each.name for each in found} == {"S01", "S02"}
    for each in found:
        numbers = {column: name.split("_")[2] for column, name in names(each).items()}
        assert numbers == {"series": "10", "pre": "9", "anatomy": "2", "spin_echoes": "3"}
        assert len({name.rsplit("_", 2)[0] for name in names(each).values()}) == 1


def test_paravision_studies(data, tmp_path):
    for study in ("a", "b"):
        shutil.copytree(data / "formats/bruker/pv360_msme", tmp_path / study, copy_function=shutil.copyfile)
    found = find_exams(tmp_path)
    assert [exam.subject.series.relative_to(tmp_path).parts[0] for exam in found] == ["a", "b"]
    assert all(exam.subject.private and not exam.subject.name for exam in found)


def test_no_identifier_reaches_an_output(cli, tmp_path):
    for date in ("20240301", "20240308"):
        write_series(tmp_path / "Doe_Jane" / f"Doe_Jane_{date}", 4, "Doe Jane MSME", "Doe^Jane", date)
    next((tmp_path / "Doe_Jane").glob("*08/*_3.dcm")).write_bytes(b"\0" * 128 + b"DICM")
    for half in ("pre", "post"):
        write(tmp_path / "pairs", f"Doe_Jane_20240301_{half}", PatientName="Doe^Jane")
    (tmp_path / "pairs/Doe_Jane_20240301_pre.nii").write_bytes(b"cut")
    assert "1 failed" in cli("batch", tmp_path / "Doe_Jane", "--method", "closed-form", "-o", tmp_path / "out/a")[1]
    assert "1 failed" in cli("batch", tmp_path / "pairs", "-o", tmp_path / "out/b")[1]
    # A table's row fails over which series to read, and their descriptions hold the name.
    write_series(tmp_path / "two", 1, "Doe Jane MSME", "Doe^Jane", "20240301")
    write_series(tmp_path / "two", 2, "Doe Jane again", "Doe^Jane", "20240301")
    (tmp_path / "study.csv").write_text("subject,series\nA,two\n")
    assert "one of: 1, 2" in cli("batch", tmp_path / "study.csv", "-o", tmp_path / "out/c")[2]
    for file in (tmp_path / "out").rglob("*"):
        content = str(file.relative_to(tmp_path)).encode() + (file.read_bytes() if file.is_file() else b"")
        assert b"Jane" not in content and b"20240301" not in content, file


@pytest.mark.parametrize(
    ("days", "numbers"),
    [
        (["-1", "0.5", "2", "10"], [-1, 0.5, 2, 10]),
        (["D-1", "D3", "D12"], [-1, 3, 12]),
        (["visit-1", "visit-2"], [1, 2]),
        (["1 week", "2 weeks"], [1, 2]),
        (["baseline", "24h", "48h"], []),
        (["1 h", "2 d"], []),
    ],
)
def test_days_are_ordered_and_numbered_only_in_one_unit(days, numbers):
    assert days_in_order(reversed(days)) == days
    assert day_numbers(days) == dict(zip(days, numbers, strict=False))


@given(st.lists(st.text("dD19-_. éprost", min_size=1, max_size=9), min_size=1, max_size=3))
def test_any_path_has_a_place(parts):
    place = place_of(PurePath(*parts[:-1], f"{parts[-1]}.nii"), from_mp3=True)
    assert place.code in ("", *place.subject)
