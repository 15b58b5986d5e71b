"""A mask for each frame, to and from its files."""

from pathlib import Path

import numpy as np

from mrfviewer.core.limits import check_size
from mrfviewer.io.arrays import check_suffix, read_array, write_array
from mrfviewer.io.protocols.pulseq_export.encoding import shot_order
from mrfviewer.io.raw.arrays.line_lists import read_line_list
from mrfviewer.io.raw.masks import MASK_SUFFIXES, write_ranked
from mrfviewer.io.tables import read_table

# BART counts echoes, and the frames of a fingerprint, along this axis.
_BART_FRAME_AXIS = 5


def write_frame_lines(path: Path, lines: np.ndarray, phase_axis: int = 0) -> None:
    """`lines` is (frames, rows). A table lists them in the order of the exported sequence."""
    suffix = check_suffix(path, MASK_SUFFIXES)
    frame_count, size = lines.shape
    if suffix == ".csv":
        index = shot_order(lines)
        # A line that the sequence repeats to fill a shot is listed once.
        is_new = np.diff(index, axis=0, prepend=-1) > 0
        columns = {"frame": np.nonzero(is_new)[1], "index": index[is_new], "ky": index[is_new] - size // 2}
        write_ranked(path, {**columns, "phase_axis": phase_axis, "matrix": size})
    elif suffix == ".cfl":
        write_array(path, "mask", lines.T.reshape(1, size, *[1] * (_BART_FRAME_AXIS - 2), frame_count))
    else:
        write_array(path, "lines", lines)


def read_frame_lines(path: Path, size: int) -> np.ndarray | None:
    """The mask (frames, size) in a sequence, or in a table or BART array that has frames; None for any other file.

    That of a single frame is (size,).
    """
    suffix = path.suffix.lower()
    is_table = suffix == ".csv" and {"frame", "echo"} & set(read_table(path).header)
    is_bart = suffix == ".cfl" and max(read_array(path, ()).shape[_BART_FRAME_AXIS:], default=1) > 1
    if not (is_table or is_bart or suffix == ".seq"):
        return None
    listed = read_line_list(path)
    frames = 0 if listed.frames is None else listed.frames
    check_size(path.name, (np.max(frames) + 1, size))
    lines = np.zeros((np.max(frames) + 1, size), bool)
    lines[frames, listed.on_matrix(path.name, size)] = True
    return lines if len(lines) > 1 else lines[0]
