"""One exam of a study as a workspace, and the part of the work on it that the study keeps."""

from dataclasses import dataclass, replace
from math import isfinite

from mrfviewer.mapping.library import Library
from mrfviewer.mapping.request import ImageFile, Request, dose_changes
from mrfviewer.regions.editor import RegionEditor
from mrfviewer.render.view import Sides, View
from mrfviewer.study.opened import OpenStudy
from mrfviewer.study.outlines import regions_of
from mrfviewer.study.subject import Outcome, Plan
from mrfviewer.study.table import FURTHER_COLUMNS, Subject
from mrfviewer.workspace.opened import OpenWorkspace
from mrfviewer.workspace.stored import StoredRegions, Workspace


def open_exam(subject: Subject, plan: Plan, outcome: Outcome | None, view: View, library: Library) -> OpenWorkspace:
    """With the scans and the dose that the study's own fit used."""
    left_out = outcome.soundness.left_out if outcome else {}
    further = {role: file for role, file in subject.further.items() if role not in left_out}
    request = plan.request_for(replace(subject, further=further))
    if plan.reference_bvf and outcome and isfinite(dose_ppm := outcome.soundness.contrast_ppm):
        request = replace(request, **dose_changes(request, {"contrast_ppm": repr(dose_ppm)}, plan.reference_bvf))
    view.orientation, view.quadruped = subject.sides
    images = [ImageFile(path=subject.anatomy)] if subject.anatomy else []
    opened = OpenWorkspace(Workspace(requests=[request], images=images, view=view), library)
    if regions := regions_of(subject, opened.reference):
        opened.editor = RegionEditor(regions)
        opened.workspace.reference_region = regions.label_of(plan.reference_for(subject) or "")
    return opened


@dataclass(frozen=True)
class ExamWork:
    """`first_request` is the one that the exam was opened with."""

    regions: StoredRegions
    reference: str
    sides: Sides
    request: Request
    first_request: Request

    def save(self, earlier: "ExamWork", opened: OpenWorkspace, key: str, study: OpenStudy) -> None:
        """Whatever differs from the `earlier` work becomes the exam's own."""
        if (self.regions, self.reference) != (earlier.regions, earlier.reference):
            study.save_outlines(key, opened.editor.regions, opened.reference, self.reference)
        if self.sides != earlier.sides:
            study.correct([key], sides=None if self.sides == study.stored.sides else self.sides)
        if self.request.edits != earlier.request.edits:
            shared = study.plan.request_for(replace(study.subjects[key], edits={})).edits
            edits = dict.fromkeys(shared, "") | self.request.edits
            study.correct([key], edits={name: text for name, text in edits.items() if text != shared.get(name)})
        earlier_files = _files(earlier.request)
        for column, file in _files(self.request).items():
            if file != earlier_files[column]:
                study.choose_file(key, column, file.path if file else None)

    def is_all_of(self, opened: OpenWorkspace) -> bool:
        """Whether nothing that the user would miss is left, such as pins, or another method."""
        first = self.first_request
        current = opened.exams[0].request
        added = [file for file in current.images if file not in first.images]
        return (
            not opened.workspace.pins
            and len(opened.exams) == 1
            and replace(current, exam=first.exam, edits=first.edits, mask=first.mask) == first
            and current.exam.fingerprinted == first.exam.fingerprinted
            and all(file == ImageFile(path=file.path) for file in added)
        )


def work_in(opened: OpenWorkspace, earlier: ExamWork | None = None) -> ExamWork:
    """A changed setting counts only once its fit has finished, since one that is refused is taken back."""
    exam = opened.exams[0]
    regions = opened.editor.regions
    view = opened.workspace.view
    return ExamWork(
        StoredRegions.of(regions, ""),
        regions.names.get(opened.workspace.reference_region or 0, ""),
        (view.orientation, view.quadruped),
        earlier.request if earlier and not exam.finished else exam.request,
        earlier.first_request if earlier else exam.request,
    )


def _files(request: Request) -> dict[str, ImageFile | None]:
    """Those that Maps can change, by the table's column."""
    return {"mask": request.mask} | {column: request.exam.further.get(role) for column, role in FURTHER_COLUMNS.items()}
