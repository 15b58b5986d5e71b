"""A study of simulated pairs: what is corrected or drawn is saved with it, and outlasts a crash and a move."""

import csv

import numpy as np
import pytest
from PyQt6.QtCore import Qt
from PyQt6.QtTest import QTest


@pytest.fixture
def folder(write_pair, tmp_path):
    for seed, (exam, bvf) in enumerate({"A1/day1": 3, "A1/day4": 3, "A2/day1": 6}.items()):
        write_pair(tmp_path / "project" / "scans" / exam, bvf, seed)
    return tmp_path / "project" / "scans"


def dropped(user, *paths):
    user.drop(*paths)
    return user.window.panels["Study"]


def type_in(user, field, text):
    field.selectAll()
    QTest.keyClicks(field, text)
    QTest.keyClick(field, Qt.Key.Key_Return)
    user.settle()


def outline_first_exam(user, study):
    QTest.keyClick(study.grid, Qt.Key.Key_Return)
    user.settle()
    user.press("E")
    user.drag((1, 3, 1), (4, 8, 1))
    user.press("M")
    saved(user)


def saved(user):
    user.qtbot.waitUntil(lambda: not user.panel.files.unsaved)
    user.settle()


def bvf_rows(study):
    text = (study.controller.study.home / "statistics.csv").read_text("utf-8-sig")
    return [row for row in csv.DictReader(text.splitlines()) if row["parameter"] == "BVf"]


def test_what_is_done_in_maps_is_the_studys(user, folder):
    study = dropped(user, folder)
    outline_first_exam(user, study)
    region, reference, *others = bvf_rows(study)
    assert int(region["voxels"]) == (user.labels() == 1).sum() and reference["ratio_to_reference"] == "1"
    assert [row["region"] for row in others] == ["whole", "whole"]

    user.press("B")
    user.drag((10, 10, 1), (10, 11, 1))
    # Stepping on at once loses nothing, and asks nothing.
    user.press("]")
    assert user.window.windowTitle().startswith("A1, day 4") and not user.labels().any()
    assert int(bvf_rows(study)[1]["voxels"]) > int(reference["voxels"])

    user.press("[")
    user.type_in("contrast_ppm", "3.5")
    user.qtbot.waitUntil(lambda: study.controller.subject.edits == {"contrast_ppm": "3.5"}, timeout=60_000)
    saved(user)
    assert not study.controller.study.plan.edits
    user.choose("Left and right are swapped in the file")
    user.qtbot.waitUntil(lambda: study.controller.subject.sides == ("LAS", False))
    assert study.controller.study.stored.sides == ("", False)
    # A reference that the study changes reaches the exam that is open.
    study.controller.change(lambda opened: opened.set_reference("Region 1"))
    user.settle()
    assert user.opened.workspace.reference_region == 1 and bvf_rows(study)[0]["ratio_to_reference"] == "1"


def test_corrections_and_settings(user, folder):
    study = dropped(user, folder)
    home = study.controller.study.home
    type_in(user, study.exam.name, "=rat <b>1")
    type_in(user, study.exam.group, "sham")
    assert [(row["subject"], row["group"]) for row in bvf_rows(study)] == [("'=rat <b>1", "sham")] * 2 + [("A2", "")]
    assert not (home / "sub-A1").exists()
    type_in(user, study.exam.day, "4")
    assert "already an exam" in user.told.pop() and study.exam.day.text() == "1"
    type_in(user, study.settings.dose.amount, "much")
    assert "not a number" in user.told.pop() and not study.controller.study.plan.edits

    type_in(user, study.exam.dose.amount, "3.5")
    assert ["3.5 ppm (assumed)" in row["settings"] for row in bvf_rows(study)] == [False, True, True]
    type_in(user, study.settings.dose.amount, "3,5")
    assert not any("ppm (assumed)" in row["settings"] for row in bvf_rows(study))
    QTest.keyClick(study.exam.included, Qt.Key.Key_Space)
    user.settle()
    assert [row["day"] for row in bvf_rows(study)] == ["4", "1"]


@pytest.mark.parametrize("read_only", [False, True])
def test_work_outlasts_a_crash_and_a_move(launch, cli, folder, read_only):
    folder.chmod(0o555 if read_only else 0o755)
    user = launch()
    study = dropped(user, folder)
    outline_first_exam(user, study)
    study.controller.change(lambda opened: opened.correct([study.controller.selected], day="0"))
    study.controller.change(lambda opened: opened.set_sides(("RIA", True)))
    user.settle()
    rows = bvf_rows(study)
    labels = user.labels()
    assert (folder / "derivatives").exists() != read_only

    # The first window is never closed, so it has saved nothing on its way out.
    moved = folder.parent.rename(folder.parent.with_name("elsewhere")) / "scans"
    again = launch()
    study = dropped(again, moved)
    assert [each.status for each in study.controller.results] == ["kept"] * 3 and bvf_rows(study) == rows
    QTest.keyClick(study.grid, Qt.Key.Key_Return)
    again.settle()
    assert np.array_equal(again.labels(), labels) and again.opened.workspace.reference_region == 2
    assert again.controller.view.orientation == "RIA"
    assert "0 fitted, 3 up to date" in cli("batch", moved, "-o", study.controller.study.home)[1]
    assert bvf_rows(study) == rows
    moved.chmod(0o755)
