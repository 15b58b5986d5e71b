"""Small dialogs and controls that every workspace uses. None reads its text as markup."""

from collections.abc import Callable, Iterable, Sequence
from html import escape
from pathlib import Path
from typing import Any

from PyQt6.QtCore import Qt
from PyQt6.QtGui import QKeySequence
from PyQt6.QtWidgets import (
    QAbstractItemView,
    QComboBox,
    QDialog,
    QDialogButtonBox,
    QFileDialog,
    QGridLayout,
    QMessageBox,
    QPushButton,
    QTableWidget,
    QTableWidgetItem,
    QWidget,
)

from mrfviewer.gui.actions import Action
from mrfviewer.gui.theme import label
from mrfviewer.gui.widgets import column, make

Answer = QMessageBox.StandardButton


def _box(parent: QWidget, text: str, icon: QMessageBox.Icon, buttons: Answer) -> QMessageBox:
    box = QMessageBox(icon, "mrfviewer", text, buttons, parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    return box


def tell(parent: QWidget, text: str, icon: QMessageBox.Icon = QMessageBox.Icon.NoIcon) -> None:
    _box(parent, text, icon, Answer.Ok).open()


def ask(parent: QWidget, text: str, buttons: Answer) -> Answer:
    return Answer(_box(parent, text, QMessageBox.Icon.Question, buttons).exec())


def agrees(parent: QWidget, question: str) -> bool:
    return ask(parent, question, Answer.Yes | Answer.No) == Answer.Yes


def choose_files(parent: QWidget, title: str, kinds: str = "") -> list[Path]:
    return [Path(name) for name in QFileDialog.getOpenFileNames(parent, title, "", kinds)[0]]


def choose_file(parent: QWidget, title: str, kinds: str = "") -> Path | None:
    return Path(name) if (name := QFileDialog.getOpenFileName(parent, title, "", kinds)[0]) else None


def choose_folder(parent: QWidget, title: str) -> Path | None:
    return Path(name) if (name := QFileDialog.getExistingDirectory(parent, title)) else None


def choose_target(parent: QWidget, title: str, name: str, kinds: dict[str, str]) -> Path | None:
    """`kinds` maps each ending to its description. A name typed without one gets that of the chosen kind."""
    filters = {f"{description} (*{ending})": ending for ending, description in kinds.items()}
    chosen, kind = QFileDialog.getSaveFileName(parent, title, name, ";;".join(filters))
    if not chosen or chosen.lower().endswith(tuple(kinds)):
        return Path(chosen) if chosen else None
    path = Path(chosen + filters.get(kind, next(iter(kinds))))
    return path if not path.exists() or agrees(parent, f"Replace {path.name}?") else None


def confirmed(parent: QWidget, title: str, *widgets: QWidget, cancel: bool = True) -> bool:
    """Show the widgets above OK and Cancel. They outlive the dialog for as long as the caller runs."""
    dialog = make(QDialog, parent=parent, windowTitle=title, minimumWidth=440)
    kinds = QDialogButtonBox.StandardButton
    offered = kinds.Ok | kinds.Cancel if cancel else kinds.Ok
    buttons = make(QDialogButtonBox, standardButtons=offered, accepted=dialog.accept, rejected=dialog.reject)
    dialog.setLayout(column(*widgets, buttons))
    try:
        return bool(dialog.exec())
    finally:
        dialog.deleteLater()


def as_tip(text: str) -> str:
    """A tooltip that wraps, and shows any markup in the text as it is."""
    return f"<p>{escape(text)}</p>" if text else ""


def button(text: str, tip: str, run: Callable[[], object], role: str = "") -> QPushButton:
    """`role` is primary or compact."""
    widget = make(QPushButton, text=text, toolTip=tip, focusPolicy=Qt.FocusPolicy.TabFocus, clicked=lambda: run())
    widget.setProperty("role", role)
    return widget


class Combo(QComboBox):
    """Chooses among values, each under its own words, and calls `run` with the one that the user picks."""

    def __init__(self, options: dict[Any, str], tip: str, run: Callable[[Any], object] = lambda value: None) -> None:
        super().__init__()
        self.setToolTip(tip)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.options: dict[Any, str] = {}
        self.offer(options)
        self.activated.connect(lambda: run(self.value))

    def offer(self, options: dict[Any, str]) -> None:
        if list(options.items()) != list(self.options.items()):
            self.options = dict(options)
            self.clear()
            self.addItems(options.values())

    @property
    def value(self) -> Any:
        return list(self.options)[self.currentIndex()] if self.options else None

    def select(self, value: Any) -> None:
        if value in self.options:
            self.setCurrentIndex(list(self.options).index(value))

    def wheelEvent(self, event: Any) -> None:
        event.ignore()


class Table(QTableWidget):
    """Rows of text to read and select."""

    def __init__(self, headings: Sequence[str], tips: Sequence[str] = ()) -> None:
        super().__init__(0, len(headings))
        for index, heading in enumerate(headings):
            item = QTableWidgetItem(heading)
            item.setToolTip(tips[index] if tips else "")
            self.setHorizontalHeaderItem(index, item)
        self.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.setShowGrid(False)
        self.setWordWrap(False)
        across = self.horizontalHeader()
        down = self.verticalHeader()
        assert across is not None and down is not None
        across.setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
        across.setStretchLastSection(True)
        across.setHighlightSections(False)
        down.setDefaultSectionSize(21)
        down.hide()

    def fill(self, rows: Sequence[Sequence[str]]) -> None:
        self.setRowCount(len(rows))
        for row, texts in enumerate(rows):
            for index, text in enumerate(texts):
                item = QTableWidgetItem(text)
                item.setToolTip(as_tip(text) if len(text) > 24 else "")
                self.setItem(row, index, item)
        for index in range(self.columnCount() - 1):
            self.resizeColumnToContents(index)
            self.setColumnWidth(index, min(self.columnWidth(index), 260) + 4)


def show_shortcuts(parent: QWidget, gestures: Iterable[tuple[str, str]], actions: Iterable[Action]) -> None:
    native = QKeySequence.SequenceFormat.NativeText
    keyed = [(QKeySequence(each.shortcut).toString(native), each.text.rstrip("…")) for each in actions if each.shortcut]
    rows = [*gestures, *keyed]
    half = (len(rows) + 1) // 2
    sheet = QWidget()
    grid = QGridLayout(sheet)
    grid.setHorizontalSpacing(18)
    for number, (keys, effect) in enumerate(rows):
        grid.addWidget(label(keys, "muted"), number % half, 2 * (number // half), Qt.AlignmentFlag.AlignRight)
        grid.addWidget(label(effect), number % half, 2 * (number // half) + 1)
    confirmed(parent, "Mouse and keys", sheet, cancel=False)
