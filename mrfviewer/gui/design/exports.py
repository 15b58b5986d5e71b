"""What leaves the workspace: a mask for the scanner, the figure, the table, and every mask's maps."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from PyQt6.QtWidgets import QWidget

from mrfviewer.core.errors import InputError
from mrfviewer.core.progress import Progress
from mrfviewer.gui import dialogs
from mrfviewer.gui.actions import Action
from mrfviewer.gui.design.figure import save_widgets
from mrfviewer.gui.design.maps.panel import MapsJudgePanel
from mrfviewer.gui.design.panel import DesignPanel
from mrfviewer.gui.design.sequence_dialog import ask_sequence
from mrfviewer.gui.design.verdict import accepted
from mrfviewer.gui.jobs import Jobs
from mrfviewer.io.protocols.pulseq_export.settings import ExportSettings
from mrfviewer.planning import acceleration, mask_tables
from mrfviewer.planning.acceleration import Trial
from mrfviewer.planning.mask_export import export_lines, scan_masks, scan_settings
from mrfviewer.sampling.files import phase_axis_of, save_design
from mrfviewer.sampling.images import SIMULATION_NOTE
from mrfviewer.sampling.problem import DesignProblem
from mrfviewer.sampling.verdict import Verdict
from mrfviewer.workspace.design.judging import write_scores

_FORMATS = {".npy": "NumPy", ".mat": "MATLAB", ".cfl": "BART", ".csv": "Table", ".seq": "Pulseq sequence"}
_MASK_TIP = "As an array, for BART, as a table or as a Pulseq sequence."
_NOT_YET = "There are no results to export yet."


class Exports:
    def __init__(self, jobs: Jobs, images: DesignPanel, maps: MapsJudgePanel, say: Callable[[str], None]) -> None:
        self._jobs = jobs
        self._images = images
        self._maps = maps
        self._say = say
        # The last answers for a sequence. The next export starts from the same scanner.
        self._sequence = ExportSettings()

    def of_images(self) -> list[Action]:
        return [
            Action("File", "Export this mask…", self._choose_mask, "Ctrl+E", _MASK_TIP),
            *_results(self._images_figure, self._images_table),
        ]

    def of_maps(self, every_mask: bool) -> list[Action]:
        """With `every_mask`, each one that was compared gets an entry."""
        masked = self._maps.judge.masked if self._maps.judge and every_mask and not self._maps.sweeping else []
        return [
            Action("File", "Export the best mask…", self._choose_best, "Ctrl+E", _MASK_TIP),
            *(
                Action("File", f"Export “{each.mask}”…", partial(self._choose_frames, each), "", _MASK_TIP)
                for each in map(Trial.of, masked)
            ),
            Action("File", "Export every mask's maps…", self._all_maps, tip="A folder for each, with its lines."),
            *_results(self._maps_figure, self._maps_table),
        ]

    def _write(self, path: Path, write: Callable[[Progress], str | None]) -> None:
        """`write` may return its own account of the file."""
        self._jobs.long.submit(("design-export", path), write, lambda said: self._say(said or f"Wrote {path}."))

    def _choose_mask(self) -> None:
        images = self._images
        images.finish_revealing()
        if not ((problem := images.problem) and (lines := images.draft.lines)):
            self._say("The mask is empty. Paint it, or press Optimise.")
            return

        def judged(verdict: Verdict) -> None:
            if accepted(images, verdict):
                self._save_mask(problem, lines)

        self._jobs.long.submit("design-verdict", partial(problem.verdict, lines), judged)

    def _save_mask(self, problem: DesignProblem, lines: tuple[int, ...]) -> None:
        if not (path := dialogs.choose_target(self._images, "Export the mask", "mask", _FORMATS)):
            return
        candidates = problem.candidates
        if _is_sequence(path):
            suggested = ExportSettings(tr_ms=self._images.controls.repetition.value(), limits=self._sequence.limits)
            if not (
                given := ask_sequence(self._images, candidates.pattern(lines), suggested, phase_axis_of(candidates))
            ):
                return
            self._sequence = given
        self._write(path, partial(save_design, path, candidates, lines, problem.training.bart_axes, self._sequence))

    def _choose_best(self) -> None:
        if best := self._maps.best():
            self._choose_frames(best)
        else:
            self._say("No mask is recommended yet.")

    def _choose_frames(self, trial: Trial) -> None:
        title = f"Export {trial.mask} at {trial.acceleration:.2g}×"
        scan = self._maps.judge.scan if self._maps.judge else None
        if not (scan and (path := dialogs.choose_target(self._maps, title, "mask", _FORMATS))):
            return
        settings = None
        if _is_sequence(path):
            try:
                suggested = scan_settings(scan)
            except InputError as error:
                self._jobs.long.failed.emit(str(error))
                return
            if not (
                settings := ask_sequence(self._maps, scan_masks(scan, trial.lines)[-1], suggested, scan.phase_axis)
            ):
                return
        self._write(path, partial(export_lines, path, scan, trial.lines, settings))

    def _all_maps(self) -> None:
        full = self._maps.full
        if not (full and self._maps.judge and (masked := list(self._maps.judge.masked))):
            self._say(_NOT_YET)
        elif folder := dialogs.choose_folder(self._maps, "The folder for the maps and the masks"):
            self._write(folder, partial(mask_tables.save, full, masked, folder))

    def _images_table(self) -> None:
        scores = self._images.display.results.scores
        if not (scores and (problem := self._images.problem)):
            self._say(_NOT_YET)
        else:
            self._table(partial(write_scores, scores=scores, noun=problem.candidates.noun))

    def _maps_table(self) -> None:
        maps = self._maps
        if maps.sweeping and maps.errors:
            errors = {(maps.controls.region.currentText(), maps.parameter): maps.errors}
            self._table(partial(acceleration.write_errors, errors=errors))
        elif not maps.sweeping and maps.full and maps.judge and maps.judge.masked:
            self._table(partial(mask_tables.write_scores, full=maps.full, masked=list(maps.judge.masked)))
        else:
            self._say(_NOT_YET)

    def _table(self, write: Callable[[Path], None]) -> None:
        if path := dialogs.choose_target(self._images, "Export the table", "masks.csv", {".csv": "Table"}):
            self._write(path, lambda _: write(path))

    def _images_figure(self) -> None:
        display = self._images.display
        if not (display.results.scores and (problem := self._images.problem)):
            self._say(_NOT_YET)
            return
        captions = [
            f"Lower row: {display.gallery.views.currentText().lower()}. Figures above the pictures are NRMSE.",
            f"Designed and judged for {problem.scanner}.",
            *([SIMULATION_NOTE] if problem.test.simulated else []),
            *([self._images.controls.caution.text()] if problem.training.overlaps(problem.test) else []),
        ]
        self._figure([display.gallery.parts, [display.results]], captions)

    def _maps_figure(self) -> None:
        maps = self._maps
        if maps.answer.text():
            self._figure([[maps.plots if maps.sweeping else maps.board]], maps.captions())
        else:
            self._say(_NOT_YET)

    def _figure(self, rows: Sequence[Sequence[QWidget]], captions: list[str]) -> None:
        display = self._images.display
        kinds = {".png": "Picture", ".pdf": "PDF"}
        if not (path := dialogs.choose_target(self._images, "Export the figure", "masks.png", kinds)):
            return
        try:
            with display.gallery.without_controls(), display.results.with_every_row():
                save_widgets(rows, captions, path)
        except InputError as error:
            self._jobs.long.failed.emit(str(error))
        else:
            self._say(f"Wrote {path}.")


def _is_sequence(path: Path) -> bool:
    return path.suffix.lower() == ".seq"


def _results(figure: Callable[[], None], table: Callable[[], None]) -> list[Action]:
    return [
        Action("File", "Export the figure…", figure, "Ctrl+Shift+E", "What is on show, with its captions."),
        Action("File", "Export the table…", table, "Ctrl+T", "The errors, for R or a spreadsheet."),
    ]
