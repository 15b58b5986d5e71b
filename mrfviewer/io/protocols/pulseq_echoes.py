"""The echo times of a Pulseq file that reads several echoes of one pulse, and which kind of sequence a file holds."""

from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from mrfviewer.core.errors import InputError, reading
from mrfviewer.io.protocols.pulseq_definitions import defined_settings
from mrfviewer.io.protocols.pulseq_file import Block, PulseqFile, open_pulseq
from mrfviewer.io.protocols.pulseq_train import PulseqTrain
from mrfviewer.io.protocols.pulseq_trajectory import readouts_in, refocuses
from mrfviewer.sequences.catalogue import protocol_class

_PLAIN_NAMES = ("mrfviewer_gre", "mrfviewer_gradient_echo")
_COMPARED_SHOTS = 8


def read_pulseq_echoes(path: Path, refocused: bool) -> dict[str, Any]:
    """The times under a protocol's names: GESFIDSE's if the sequence is to be `refocused`, or a gradient echo's."""
    file = open_pulseq(path)
    with reading(path, "a Pulseq sequence"):
        shots = _shots(file)
        if not shots:
            raise InputError(f"{path.name} has no readout after an excitation.")
        start_s = _centre_s(shots[-1][0])
        pulses_s = [_centre_s(block) - start_s for block in shots[-1][1:] if block.rf is not None]
        if len(pulses_s) != refocused:
            kind = "GESFIDSE has one" if refocused else "a gradient echo has none"
            raise InputError(f"{path.name} has {len(pulses_s)} refocusing pulses in each shot, and {kind}.")
        echoes_ms, *others = (_echo_times_ms(shot) for shot in shots[:: -(len(shots) // _COMPARED_SHOTS + 1)])
        if any(len(each) != len(echoes_ms) or np.abs(each - echoes_ms).max() > 0.1 for each in others):
            raise InputError(f"The shots of {path.name} differ in their echo times; list the times in the protocol.")
        return {"echo_times_ms": echoes_ms.tolist()} | (
            {"spin_echo_ms": round(2000 * pulses_s[0], 3)} if refocused else {}
        )


def pulseq_protocol(path: Path) -> dict[str, Any]:
    """The settings of a protocol that takes everything from this file."""
    file = open_pulseq(path)
    with reading(path, "a Pulseq sequence"):
        sequence = _sequence_of(path, file)
        return {"sequence": sequence, "schedule": path.name} | defined_settings(
            file.definitions, protocol_class(sequence)
        )


def _sequence_of(path: Path, file: PulseqFile) -> str:
    shot = (_shots(file) or [[]])[-1]
    if any(block.rf is not None for block in shot[1:]):
        return "gesfidse"
    if sum(block.adc is not None for block in shot) > 1 or file.definitions.get("Name") in _PLAIN_NAMES:
        return "gradient_echo"
    try:
        return "fisp" if PulseqTrain(file).spoiled else "bssfp"
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from error


def _shots(file: PulseqFile) -> list[list[Block]]:
    """The blocks from each excitation that is read to its last readout."""
    blocks = file.blocks
    starts = [index for index, block in enumerate(blocks) if block.rf is not None and not refocuses(block)]
    shots = []
    for start, end in pairwise([*starts, len(blocks)]):
        if read := [index for index in range(start, end) if blocks[index].adc is not None]:
            shots.append(blocks[start : read[-1] + 1])
    return shots


def _centre_s(block: Block) -> float:
    return block.start_s + block.rf_centre_s


def _echo_times_ms(shot: list[Block]) -> np.ndarray:
    """To each readout's sample that lies nearest the centre of k-space."""
    times_s = []
    for block, k in readouts_in(shot):
        distances = np.linalg.norm(k + block.area_until(block.sample_times_s).T, axis=1)
        times_s.append(block.start_s + block.sample_times_s[distances.argmin()])
    return np.round(1000 * (np.array(times_s) - _centre_s(shot[0])), 3)
