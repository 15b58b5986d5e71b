"""The main window: menus, the switch between workspaces, and the status bar."""

from importlib import import_module
from importlib.resources import files
from pathlib import Path
from typing import Any

from PyQt6.QtCore import QSize, Qt, pyqtSignal
from PyQt6.QtGui import QAction, QCloseEvent, QDragEnterEvent, QDropEvent, QIcon
from PyQt6.QtWidgets import (
    QMainWindow,
    QMenu,
    QMenuBar,
    QMessageBox,
    QProgressBar,
    QPushButton,
    QSizePolicy,
    QStackedWidget,
    QStatusBar,
    QTabBar,
)

from mrfviewer import __version__
from mrfviewer.gui.actions import Action
from mrfviewer.gui.collector import Collector
from mrfviewer.gui.dialogs import show_shortcuts, tell
from mrfviewer.gui.faults import show_fault
from mrfviewer.gui.jobs import Jobs
from mrfviewer.gui.maps.menu import menu_of
from mrfviewer.gui.maps.panel import MapsPanel
from mrfviewer.gui.recovery import left_behind
from mrfviewer.gui.theme import label
from mrfviewer.gui.widgets import make
from mrfviewer.workspace.stored import DESIGN_SUFFIX

DESIGN = "k-space design"
# Each workspace's panel in `gui`. All but the first are made when first shown. A panel has `status`, `open` and
# `menu_actions`, and where it needs them, `attach`, `gestures`, `menus_changed`, `files` and `may_close`.
WORKSPACES = {
    "Maps": "maps.panel.MapsPanel",
    "Study": "study.panel.StudyPanel",
    DESIGN: "design.workspace.DesignWorkspace",
    "Protocol": "protocol.panel.ProtocolPanel",
}
_MENUS = ("File", "Edit", "View", "Fit", "Regions", "Help")
_ROOMY = QSize(1680, 1000)


class MainWindow(QMainWindow):
    faulted = pyqtSignal(object)

    def __init__(self) -> None:
        super().__init__()
        self.setWindowTitle("mrfviewer[*]")
        self.setWindowIcon(QIcon(str(files("mrfviewer.resources") / "icon.svg")))
        self.setAcceptDrops(True)
        self.jobs = Jobs(self)
        self._collector = Collector(self.jobs)
        self.panels: dict[str, Any] = {}
        self.actions_by_text: dict[str, QAction] = {}
        self._stack = QStackedWidget()
        self._bar = QMenuBar()
        self.switch = make(QTabBar, drawBase=False, focusPolicy=Qt.FocusPolicy.NoFocus)
        self._menus: list[QMenu] = []
        self.setCentralWidget(self._stack)
        self.setMenuBar(self._bar)
        self._bar.setNativeMenuBar(False)
        for name in WORKSPACES:
            self.switch.addTab(name)
        self.switch.currentChanged.connect(lambda index: self.show_workspace(self.switch.tabText(index)))
        self._bar.setCornerWidget(self.switch)
        self._build_status_bar()
        self.maps: MapsPanel = self.show_workspace("Maps")
        self.maps.files.design_found.connect(lambda paths: self.show_workspace(DESIGN).open(paths))
        self.maps.compare_asked.connect(self._compare)
        self.comparison: Any = None
        self.maps.files.study_found.connect(lambda source: self.show_workspace("Study").open_source(source))
        self.maps.controller.workspace_changed.connect(self._build_menus)
        self.maps.controller.workspace_changed.connect(self._status.clear)
        for lane in (self.jobs.long, self.jobs.quick, self.jobs.study):
            lane.failed.connect(self.complain)
        self.faulted.connect(self._show_fault)
        self.resize(_ROOMY)

    def show_whole(self) -> None:
        """On a small screen, only the window manager knows how much its frame leaves."""
        screen = self.screen()
        assert screen
        room = screen.availableSize()
        self.resize(_ROOMY.boundedTo(room - QSize(16, 48)))
        if self.size() == _ROOMY:
            self.show()
        else:
            self.showMaximized()

    def start(self, paths: list[Path]) -> None:
        """Offer work left by a crash; otherwise open the files, or with none, the demo."""
        if not self.maps.files.offer_recovery(instead_of_files=bool(paths)):
            if paths:
                self.maps.open(paths)
            else:
                self.maps.open_demo()
        if left_behind(DESIGN_SUFFIX) and self.panel(DESIGN).files.offer_recovery(instead_of_files=False):
            self.show_workspace(DESIGN)

    def panel(self, name: str) -> Any:
        """A workspace's panel, without bringing it into view."""
        if name not in self.panels:
            module, kind = WORKSPACES[name].rsplit(".", 1)
            self.panels[name] = panel = getattr(import_module(f"mrfviewer.gui.{module}"), kind)(self.jobs)
            self._stack.addWidget(panel)
            panel.status.connect(self._status.setText)
            if hasattr(panel, "attach"):
                panel.attach(self)
            if hasattr(panel, "menus_changed"):
                panel.menus_changed.connect(self._build_menus)
            if hasattr(panel, "files"):
                panel.files.title_changed.connect(self._show_title)
        return self.panels[name]

    @property
    def _documents(self) -> list[Any]:
        return [panel.files for panel in self.panels.values() if hasattr(panel, "files")]

    def show_workspace(self, name: str) -> Any:
        self._stack.setCurrentWidget(self.panel(name))
        self._show_title()
        self.switch.setCurrentIndex(list(WORKSPACES).index(name))
        self._status.clear()
        self._build_menus()
        return self.panels[name]

    def _compare(self) -> None:
        from mrfviewer.gui.compare.dialog import CompareDialog

        self.comparison = self.comparison or CompareDialog(self.maps)
        self.comparison.present()

    def complain(self, message: str) -> None:
        tell(self, message, QMessageBox.Icon.Warning)

    def report_fault(self, kind: type[BaseException], error: BaseException, trace: object) -> None:
        """For `sys.excepthook`, without which PyQt aborts on an exception that escapes a slot."""
        # The signal brings an error from any thread to the window's.
        self.faulted.emit(error)

    def _show_fault(self, error: BaseException) -> None:
        for document in self._documents:
            document.autosave_now()
        show_fault(self, error)

    def _build_status_bar(self) -> None:
        bar = make(QStatusBar, sizeGripEnabled=False)
        self.setStatusBar(bar)
        self._status = label()
        self._status.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self._status.setContentsMargins(8, 0, 0, 0)
        self._stage = label()
        self._progress = make(QProgressBar, textVisible=False, minimumWidth=140, maximumWidth=140)
        tip = "Stop the work in the background, and keep what is done."
        self.cancel = make(QPushButton, text="Cancel", toolTip=tip, clicked=self._cancel)
        bar.addWidget(self._status, 1)
        for widget in (self._stage, self._progress, self.cancel, label("Research use only  ", "muted")):
            bar.addPermanentWidget(widget)
        bar.setFixedHeight(self.cancel.sizeHint().height() + 4)
        self.jobs.long.progressed.connect(self._show_progress)
        self.jobs.study.progressed.connect(self._show_study_progress)
        for lane in (self.jobs.long, self.jobs.study):
            lane.idle.connect(self._show_study_progress)
        self._show_progress()

    def _cancel(self) -> None:
        """The work whose progress is shown."""
        (self.jobs.long if self.jobs.long.busy else self.jobs.study).cancel()

    def _show_study_progress(self, stage: str = "", fraction: float = 0) -> None:
        if not self.jobs.long.busy:
            self._show_progress(stage, fraction)

    def _show_progress(self, stage: str = "", fraction: float = 0) -> None:
        self._stage.setText(f"{stage} {fraction:.0%}" if fraction else f"{stage}…")
        self._progress.setValue(round(100 * fraction))
        for widget in (self._stage, self._progress, self.cancel):
            widget.setVisible(bool(stage))

    def _show_title(self) -> None:
        """That of the document in view, or else of the case in Maps."""
        document = getattr(self._stack.currentWidget(), "files", self.panels["Maps"].files)
        if title := document.title():
            self.setWindowTitle(f"{title.replace('[*]', '')}[*] – mrfviewer")
        else:
            self.setWindowTitle("mrfviewer[*]")
        self.setWindowModified(document.unsaved)

    def _build_menus(self) -> None:
        panel: Any = self._stack.currentWidget()
        declared: list[Action] = menu_of(panel) if isinstance(panel, MapsPanel) else panel.menu_actions()
        gestures = getattr(panel, "gestures", ())
        about = f"mrfviewer {__version__}, under the GPL-3.0.\nFor research use only."
        declared += [
            Action("File", "-", print),
            Action("File", "Quit", self.close, "Ctrl+Q"),
            Action("Help", "Mouse and keys", lambda: show_shortcuts(self, gestures, declared), "F1"),
            Action("Help", "About", lambda: tell(self, about)),
        ]
        self._bar.clear()
        for old in self._menus:
            old.deleteLater()
        self._menus = []
        self.actions_by_text = {}
        for title in _MENUS:
            if actions := [action for action in declared if action.menu == title]:
                menu = make(QMenu, parent=self, title=f"&{title}", toolTipsVisible=True)
                self._menus.append(menu)
                self._bar.addMenu(menu)
                menu.addActions([self._action(action, menu) for action in actions])

    def _action(self, declared: Action, menu: QMenu) -> QAction:
        action = self.actions_by_text[declared.text] = QAction(declared.text.replace("&", "&&"), menu)
        action.setSeparator(declared.text == "-")
        action.setShortcut(declared.shortcut)
        action.setToolTip(declared.tip)
        if checked := declared.checked:
            action.setCheckable(True)
            menu.aboutToShow.connect(lambda: action.setChecked(checked()))
        action.triggered.connect(lambda: declared.run(not checked()) if checked else declared.run())
        return action

    def dragEnterEvent(self, event: QDragEnterEvent | None) -> None:
        if event and _dropped(event):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent | None) -> None:
        panel: Any = self._stack.currentWidget()
        if event and (paths := _dropped(event)):
            panel.open(paths)

    def closeEvent(self, event: QCloseEvent | None) -> None:
        assert event
        if not all(panel.may_close() for panel in self.panels.values() if hasattr(panel, "may_close")):
            event.ignore()
            return
        self.hide()
        self.jobs.close()
        self._collector.close()
        for document in self._documents:
            document.close()


def _dropped(event: QDropEvent) -> list[Path]:
    data = event.mimeData()
    return [Path(url.toLocalFile()) for url in data.urls() if url.isLocalFile()] if data else []
