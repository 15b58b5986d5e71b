"""A real window, and a user who works it with real events."""

import gc
import threading

import numpy as np
import pytest
from PyQt6.QtCore import QCoreApplication, QEvent, QMimeData, QPoint, QPointF, Qt, QTimer, QUrl
from PyQt6.QtGui import QDropEvent, QKeySequence, QWheelEvent
from PyQt6.QtTest import QTest
from PyQt6.QtWidgets import QApplication, QFileDialog, QMainWindow, QMessageBox

from mrfviewer.gui.theme import apply_theme
from mrfviewer.gui.window import MainWindow

LEFT, PLAIN = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier


class User:
    """Each dialog gets the next of `replies`: a button, or a function of the dialog. Messages are kept in `told`."""

    def __init__(self, qtbot, monkeypatch):
        self.qtbot, self.replies, self.told, self.picks = qtbot, [], [], []
        self.window = MainWindow()
        self.panel, self.controller, self.canvas = (
            self.window.maps,
            self.window.maps.controller,
            self.window.maps.canvas,
        )
        self.window.resize(1366, 740)
        self.window.show()
        self.watcher = QTimer()
        self.watcher.timeout.connect(self._reply)
        self.watcher.start(5)
        for name in ("getOpenFileName", "getSaveFileName"):
            monkeypatch.setattr(QFileDialog, name, lambda *_: (str(self.picks.pop(0)), ""))
        monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(self.picks.pop(0)))

    @property
    def opened(self):
        return self.controller.opened

    def _reply(self):
        if not (dialog := QApplication.activeModalWidget()):
            return
        if isinstance(dialog, QMessageBox):
            self.told.append(dialog.text())
            if len(dialog.buttons()) == 1:
                dialog.accept()
                return
        if not self.replies:
            dialog.reject()
            raise AssertionError(f"unexpected dialog: {dialog.windowTitle()} {self.told[-1:]}")
        if callable(reply := self.replies.pop(0)):
            reply(dialog)
            dialog.accept()
        else:
            QTest.mouseClick(dialog.button(QMessageBox.StandardButton[reply]), LEFT)

    def settle(self):
        jobs = self.window.jobs
        self.qtbot.waitUntil(lambda: not (jobs.busy or QApplication.activeModalWidget()), timeout=300_000)
        self.canvas.repaint()

    def drop(self, *paths, wait=True):
        data = QMimeData()
        data.setUrls([QUrl.fromLocalFile(str(path)) for path in paths])
        self.window.dropEvent(QDropEvent(QPointF(), Qt.DropAction.CopyAction, data, LEFT, PLAIN))
        if wait:
            self.settle()

    def press(self, keys, *picks):
        self.picks += picks
        self.window.activateWindow()
        self.qtbot.waitUntil(self.window.isActiveWindow)
        QTest.keySequence(self.canvas, QKeySequence(keys))
        self.settle()

    def choose(self, text, *picks):
        self.picks += picks
        self.window.actions_by_text[text].trigger()
        self.settle()

    def tile(self, key=None):
        return next(tile for tile in self.canvas.tiles() if key in (None, tile.layer.key))

    def point(self, voxel, key=None):
        tile = self.tile(key)
        return tile.transform.map(QPointF(*tile.plane.place(voxel)[:2])).toPoint()

    def click(self, voxel, key=None):
        QTest.mouseClick(self.canvas, LEFT, pos=self.point(voxel, key))
        self.settle()

    def drag(self, *voxels, button=LEFT):
        points = [self.point(voxel) for voxel in voxels]
        QTest.mousePress(self.canvas, button, pos=points[0])
        for point in points[1:]:
            QTest.mouseMove(self.canvas, point)
        QTest.mouseRelease(self.canvas, button, pos=points[-1])
        self.settle()

    def wheel(self, notches, modifier=PLAIN):
        at, none = self.tile().area.center(), Qt.MouseButton.NoButton
        turn = QPoint(0, 120 * notches)
        QApplication.sendEvent(
            self.canvas, QWheelEvent(at, at, QPoint(), turn, none, modifier, Qt.ScrollPhase.NoScrollPhase, False)
        )

    def type_in(self, key, text):
        field = self.panel.scan_box.fields[key]
        field.selectAll()
        QTest.keyClicks(field, text)
        QTest.keyClick(field, Qt.Key.Key_Return)
        self.qtbot.wait(10)
        self.settle()

    def labels(self):
        return np.array(self.opened.editor.regions.labels)

    def leave(self):
        self.replies[:] = ["Discard"] * 2
        assert self.window.close()
        self.watcher.stop()
        self.window.deleteLater()


@pytest.fixture
def launch(qtbot, qapp, monkeypatch, tmp_path):
    """Makes windows, and fails if one leaves a thread or a widget behind."""
    monkeypatch.setenv("MRFVIEWER_STATE", str(tmp_path / "state"))
    if not qapp.styleSheet():
        apply_theme(qapp)
    users, before = [], set(qapp.topLevelWidgets())

    def make():
        for earlier in users:
            earlier.watcher.stop()
        users.append(User(qtbot, monkeypatch))
        return users[-1]

    yield make
    threads = [thread for user in users for lane in vars(user.window.jobs).values() for thread in lane._pool._threads]
    for user in reversed(users):
        user.watcher.start(5)
        user.leave()
    QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    left = [each for each in set(qapp.topLevelWidgets()) - before if each.isVisible() or isinstance(each, QMainWindow)]
    assert not left
    assert not set(threads) & set(threading.enumerate())
    assert gc.isenabled()


@pytest.fixture
def user(launch):
    return launch()


@pytest.fixture
def fitted(user, decay):
    user.drop(decay)
    assert [scan.finished for scan in user.opened.exams] == [True]
    return user
