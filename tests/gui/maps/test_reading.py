"""Reading a case in the window."""

import csv
import json
import shlex

import numpy as np
import pytest
from PyQt6.QtCore import Qt
from PyQt6.QtGui import QImage
from PyQt6.QtTest import QTest
from PyQt6.QtWidgets import QApplication, QScrollArea

from mrfviewer.io.volumes import load_volume
from mrfviewer.regions.labels import Regions, load_regions, save_regions
from mrfviewer.workspace.demo import demo_folder

LEFT = Qt.MouseButton.LeftButton


def accept(dialog):
    """Take the dialog's defaults."""


def test_the_whole_walk_through(launch, tmp_path):
    user = launch()
    user.window.start([])
    user.settle()
    assert [tile.layer.key for tile in user.canvas.tiles()] == ["BVf", "VSI", "StO2", "T2", "T1", "Anatomy"]
    assert not user.tile("StO2").layer.caption and not user.panel.banner.isVisible()
    assert not any(area.verticalScrollBar().maximum() for area in user.panel.findChildren(QScrollArea))
    assert user.tile().plane.edges == ("R", "L", "A", "P")
    assert user.window.minimumSizeHint().width() <= 1366 and user.window.minimumSizeHint().height() <= 720

    user.press("Shift+M")
    after = user.canvas.grab().toImage()
    user.press("Space")
    assert user.tile().layer.key == "After contrast" and user.canvas.grab().toImage() != after
    user.press("Space")
    QTest.mouseDClick(user.canvas, LEFT, pos=user.tile().area.center().toPoint())
    assert len(user.canvas.tiles()) == 6

    truth = load_regions(demo_folder() / "demo_dseg.nii", user.opened.reference)
    rim = next(label for label, name in truth.names.items() if "rim" in name.lower())
    voxels = np.argwhere(truth.labels == rim)
    voxels = voxels[voxels[:, 2] == np.bincount(voxels[:, 2]).argmax()]
    user.wheel(int(voxels[0, 2] - user.controller.scene.cursor[2]))
    bvf = user.opened.results[0]["BVf"]
    hot = tuple(voxels[np.argsort(bvf[tuple(voxels.T)])[len(voxels) * 3 // 4]].tolist())
    user.click(hot, "BVf")
    shown = user.panel.inspector.shown
    assert shown.voxel == hot and shown.marginals[0].value == pytest.approx(bvf[hot], rel=0.01)
    user.press("K")
    user.click(hot, "T1")
    assert [each.parameter.name for each in user.panel.inspector.shown.marginals] == ["T1", "T2"]

    user.press("E")
    user.drag(voxels.min(axis=0), voxels.max(axis=0))
    user.press("M")
    user.qtbot.waitUntil(lambda: len(user.panel.table.rows) >= 10)
    lesion, other = (np.argwhere(user.labels() == label).mean(axis=0) for label in (1, 2))
    assert (lesion[0] + other[0]) / 2 == pytest.approx(bvf.shape[0] / 2, abs=3)

    for keys, name in (
        ("Ctrl+E", "figure.png"),
        ("Ctrl+P", "report.pdf"),
        ("Ctrl+T", "table.csv"),
        ("Ctrl+S", "a.mrfw"),
    ):
        user.press(keys, tmp_path / name)
    assert QImage(str(tmp_path / "figure.png")).width() == 2200
    assert (tmp_path / "report.pdf").read_bytes().count(b"/Type /Page\n") == 1
    with (tmp_path / "table.csv").open(encoding="utf-8-sig") as file:
        rows = {(row["label"], row["parameter"]): row for row in csv.DictReader(file)}
    assert float(rows["1", "BVf"]["ratio_to_reference"]) > 1.3 and float(rows["2", "BVf"]["ratio_to_reference"]) == 1
    assert not user.window.isWindowModified() and not user.told

    later = launch()
    later.window.start([tmp_path / "a.mrfw"])
    later.settle()
    assert later.opened.snapshot() == user.opened.snapshot()
    np.testing.assert_allclose(later.opened.results[0]["BVf"], bvf, rtol=1e-3)


def test_navigation(fitted):
    view = fitted.controller.view
    fitted.click((5, 7, 1))
    fitted.wheel(1)
    fitted.press("Shift+Left")
    assert view.cursor == (6, 7, 2)
    fitted.wheel(2, Qt.KeyboardModifier.ControlModifier)
    fitted.drag((10, 10, 2), (13, 10, 2), button=Qt.MouseButton.MiddleButton)
    assert view.zoom == pytest.approx(1.44) and view.pan[0] == pytest.approx(-3, abs=0.2)
    fitted.drag((10, 10, 2), (6, 10, 2), button=Qt.MouseButton.RightButton)
    assert view.windows["T2"][1] > 300
    fitted.press("0")
    fitted.press("2")
    assert [tile.plane.name for tile in fitted.canvas.tiles()] == ["Axial", "Coronal", "Sagittal"]
    fitted.press("3")
    assert [tile.index for tile in fitted.canvas.tiles()] == [0, 1, 2] and (view.zoom, view.windows) == (1, {})


def test_each_tool_draws_and_is_undone(fitted):
    counts = []
    for key, path in (("B", [(3, 3), (9, 3)]), ("P", [(3, 8), (9, 8), (9, 14), (3, 14)]), ("X", [(3, 3), (9, 3)])):
        fitted.press(key)
        fitted.drag(*((*point, 1) for point in path))
        fitted.press("Return")
        counts.append(np.count_nonzero(fitted.labels()))
    assert counts[0] == 27 and 25 <= counts[2] <= 49 and counts[1] == counts[0] + counts[2]
    for count in (counts[1], counts[0], 0):
        fitted.press("Ctrl+Z")
        assert np.count_nonzero(fitted.labels()) == count
    fitted.press("Ctrl+Shift+Z")
    assert np.count_nonzero(fitted.labels()) == 27
    fitted.press("V")
    fitted.click((18, 5, 1))
    fitted.press("N")
    fitted.replies.append(accept)
    fitted.press("T")
    assert (fitted.labels()[12:] == 2).all() and not (fitted.labels()[:12] == 2).any()


def test_a_lesion_is_drawn_and_mirrored_inside_an_imported_mask(fitted, tmp_path):
    save_regions(Regions(np.ones((24, 24, 3), np.uint8), {1: "brain"}), fitted.opened.reference, tmp_path / "roi.nii")
    fitted.drop(tmp_path / "roi.nii")
    fitted.press("B")
    fitted.drag((4, 10, 1), (4, 14, 1))
    fitted.press("M")
    assert list(fitted.opened.editor.regions.names.values()) == ["brain", "Region 2", "Region 2, mirrored"]


def test_probability_follows_the_slider(fitted):
    toolbar = fitted.panel.toolbar
    fitted.click((5, 5, 1), "Anatomy")
    for _ in range(4):
        QTest.keyClick(toolbar.confidence, Qt.Key.Key_Down)
    toolbar.level.setValue(50)
    fitted.settle()
    image = fitted.canvas.grab().toImage()
    short, long = (image.pixelColor(fitted.point((x, 15, 1))) for x in (4, 19))
    assert fitted.controller.view.cut_offs == {"T2": 75} and len(fitted.tile().layer.quantiles) > 3
    assert short.blue() > short.red() and long.red() > long.blue()


def test_the_inspector_copies_and_exports(fitted, tmp_path):
    fitted.click((5, 5, 1))
    fitted.panel.inspector.copy()
    assert "Voxel (5, 5, 1)\nT2 " in QApplication.clipboard().text()
    for name in ("voxel.json", "voxel.png"):
        fitted.picks.append(tmp_path / name)
        fitted.panel.inspector.export()
    assert json.loads((tmp_path / "voxel.json").read_bytes())["parameters"]["T2"]["mean"] == pytest.approx(50, abs=3)
    assert not QImage(str(tmp_path / "voxel.png")).isNull()


def test_the_shown_commands_reproduce_maps_and_figure(fitted, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fitted.type_in("echo_times_ms", "never")
    assert "Not changed" in fitted.panel.scan_box.problem.text()
    fitted.type_in("echo_times_ms", " ".join(str(18 * echo) for echo in range(1, 13)))
    fitted.press("B")
    fitted.drag((3, 3, 1), (9, 9, 1))
    fitted.controller.look(confidence="probability", cut_offs={"T2": 75}, radiological=False)
    fitted.settle()
    fitted.press("Ctrl+E", tmp_path / "figure.png")
    exported = QImage(str((tmp_path / "figure.png").rename(tmp_path / "window.png")))
    fitted.press("3")
    fitted.replies += ["Yes", accept]
    fitted.choose("Show the command", tmp_path / "figure.mrfw")
    for line in QApplication.clipboard().text().split("\n\n"):
        assert cli(*shlex.split(line)[1:])[0] == 0
    written = 1000 * load_volume(tmp_path / "maps" / "Doe_Jane_T2map.nii.gz").data
    assert written == pytest.approx(fitted.opened.results[0]["T2"], rel=1e-5)
    assert np.median(written[:12]) == pytest.approx(75, rel=0.03)
    assert QImage(str(tmp_path / "figure.png")) == exported


def test_a_study_is_fitted_and_stepped_through(user, decay):
    table = decay.with_name("study.csv")
    table.write_text(f"subject,series\na,{decay.name}\nb,{decay.name}\nc,missing.nii\n")
    study = user.window.show_workspace("Study")
    user.drop(table, decay.with_name("Doe_Jane.toml"))
    QTest.mouseClick(study.buttons["run"], LEFT)
    user.settle()
    assert [outcome.status for outcome in study.controller.results] == ["fitted", "fitted", "failed"]
    study.tabs.setCurrentIndex(list(study.views).index("Contact sheets"))
    assert not study.sheets.picture.pixmap().isNull()
    QTest.keyClick(study.grid, Qt.Key.Key_Return)
    user.settle()
    first = user.opened
    user.press("3")
    user.press("]")
    assert user.opened is not first and study.grid.currentIndex().row() == 1
    assert user.controller.view.layout == "lightbox" and user.opened.exams[0].finished
