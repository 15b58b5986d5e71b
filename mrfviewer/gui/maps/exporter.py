"""Everything that the Maps workspace writes for others."""

import shlex
from collections.abc import Callable
from functools import partial
from pathlib import Path

from PyQt6.QtWidgets import QApplication, QPlainTextEdit, QWidget

from mrfviewer.core.progress import Progress
from mrfviewer.gui.dialogs import choose_folder, choose_target, confirmed, tell
from mrfviewer.gui.maps.keeper import Keeper
from mrfviewer.gui.theme import label
from mrfviewer.mapping.regions import save_regions
from mrfviewer.mapping.statistics import write_statistics
from mrfviewer.study.exports import export_figure, export_report, table_rows
from mrfviewer.study.reading import Reading
from mrfviewer.study.scan_files import command


class Exporter:
    def __init__(self, keeper: Keeper, parent: QWidget) -> None:
        self._keeper, self._session, self._parent = keeper, keeper.session, parent
        self._last_picture: list[str] = []

    def figure(self) -> None:
        if path := self._write("figure.png", {".png": "Picture", ".pdf": "PDF"}, export_figure):
            self._last_picture = ["-o", str(path)]

    def report(self) -> None:
        if path := self._write("report.pdf", {".pdf": "PDF"}, export_report):
            self._last_picture = ["--report", "-o", str(path)]

    def table(self) -> None:
        def write(reading: Reading, path: Path) -> None:
            write_statistics(path, table_rows(reading, reading.editor.regions))

        if self._has_regions():
            self._write("regions.csv", {".csv": "Table"}, write)

    def regions(self) -> None:
        def write(reading: Reading, path: Path) -> None:
            save_regions(reading.editor.regions, reading.reference, path)

        if self._has_regions():
            self._write("regions_dseg.nii.gz", {".nii.gz": "NIfTI"}, write, needs_maps=False)

    def maps(self, dicom: bool = False) -> None:
        reading = self._finished()
        fits = [(scan.fit.maps, scan.files.series.path) for scan in reading.scans if scan.fit] if reading else []
        if reading and not fits:
            tell(self._parent, "Nothing has been fitted in this case.")
        elif fits and (folder := choose_folder(self._parent, "The folder for the maps")):

            def work(progress: Progress) -> None:
                for maps, source in fits:
                    if dicom:
                        from mrfviewer.mapping.dicom_export import export_dicom

                        export_dicom(maps, source, folder, progress)
                    else:
                        maps.save(folder, progress)

            self._session.jobs.long.submit(("export", folder, dicom), work, partial(self._done, folder))

    def show_command(self) -> None:
        if not (reading := self._session.reading):
            return
        lines = [command(scan.files) for scan in reading.scans]
        if self._last_picture or not lines:
            saved = self._keeper.path
            sources = [saved] if saved else reading.workspace.paths
            lines += (
                [] if saved else ["# Save the workspace, and give that instead, to keep this view and its regions."]
            )
            lines.append(
                shlex.join(["mrfviewer", "figure", *map(str, sources), *(self._last_picture or ["-o", "figure.png"])])
            )
        text = QPlainTextEdit("\n\n".join(lines))
        text.setReadOnly(True)
        text.setMinimumWidth(640)
        if confirmed(self._parent, "The command", label("This does the same from a terminal. OK copies it."), text):
            QApplication.clipboard().setText(text.toPlainText())  # type: ignore[union-attr]

    def _finished(self) -> Reading | None:
        reading = self._session.reading
        if reading and (self._session.fitting or any(scan.fit and not scan.finished for scan in reading.scans)):
            tell(self._parent, "The maps are not complete yet. Export them once the fit has finished.")
            return None
        return reading

    def _has_regions(self) -> bool:
        if not (drawn := bool(self._session.reading and self._session.editor.regions.names)):
            tell(self._parent, "Draw or import a region first.")
        return drawn

    def _write(
        self, name: str, kinds: dict[str, str], write: Callable[[Reading, Path], None], needs_maps: bool = True
    ) -> Path | None:
        reading = self._finished() if needs_maps else self._session.reading
        if not (reading and (path := choose_target(self._parent, "Export", name, kinds))):
            return None
        frozen = reading.frozen()
        self._session.jobs.quick.submit(("export", path), lambda _: write(frozen, path), partial(self._done, path))
        return path

    def _done(self, path: Path, _: object) -> None:
        self._session.status.emit(f"Wrote {path}.")
