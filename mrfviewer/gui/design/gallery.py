"""The fully sampled image, any number of masks, and a baseline, side by side on the same scales."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pyqtgraph as pg
from PyQt6.QtCore import QRectF, Qt, pyqtSignal
from PyQt6.QtWidgets import QScrollArea, QScrollBar, QWidget

from mrfviewer.gui import theme
from mrfviewer.gui.design.column import ERROR, GAP, LEAST_WIDTH, SPREAD, UNCERTAINTY, Column, Tile, stack_up
from mrfviewer.gui.design.legend_plot import BASELINE_COLOUR
from mrfviewer.gui.dialogs import Combo
from mrfviewer.gui.widgets import column, make, row
from mrfviewer.sampling.problem import Picture

_VIEWS = {ERROR: "Error", UNCERTAINTY: "Uncertainty", SPREAD: "Point spread"}
_ABOUT = {
    ERROR: "The difference from the fully sampled image.",
    UNCERTAINTY: "The SD that the reconstruction expects of itself, without seeing the full image.",
    SPREAD: "Where a point's signal lands along the phase-encode axis, before reconstruction.",
}
_ERROR_RANGE = 15
_BARS_WIDTH = 62


def _colour_bar(colours: pg.ColorMap, top: float, title: str) -> tuple[pg.ColorBarItem, QWidget]:
    bar = pg.ColorBarItem((0, top), width=8, colorMap=colours, interactive=False)
    bar.axis.setWidth(24)
    bar.layout.setContentsMargins(0, 8, 0, 8)
    bar.getAxis("left").setLabel(title)
    view = pg.GraphicsView()
    view.setCentralItem(bar)
    return bar, view


class Gallery(QWidget):
    """`columns` are the user's masks by name; they scroll between the two that stay. `changed` asks for pictures."""

    changed = pyqtSignal()

    def __init__(self) -> None:
        super().__init__()
        self.views = Combo(_VIEWS, "What the lower row shows.", self._switch)
        tip = "The hand-made mask to show. It takes as long to scan as the one that you are editing."
        self.choice = Combo({}, tip, lambda name: self.changed.emit())
        self._about = theme.label(_ABOUT[ERROR], "muted", wrap=True)
        self.reference = Tile()
        self.baseline = Column()
        self.columns: dict[str, Column] = {}
        # Columns are used again, so that none is deleted while a result for it is on its way.
        self._made: list[Column] = []
        self._current: Column | None = None
        self._grey, grey = _colour_bar(pg.ColorMap(None, ["#000", "#fff"]), 100, "Signal, % of peak")
        self._heat, heat = _colour_bar(pg.colormap.get("inferno"), _ERROR_RANGE, "% of peak")
        self._bars = make(QWidget, minimumWidth=_BARS_WIDTH, maximumWidth=_BARS_WIDTH)
        stack_up(self._bars, QWidget(), grey, heat)
        self._lay_out()
        self._link([self.reference, self.baseline.image, self.baseline.map])

    def _lay_out(self) -> None:
        self._choices = QWidget()
        gap = QWidget()
        parts = theme.label("LOWER ROW", "heading"), self.views, self._about, theme.label("BASELINE", "heading")
        self._choices.setLayout(column(*parts, self.choice, gap, growing=gap, margins=(2, 0, 10, 0)))
        cell = QWidget()
        cell.setLayout(row(self._choices, margins=(0, 0, 0, 0)))
        self._first = make(QWidget, minimumWidth=LEAST_WIDTH)
        title = theme.label("Fully sampled")
        header = QWidget()
        header.setLayout(row(title, theme.label("error 0 %", "muted"), growing=title, margins=(2, 0, 8, 0)))
        stack_up(self._first, header, self.reference, cell)
        self._masks = row(margins=(0, 0, 0, 0), spacing=GAP)
        inner = QWidget()
        inner.setLayout(self._masks)
        self._area = make(QScrollArea, widgetResizable=True, minimumWidth=LEAST_WIDTH)
        self._area.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._area.setWidget(inner)
        self._row = row(self._first, self._area, self.baseline, self._bars, margins=(0, 0, 0, 0), spacing=GAP)
        # The area's own bar would make its columns shorter than the others.
        self._scroll = make(QScrollBar, orientation=Qt.Orientation.Horizontal, visible=False, maximumHeight=10)
        self._scroll.setToolTip("There are more masks than fit.")
        own = self._area.horizontalScrollBar()
        assert own
        own.rangeChanged.connect(self._show_scroll_bar)
        own.valueChanged.connect(self._scroll.setValue)
        self._scroll.valueChanged.connect(own.setValue)
        self.setLayout(column(self._row, self._scroll, growing=self._row, margins=(0, 0, 0, 0)))

    def _show_scroll_bar(self, least: int, most: int) -> None:
        self._scroll.setRange(least, most)
        self._scroll.setPageStep(self._area.width())
        self._scroll.setVisible(most > least)
        self._show_current()

    @property
    def parts(self) -> list[QWidget]:
        """What a figure shows, from left to right."""
        return [self._first, *self.columns.values(), self.baseline, self._bars]

    @contextmanager
    def without_controls(self) -> Iterator[None]:
        self._choices.hide()
        try:
            yield
        finally:
            self._choices.show()

    @property
    def _tiles(self) -> list[Tile]:
        return [self.reference, *(tile for each in (self.baseline, *self._made) for tile in (each.image, each.map))]

    def _link(self, tiles: list[Tile]) -> None:
        """Put new tiles on the common scales and zoom."""
        columns = self.baseline, *self._made
        self._grey.setImageItem([self.reference.item, *(each.image.item for each in columns)])
        self._heat.setImageItem([each.map.item for each in columns])
        for tile in tiles:
            tile.box.sigRangeChangedManually.connect(lambda _, box=tile.box: self._follow(box.targetRect()))
            tile.double_clicked.connect(self._show_whole)

    def _follow(self, area: QRectF) -> None:
        for tile in self._tiles:
            tile.show_area(area)

    def _show_whole(self) -> None:
        self._follow(self.reference.item.boundingRect())

    def _switch(self, view: int) -> None:
        self._about.setText(_ABOUT[view])
        for each in (self.baseline, *self._made):
            each.show_view(view)
        self.changed.emit()

    def show_masks(self, colours: dict[str, str], current: str) -> None:
        """A column for each name in `colours`, with the `current` one in view."""
        while len(self._made) < len(colours):
            self._made.append(new := Column())
            self._masks.addWidget(new, 1)
            self._link([new.image, new.map])
            new.show_view(self.views.value)
            self._follow(self.reference.area)
        if list(colours) != list(self.columns):
            self.columns = dict(zip(colours, self._made, strict=False))
            for place, each in enumerate(self._made):
                each.setVisible(place < len(colours))
                each.show_picture(None)
            for name, each in self.columns.items():
                each.name(name, colours[name])
            for place, stretch in enumerate((1, len(colours), 1)):
                self._row.setStretch(place, stretch)
        self._current = self.columns[current]
        self._show_current()

    def _show_current(self) -> None:
        if self._current:
            self._area.ensureWidgetVisible(self._current, 0, 0)

    def show_baseline(self, name: str, picture: Picture | None) -> None:
        self.baseline.name(name, BASELINE_COLOUR)
        self.baseline.show_picture(picture)

    def offer(self, names: list[str]) -> None:
        """The baselines to choose from. The choice stays while they do."""
        self.choice.offer({None: "The best"} | {name: name for name in names})

    def show_reference(self, reference: np.ndarray, whole: bool = False) -> None:
        """With `whole`, the zoom and the grey scale are fitted to this magnitude."""
        image = reference * (100 / reference.max())
        self.reference.item.setImage(image, autoLevels=False)
        if whole:
            self._grey.setLevels((0, max(np.quantile(image, 0.998), 10)))
            self._show_whole()
