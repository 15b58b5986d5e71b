import time

import nibabel
import numpy as np
import pytest
from PyQt6.QtCore import QPoint, Qt

from mrfviewer.gui.design.column import UNCERTAINTY
from mrfviewer.gui.design.controls import LOCK, Controls
from mrfviewer.gui.design.panel import DesignPanel
from mrfviewer.gui.design.verdict import VerdictView
from mrfviewer.gui.jobs import Jobs
from mrfviewer.io.protocols.pulseq_export.settings import ExportSettings
from mrfviewer.phantom.brain import anatomy_slices
from mrfviewer.sampling.files import save_design
from mrfviewer.sampling.problem import OWN, DesignProblem, Sources

LEFT, RIGHT = Qt.MouseButton.LeftButton, Qt.MouseButton.RightButton
PATIENCE = {"timeout": 60_000}


@pytest.fixture
def jobs(qapp):
    jobs = Jobs()
    yield jobs
    jobs.close()


@pytest.fixture
def panel(qtbot, jobs, tmp_path):
    """A panel that has opened three small slices and designed a mask of 12 lines."""
    np.save(tmp_path / "head.npy", anatomy_slices(3, 48))
    panel = DesignPanel(jobs)
    qtbot.addWidget(panel)
    panel.resize(1366, 700)
    panel.show()
    panel.open([tmp_path / "head.npy"])
    qtbot.waitUntil(lambda: len(panel.draft.lines) > 0, **PATIENCE)
    yield panel
    panel.hide()


def drag(qtbot, panel, first, last, button=LEFT):
    view = panel.display.mask_view
    start, end = (QPoint(80, round(view.y_of(line))) for line in (first, last))
    qtbot.mousePress(view, button, pos=start)
    qtbot.mouseMove(view, end)
    qtbot.mouseRelease(view, button, pos=end)


def test_optimise_pauses_resumes_and_fills_every_view(qtbot, panel):
    button, display = panel.controls.optimise, panel.display
    qtbot.mouseClick(button, LEFT)
    paused = panel.draft
    qtbot.wait(300)
    assert (panel.draft, button.text()) == (paused, "Resume")
    qtbot.mouseClick(button, LEFT)
    qtbot.waitUntil(lambda: len(panel.draft.lines) == 12, **PATIENCE)
    display.gallery.views.select(UNCERTAINTY)
    display.gallery.views.activated.emit(0)
    qtbot.waitUntil(lambda: display.results.table.rowCount() == 9, **PATIENCE)
    assert np.isnan(display.mask_view.gains).sum() == 12
    assert not panel.controls.caution.isVisible()
    qtbot.waitUntil(lambda: sorted(display.results.plot.points.get(OWN, ())) == [6, 9, 12, 15, 18], **PATIENCE)
    columns = display.gallery.columns[OWN], display.gallery.baseline
    assert all(tile.item.image.shape == (48, 48) for each in columns for tile in (each.image, each.map))


def test_strokes_locks_undo_and_suggestions(qtbot, panel):
    qtbot.mouseClick(panel.controls.clear, LEFT)
    drag(qtbot, panel, 20, 26)
    assert panel.draft.lines == tuple(range(20, 27))
    qtbot.mouseClick(panel.controls.tools.button(LOCK), LEFT)
    drag(qtbot, panel, 3, 3)
    drag(qtbot, panel, 0, 24, RIGHT)
    assert panel.draft.lines == (25, 26, 3)
    qtbot.mouseClick(panel.controls.undo, LEFT)
    assert len(panel.draft.lines) == 8
    qtbot.mouseClick(panel.controls.suggest, LEFT)
    qtbot.waitUntil(lambda: len(panel.draft.lines) == 9, **PATIENCE)
    qtbot.mouseClick(panel.controls.optimise, LEFT)
    qtbot.waitUntil(lambda: panel.draft.lines[0] == 3, **PATIENCE)
    assert panel.draft.locked == {3}


@pytest.mark.parametrize(
    ("shape", "oriented", "directions"),
    [
        ((3, 32, 32), True, ["Head–foot", "Front–back"]),
        ((32, 3, 32), True, ["Head–foot", "Left–right"]),
        ((32, 32, 3), True, ["Front–back", "Left–right"]),
        ((3, 32, 32), False, ["Vertical", "Horizontal"]),
    ],
)
def test_phase_encode_directions_are_those_of_the_plane(qtbot, tmp_path, shape, oriented, directions):
    values = np.random.default_rng(0).random(shape)
    nibabel.save(nibabel.Nifti1Image(values, np.eye(4) if oriented else None), tmp_path / "head.nii")
    qtbot.addWidget(controls := Controls())
    controls.show_problem(DesignProblem(Sources((tmp_path / "head.nii",))))
    assert [controls.axis.itemText(row) for row in range(2)] == directions


def test_the_budget_reads_three_ways(panel):
    controls = panel.controls
    controls.acceleration.setValue(3)
    assert (controls.lines.value(), controls.scan_time.value()) == (16, 8)
    controls.scan_time.setValue(1000)
    assert (controls.lines.value(), controls.acceleration.value()) == (48, 1)


@pytest.mark.parametrize(("kind", "budget", "rows"), [("points", 288, 5), ("radial", 9, 3), ("spiral", 8, 3)])
def test_other_kinds_are_designed_painted_and_exported(qtbot, panel, tmp_path, kind, budget, rows):
    panel.controls.kind.select(kind)
    panel.controls.kind.activated.emit(0)
    qtbot.waitUntil(lambda: panel.problem.sources.kind == kind and len(panel.draft.lines) == budget, **PATIENCE)
    qtbot.waitUntil(lambda: panel.display.results.table.rowCount() == rows, **PATIENCE)
    designed, view = panel.draft.lines, panel.display.mask_view
    assert not panel.controls.plane.isEnabled()
    save_design(tmp_path / "design.csv", panel.problem.candidates, designed, (), ExportSettings())
    qtbot.mouseClick(panel.controls.clear, LEFT)
    spot = view.frames()[0].center().toPoint() + QPoint(40, 25)
    qtbot.mouseClick(view, LEFT, pos=spot)
    assert panel.draft.lines
    assert not view.grab().isNull()
    qtbot.mouseClick(view, RIGHT, pos=spot)
    assert not panel.draft.lines
    panel.import_mask(tmp_path / "design.csv")
    qtbot.waitUntil(lambda: panel.draft.lines == designed, **PATIENCE)


def test_a_stopped_search_keeps_its_best_so_far(qtbot, jobs, panel, monkeypatch):
    def endless(budget, kept, progress):
        yield [24, 7, 9]
        while True:
            progress("Searching", 0.5)
            time.sleep(0.01)

    qtbot.mouseClick(panel.controls.clear, LEFT)
    monkeypatch.setattr(panel.problem.designer, "improvements", endless)
    with qtbot.waitSignal(jobs.long.progressed, **PATIENCE):
        qtbot.mouseClick(panel.controls.optimise, LEFT)
    assert panel.controls.optimise.text() == "Stop"
    qtbot.mouseClick(panel.controls.optimise, LEFT)
    qtbot.waitUntil(lambda: panel.draft.lines == (24, 7, 9), **PATIENCE)


def test_zoom_is_linked(panel):
    gallery = panel.display.gallery
    box = gallery.baseline.map.box
    box.setRange(xRange=(10, 20), yRange=(30, 40))
    box.sigRangeChangedManually.emit([True, True])
    assert gallery.reference.box.viewRect().center().y() == pytest.approx(35)


def test_a_bad_file_is_reported_and_a_lone_image_is_flagged(qtbot, jobs, panel, tmp_path):
    problem = panel.problem
    np.save(tmp_path / "bad.npy", np.full((48, 48), np.nan))
    with qtbot.waitSignal(jobs.long.failed, **PATIENCE) as failure:
        panel.open([tmp_path / "bad.npy"])
    assert "bad.npy holds NaN" in failure.args[0]
    assert panel.problem is problem
    np.save(tmp_path / "one.npy", anatomy_slices(1, 32))
    panel.open([tmp_path / "one.npy"])
    qtbot.waitUntil(panel.controls.caution.isVisible, **PATIENCE)


def test_choosing_a_smooth_phase_designs_again_and_the_verdict_shows_its_risk(qtbot, panel):
    controls = panel.controls
    assert (controls.phase.currentText(), controls.reconstruction.currentText()) == ("Unknown", "Any")
    qtbot.keyClick(controls.phase, Qt.Key.Key_Home)
    qtbot.waitUntil(lambda: panel.problem.scanner.phase == "smooth", **PATIENCE)
    view = VerdictView(panel.problem.verdict(range(22, 34)))
    qtbot.addWidget(view)
    assert [view.table.item(row, 0).text() for row in range(2)] == ["Smooth", "Smooth"]
    assert "ESPIRiT" in view.sentences[-1].text()
