from PyQt6.QtCore import Qt

from mrfviewer import ExportSettings, load_protocol
from mrfviewer.gui.design.sequence_dialog import SequenceDialog
from mrfviewer.io.protocols.pulseq_export.settings import SCANNERS
from mrfviewer.sampling.candidates import Lines


def test_the_dialog_says_what_cannot_be_met_until_the_scanner_can(qtbot, tmp_path):
    dialog = SequenceDialog(None, Lines((128, 128)).pattern([60, 64]), ExportSettings(fov_mm=30, slice_mm=0.8), 0)
    qtbot.addWidget(dialog)
    dialog.show()
    assert dialog.verdict.text().startswith("Gradient echo of 30 × 30 × 0.8 mm")
    qtbot.keyClick(dialog.sequence, Qt.Key.Key_Down)
    qtbot.waitUntil(lambda: "TE must be at least" in dialog.verdict.text())
    assert not dialog.export_button.isEnabled()
    assert not dialog.te.isEnabled()
    qtbot.keyClicks(dialog.scanner, "P")
    qtbot.waitUntil(dialog.export_button.isEnabled)
    assert "32 echoes" in dialog.verdict.text()
    assert (dialog.settings().protocol, dialog.settings().limits) == (
        load_protocol("gesfidse"),
        SCANNERS["preclinical"],
    )
    qtbot.keyClick(dialog.limits[0], Qt.Key.Key_Up)
    assert dialog.scanner.currentText() == "My own limits"
    dialog.use_protocol(tmp_path / "missing.toml")
    assert "no such file" in dialog.verdict.text()
    qtbot.mouseClick(dialog.export_button, Qt.MouseButton.LeftButton)
    assert dialog.result() == dialog.DialogCode.Accepted
