"""Sampling in the inspector, and the remedies."""

import numpy as np
import pytest
from PyQt6.QtCore import Qt
from PyQt6.QtTest import QTest
from PyQt6.QtWidgets import QListWidget

from mrfviewer.mapping.command_line import fit_command


def test_a_click_is_checked_by_sampling(user, decay, qtbot):
    user.drop(decay)
    user.click((18, 12, 1))
    inspector = user.panel.inspector
    qtbot.waitUntil(lambda: "effective draws" in inspector.quality.text(), timeout=60_000)
    assert inspector.shown.voxel == (18, 12, 1) and inspector.shown.marginals[0].value == pytest.approx(100, rel=0.05)


def test_remedies_refit_and_reach_the_command(user, decay):
    user.drop(decay)
    user.click((18, 12, 1))
    user.replies.append(lambda dialog: dialog.findChild(QListWidget).item(2).setCheckState(Qt.CheckState.Unchecked))
    QTest.mouseClick(user.panel.inspector.echoes, Qt.MouseButton.LeftButton)
    user.settle()
    assert np.isinf(user.panel.inspector.shown.inspection.curve.noise).nonzero()[0].tolist() == [2]
    before = user.opened.results[0]["T2"][14:].std()
    user.choose("The maps are noisy")
    assert user.opened.results[0]["T2"][14:].std() < 0.7 * before and "Smoothed" in user.panel.banner.text()
    assert "--corrupt-echoes 3 --noisy-maps" in fit_command(user.opened.exams[0].request)


def test_a_region_is_pooled_and_refined(user, decay):
    user.drop(decay)
    user.press("E")
    user.drag((15, 8, 1), (21, 14, 1))
    user.choose("One value for this region")
    assert "T2 " in user.told[-1] and "Not uniform" not in user.told[-1]
    user.choose("Refine this region")
    assert user.opened.results[0].record.refined_voxels == len(user.controller.editor.members(1))
    user.drag((8, 8, 1), (16, 14, 1))
    user.choose("One value for this region")
    assert "Not uniform" in user.told[-1]
