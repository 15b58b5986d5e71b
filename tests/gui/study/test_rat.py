"""Rat A02, from its folder to its tumour against the other side over time, with no typing."""

import csv

from PyQt6.QtCore import Qt
from PyQt6.QtTest import QTest

LEFT = Qt.MouseButton.LeftButton
# The corners of an ellipse in the tumour's middle slice, on day 25. It is model-labelled.
TUMOUR = (75, 56, 2), (90, 73, 2)


def cells(study):
    model = study.grid.cells
    return [model.index(0, column).data() for column in range(model.columnCount())]


def test_from_the_folder_to_the_tumour_over_time(user, data, tmp_path):
    folder = data / "vascular" / "rat_A02"
    before = sorted(folder.rglob("*"))
    user.drop(folder)
    study = user.window.panels["Study"]
    results = study.controller.results
    assert study.isVisible() and [(each.subject.label, each.status) for each in results] == [
        (f"A02, day {day}", "fitted") for day in (19, 20, 25)
    ]
    # The overnight fall of all tissue is called what it most likely is.
    assert "day 20" in study.header.banner.text() and "injection" in study.header.banner.text()
    assert ["check: dose" in text for text in cells(study)[1:]] == [False, True, False]

    last = study.grid.visualRect(study.grid.cells.index(0, 3)).center()
    QTest.mouseClick(study.grid.viewport(), LEFT, pos=last)
    QTest.mouseDClick(study.grid.viewport(), LEFT, pos=last)
    user.settle()
    assert user.window.windowTitle().startswith("A02, day 25")
    assert user.opened.results[0].prefix == "sub-A02_ses-25"
    user.press("E")
    user.drag(*TUMOUR)
    user.press("M")
    user.qtbot.waitUntil(lambda: study.bar.carry.isVisible() and not user.panel.files.unsaved)
    QTest.mouseClick(study.bar.back, LEFT)
    user.settle()
    assert ["not outlined" in text for text in cells(study)[1:]] == [True, True, False]
    QTest.mouseClick(study.buttons["carry"], LEFT)
    user.settle()

    assert study.controller.quantity == ("Region 1", "BVf", "ratio_to_reference")
    ratios = [point.figure for point in study.controller.courses["A02"]]
    assert len(ratios) == 3 and all(each.low < each.value < each.high for each in ratios)
    user.choose("Export the tables…", tmp_path)
    rows = list(csv.DictReader((tmp_path / "statistics_over_time.csv").read_text("utf-8-sig").splitlines()))
    medians = [
        row for row in rows if (row["region"], row["parameter"], row["measure"]) == ("Region 1", "BVf", "median")
    ]
    # The tumour's own BVf seems to halve overnight. Against the other side, no clear change is left.
    assert float(medians[1]["change"]) < 0.7 and medians[1]["flags"] == "dose regions"
    assert "matches only weakly" in (tmp_path / "quality_control.csv").read_text("utf-8-sig")
    overnight = study.controller.courses["A02"][1].since_first
    assert float(medians[1]["change"]) < overnight.low < 1 < overnight.high

    QTest.mouseClick(study.tabs, LEFT, pos=study.tabs.tabRect(1).center())
    user.settle()
    compared = study.days.panel
    assert [tile.layer.key for tile in compared.canvas.tiles()] == ["Day 19", "Day 20", "Day 25"]
    user.replies.append("No")
    QTest.mouseClick(compared.carry, LEFT)
    assert "already on: Day 20" in user.told[-1]
    QTest.mouseClick(study.tabs, LEFT, pos=study.tabs.tabRect(0).center())

    plot = study.course.plot
    point = plot.dots.points()[1].pos()
    QTest.mouseClick(plot.viewport(), LEFT, pos=plot.mapFromScene(plot.getViewBox().mapViewToScene(point)))
    user.settle()
    assert user.window.windowTitle().startswith("A02, day 20") and user.labels().max() == 2
    assert sorted(folder.rglob("*")) == before
