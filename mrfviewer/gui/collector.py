"""Garbage collection on the window's thread, in short pauses.

Left alone, Python collects on whichever thread allocates, where destroying a widget crashes Qt; and a full pass
over the objects of numba and SciPy stalls the window for a fifth of a second.
"""

import gc
import sys

from PyQt6.QtCore import QObject, QTimer

from mrfviewer.gui.jobs import Jobs
from mrfviewer.gui.widgets import make


class Collector(QObject):
    def __init__(self, jobs: Jobs) -> None:
        super().__init__(jobs)
        self._jobs = jobs
        self._ticks = self._modules = 0
        self._timer = make(QTimer, parent=self, timeout=self._collect)
        self._timer.start(100)
        gc.disable()

    def _collect(self) -> None:
        self._ticks += 1
        gc.collect(1)
        if len(sys.modules) > self._modules:
            # What imports create lives for good, so later passes need not visit it.
            self._modules = len(sys.modules)
            gc.freeze()
        elif self._ticks % 20 == 0 and not self._jobs.long.busy:
            gc.collect()

    def close(self) -> None:
        self._timer.stop()
        gc.unfreeze()
        gc.enable()
