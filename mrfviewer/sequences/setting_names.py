"""Protocol settings in a reader's words, and as a reader types them."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from mrfviewer.core.errors import InputError
from mrfviewer.sequences.protocol import Protocol
from mrfviewer.sequences.trains import GradientEchoTrain


class SettingName(NamedTuple):
    label: str
    unit: str
    tip: str
    advanced: bool = False


SETTING_NAMES = {
    "contrast_ppm": SettingName(
        "Contrast dose",
        "ppm",
        "How much the contrast agent raises the susceptibility of blood (SI). No file records it, and blood volume "
        "scales with its inverse. Published doses give 3.5 and 2.35 ppm.",
    ),
    "iron_mg_per_kg": SettingName(
        "or as iron",
        "mg/kg",
        "The dose as injected, in mg of iron for each kg of body weight. It sets the dose in ppm.",
    ),
    "haematocrit": SettingName("Haematocrit", "", "The red cells' share of blood in small vessels. It scales StO2."),
    "adc_um2_per_s": SettingName("Diffusion", "µm²/s", "The tissue's ADC. Vessel size scales with its square root."),
    "field_T": SettingName("Field", "T", "The scanner's field strength."),
    "spin_echo_ms": SettingName("Spin echo", "ms", "When the spin echo forms: twice the refocusing pulse's time."),
    "echo_times_ms": SettingName("Echo times", "ms", "When each echo was read, in the order of the series."),
    "inversion_ms": SettingName("Inversion time", "ms", "From the inversion to the first pulse, or to each image."),
    "inversion_efficiency": SettingName("Inversion", "×", "How complete the inversion is; 1 is perfect. It scales T1."),
    "slice_delay_ms": SettingName("Slice delay", "ms", "How much later after the inversion each next slice is read."),
    "b1": SettingName("B1", "×", "Real over nominal flip angle. It is measured from the scan unless you give it."),
    "off_resonance_hz": SettingName("Off-resonance", "Hz", "The frequency offset, unless df is given a range."),
    "flip_deg": SettingName("Flip angles", "°", "One for each pulse.", True),
    "refocus_deg": SettingName("Refocusing", "°", "The refocusing flip angle in each frame.", True),
    "tr_ms": SettingName("TR", "ms", "Repetition time: one, or one for each pulse.", True),
    "te_ms": SettingName("TE", "ms", "Echo time: one, or one for each pulse.", True),
    "dummy_pulses": SettingName("Dummy pulses", "×", "Played before the first frame, and not read.", True),
    "repeats": SettingName("Repeats", "×", "How often the train is played. The series holds the last.", True),
    "wait_ms": SettingName("Wait", "ms", "The pause from the end of the train to its next repeat.", True),
    "rf_phase_deg": SettingName("RF phase", "°", "The phase of each pulse.", True),
    "receiver_phase_deg": SettingName("Receiver phase", "°", "Where it differs from the pulses' phase.", True),
    "slice_profile": SettingName("Slice profile", "×", "The relative flip angle in layers of the slice.", True),
    "slice_weights": SettingName("Layer weights", "×", "How thick each of those layers is; equal if empty.", True),
    "r1_over_r2": SettingName("T2 / T1", "×", "Sets the T1 with which stimulated echoes decay.", True),
    "first_echo_gain": SettingName("First echo", "×", "The first echo's size over what the train gives it.", True),
    "fluid_t1_ms": SettingName("Fluid T1", "ms", "The T1 of the fluid that is separated.", True),
    "fluid_t2_ms": SettingName("Fluid T2", "ms", "The T2 of the fluid that is separated.", True),
}
DOSE_SETTINGS = "contrast_ppm", "iron_mg_per_kg"
# The settings that hold one value of a parameter for the whole scan.
STANDS_FOR = {"adc_um2_per_s": "ADC", "b1": "B1", "off_resonance_hz": "df"}


def setting_text(value: Any) -> str:
    """The text that `edited` reads back."""
    values = value if isinstance(value, tuple | list) else [] if value is None else [value]
    return " ".join(f"{each:.7g}" for each in values)


def summary(protocol: Protocol, assumed: Sequence[str], given_maps: Sequence[str]) -> list[str]:
    """Each main setting that is one number, with its unit; or the map or the range that takes its place."""
    parts: list[str] = []
    for key, name in SETTING_NAMES.items():
        if name.advanced or not isinstance(value := getattr(protocol, key, None), float):
            continue
        if key == "iron_mg_per_kg":
            parts[-1] += f" from {value:g} mg Fe/kg"
        elif STANDS_FOR.get(key) in given_maps:
            parts.append(f"{name.label} from a map")
        elif ends := protocol.priors.get(STANDS_FOR.get(key, "")):
            parts.append(f"{name.label} {ends[0]:g} to {ends[1]:g} {name.unit}")
        else:
            parts.append(f"{name.label} {value:g} {name.unit}".strip() + (" (assumed)" if key in assumed else ""))
    return parts + train_summary(protocol)


def train_summary(protocol: Protocol) -> list[str]:
    """What a train plays beside its pulses and its first inversion."""
    if not isinstance(protocol, GradientEchoTrain):
        return []
    parts = []
    if count := sum(len(each.before_pulse) for each in protocol.preparations):
        parts.append(f"{count} preparation{'s' if count > 1 else ''}")
    wait = f", {protocol.wait_ms:g} ms apart" if protocol.wait_ms else ""
    if protocol.periodic:
        parts.append(f"Steady state of repeats{wait}")
    elif (protocol.repeats or 1) > 1:
        parts.append(f"{'All' if protocol.every_repeat else 'Last'} of {protocol.repeats} repeats{wait}")
    return parts


def edited(protocol: Protocol, edits: dict[str, str]) -> Protocol:
    """The protocol with typed settings. A parameter's name stands for its range; no text restores a default."""
    fields = {name.lower(): name for name in (*type(protocol).model_fields, *protocol.bounds) if name != "b1"}
    fixed = {parameter: key for key, parameter in STANDS_FOR.items() if key in type(protocol).model_fields}
    settings: dict[str, Any] = {"ranges": dict(protocol.ranges)}
    for typed, text in edits.items():
        key = fields.get(typed.lower(), typed)
        kind = type(protocol).model_fields.get(key)
        one = (typed == "b1" and "." not in text) or (kind is not None and "tuple" not in str(kind.annotation))
        if kind is not None and kind.annotation is bool:
            settings[key] = text.strip() or False
            continue
        numbers = typed_numbers(typed, text, many=not one)
        # One value of a parameter is the fixed setting that stands for it.
        key = fixed.get(key, key) if len(numbers) == 1 else key
        if key in protocol.bounds and len(numbers) not in (0, 2):
            raise InputError(f"{key} takes a range: its lowest and its highest value, not {text!r}.")
        if key in protocol.bounds:
            settings["ranges"].pop(key, None)
            settings["ranges"] |= {key: numbers} if numbers else {}
        elif numbers:
            settings[key] = numbers[0] if len(numbers) == 1 else numbers
    return protocol.changed(**settings)


def typed_numbers(key: str, text: str, many: bool = True) -> list[float]:
    """Commas separate a list's numbers where nothing else does; otherwise they are decimal."""
    words = re.split(r",?\s+|;\s*", text.strip(" []()"))
    words = words[0].split(",") if many and len(words) == 1 else words
    try:
        return [float(word.replace(",", ".").replace("−", "-")) for word in words if word]
    except ValueError:
        raise InputError(f"{key}: {text!r} is not a number or a list of numbers.") from None
