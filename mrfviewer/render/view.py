"""How the open images are being looked at. A workspace stores this."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

Arrangement = Literal["grid", "planes", "lightbox"]
Confidence = Literal["fade", "threshold", "sd", "width", "probability", "off"]
Orientation = Literal["", "RAS", "LAS", "LSA", "RIA"]
# Where the file's right, anterior and superior really point; and whether the subject has four legs.
Sides = tuple[Orientation, bool]
SIDES: dict[Sides, str] = {
    ("", False): "Sides as the file says: human",
    ("", True): "Sides as the file says: quadruped",
    ("RIA", True): "Prone quadruped, entered as a prone human",
    ("LSA", True): "Prone quadruped, entered as a supine human",
    ("LAS", False): "Left and right are swapped in the file",
    ("RAS", False): "The file's axes are right, though it does not say so",
}


class View(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    layout: Arrangement = "grid"
    # The layer that is clicked last; three planes, the lightbox and a maximised grid show it alone.
    selected: str = ""
    maximised: bool = False
    shown: dict[str, bool] = {}
    # The anatomical axis that is sliced, from right, anterior, superior; None for the scan's own slices.
    axis: Literal[0, 1, 2] | None = None
    # In voxels of the reference image, as its file orders them.
    cursor: tuple[int, int, int] | None = None
    zoom: float = Field(default=1.0, ge=0.25, le=64)
    pan: tuple[float, float, float] = (0, 0, 0)
    frame: int = Field(default=0, ge=0)
    windows: dict[str, tuple[float, float]] = {}

    radiological: bool = True
    quadruped: bool = False
    # Where the file's right, anterior and superior really point, if the user has said so.
    orientation: Orientation = ""

    confidence: Confidence = "fade"
    least_confidence: float = Field(default=0.5, ge=0, le=1)
    cut_offs: dict[str, float] = {}
    above: bool = True
    flags: bool = True
    overlay: bool = True

    @model_validator(mode="after")
    def _check_windows(self) -> Self:
        if any(high <= low for low, high in self.windows.values()):
            raise ValueError("a colour window must end above its start")
        return self
