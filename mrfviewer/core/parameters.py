"""Each parameter's name, unit, colour map and display range."""

from dataclasses import dataclass

from mrfviewer.core.units import UNITS


@dataclass(frozen=True)
class Parameter:
    name: str
    unit: str
    title: str
    colour_map: str = "viridis"
    display_range: tuple[float, float] | None = None
    # A scale parameter: its prior is uniform in the logarithm, and its axes are logarithmic.
    logarithmic: bool = False
    # What holds the median of any tissue, and tells the unit of a map that states none.
    usual_range: tuple[float, float] | None = None

    @property
    def stored_as(self) -> tuple[str, float]:
        """The unit of written maps, and the factor that leads to it."""
        stored = UNITS[self.unit].stored_as if self.is_relaxation_time else None
        return (stored, 1 / UNITS[self.unit].factors[stored]) if stored else (self.unit, 1.0)

    @property
    def is_relaxation_time(self) -> bool:
        return self.logarithmic and self.unit == "ms"


PARAMETERS = {
    parameter.name: parameter
    for parameter in (
        Parameter("BVf", "%", "Blood volume", "inferno", (0, 12), logarithmic=True),
        Parameter("VSI", "µm", "Vessel size", "viridis", (0, 25), logarithmic=True),
        Parameter("StO2", "%", "Oxygen saturation", "plasma", (20, 100)),
        Parameter("T1", "ms", "T1", "crameri:lipari", (0, 3000), logarithmic=True, usual_range=(20, 6000)),
        Parameter("T2", "ms", "T2", "crameri:navia", (0, 300), logarithmic=True, usual_range=(5, 2500)),
        Parameter("T2star", "ms", "T2*", "crameri:navia", (0, 100), logarithmic=True),
        Parameter("Fluid", "%", "Fluid share", "crameri:devon", (0, 100), logarithmic=True),
        Parameter("R2prime", "1/s", "Reversible decay, R2′", "magma", (0, 15)),
        Parameter("PD", "a.u.", "Proton density", "gray"),
        Parameter("ADC", "µm²/s", "Diffusion", "cividis", (0, 2000), logarithmic=True, usual_range=(100, 4000)),
        Parameter("B1", "×", "Transmit field", "cividis", (0.5, 1.5), usual_range=(0.3, 2.5)),
        Parameter("df", "Hz", "Off-resonance", "crameri:vik"),
    )
}


def describe(name: str, unit: str | None = None) -> Parameter:
    """The table's entry, or a plain one for a dictionary's own parameter or unit."""
    known = PARAMETERS.get(name)
    return known if known and unit in (None, known.unit) else Parameter(name, unit or "", name)
