"""Named regions, and their files."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from mrfviewer.core.atomic import atomic
from mrfviewer.core.errors import InputError, reading
from mrfviewer.core.volume import Volume
from mrfviewer.io.images import nifti
from mrfviewer.io.images.formats import stem
from mrfviewer.io.images.sidecar import read_fields, sidecar_of
from mrfviewer.io.tables import read_table
from mrfviewer.io.volumes import load_volume
from mrfviewer.spatial.resampling import resample

FORMAT_VERSION = 1
MAX_REGIONS = 255
# The words by which a file's name says that it holds regions.
REGION_WORDS = {"roi", "rois", "mask", "dseg", "seg", "regions", "labels"}


@dataclass(eq=False)
class Regions:
    """`labels` is uint8 on the grid of a reference volume, and 0 outside every region."""

    labels: np.ndarray
    names: dict[int, str] = field(default_factory=dict)

    def name(self, label: int) -> str:
        return self.names.get(label) or f"Region {label}"

    def label_of(self, name: str) -> int | None:
        """Of the region with this name, in any letter case, or with this number."""
        if not (words := name.lower().split()):
            return None
        return next((label for label, own in self.names.items() if words in (own.lower().split(), [str(label)])), None)

    def carried(self, source: Volume, onto: Volume) -> "Regions":
        """From the grid of `source` to that of `onto`."""
        labels = resample(replace(source, data=self.labels), onto, 0)
        return Regions(labels if labels.dtype == np.uint8 else np.nan_to_num(labels).astype(np.uint8), self.names)


def load_regions(path: Path, onto: Volume) -> Regions:
    """Read a label image on any grid. An atlas with labels above 255 is numbered afresh, and keeps its names."""
    volume = load_volume(path)
    if volume.data.size != np.prod(volume.grid) or np.iscomplexobj(volume.data):
        raise InputError(f"{path.name} is a series; regions are a single 3-D image of labels.")
    values = resample(replace(volume, data=volume.data.reshape(volume.grid)), onto, 0).ravel("F")
    inside = np.flatnonzero(values > 0)
    # Tools that store labels as scaled integers leave them slightly off.
    whole = np.rint(values[inside])
    if not np.allclose(whole, values[inside], rtol=0, atol=0.02):
        raise InputError(f"{path.name} holds fractions; regions are whole-number labels, with 0 outside them.")
    inside = inside[whole > 0]
    whole = whole[whole > 0]
    if not len(inside) and (volume.data > 0).any():
        raise InputError(f"The regions of {path.name} do not overlap {onto.name}.")
    found = np.unique(whole)
    if len(found) > MAX_REGIONS or not np.isfinite(found).all():
        raise InputError(f"{path.name} holds {len(found):,} different values; the limit is {MAX_REGIONS} regions.")
    numbers = found if found.max(initial=0) <= MAX_REGIONS else np.arange(1, len(found) + 1)
    labels = np.zeros(onto.grid, np.uint8, order="F")
    labels.ravel("F")[inside] = numbers[np.searchsorted(found, whole)]
    stated = _stated_names(path)
    names = {int(new): stated.get(int(old)) or f"Region {int(old)}" for new, old in zip(numbers, found, strict=True)}
    return Regions(labels, names)


def save_regions(regions: Regions, reference: Volume, path: Path) -> None:
    if not path.name.lower().endswith((".nii", ".nii.gz")):
        raise InputError(f"{path.name} must end in .nii.gz or .nii.")
    image = replace(reference, data=regions.labels, echo_times_ms=None, settings={})
    with atomic(path) as target:
        nifti.write(target, image, {"FormatVersion": FORMAT_VERSION, "Labels": regions.names})


def name_files(path: Path) -> list[Path]:
    """The files that may name the labels of an image, best first."""
    shared = [path.with_name("dseg.tsv")] if stem(path.name).endswith("dseg") else []
    return [sidecar_of(path), path.with_name(f"{stem(path.name)}.tsv"), *shared]


def _stated_names(path: Path) -> dict[int, str]:
    sidecar, *tables = name_files(path)
    fields = read_fields(sidecar)
    if isinstance(fields.get("labels"), dict):
        with reading(sidecar, "the names of regions"):
            if int(fields.get("formatversion", 1)) > FORMAT_VERSION:
                raise InputError(f"{path.name} was written by a newer mrfviewer; upgrade to open it.")
            return {int(label): str(name) for label, name in fields["labels"].items()}
    for table in (read_table(each) for each in tables if each.exists()):
        if "name" not in table.header:
            raise InputError(f"{table.name} needs columns headed 'index' and 'name'.")
        column = table.header.index("name")
        return {int(label): row[column] for label, row in zip(table.numbers("index"), table.rows, strict=True)}
    return {}
