"""The Protocol workspace."""

import numpy as np
import pytest
from PyQt6.QtCore import Qt
from PyQt6.QtTest import QTest

from mrfviewer import load_protocol


def test_validation_and_the_other_methods(user, decay, tmp_path):
    user.drop(decay)
    panel = user.window.show_workspace("Protocol")
    assert panel.protocols.value.sequence == "spin_echo" and panel.snr.value() == pytest.approx(200, rel=0.2)
    user.settle()
    assert "T2 to ±" in panel.precision.answer.text() and not panel.precision.start.isEnabled()
    panel.tabs.setCurrentIndex(1)
    panel.simulated.draws.setValue(500)
    QTest.mouseClick(panel.simulated.start, Qt.MouseButton.LeftButton)
    user.settle()
    assert {each.method for each in panel.simulated.results} == {
        "GLLiM, default",
        "GLLiM",
        "Matching",
        "Network",
        "Closed form",
    }
    assert panel.simulated.results[0].coverage == pytest.approx(
        0.9, abs=0.05
    ) and panel.simulated.table.rowCount() == len(panel.simulated.results)
    user.choose("Export the table…", tmp_path / "table.csv")
    assert "simulated,Matching,4096,T2,ms" in (tmp_path / "table.csv").read_text("utf-8")
    panel.tabs.setCurrentIndex(2)
    QTest.mouseClick(panel.on_scan.compare, Qt.MouseButton.LeftButton)
    user.settle()
    differences = {layer.key: layer.values for layer in panel.on_scan.picture.scene.layers}
    assert np.nanmax(np.abs(differences["Matching − GLLiM"])) < 1 and "Closed form" in differences


def test_optimising_a_train(user, tmp_path):
    path = tmp_path / "flat.toml"
    path.write_text(f'sequence = "fisp"\nflip_deg = {[30] * 48}\ntr_ms = 15\nte_ms = 2\ninversion_ms = 20\nb1 = 1\n')
    user.window.show_workspace("Maps")
    panel = user.window.show_workspace("Protocol")
    user.choose("Open a protocol…", path)
    page = panel.precision
    assert page.answer.text().startswith("At SNR 60, a typical voxel gives T1 to ±") and not page.save.isEnabled()
    page.ranges["T2"].selectAll()
    QTest.keyClicks(page.ranges["T2"], "200 30\r")
    assert "must rise" in page.problem.text()
    page.ranges["T2"].selectAll()
    QTest.keyClicks(page.ranges["T2"], "30 200\r")
    QTest.keyClicks(page.limits["largest_flip_deg"], "50")
    user.settle()
    QTest.mouseClick(page.start, Qt.MouseButton.LeftButton)
    user.settle()
    assert "T2: ±" in page.gains.text() and "SAR" in page.gains.text() and not page.problem.isVisible()
    assert len(page.schedule.listDataItems()) == 2
    assert panel.protocols.currentText() == "flat.toml" and panel.protocols.findText("flat.toml, optimised") >= 0
    user.choose("Save the optimised protocol…", tmp_path / "better.toml")
    better = load_protocol(tmp_path / "better.toml")
    assert 30 < max(better.flip_deg) <= 50 and better.priors["T2"] == (30, 200)
