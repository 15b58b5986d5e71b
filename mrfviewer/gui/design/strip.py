"""The strip above the workspace: what judges the masks, their names, and the ways to keep them."""

from PyQt6.QtCore import QSignalBlocker, Qt
from PyQt6.QtGui import QColor, QIcon, QPixmap
from PyQt6.QtWidgets import QButtonGroup, QFrame, QMenu, QPushButton, QTabBar, QWidget

from mrfviewer.gui.design.legend_plot import mask_colours
from mrfviewer.gui.theme import label
from mrfviewer.gui.widgets import make, row

IMAGES, MAPS = range(2)
_JUDGES = {
    "Images": "Paint or optimise a mask, and see what it does to fully sampled test images.",
    "Maps": "See what the masks do to the maps of the scan that is open in Maps, and how fast it may go.",
}
_SWATCH = 9


def _menu_button(text: str, tip: str) -> tuple[QPushButton, QMenu]:
    # The spaces leave room for the arrow.
    button = make(QPushButton, text=f"{text}    ", toolTip=tip)
    menu = make(QMenu, parent=button, toolTipsVisible=True)
    button.setMenu(menu)
    return button, menu


class Strip(QFrame):
    def __init__(self) -> None:
        super().__init__()
        self.setProperty("role", "strip")
        self._names: list[str] = []
        self.judges = QButtonGroup(self)
        for judge, (name, tip) in enumerate(_JUDGES.items()):
            button = make(QPushButton, parent=self, text=name, toolTip=tip, checkable=True, checked=judge == IMAGES)
            self.judges.addButton(button, judge)
        self.names = make(QTabBar, drawBase=False, expanding=False, focusPolicy=Qt.FocusPolicy.NoFocus)
        self.names.setToolTip("Your masks. Click one to edit it, and double-click to rename it.")
        masks, self.masks_menu = _menu_button("Masks", "Import, copy, rename or remove a mask.")
        self.save = make(QPushButton, text="Save", toolTip="Save the masks and the settings as a design.")
        export, self.export_menu = _menu_button("Export", "A mask for the scanner, the figure or the table.")
        left = make(QWidget, minimumWidth=212, maximumWidth=212)
        left.setLayout(row(label("Judge by", "muted"), *self.judges.buttons(), margins=(0, 0, 0, 0), spacing=4))
        gap = QWidget()
        self.setLayout(row(left, self.names, masks, gap, self.save, export, growing=gap, margins=(10, 3, 6, 3)))

    def show_masks(self, names: list[str], selected: str) -> None:
        with QSignalBlocker(self.names):
            if names != self._names:
                self._list(names)
            self.names.setCurrentIndex(names.index(selected) if selected in names else 0)

    def _list(self, names: list[str]) -> None:
        self._names = names
        while self.names.count():
            self.names.removeTab(0)
        for name, colour in mask_colours(names).items():
            swatch = QPixmap(_SWATCH, _SWATCH)
            swatch.fill(QColor(colour))
            self.names.addTab(QIcon(swatch), name.replace("&", "&&"))
