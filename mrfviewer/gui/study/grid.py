"""Subjects down, days across: each exam's picture and figure, and each subject's change."""

from typing import Any, NamedTuple

from PyQt6.QtCore import QAbstractTableModel, QModelIndex, QRectF, Qt, pyqtSignal
from PyQt6.QtGui import QColor, QPainter, QPen
from PyQt6.QtWidgets import QAbstractItemView, QHeaderView, QStyle, QStyledItemDelegate, QTableView

from mrfviewer.figures.drawing import write
from mrfviewer.gui.dialogs import as_tip
from mrfviewer.gui.study.controller import StudyController
from mrfviewer.gui.study.thumbnails import ColourKey, Thumbnails
from mrfviewer.gui.study.wording import ARROWS, change_text, figure_text
from mrfviewer.gui.wording import in_window
from mrfviewer.render import palette
from mrfviewer.study.labels import day_name, days_in_order, natural
from mrfviewer.study.subject import Outcome
from mrfviewer.study.summaries.over_time import Point, direction

_WIDTH = 192
_CHANGE_WIDTH = 126
_HEIGHT = 66
_PICTURE_WIDTH = 78
_LINE = 17
_HEADING = 26
_CHANGE_TIP = "From the subject's first day to its last, with the 90 % interval. ≈ means that it may not have changed."


class Cell(NamedTuple):
    """Three lines of text. A `doubt` is shown in the third."""

    figure: str = ""
    interval: str = ""
    remark: str = ""
    doubt: str = ""
    tip: str = ""
    colour: str = palette.TEXT
    outcome: Outcome | None = None


class GridModel(QAbstractTableModel):
    """The first column holds the subjects' changes, and is hidden in a study of one day."""

    def __init__(self, controller: StudyController) -> None:
        super().__init__(controller)
        self._controller = controller
        self._groups: dict[str, str] = {}
        self.names: list[str] = []
        self.days: list[str] = []
        self.keys: dict[tuple[int, int], str] = {}

    def rebuild(self) -> None:
        study = self._controller.study
        # Where an exam that is left out shares its place with another, that one is shown.
        subjects = study.subjects | study.included if study else {}
        self.beginResetModel()
        self._groups = {each.name: each.group for each in subjects.values()}
        self.names = sorted(self._groups, key=lambda name: natural(self._groups[name]))
        self.days = days_in_order(each.day for each in subjects.values())
        rows = {name: row for row, name in enumerate(self.names)}
        columns = {day: column for column, day in enumerate(self.days, 1)}
        self.keys = {(rows[each.name], columns[each.day]): key for key, each in subjects.items()}
        self.endResetModel()

    def rowCount(self, parent: Any = None) -> int:
        return len(self.names)

    def columnCount(self, parent: Any = None) -> int:
        return len(self.days) + 1

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> Any:
        is_row = orientation == Qt.Orientation.Vertical
        if role == Qt.ItemDataRole.DisplayRole and is_row:
            return f"{self.names[section]}\n{self._groups[self.names[section]]}".strip()
        if role == Qt.ItemDataRole.DisplayRole:
            return day_name(self.days[section - 1]) if section else "Change"
        return _CHANGE_TIP if role == Qt.ItemDataRole.ToolTipRole and not (is_row or section) else None

    def data(self, index: QModelIndex, role: int = 0) -> Any:
        if role == Qt.ItemDataRole.DisplayRole:
            return " ".join(filter(None, self.cell(index)[:4]))
        return as_tip(self.cell(index).tip) if role == Qt.ItemDataRole.ToolTipRole else None

    def key_at(self, index: QModelIndex) -> str:
        """A subject's change stands for its last exam."""
        columns = [index.column()] if index.column() else range(len(self.days), 0, -1)
        return next(filter(None, (self.keys.get((index.row(), column)) for column in columns)), "")

    def cell(self, index: QModelIndex) -> Cell:
        points = self._controller.courses.get(self.names[index.row()], [])
        if not index.column():
            return self._change(points)
        return self._exam(key, points) if (key := self.key_at(index)) else Cell()

    def _exam(self, key: str, points: list[Point]) -> Cell:
        controller = self._controller
        assert controller.study
        subject = controller.study.subjects[key]
        tip = f"{subject.label}: {', '.join(subject.scan_kinds)}."
        if not controller.study.entry(key).included:
            return Cell("left out", tip=tip, colour=palette.MUTED)
        if not (outcome := controller.outcomes.get(key)):
            state = "fitting…" if controller.running else "not fitted yet"
            return Cell(state, ", ".join(subject.scan_kinds), tip=tip, colour=palette.MUTED)
        if outcome.failure:
            cause = outcome.failure.worded(in_window)
            return Cell("failed", cause, tip=cause, colour=palette.WARNING)
        flags = controller.flags.get(key, [])
        doubt = f"check: {', '.join(dict.fromkeys(flag.kind for flag in flags))}" if flags else ""
        tip = " ".join([tip, *(flag.text for flag in flags), "Double-click for its maps."])
        if not (point := next((each for each in points if each.outcome is outcome), None)):
            return Cell("–", self._why_no_figure(outcome), "", doubt, tip, palette.MUTED, outcome)
        quantity = controller.quantity
        value, interval = _parted(figure_text(point.figure, quantity, controller.units[quantity.parameter]))
        drawn = controller.study.entry(key).drawn
        remark = f"drawn on {day_name(drawn.carried_from).lower()}" if drawn and drawn.carried_from else ""
        return Cell(value, interval, remark, doubt, tip, palette.TEXT, outcome)

    def _why_no_figure(self, outcome: Outcome) -> str:
        region, _, measure = self._controller.quantity
        if not any(row.region.lower() == region.lower() for row in (*outcome.statistics, *outcome.whole)):
            return "not outlined"
        has_reference = any(row.reference for row in outcome.statistics)
        return "no reference" if measure == "ratio_to_reference" and not has_reference else "not determined"

    def _change(self, points: list[Point]) -> Cell:
        if len(points) < 2:
            return Cell("–", tip=_CHANGE_TIP, colour=palette.MUTED)
        controller = self._controller
        first, last = points[0], points[-1]
        quantity = controller.quantity
        value, interval = _parted(change_text(last.since_first, quantity, controller.units[quantity.parameter]))
        sense = direction(last.since_first)
        span = f"{day_name(first.outcome.subject.day)} to {last.outcome.subject.day}"
        if controller.may_be_the_dose(first.outcome, last.outcome):
            return Cell(f"? {value}", interval, span, "may be the dose", _CHANGE_TIP, palette.MUTED)
        colour = palette.ACCENT if sense else palette.MUTED
        return Cell(f"{ARROWS[sense]} {value}", interval, span, "", _CHANGE_TIP, colour)


def _parted(text: str) -> tuple[str, str]:
    """A figure's value, and its interval."""
    value, _, interval = text.partition(" (")
    return value, interval.removesuffix(")")


class _CellPainter(QStyledItemDelegate):
    def __init__(self, grid: "Grid", controller: StudyController) -> None:
        super().__init__(grid)
        self._model = grid.cells
        self._controller = controller
        self.thumbnails = Thumbnails(controller.jobs.quick, self)

    def paint(self, painter: QPainter | None, option: Any, index: QModelIndex) -> None:
        assert painter
        cell = self._model.cell(index)
        if not cell.figure:
            return
        box = QRectF(option.rect).adjusted(2.5, 2.5, -2.5, -2.5)
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        if index.column():
            selected = option.state & QStyle.StateFlag.State_Selected
            painter.setPen(QPen(QColor(palette.ACCENT if selected else palette.CONTROL)))
            painter.setBrush(QColor(palette.FIELD))
            painter.drawRoundedRect(box, 4, 4)
        text = box.adjusted(8, 0, -4, 0)
        if cell.outcome:
            picture = QRectF(box.left() + 4, box.top() + 3, _PICTURE_WIDTH, box.height() - 6)
            self.thumbnails.paint(painter, picture, cell.outcome, self._controller.quantity.parameter)
            text.setLeft(picture.right() + 8)
        third = cell.doubt or cell.remark
        lines = 1 + bool(cell.interval) + bool(third)
        line = QRectF(text.left(), box.center().y() - lines * _LINE / 2, text.width(), _LINE)
        write(painter, line, cell.figure, cell.colour, size=14 if cell.colour != palette.MUTED else 13, bold=True)
        if cell.interval:
            line.translate(0, _LINE)
            write(painter, line, cell.interval, palette.MUTED)
        write(painter, line.translated(0, _LINE), third, palette.WARNING if cell.doubt else palette.MUTED)
        painter.restore()


class Grid(QTableView):
    opened = pyqtSignal(str)

    def __init__(self, controller: StudyController) -> None:
        super().__init__()
        self._controller = controller
        self.cells = GridModel(controller)
        self.setModel(self.cells)
        painter = _CellPainter(self, controller)
        self.setItemDelegate(painter)
        self.colour_key = ColourKey(painter.thumbnails, controller)
        self.setShowGrid(False)
        self.setMinimumHeight(_HEIGHT + _HEADING)
        self.setCornerButtonEnabled(False)
        self.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.setVerticalScrollMode(QAbstractItemView.ScrollMode.ScrollPerPixel)
        self.setHorizontalScrollMode(QAbstractItemView.ScrollMode.ScrollPerPixel)
        self.setProperty("role", "bare")
        for header, size in ((self.horizontalHeader(), _WIDTH), (self.verticalHeader(), _HEIGHT)):
            assert header is not None
            header.setDefaultSectionSize(size)
            header.setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
            header.setHighlightSections(False)
            header.setSectionsClickable(False)
            header.setDefaultAlignment(Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter)
            header.setMaximumWidth(180 if size == _HEIGHT else header.maximumWidth())
        viewport = self.viewport()
        assert viewport
        self.activated.connect(self._open)
        painter.thumbnails.arrived.connect(viewport.update)
        controller.study_changed.connect(self._rebuild)
        controller.results_changed.connect(viewport.update)
        controller.selection_changed.connect(self._show_selection)

    def height_for(self, rows: int) -> int:
        """That at which this many subjects are in view, or all if they are fewer."""
        scrolls = _CHANGE_WIDTH + len(self.cells.days) * _WIDTH + _WIDTH / 3 > self.width()
        return min(rows, len(self.cells.names)) * _HEIGHT + _HEADING + (_HEADING // 2 if scrolls else 0) + 2

    def index_of(self, key: str) -> QModelIndex:
        place = next((place for place, each in self.cells.keys.items() if each == key), (-1, -1))
        return self.cells.index(*place)

    def currentChanged(self, current: QModelIndex, previous: QModelIndex) -> None:
        super().currentChanged(current, previous)
        if current.isValid() and (key := self.cells.key_at(current)):
            self._controller.select(key)

    def _open(self, index: QModelIndex) -> None:
        if key := self.cells.key_at(index):
            self.opened.emit(key)

    def _rebuild(self) -> None:
        self.cells.rebuild()
        self.setColumnWidth(0, _CHANGE_WIDTH)
        self.setColumnHidden(0, len(self.cells.days) < 2)
        self._show_selection()

    def _show_selection(self) -> None:
        self.setCurrentIndex(self.index_of(self._controller.selected))
