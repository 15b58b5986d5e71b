"""Two days in Maps, and their comparison."""

import nibabel as nib
import numpy as np
import pytest
from PyQt6.QtCore import QPointF, Qt
from PyQt6.QtTest import QTest

from mrfviewer.regions.labels import load_regions

LEFT = Qt.MouseButton.LeftButton


def compared(user, *buttons):
    QTest.mouseClick(user.panel.toolbar.compare, LEFT)
    user.settle()
    panel = user.window.comparison.panel
    for name in buttons:
        QTest.mouseClick(panel.modes[name], LEFT)
    return panel


def shown(panel):
    return [tile.layer.key for tile in panel.canvas.tiles()] if panel.canvas.isVisible() else []


def test_two_days(user, simulated_day, tmp_path):
    later = simulated_day("rat1_day7", 1, 6, (3, -2), lesion=1.5, scale=0.8)
    user.drop(simulated_day("rat1_day0").save(tmp_path)[1], later.save(tmp_path)[1])
    assert [tile.layer.key for tile in user.canvas.tiles()] == ["T1, day 0", "T1, day 7"]
    user.press("E")
    user.drag((17, 21, 1), (23, 27, 1))
    user.qtbot.waitUntil(lambda: bool(user.panel.table.rows))
    assert len(user.panel.table.rows) == 1 and "Regions belong to Day 0" in user.panel.banner.text()
    reading = user.panel.table.reading
    assert reading.sentence.text().startswith("Region 1 T1 is")
    reading.level.selectAll()
    QTest.keyClicks(reading.level, "100\r")
    assert reading.share.text() == "100 % (100–100)"

    panel = compared(user)
    assert shown(panel) == ["Day 0", "Day 7"] and "T1 shifted by −" in panel.banner.text()
    tile = panel.canvas.tiles()[1]
    QTest.mouseClick(panel.canvas, LEFT, pos=tile.transform.map(QPointF(*tile.plane.place((20, 24, 1))[:2])).toPoint())
    user.settle()
    values = [float(line.text().split()[2]) for line in panel.inspector.lines[:2]]
    assert values[1] / values[0] == pytest.approx(1.2, rel=0.15) and "over 99" in panel.inspector.verdict.text()
    assert len(panel.inspector.plot.listDataItems()) == 2

    QTest.mouseClick(panel.modes["Flicker"], LEFT)
    before = shown(panel)
    QTest.keyClick(panel.canvas, Qt.Key.Key_Space)
    assert {*before, *shown(panel)} == {"Day 0", "Day 7, rescaled"} and not panel.controller.flicker.isActive()

    QTest.mouseClick(panel.modes["Change"], LEFT)
    assert shown(panel)[2:] == ["Change", "Chance of a rise"]
    assert float(panel.table.item(0, 3).text().split()[0]) == pytest.approx(50, abs=5)
    QTest.mouseClick(panel.choices.raw, LEFT, pos=panel.choices.raw.rect().center())
    user.settle()
    assert float(panel.table.item(0, 3).text().split()[0]) == pytest.approx(20, abs=5)
    assert "raw change" in panel.banner.text()

    user.picks += [tmp_path / "carried.nii.gz", tmp_path / "out"]
    for each in (panel.carry, panel.export):
        QTest.mouseClick(each, LEFT)
        user.settle()
    carried = load_regions(tmp_path / "carried.nii.gz", later.reference)
    assert np.argwhere(carried.labels).mean(axis=0) == pytest.approx((23.4, 21.2, 1), abs=0.7)
    assert sorted(each.suffix for each in (tmp_path / "out").iterdir()) == [
        ".csv",
        ".gz",
        ".gz",
        ".json",
        ".json",
        ".png",
    ]


def test_a_failed_registration_shows_no_change(user, simulated_day, tmp_path):
    user.drop(*(simulated_day(f"day{each}", each, subject=each).save(tmp_path)[1] for each in (1, 2)))
    panel = compared(user, "Change")
    assert "registration of Day 2 to Day 1 failed" in panel.banner.text()
    assert not (shown(panel) or panel.table.isVisible() or panel.export.isEnabled() or panel.carry.isEnabled())


def test_another_tools_map(user, simulated_day, tmp_path):
    ours = simulated_day()
    nib.save(nib.Nifti1Image(np.nan_to_num(ours["T1"] + 50), ours.reference.affine), tmp_path / "a_T1map.nii")
    user.drop(ours.save(tmp_path)[1], tmp_path / "a_T1map.nii")
    panel = compared(user, "Agreement")
    assert panel.plots.isVisible() and "Median difference 50.0 ms" in panel.plots.sentence.text()
    assert panel.choices.later.currentText() == "Other tool"
