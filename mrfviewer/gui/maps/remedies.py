"""Commands for when the default fit is not enough: remedies, refinement and pooling."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QListWidget, QListWidgetItem, QSpinBox

from mrfviewer.core.progress import Progress
from mrfviewer.gui.actions import Action
from mrfviewer.gui.dialogs import confirmed, tell
from mrfviewer.gui.theme import label
from mrfviewer.mapping.remedies import Remedies
from mrfviewer.study.reading import OpenScan

if TYPE_CHECKING:
    from mrfviewer.gui.maps.panel import MapsPanel
    from mrfviewer.mapping.fit import Fit


class RemedyCommands:
    """They act on the scan whose posterior the inspector shows."""

    def __init__(self, panel: "MapsPanel") -> None:
        self._panel, self._session = panel, panel.session

    @property
    def _scan(self) -> OpenScan | None:
        return self._panel.inspector.scan or self._panel.scan_box.scan

    def fit_actions(self) -> list[Action]:
        def current(key: str) -> bool:
            return bool(self._scan and getattr(self._scan.files.remedies, key))

        asks = {"corrupt_echoes": self.choose_echoes, "simulations": self.choose_simulations}
        return [
            Action(
                "Fit",
                f"{field.title}{'…' * (key in asks)}",
                partial(self._toggle, key, asks.get(key)),
                "",
                field.description or "",
                partial(current, key),
            )
            for key, field in Remedies.model_fields.items()
        ]

    def region_actions(self) -> list[Action]:
        return [
            Action("Regions", "One value for this region", self.pool, tip="The posterior if all its voxels are alike."),
            Action(
                "Regions", "Refine this region", self.refine, tip="Check its voxels by sampling with the simulator."
            ),
        ]

    def choose_echoes(self) -> None:
        if not ((scan := self._scan) and (reading := self._session.reading)):
            return
        volume, echoes = reading.volumes[scan.files.series], QListWidget()
        for number in range(1, int(np.prod(volume.data.shape[3:])) + 1):
            times = volume.echo_times_ms
            item = QListWidgetItem(
                f"Echo {number}, {times[number - 1]:.4g} ms"
                if times is not None and len(times) >= number > 0 and len(times) > 1
                else f"Frame {number}",
                echoes,
            )
            item.setCheckState(
                Qt.CheckState.Unchecked if number in scan.files.remedies.corrupt_echoes else Qt.CheckState.Checked
            )
        if confirmed(self._panel, "Corrupt echoes", label("Untick those to leave out, in every voxel."), echoes):
            items = enumerate(map(echoes.item, range(echoes.count())), 1)
            self._change(
                scan,
                corrupt_echoes=tuple(
                    number for number, item in items if item and item.checkState() == Qt.CheckState.Unchecked
                ),
            )

    def choose_simulations(self) -> None:
        if scan := self._scan:
            count = QSpinBox()
            count.setRange(0, 2**18)
            count.setSingleStep(1024)
            count.setSpecialValueText("As many as help")
            count.setValue(scan.files.remedies.simulations or 0)
            if confirmed(
                self._panel,
                "Simulations",
                label(Remedies.model_fields["simulations"].description or "", wrap=True),
                count,
            ):
                self._change(scan, simulations=max(count.value(), 256) if count.value() else None)

    def pool(self) -> None:
        def work(regions: list[tuple["Fit", np.ndarray]], progress: Progress) -> list[str]:
            from mrfviewer.mapping.pooled import pooled_lines

            progress("Pooling", 0)
            return pooled_lines(regions, progress)

        if regions := self._regions():
            heading = f"{self._session.editor.regions.name(self._session.editor.current)}, with 90 % intervals:"
            self._session.jobs.long.submit(
                "pool", partial(work, regions), lambda lines: tell(self._panel, "\n".join([heading, *lines]))
            )

    def refine(self) -> None:
        def work(regions: list[tuple["Fit", np.ndarray]], progress: Progress) -> Iterator[str]:
            for fit, voxels in regions:
                for _ in fit.refine(voxels, progress):
                    yield ""
                yield f"Refined, with {fit.maps.record.get('EffectiveSampleSize', 0)} effective draws a voxel."

        def arrived(news: str) -> None:
            self._session.redraw.emit()
            if news:
                self._session.status.emit(news)
                self._session.maps_changed.emit()

        if regions := self._regions():
            self._session.jobs.long.submit("refine", partial(work, regions), arrived)

    def _regions(self) -> list[tuple["Fit", np.ndarray]]:
        reading = self._session.reading
        if not (reading and reading.editor.current and (regions := reading.members(reading.editor.current))):
            tell(self._panel, "Draw a region on finished maps with a posterior first.")
            return []
        return regions

    def _toggle(self, key: str, ask: Any, on: bool) -> None:
        if ask:
            ask()
        elif scan := self._scan:
            self._change(scan, **{key: on})

    def _change(self, scan: OpenScan, **remedies: Any) -> None:
        changed = scan.files.remedies.model_copy(update=remedies)
        if changed != scan.files.remedies and self._session.reading and scan in self._session.reading.scans:
            self._session.change_scan(scan, remedies=changed)
