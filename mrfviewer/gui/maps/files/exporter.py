"""Everything that the Maps workspace writes for others."""

import shlex
from collections.abc import Callable
from functools import partial
from pathlib import Path

from PyQt6.QtWidgets import QApplication, QPlainTextEdit, QWidget

from mrfviewer.core.progress import Progress
from mrfviewer.gui.dialogs import Answer, agrees, ask, choose_folder, choose_target, confirmed, tell
from mrfviewer.gui.jobs import Lane, Work
from mrfviewer.gui.maps.controller import Controller
from mrfviewer.gui.theme import label
from mrfviewer.gui.widgets import make
from mrfviewer.mapping.command_line import fit_command
from mrfviewer.regions.labels import save_regions
from mrfviewer.results.maps import Maps, save_results
from mrfviewer.workspace.exports import export_figure, export_report, export_table
from mrfviewer.workspace.opened import OpenWorkspace
from mrfviewer.workspace.stored import SUFFIX, Workspace

_IDENTITY = (
    "These files will carry the patient's identity (name, ID, birth date and study), so that they are filed with "
    "the scan. To share maps outside the clinic, export them as NIfTI instead."
)


class Exporter:
    def __init__(self, controller: Controller, parent: QWidget) -> None:
        self._controller = controller
        self._parent = parent
        self._writing = 0
        # What the last figure or report showed, and its options on the command line.
        self._last_picture: tuple[Workspace, list[str]] | None = None
        self._controller.workspace_changed.connect(self._forget_picture)

    def may_stop(self) -> bool:
        return not self._writing or agrees(self._parent, "An export is still being written. Quit without it?")

    def figure(self) -> None:
        self._picture("figure.png", {".png": "Picture", ".pdf": "PDF"}, export_figure)

    def report(self) -> None:
        self._picture("report.pdf", {".pdf": "PDF"}, export_report, "--report")

    def table(self) -> None:
        if self._has_regions():
            self._write("regions.csv", {".csv": "Table"}, export_table)

    def regions(self) -> None:
        def write(opened: OpenWorkspace, path: Path) -> None:
            save_regions(opened.editor.regions, opened.reference, path)

        if self._has_regions():
            self._write("regions_dseg.nii.gz", {".nii.gz": "NIfTI"}, write, needs_maps=False)

    def maps(self) -> None:
        def write(folder: Path, progress: Progress) -> None:
            replaced = [file for maps in results for file in maps.replaced_in(folder)]
            for request in requests:
                request.check_kept(replaced)
            save_results(results, folder, progress)

        if (results := [maps for maps, _ in self._fits()]) and self._controller.opened:
            requests = [exam.request for exam in self._controller.opened.exams]
            self._write_maps(write)

    @property
    def offers_dicom(self) -> bool:
        opened = self._controller.opened
        return bool(opened and any(volume.dicom_series for volume in opened.images.volumes.values()))

    def dicom(self) -> None:
        from mrfviewer.mapping.dicom_export import export_dicom

        fits = [(maps, source) for maps, source in self._fits() if maps.reference.dicom_series]
        if fits and ask(self._parent, _IDENTITY, Answer.Ok | Answer.Cancel) == Answer.Ok:
            self._write_maps(lambda folder, progress: [export_dicom(*each, folder, progress) for each in fits])

    def show_command(self) -> None:
        if not (opened := self._controller.opened):
            return
        lines = [fit_command(exam.request) for exam in opened.exams]
        if self._last_picture or not lines:
            lines += self._figure_command(*(self._last_picture or (opened.snapshot(), ["-o", "figure.png"])))
        if not lines:
            return
        text = make(QPlainTextEdit, plainText="\n\n".join(lines), readOnly=True, minimumWidth=640)
        prompt = label("This does the same from a terminal. OK copies it.")
        if confirmed(self._parent, "The command", prompt, text) and (clipboard := QApplication.clipboard()):
            clipboard.setText(text.toPlainText())

    def _figure_command(self, shown: Workspace, options: list[str]) -> list[str]:
        question = "The command for a picture reads its view and regions from a workspace. Save one for it?"
        title = "Save the picture's workspace"
        kinds = {SUFFIX: "Workspace"}
        path = agrees(self._parent, question) and choose_target(self._parent, title, f"figure{SUFFIX}", kinds)
        if not path:
            return []
        shown.save(path)
        return [shlex.join(["mrfviewer", "figure", str(path), *options])]

    def _picture(
        self, name: str, kinds: dict[str, str], write: Callable[[OpenWorkspace, Path], None], *flags: str
    ) -> None:
        if (path := self._write(name, kinds, write)) and self._controller.opened:
            self._last_picture = self._controller.opened.snapshot(), [*flags, "-o", str(path)]

    def _forget_picture(self) -> None:
        self._last_picture = None

    def _fits(self) -> list[tuple[Maps, Path]]:
        """Each finished fit's maps, and the file of its series."""
        opened = self._finished()
        fits = [(exam.maps, exam.request.exam.main.path) for exam in opened.exams if exam.maps] if opened else []
        if opened and not fits:
            tell(self._parent, "Nothing has been fitted in this case.")
        return fits

    def _write_maps(self, write: Callable[[Path, Progress], object]) -> None:
        if folder := choose_folder(self._parent, "The folder for the maps"):
            self._submit(self._controller.jobs.long, partial(write, folder), folder)

    def _finished(self) -> OpenWorkspace | None:
        opened = self._controller.opened
        if opened and (self._controller.fitting or any(exam.fit and not exam.finished for exam in opened.exams)):
            tell(self._parent, "The maps are not complete yet. Export them once the fit has finished.")
            return None
        return opened

    def _has_regions(self) -> bool:
        if not (drawn := bool(self._controller.opened and self._controller.editor.regions.names)):
            tell(self._parent, "Draw or import a region first.")
        return drawn

    def _write(
        self, name: str, kinds: dict[str, str], write: Callable[[OpenWorkspace, Path], None], needs_maps: bool = True
    ) -> Path | None:
        opened = self._finished() if needs_maps else self._controller.opened
        if not (opened and (path := choose_target(self._parent, "Export", name, kinds))):
            return None
        frozen = opened.frozen()
        self._submit(self._controller.jobs.quick, lambda _: write(frozen, path), path)
        return path

    def _submit(self, lane: Lane, work: Work, path: Path) -> None:
        def ended(message: str | None) -> None:
            self._writing -= 1
            if message:
                lane.failed.emit(message)

        self._writing += 1
        lane.submit(object(), work, lambda _: self._controller.status.emit(f"Wrote {path}."), ended)
