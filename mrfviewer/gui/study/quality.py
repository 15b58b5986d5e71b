"""Quality control: the exams that stand out, and every exam's pictures in pages."""

from PyQt6.QtCore import QSignalBlocker, Qt, pyqtSignal
from PyQt6.QtGui import QColor, QImage, QPixmap, QResizeEvent
from PyQt6.QtWidgets import QScrollArea, QWidget

from mrfviewer.gui.dialogs import Table, button
from mrfviewer.gui.study.controller import StudyController
from mrfviewer.gui.theme import label
from mrfviewer.gui.widgets import column, make, row
from mrfviewer.gui.wording import in_window
from mrfviewer.render import palette
from mrfviewer.render.text import number, quantity
from mrfviewer.study.summaries.contact_sheets import EXAMS_A_PAGE, sheet_file
from mrfviewer.study.summaries.quality import tissue_bvf

# Each column's heading, the kind of flag that colours it, and its tip.
_COLUMNS = (
    ("Exam", "", "Those that stand out come first. Double-click one to open it."),
    ("Tissue BVf", "dose", "The median of all tissue. It follows the dose that reached the blood."),
    ("SNR", "noise", "The usual voxel's highest signal over its noise."),
    ("Motion", "motion", "How far the tissue moved between the scans before and after contrast. It was corrected."),
    ("Misfit (χ²)", "misfit", "The median residual over the noise. A good fit has about 1."),
    ("Finding", "", "What stands out, or why the exam failed."),
)
_MOST_ROWS = 200


class QualityView(QWidget):
    opened = pyqtSignal(str)

    def __init__(self, controller: StudyController) -> None:
        super().__init__()
        self._controller = controller
        self._keys: list[str] = []
        self.table = Table([each[0] for each in _COLUMNS], [each[2] for each in _COLUMNS])
        self._more = label(role="muted")
        self.setLayout(column(self.table, self._more, growing=self.table, margins=(8, 8, 8, 4)))
        self.table.activated.connect(lambda index: self.opened.emit(self._keys[index.row()]))
        self.table.clicked.connect(lambda index: controller.select(self._keys[index.row()]))
        controller.results_changed.connect(self._follow)

    def showEvent(self, event: object) -> None:
        self._follow()

    def _follow(self) -> None:
        controller = self._controller
        if not (self.isVisible() and controller.study):
            return
        outcomes = controller.outcomes
        keys = [key for key in controller.study.subjects if key in outcomes]
        keys.sort(key=lambda key: (not outcomes[key].failure, key not in controller.flags))
        self._keys = keys[:_MOST_ROWS]
        self._more.setText(f"The first {_MOST_ROWS} of {len(keys):,} exams. The exported tables hold all.")
        self._more.setVisible(len(keys) > _MOST_ROWS)
        with QSignalBlocker(self.table):
            self.table.fill([self._cells(key) for key in self._keys])
        for line, key in enumerate(self._keys):
            kinds = {flag.kind for flag in controller.flags.get(key, ())}
            for index, (heading, kind, _) in enumerate(_COLUMNS):
                if (item := self.table.item(line, index)) and (kind in kinds or heading == "Finding"):
                    item.setForeground(QColor(palette.WARNING))

    def _cells(self, key: str) -> list[str]:
        outcome = self._controller.outcomes[key]
        found = outcome.soundness
        findings = " ".join(flag.text for flag in self._controller.flags.get(key, ()))
        return [
            outcome.subject.label,
            quantity(tissue_bvf(outcome), "%"),
            number(found.snr, 2),
            f"{found.motion_voxels:.1f} voxels" if found.motion_voxels >= 0 else "–",
            number(found.misfit, 2),
            outcome.failure.worded(in_window) if outcome.failure else findings,
        ]


class SheetView(QWidget):
    """The page that holds the chosen exam. Only that page is in memory."""

    def __init__(self, controller: StudyController) -> None:
        super().__init__()
        self._controller = controller
        self._image = QImage()
        self.picture = label(role="muted")
        self.picture.setAlignment(Qt.AlignmentFlag.AlignHCenter | Qt.AlignmentFlag.AlignTop)
        self.picture.setMinimumWidth(1)
        self._area = make(QScrollArea, widgetResizable=True)
        self._area.setWidget(self.picture)
        self.earlier = button("‹", "The page before.", lambda: self._turn(-1))
        self.later = button("›", "The next page.", lambda: self._turn(1))
        self.caption = label(role="muted")
        pages = row(self.earlier, self.later, self.caption, growing=self.caption)
        self.setLayout(column(pages, self._area, growing=self._area, margins=(8, 6, 8, 4)))
        for signal in (controller.finished, controller.study_changed, controller.selection_changed):
            signal.connect(self._follow)

    def showEvent(self, event: object) -> None:
        self._follow()

    def resizeEvent(self, event: QResizeEvent | None) -> None:
        self._scale()

    def _place(self) -> tuple[list[str], int]:
        """The exams' keys, and the page of the chosen one."""
        keys = list(self._controller.study.included) if self._controller.study else []
        selected = self._controller.selected
        return keys, keys.index(selected) // EXAMS_A_PAGE if selected in keys else 0

    def _turn(self, pages: int) -> None:
        keys, page = self._place()
        self._controller.select(keys[(page + pages) * EXAMS_A_PAGE])

    def _follow(self) -> None:
        controller = self._controller
        if not (self.isVisible() and controller.study):
            return
        keys, page = self._place()
        count = -(-len(keys) // EXAMS_A_PAGE)
        self.caption.setText(f"Page {page + 1} of {count}: each exam's middle slice, on one colour scale.")
        self.earlier.setEnabled(page > 0)
        self.later.setEnabled(page + 1 < count)
        is_current = not (controller.running or controller.waiting)
        self._image = QImage(str(sheet_file(controller.study.home, page))) if is_current else QImage()
        self._scale()

    def _scale(self) -> None:
        if self._image.isNull():
            self.picture.setText("The pictures appear once every exam is fitted.")
            return
        ratio = self.devicePixelRatioF()
        width = round(min(self._image.width(), self.width() - 40) * ratio)
        scaled = QPixmap.fromImage(self._image.scaledToWidth(width, Qt.TransformationMode.SmoothTransformation))
        scaled.setDevicePixelRatio(ratio)
        self.picture.setPixmap(scaled)
