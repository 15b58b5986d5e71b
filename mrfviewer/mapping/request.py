"""What a user asks to have fitted, as files and settings. It can be saved, compared and written as a command."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from mrfviewer.core.errors import InputError
from mrfviewer.io.choices import Choices
from mrfviewer.io.dictionaries.layouts import Layout
from mrfviewer.io.images.folders import pair_choices
from mrfviewer.io.raw_formats import is_raw
from mrfviewer.io.volumes import file_stamps
from mrfviewer.mapping.exam import Exam, Role
from mrfviewer.mapping.options import Options
from mrfviewer.sequences.setting_names import DOSE_SETTINGS


class ImageFile(BaseModel):
    model_config = ConfigDict(frozen=True)

    path: Path
    choices: Choices = Choices()

    @property
    def is_raw(self) -> bool:
        return is_raw(self.path, self.choices)

    @property
    def stamps(self) -> tuple[tuple[str, int, int], ...]:
        """They change with anything that is read along with it, such as its sidecar or its phase."""
        return tuple(stamp for path in (self.path, *self.choices.companions) for stamp in file_stamps(path))


@dataclass(frozen=True, kw_only=True)
class FitSettings(Options):
    """The part of a request that the exams of a study share.

    `fingerprints` is a protocol, a dictionary or a model; without one, `sequence` may name a protocol. `edits` are
    changes to the protocol, as typed. `basis` says that the series holds subspace coefficients.
    """

    fingerprints: Path | None = None
    sequence: str = ""
    layout: Layout | None = None
    edits: dict[str, str] = field(default_factory=dict)
    basis: Path | None = None


@dataclass(frozen=True)
class Request(FitSettings):
    """`given` holds maps of parameters, such as B1."""

    exam: Exam[ImageFile]
    mask: ImageFile | None = None
    given: dict[str, ImageFile] = field(default_factory=dict)
    reference_region: ImageFile | None = None

    @property
    def images(self) -> list[ImageFile]:
        return [*self.exam.images, *filter(None, [self.mask, self.reference_region]), *self.given.values()]

    def check_kept(self, replaced: Iterable[Path]) -> None:
        """Refuse to write where one of the fit's own inputs would be replaced."""
        inputs = {each.path.resolve() for each in self.images}
        if lost := [file for file in replaced if file.resolve() in inputs]:
            raise InputError(
                f"{lost[0].name} is read by this fit, and its new maps would replace it. Choose another folder."
            )


def dose_changes(request: Request, dose: dict[str, str], reference_bvf: float | None = None) -> dict[str, Any]:
    """The fields that give a request this `dose`, as typed, in place of any other. No text restores the default."""
    edits = {key: text for key, text in request.edits.items() if key not in DOSE_SETTINGS}
    edits |= {key: text for key, text in dose.items() if text}
    return {"edits": edits, "reference_bvf": reference_bvf, "reference_region": None}


def exam_at(
    series: Path,
    pre: Path | None,
    choices: Choices,
    pre_key: str | None = None,
    further: Mapping[Role, ImageFile] | None = None,
) -> Exam[ImageFile]:
    """`pre_key` is the series or the variable of `pre`."""
    if not pre:
        return Exam.of(ImageFile(path=series, choices=choices), further=further)
    after, before = pair_choices(series, pre, choices, pre_key)
    if is_raw(pre, choices) and (pre_key is None or ":" in pre_key):
        # Of raw data, `series` names a part such as a slice, which is the same in both scans.
        before = before.changed(series=pre_key or choices.series, variable=choices.variable)
    return Exam.of(ImageFile(path=series, choices=after), ImageFile(path=pre, choices=before), further)
