"""The window never shows old work as new, and a refused change costs nothing."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from PyQt6.QtCore import QPoint, Qt
from PyQt6.QtTest import QTest
from PyQt6.QtWidgets import QCheckBox, QPushButton

from mrfviewer.core.volume import Volume
from mrfviewer.io.images import nifti
from mrfviewer.io.volumes import load_volume


def test_a_corrected_sidecar_is_used_when_the_scan_is_opened_again(user, write_pair, tmp_path):
    post, _, pre = write_pair(tmp_path)
    user.drop(post, pre)
    first = user.opened.exams[0]
    user.drop(post, pre)
    assert user.opened.exams == [first]
    for sidecar in tmp_path.glob("p*.json"):
        sidecar.write_text(sidecar.read_text().replace("4.7", "7.05"))
    user.drop(post, pre)
    assert user.opened.results[0].record.protocol.field_T == 7.05


def test_regions_on_another_animal_come_with_a_warning(cli, user, write_pair, tmp_path):
    user.drop(*write_pair(tmp_path)[::2])
    user.press("B")
    user.drag((3, 3, 1), (6, 6, 1))
    user.press("Ctrl+S", tmp_path / "case.mrfw")
    drawn = user.labels()
    user.drop(tmp_path / "case.mrfw")
    assert not user.panel.banner.isVisible()
    write_pair(tmp_path, seed=1)
    for _ in range(2):
        user.drop(tmp_path / "case.mrfw")
        assert "changed since these regions were drawn" in user.panel.banner.text() and user.panel.banner.isVisible()
        user.press("Ctrl+S")
    assert np.array_equal(user.labels(), drawn)
    assert "Warning: The scan has changed" in cli("figure", tmp_path / "case.mrfw", "-o", tmp_path / "figure.png")[2]
    user.drag((8, 8, 1), (9, 9, 1))
    assert not user.panel.banner.isVisible()


def test_a_refused_map_leaves_the_maps_as_they_were(user, write_pair, tmp_path):
    user.drop(*write_pair(tmp_path)[::2])
    maps = user.opened.results[0]
    nifti.write(tmp_path / "wrong.nii", Volume(np.full((12, 12, 2), 20, np.float32), np.eye(4)), {})
    user.panel.scan_box.advanced.click()
    user.picks.append(tmp_path / "wrong.nii")
    buttons = user.panel.scan_box.findChildren(QPushButton)
    QTest.mouseClick(next(each for each in buttons if "ADC map" in each.text()), Qt.MouseButton.LeftButton)
    user.qtbot.wait(10)
    user.settle()
    assert user.opened.results == [maps] and user.tile("BVf")
    assert not user.opened.workspace.requests[0].given
    assert "Not changed. wrong.nii has a median of 20" in user.panel.banner.text()


def test_two_scans_of_one_name_are_not_exported_over_each_other(user, write_pair, tmp_path):
    user.drop(*write_pair(tmp_path / "a")[::2])
    user.panel.files.open(list(write_pair(tmp_path / "b", seed=1)[::2]), add=True)
    user.settle()
    user.press("Ctrl+M", tmp_path / "maps")
    assert "Two of these scans are named post" in user.told[-1]
    assert not (tmp_path / "maps").exists()


@pytest.mark.parametrize("flags", [[], ["--method", "closed-form", "--noise", "0.5"]])
def test_a_study_that_the_command_finished_is_not_fitted_again(cli, user, decay, flags):
    table = decay.with_name("study.csv")
    table.write_text(f"subject,series\nA,{decay.name}\n")
    assert (
        cli("batch", table, "--protocol", decay.with_name("Doe_Jane.toml"), *flags, "-o", decay.parent / "out")[0] == 0
    )
    study = user.window.show_workspace("Study")
    user.drop(table)
    user.choose("Fit all")
    assert [outcome.status for outcome in study.controller.outcomes.values()] == ["kept"]


def test_a_study_keeps_its_own_protocol_after_another_study(cli, user, decay):
    protocol = decay.with_name("Doe_Jane.toml")
    other = decay.with_name("other.toml")
    other.write_text(protocol.read_text().replace("spin_echo", "gradient_echo"))
    new, finished = decay.with_name("new.csv"), decay.with_name("finished.csv")
    new.write_text(f"subject,series\nA,{decay.name}\n")
    finished.symlink_to(shutil.copy(new, decay.with_name("linked.csv")))
    assert cli("batch", finished, "--protocol", protocol, "-o", decay.parent / "out")[0] == 0
    study = user.window.show_workspace("Study")
    user.drop(new, other)
    assert study.controller.study.plan.fingerprints == other
    user.drop(finished)
    assert study.controller.study.plan.fingerprints == protocol
    user.drop(finished, other)
    assert study.controller.study.plan.fingerprints == other


def test_a_refused_protocol_leaves_the_maps_as_they_were(fitted, tmp_path):
    maps = fitted.opened.results[0]
    (tmp_path / "short.toml").write_text('sequence = "spin_echo"\necho_times_ms = [10, 20, 30]\n')
    fitted.choose("Use a protocol, dictionary or model…", tmp_path / "short.toml")
    assert fitted.opened.results == [maps]
    assert fitted.opened.workspace.requests[0].fingerprints.name == "Doe_Jane.toml"
    assert fitted.panel.banner.text().startswith("Not changed.")


def test_a_refit_that_reads_another_animal_warns_of_the_regions(user, write_pair, tmp_path):
    user.drop(*write_pair(tmp_path)[::2])
    user.press("B")
    user.drag((3, 3, 1), (6, 6, 1))
    user.type_in("contrast_ppm", "3.5")
    assert not user.panel.banner.isVisible()
    write_pair(tmp_path, seed=1)
    user.type_in("haematocrit", "0.375")
    assert "changed since these regions were drawn" in user.panel.banner.text()


def test_compared_masks_go_when_the_scan_is_corrected(fitted, decay):
    panel = fitted.window.panel("k-space design").maps
    panel.controls.run.click()
    fitted.settle()
    fitted.drop(decay)
    assert panel.judge.masked
    volume = load_volume(decay)
    nifti.write(decay, replace(volume, data=2 * volume.data), {})
    fitted.drop(decay)
    assert not panel.judge.masked


@pytest.mark.parametrize("method", ["fast-match", "closed-form"])
def test_saved_maps_open_with_their_regions_after_a_refit(cli, user, decay, tmp_path, method):
    fit = "fit", decay, "--protocol", decay.with_name("Doe_Jane.toml"), "-o", tmp_path / "maps"
    assert cli(*fit)[0] == 0
    user.drop(tmp_path / "maps" / "Doe_Jane_T2map.nii.gz")
    user.press("B")
    user.drag((3, 3, 1), (6, 6, 1))
    user.press("Ctrl+S", tmp_path / "case.mrfw")
    drawn = user.labels()
    assert cli(*fit, "--method", method)[0] == 0
    for path in (tmp_path / "maps" / "Doe_Jane_misfit.nii.gz", tmp_path / "case.mrfw"):
        user.replies[:] = ["Discard"]
        user.drop(path)
        (maps,) = user.opened.results
        assert maps.record.method == method and maps.estimate("T2") is not None
        assert np.array_equal(user.labels(), drawn)


def test_separating_fluid_adds_its_map(fitted):
    box = next(each for each in fitted.panel.scan_box.findChildren(QCheckBox) if each.isVisible())
    assert box.text() == "Separate fluid"
    QTest.mouseClick(box, Qt.MouseButton.LeftButton, pos=QPoint(8, box.height() // 2))
    fitted.qtbot.wait(10)
    fitted.settle()
    maps = fitted.opened.exams[0].maps
    assert np.nanmedian(maps["Fluid"]) < 2
    assert np.nanmedian(maps["T2"][:12]) == pytest.approx(50, rel=0.03)
