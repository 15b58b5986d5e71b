"""A study's file, and finding it again."""

import json
import shutil

import nibabel as nib
import numpy as np
import pytest

from mrfviewer.core.errors import InputError
from mrfviewer.io.volumes import load_volume
from mrfviewer.regions.labels import Regions
from mrfviewer.study.opening import moved, open_study


@pytest.fixture(autouse=True)
def _own_state(monkeypatch, tmp_path):
    monkeypatch.setenv("MRFVIEWER_STATE", str(tmp_path / "state"))


@pytest.fixture
def scans(tmp_path):
    return write_scans(tmp_path / "scans", seed=0)


def write_scans(folder, seed, exams=("Doe/day1", "Doe/day2", "Roe/day1")):
    random = np.random.default_rng(seed)
    for exam in exams:
        (folder / exam).mkdir(parents=True, exist_ok=True)
        for half in ("pre", "post"):
            nib.save(nib.Nifti1Image(random.random((4, 4, 1, 8), np.float32), np.eye(4)), folder / exam / f"{half}.nii")
    return folder


def outlined(study, index=0, names=("tumour", "other side"), reference="other side"):
    key = list(study.subjects)[index]
    labels = np.resize(np.arange(1, len(names) + 1, dtype=np.uint8), (4, 4, 1))
    study.save_outlines(
        key, Regions(labels, dict(enumerate(names, 1))), load_volume(study.subjects[key].series), reference
    )
    return study


def state(study):
    return [(each.label, bool(each.regions), study.plan.reference_for(each)) for each in study.subjects.values()]


def test_the_first_reference_is_the_studys_and_another_is_the_exams_own(scans):
    study = outlined(open_study([scans]))
    outlined(study, 1, ("tumour", "cortex"), "cortex")
    outlined(study, 2, ("tumour",), "")
    assert [each[2] for each in state(open_study([scans]))] == ["other side", "cortex", ""]


def test_labels_stay_as_exams_come_and_go(scans):
    study = outlined(open_study([scans]), 2)
    study.correct(study.days_of("S01"), name="treated 1", group="F98")
    shutil.rmtree(scans / "Roe")
    write_scans(scans, 1, ("Abe/day1", "Doe/day3"))
    subjects = open_study([scans]).subjects.values()
    assert [(each.name, each.group, each.regions) for each in subjects] == [
        ("S01", "", None),
        *[("treated 1", "F98", None)] * 3,
    ]


def test_an_exam_that_is_refiled_keeps_its_outlines(scans):
    before = state(outlined(open_study([scans]), 2))
    (scans / "Roe").rename(scans / "Zoe")
    assert state(open_study([scans])) == before


def test_outlines_stay_with_their_scans_when_days_change_places(scans):
    outlined(outlined(open_study([scans])), 1, ("tumour", "cortex"), "cortex")
    for old, new in (("day2", "day3"), ("day1", "day2")):
        (scans / "Doe" / old).rename(scans / "Doe" / new)
    study = open_study([scans])
    days = study.days_of("S01")
    assert [study.entry(key).drawn.names[1] for key in days] == ["other side", "cortex"]
    assert [study.plan.reference_for(study.subjects[key]) for key in days] == ["other side", "cortex"]
    assert not any(study.subjects[key].regions_doubt for key in days)


def test_outlines_on_a_replaced_scan_are_doubted(scans):
    outlined(open_study([scans]))
    write_scans(scans, 1, ["Doe/day1"])
    study = open_study([scans])
    assert ["has changed" in each.regions_doubt for each in study.subjects.values()] == [True, False, False]


def test_a_study_and_its_scans_move_apart(scans, tmp_path):
    scans.chmod(0o555)
    study = moved(outlined(open_study([scans])), tmp_path / "kept")
    scans.chmod(0o755)
    assert b"scans" not in (study.home / "study.mrfs").read_bytes()
    home = study.home.rename(tmp_path / "kept elsewhere")
    assert state(open_study([home / "study.mrfs"])) == state(study)
    archive = scans.rename(tmp_path / "archive")
    with pytest.raises(InputError, match="together with their folder"):
        open_study([home])
    assert state(open_study([home, archive])) == state(study)


def test_a_batch_elsewhere_takes_the_outlines_along_and_leaves_the_study_where_it_is(cli, scans, tmp_path):
    study = outlined(open_study([scans]))
    assert "regions drawn in 1 exam" in cli("batch", scans, "-o", tmp_path / "out")[2]
    assert open_study([scans]).home == study.home
    outlined(study, 1)
    assert "regions drawn in 2 exam" in cli("batch", scans, "-o", tmp_path / "out")[2]


def test_a_study_that_was_archived_goes_on_in_a_copy(scans):
    archived = outlined(open_study([scans])).home
    archived.chmod(0o555)
    before = (archived / "study.mrfs").read_bytes()
    study = outlined(open_study([scans]), 1)
    assert [each[1] for each in state(open_study([scans]))] == [True, True, False]
    assert study.home != archived and (archived / "study.mrfs").read_bytes() == before
    archived.chmod(0o755)


def test_another_study_of_the_same_layout_gets_no_outlines(cli, scans, tmp_path):
    scans.chmod(0o555)
    home = outlined(open_study([scans])).home
    scans.chmod(0o755)
    shutil.rmtree(scans)
    write_scans(scans, seed=1)
    assert not any(each.regions for each in open_study([scans]).subjects.values())
    assert "outlines of another study" in cli("batch", scans, "-o", home)[2]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[:40], "cannot be read as a study"),
        (lambda text: json.dumps(json.loads(text) | {"format_version": 2}), "newer mrfviewer"),
        (lambda text: text.replace('"file": "', '"file": "../'), "drawn.file"),
    ],
)
def test_a_file_that_cannot_be_read_is_left_alone(scans, damage, cause):
    file = outlined(open_study([scans])).home / "study.mrfs"
    assert json.loads(file.read_text())["format_version"] == 1
    file.write_text(text := damage(file.read_text()))
    with pytest.raises(InputError, match=cause):
        open_study([scans])
    assert file.read_text() == text
