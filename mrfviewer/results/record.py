"""How a set of maps was made. Every caption, table and export takes its settings and warnings from here."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, InstanceOf, PlainSerializer
from pydantic.alias_generators import to_pascal

from mrfviewer.core.errors import InputError, reading
from mrfviewer.core.notes import Doubt, Note
from mrfviewer.io.images.sidecar import read_fields, sidecar_of
from mrfviewer.sequences.catalogue import make_protocol
from mrfviewer.sequences.protocol import Protocol
from mrfviewer.sequences.setting_names import summary

FORMAT_VERSION = 2
# Version 1 listed warnings among the notes. These are the words that each began with.
_VERSION_1_WARNINGS: dict[str, Doubt] = {
    "Most of this scan fits": "poor fit",
    "The model fits poorly": "poor fit",
    "The residual is": "wrong model",
    "Smoothed:": "smoothed",
}

_OXYGEN_SCANS = "spin-echo train", "gradient-echo train"

DoseOrigin = Literal["assumed", "weight", "given", "reference"]
# Nine times in ten, the true BVf lies within these factors of that from a dose that is assumed, or given by weight.
ASSUMED_DOSE_SCALE = 0.6, 1.6
WEIGHED_DOSE_SCALE = 0.8, 1.25
_StoredProtocol = Annotated[
    Protocol,
    BeforeValidator(lambda given: make_protocol(given) if isinstance(given, dict) else given),
    PlainSerializer(lambda protocol: protocol.model_dump() | {"ranges": protocol.priors}),
]


def _sidecar_key(field: str) -> str:
    return {"snr": "SNR", "noise_sd": "NoiseSD"}.get(field) or to_pascal(field)


class Measurements(BaseModel):
    """What calibration found. `snr` is the typical voxel's peak signal over its noise SD.

    `effective_coils` is how many independent coils would give the noise floor of the scan's magnitudes. Between
    the scans of a pair the tissue turned by the vector `rotation_degrees` about the grid's middle, then shifted.
    """

    model_config = ConfigDict(frozen=True, alias_generator=_sidecar_key, populate_by_name=True)

    snr: float = 0.0
    noise_sd: float | tuple[float, ...] | None = None
    effective_coils: float | None = None
    pre_contrast: str | None = None
    shift_voxels: tuple[float, ...] | None = None
    rotation_degrees: tuple[float, ...] | None = None
    gain: float | None = None
    gain_scatter: float | None = None

    def changed(self, **values: Any) -> Self:
        return self.model_copy(update=values)


class Record(Measurements):
    """It is blank for another tool's maps. `source_digests` are of the scan's place and of its values.

    `edge_of_range` holds, for each parameter, the estimates below and above which the model's range may hold it.
    """

    format_version: int = FORMAT_VERSION
    generated_by: str = ""
    method: str = ""
    remedies: dict[str, Any] = {}
    source: str = ""
    source_digests: tuple[str, ...] = ()
    components: int | None = None
    scale: str | None = None
    protocol: _StoredProtocol | None = None
    assumed: tuple[str, ...] = ()
    given_maps: tuple[str, ...] = ()
    # The roles of the scans that were fitted along with a pair.
    further_scans: tuple[str, ...] = ()
    dose_origin: DoseOrigin | None = None
    reference_bvf: float | None = None
    # The 90 % interval of the factor that the dose may put on every BVf. It is in no voxel's own interval.
    bvf_scale: tuple[float, float] | None = None
    edge_of_range: dict[str, tuple[float, float]] = {}
    noise_widening: float | None = None
    fitted_voxels: int | None = None
    poor_fit_fraction: float | None = None
    refined_voxels: int | None = None
    effective_sample_size: int | None = None
    # For the maps of an undersampled scan.
    mask: str | None = None
    acceleration: float | None = None
    simulated_k_space: bool | None = None
    notes: tuple[InstanceOf[Note], ...] = ()

    def of_same_scan(self, earlier: "Record") -> bool:
        """A scan may have moved, or have been corrected where it lay. Version 1 kept only its name."""
        if earlier.format_version == 1:
            return earlier.source == self.source
        return bool(set(earlier.source_digests) & set(self.source_digests))

    def noting(self, *notes: Note) -> Self:
        return self.changed(notes=(*self.notes, *notes))

    def doubts(self, doubt: Doubt) -> bool:
        return any(note.doubt == doubt for note in self.notes)

    @property
    def warnings(self) -> list[str]:
        return [note.text for note in self.notes if note.doubt]

    def settings_line(self) -> str:
        """The settings that the maps depend on, with those that no file gave marked as assumed."""
        mapped = (*self.given_maps, "ADC") if "diffusion" in self.further_scans else self.given_maps
        parts = summary(self.protocol, self.assumed, mapped) if self.protocol else []
        if self.method not in ("", "gllim"):
            parts.append(f"Method: {self.method}")
        if self.remedies:
            parts.append(f"Remedies: {', '.join(self.remedies).replace('_', ' ')}")
        if self.mask and self.acceleration:
            parts.append(f"k-space mask: {self.mask}, {self.acceleration:.3g}-fold")
        return " · ".join(parts)

    def scale_line(self) -> str:
        """The error that all voxels of the scan share."""
        if self.reference_bvf:
            return f"The dose was set by a reference region, so every BVf is relative to its {self.reference_bvf:g} %."
        if not self.bvf_scale:
            return ""
        low, high = self.bvf_scale
        dose = "The assumed dose" if self.dose_origin == "assumed" else "A dose given by weight"
        oxygen = f", 100 − StO2 by {1 / high:.1f}–{1 / low:.1f}" if self.measures_oxygen else ""
        return f"{dose} scales every BVf by {low:g}–{high:g}{oxygen}, and every VSI by {low**0.5:.1f}–{high**0.5:.1f}."

    @property
    def adc_known(self) -> bool:
        mapped = "diffusion" in self.further_scans or "ADC" in self.given_maps
        if not self.protocol:
            return mapped
        return mapped or "ADC" in self.protocol.priors or "adc_um2_per_s" not in self.assumed

    @property
    def measures_oxygen(self) -> bool:
        return set(_OXYGEN_SCANS) <= set(self.further_scans)

    def oxygen_advice(self) -> str:
        """Which scans would determine StO2."""
        missing = [f"a {role}" for role in _OXYGEN_SCANS if role not in self.further_scans]
        return (
            f"To measure StO2, add {' and '.join(missing)} from before contrast."
            if self.dose_origin and missing
            else ""
        )

    def settings_lines(self) -> list[str]:
        return [line for line in (self.settings_line(), self.scale_line()) if line]

    def captions(self) -> list[str]:
        """What must stand beside the maps wherever they are shown."""
        return [*self.settings_lines(), *(f"Warning: {text}" for text in self.warnings)]

    def anonymous_notes(self) -> list[str]:
        """Those that are no warnings. Version 1 named files in them, which may identify the subject."""
        return [note.text for note in self.notes if not note.doubt and self.format_version > 1]

    def sidecar(self) -> dict[str, Any]:
        doubts = [{"Kind": note.doubt, "Text": note.text} for note in self.notes if note.doubt]
        notes = {"Notes": [note.text for note in self.notes], "Warnings": doubts}
        return self.model_dump(by_alias=True, exclude_none=True, exclude={"notes"}) | notes


def read_record(image: Path) -> Record:
    """From the sidecar of a map."""
    fields = read_fields(sidecar_of(image), lower=False)
    if not str(fields.get("GeneratedBy")).startswith("mrfviewer"):
        return Record()
    with reading(sidecar_of(image), "the record of a map"):
        version = fields.setdefault("FormatVersion", 1)
        if version > FORMAT_VERSION:
            raise InputError(f"{image.name} was written by a newer mrfviewer; upgrade to open it.")
        texts = fields.get("Notes", [])
        if version == 1:
            starts = _VERSION_1_WARNINGS.items()
            doubts = {text: doubt for text in texts for start, doubt in starts if text.startswith(start)}
            if "contrast_ppm" in fields.get("Assumed", ()):
                fields |= {"DoseOrigin": "assumed", "BvfScale": ASSUMED_DOSE_SCALE}
        else:
            doubts = {each["Text"]: each["Kind"] for each in fields["Warnings"]}
        return Record.model_validate(fields | {"Notes": [Note(text, doubts.get(text)) for text in texts]})
