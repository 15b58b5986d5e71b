"""Everything that the Maps workspace writes for others."""

import shlex
from collections.abc import Callable
from pathlib import Path

from PyQt6.QtWidgets import QApplication, QPlainTextEdit, QWidget

from mrfviewer.core.progress import Progress
from mrfviewer.gui.dialogs import Answer, ask, choose_folder, choose_target, confirmed, tell
from mrfviewer.gui.jobs import Lane, Work
from mrfviewer.gui.maps.keeper import Keeper
from mrfviewer.gui.theme import label
from mrfviewer.mapping.maps import Maps
from mrfviewer.mapping.regions import save_regions
from mrfviewer.mapping.statistics import write_statistics
from mrfviewer.study.command import fit_command
from mrfviewer.study.exports import export_figure, export_report, table_rows
from mrfviewer.study.reading import Reading
from mrfviewer.study.workspace import SUFFIX, Workspace, save_workspace

_IDENTITY = (
    "These files will carry the patient's identity (name, ID, birth date and study), so that they are filed with "
    "the scan. To share maps outside the clinic, export them as NIfTI instead."
)


class Exporter:
    def __init__(self, keeper: Keeper, parent: QWidget) -> None:
        self._keeper, self._session, self._parent = keeper, keeper.session, parent
        self._writing = 0
        # What the last figure or report showed, and its options on the command line.
        self._last_picture: tuple[Workspace, list[str]] | None = None
        self._session.opened.connect(self._forget_picture)

    def may_stop(self) -> bool:
        question = "An export is still being written. Quit without it?"
        return not self._writing or ask(self._parent, question, Answer.Yes | Answer.No) == Answer.Yes

    def figure(self) -> None:
        self._picture("figure.png", {".png": "Picture", ".pdf": "PDF"}, export_figure)

    def report(self) -> None:
        self._picture("report.pdf", {".pdf": "PDF"}, export_report, "--report")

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

    def maps(self) -> None:
        self._write_maps(lambda maps, source, folder, progress: maps.save(folder, progress), self._fits())

    @property
    def offers_dicom(self) -> bool:
        reading = self._session.reading
        return bool(reading and any(volume.dicom_series for volume in reading.volumes.values()))

    def dicom(self) -> None:
        from mrfviewer.mapping.dicom_export import export_dicom

        fits = [(maps, source) for maps, source in self._fits() if maps.reference.dicom_series]
        if fits and ask(self._parent, _IDENTITY, Answer.Ok | Answer.Cancel) == Answer.Ok:
            self._write_maps(export_dicom, fits)

    def show_command(self) -> None:
        if not (reading := self._session.reading):
            return
        lines = [fit_command(scan.files) for scan in reading.scans]
        if self._last_picture or not lines:
            lines += self._figure_command(*(self._last_picture or (reading.snapshot(), ["-o", "figure.png"])))
        if not lines:
            return
        text = QPlainTextEdit("\n\n".join(lines))
        text.setReadOnly(True)
        text.setMinimumWidth(640)
        prompt = label("This does the same from a terminal. OK copies it.")
        if confirmed(self._parent, "The command", prompt, text) and (clipboard := QApplication.clipboard()):
            clipboard.setText(text.toPlainText())

    def _figure_command(self, shown: Workspace, options: list[str]) -> list[str]:
        question = "The command for a picture reads its view and regions from a workspace. Save one for it?"
        if ask(self._parent, question, Answer.Yes | Answer.No) != Answer.Yes:
            return []
        if not (
            path := choose_target(
                self._parent, "Save the picture's workspace", f"figure{SUFFIX}", {SUFFIX: "Workspace"}
            )
        ):
            return []
        save_workspace(shown, path)
        return [shlex.join(["mrfviewer", "figure", str(path), *options])]

    def _picture(self, name: str, kinds: dict[str, str], write: Callable[[Reading, Path], None], *flags: str) -> None:
        if (path := self._write(name, kinds, write)) and self._session.reading:
            self._last_picture = self._session.reading.snapshot(), [*flags, "-o", str(path)]

    def _forget_picture(self) -> None:
        self._last_picture = None

    def _fits(self) -> list[tuple[Maps, Path]]:
        """Each finished fit's maps, and the file of its series."""
        reading = self._finished()
        fits = [(scan.fit.maps, scan.files.series.path) for scan in reading.scans if scan.fit] if reading else []
        if reading and not fits:
            tell(self._parent, "Nothing has been fitted in this case.")
        return fits

    def _write_maps(self, write: Callable[[Maps, Path, Path, Progress], object], fits: list[tuple[Maps, Path]]) -> None:
        if fits and (folder := choose_folder(self._parent, "The folder for the maps")):

            def work(progress: Progress) -> None:
                for maps, source in fits:
                    write(maps, source, folder, progress)

            self._submit(self._session.jobs.long, work, folder)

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
        self._submit(self._session.jobs.quick, lambda _: write(frozen, path), path)
        return path

    def _submit(self, lane: Lane, work: Work, path: Path) -> None:
        def ended(message: str | None) -> None:
            self._writing -= 1
            if message:
                lane.failed.emit(message)

        self._writing += 1
        lane.submit(object(), work, lambda _: self._session.status.emit(f"Wrote {path}."), ended)
