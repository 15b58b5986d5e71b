"""A protocol's schedule and its precision, each beside an optimised one's."""

import numpy as np
import pyqtgraph as pg

from mrfviewer.gui.plots import SmallPlot
from mrfviewer.planning.protocols.precision import Precision
from mrfviewer.render import palette
from mrfviewer.render.text import symbol
from mrfviewer.sequences.gesfidse import Gesfidse
from mrfviewer.sequences.protocol import Protocol
from mrfviewer.sequences.trains import Train

_NAMES = "As it is", "Optimised"
_COLOURS = palette.TEXT, palette.ACCENT
_BINS = 10


class SchedulePlot(SmallPlot):
    def __init__(self) -> None:
        super().__init__(140, "What is played: each pulse's flip angle, or when the echoes are read.", left=True)
        self._legend = self.addLegend(offset=(8, 2), labelTextColor=palette.MUTED, colCount=2)

    def show_protocols(self, protocol: Protocol, better: Protocol | None) -> None:
        self.clear()
        shown = [protocol, better] if better else [protocol]
        self._legend.setVisible(bool(better))
        if isinstance(protocol, Train):
            self._show_flips([np.abs(each.per_pulse("flip_deg")) for each in shown if isinstance(each, Train)])
        else:
            self._show_times(shown)

    def _show_flips(self, trains: list[np.ndarray]) -> None:
        for flips, name, colour in zip(trains, _NAMES, _COLOURS, strict=False):
            self.plot(np.arange(1, len(flips) + 1), flips, pen=pg.mkPen(colour, width=1.5), name=name)
        self.span("bottom", 0, len(trains[0]), title="Pulse")
        self.span("left", 0, 1.2 * max(np.max(trains), 1), most=5, title="Flip angle (°)")

    def _show_times(self, protocols: list[Protocol]) -> None:
        """Each protocol on a line of its own, with a bar at a refocusing pulse."""
        latest_ms = 1.0
        for line, (protocol, name, colour) in enumerate(zip(protocols, _NAMES, _COLOURS, strict=False)):
            times_ms, title = protocol.time_axis() or (np.zeros(1), "")
            latest_ms = max(latest_ms, times_ms.max())
            marks = {"pen": None, "symbolPen": None, "symbolBrush": colour, "symbolSize": 6}
            self.plot(times_ms, np.full(len(times_ms), -line), symbol="o", name=name, **marks)
            if isinstance(protocol, Gesfidse):
                self.plot([protocol.spin_echo_ms / 2] * 2, [-line - 0.25, -line + 0.25], pen=pg.mkPen(colour, width=2))
                words = pg.TextItem(
                    f"Refocusing pulse · dose {protocol.contrast_ppm:g} ppm", palette.MUTED, anchor=(0, 1)
                )
                words.setPos(protocol.spin_echo_ms / 2, -line + 0.1)
                self.addItem(words)
        self.span("bottom", 0, 1.03 * latest_ms, title=title)
        self.span("left", -len(protocols), 1, title="Samples")
        self.getAxis("left").setTicks([[]])


class PrecisionPlot(SmallPlot):
    def __init__(self) -> None:
        super().__init__(150, "The SD to expect at each value of this parameter. Lower is better.", left=True)

    def show_precisions(self, before: Precision, after: Precision | None) -> None:
        self.clear()
        parameter = before.parameter
        groups = np.array_split(np.argsort(before.values), _BINS)
        places = np.array([np.median(before.values[group]) for group in groups])
        factor = 100 if parameter.logarithmic else 1
        curves = [
            factor * np.array([np.median(each.sds[group]) for group in groups]) for each in (before, after) if each
        ]
        for curve, colour in zip(curves, _COLOURS, strict=False):
            self.plot(np.log(places) if parameter.logarithmic else places, curve, pen=pg.mkPen(colour, width=1.5))
        name = symbol(parameter.name)
        self.span("bottom", places[0], places[-1], parameter.logarithmic, 5, f"{name} ({parameter.unit})")
        unit = "% of the value" if parameter.logarithmic else "points" if parameter.unit == "%" else parameter.unit
        self.span("left", 0, 1.1 * np.max(curves), most=5, title=f"SD of {name} ({unit})")
