import json

import numpy as np
import pytest
from PyQt6.QtCore import Qt
from PyQt6.QtGui import QImage
from PyQt6.QtTest import QTest
from PyQt6.QtWidgets import QLineEdit

from mrfviewer.gui.design.strip import MAPS
from mrfviewer.gui.window import DESIGN
from mrfviewer.phantom.brain import anatomy_slices
from mrfviewer.regions.labels import Regions
from mrfviewer.sampling.files import load_design
from mrfviewer.sampling.scanner import Scanner

LEFT = Qt.MouseButton.LeftButton
PATIENCE = {"timeout": 120_000}


@pytest.fixture
def design(user, tmp_path):
    """The workspace, with a mask of 8 lines designed on small images."""
    np.save(tmp_path / "head.npy", anatomy_slices(2, 32))
    design = user.window.show_workspace(DESIGN)
    user.drop(tmp_path / "head.npy")
    design.images.finish_revealing()
    assert len(design.images.draft.lines) == 8
    return design


def names(design):
    return [design.strip.names.tabText(index) for index in range(design.strip.names.count())]


def drafts(design):
    return {mask.name: mask.draft for mask in design.images.masks.all}


def test_a_colleagues_mask_stands_beside_mine(qtbot, user, design, tmp_path):
    np.save(tmp_path / "theirs.npy", np.abs(np.arange(32) - 16) < 5)
    user.drop(tmp_path / "theirs.npy")
    user.replies.append(lambda dialog: dialog.findChild(QLineEdit).setText("=<b>Ann"))
    user.choose("Rename this mask…")
    QTest.mouseClick(design.strip.names, LEFT, pos=design.strip.names.tabRect(0).center())
    results, gallery = design.images.display.results, design.images.display.gallery
    qtbot.waitUntil(lambda: len(results.plot.points) == 3, **PATIENCE)
    user.settle()

    best = next(errors.name for _, errors in results.scores if errors.name not in names(design))
    assert names(design) == list(gallery.columns) == ["Your mask", "=<b>Ann"]
    assert gallery.baseline.title.text() == best
    assert gallery.reference.item.image.shape == (32, 32)
    assert {name: len(points) for name, points in results.plot.points.items()} == {
        "Your mask": 5,
        "=<b>Ann": 1,
        best: 5,
    }
    assert "=&lt;b&gt;Ann" in results.plot.legend.text()

    user.choose("Export the table…", tmp_path / "table.csv")
    user.choose("Export the figure…", tmp_path / "figure.png")
    assert "'=<b>Ann,9," in (tmp_path / "table.csv").read_text("utf-8")
    assert QImage(str(tmp_path / "figure.png")).width() > 1000


def test_a_mask_is_exported_after_its_verdict(user, design, tmp_path):
    user.replies += [lambda dialog: user.told.append(dialog.windowTitle()), lambda dialog: None]
    user.choose("Export this mask…", tmp_path / "mine.seq")
    assert user.told[-1].startswith("Before you export")
    stored = load_design(tmp_path / "mine.seq", design.images.problem.candidates)
    assert sorted(stored.chosen) == sorted(design.images.draft.lines)


def test_a_design_is_asked_about_recovered_and_saved(qtbot, launch, user, design, tmp_path):
    user.choose("Copy this mask")
    design.images.controls.scanner_chosen.emit(Scanner("smooth", "mrfviewer"))
    user.settle()
    user.replies.append("Cancel")
    assert not user.window.close()
    assert "k-space design has unsaved" in user.told[-1]

    recovery = tmp_path / "state" / "recovery"
    design.files.autosave_now()
    user.settle()
    (copy,) = recovery.glob("*.mrfd")
    (recovery / "crashed.mrfd").write_bytes(copy.read_bytes())
    later = launch()
    later.replies.append("Open")
    later.window.start([tmp_path / "absent.mrfw"])
    later.settle()
    recovered = later.window.panels[DESIGN]
    assert recovered.isVisible() and recovered.files.unsaved
    assert drafts(recovered) == drafts(design)
    assert recovered.images.problem.scanner == Scanner("smooth", "mrfviewer")
    assert not (recovery / "crashed.mrfd").exists()

    later.choose("Save the design", tmp_path / "mine.mrfd")
    assert recovered.may_close()
    stored = json.loads((tmp_path / "mine.mrfd").read_text())
    assert (stored["format_version"], stored["sources"]["files"]) == (1, ["head.npy"])
    outside = stored["masks"][0] | {"chosen": [32]}
    for damage, message in (({"format_version": 2}, "newer mrfviewer"), ({"masks": [outside]}, "outside")):
        (tmp_path / "bad.mrfd").write_text(json.dumps(stored | damage))
        later.drop(tmp_path / "bad.mrfd")
        assert message in later.told[-1]
    assert drafts(recovered) == drafts(design)


def test_masks_are_judged_by_maps_and_by_speed(launch, fitted, design, tmp_path):
    opened = fitted.opened
    opened.editor.begin()
    opened.editor.merge(Regions((np.indices(opened.reference.grid)[0] < 10).astype(np.uint8), {1: "Left"}))
    QTest.mouseClick(design.strip.judges.button(MAPS), LEFT)
    maps = design.maps
    QTest.mouseClick(maps.controls.run, LEFT)
    fitted.settle()
    tiles = maps.board.tiles()
    assert [tile.layer.key for tile in tiles[:5]] == ["Fully sampled", "Designed", "Random", "Low-pass", "Your mask"]
    assert maps.board.scores[1][1] == maps.board.scores[4][1] == "6 (4.0×)"
    before = maps.board.scenes[0].cursor
    QTest.keyClick(maps.board, Qt.Key.Key_Down)
    assert maps.board.scenes[0].cursor[2] == before[2] - 1

    (best,) = (each for each in maps.judge.masked if f": {each.name}, " in maps.answer.text())
    fitted.choose("Export the best mask…", tmp_path / "best.csv")
    fitted.drop(tmp_path / "best.csv")
    assert names(design) == ["Your mask", "best"]

    maps.questions.setCurrentIndex(1)
    maps.controls.tolerance.setValue(50)
    assert maps.answer.text().startswith("Left, T2, with a relative tolerance of 50 %")
    assert "bias is within it up to 4×" in maps.answer.text()
    assert [line.value() for line in maps.plots.limits] == [50, -50, 50]
    maps.questions.setCurrentIndex(0)

    fitted.choose("Save the design", tmp_path / "mine.mrfd")
    later = launch()
    later.drop(tmp_path / "mine.mrfd")
    again = later.window.panels[DESIGN].maps
    assert later.opened.editor.regions.names == {1: "Left"}
    assert again.controls.tolerance.value() == 50
    np.testing.assert_array_equal(again.judge.masked[-1].lines, best.lines)
    QTest.keyClick(again.controls.axis, Qt.Key.Key_Down)
    assert not again.judge.masked
