"""MATLAB files, v5 and v7.3, as a flat table of variables."""

from collections.abc import Iterator
from math import prod
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from scipy.io import matlab

from mrfviewer.core.errors import reading
from mrfviewer.core.limits import check_size


def read_mat(path: Path) -> dict[str, object]:
    """Every variable, with struct fields under dotted names.

    Numbers are float or complex arrays in MATLAB's axis order, with at least two axes. Text is `str`.
    Cells, struct arrays' fields and the rows of a character matrix are lists. Objects are left out.
    """
    path = Path(path)
    with reading(path, "a MATLAB file"):
        if h5py.is_hdf5(path):
            with h5py.File(path) as file:
                check_size(path.name, [_stored_values(file)])
                return dict(_flatten(_from_hdf5(file)))
        with path.open("rb") as file:
            # A struct's header does not tell what it holds, so the file's own size stands in for that.
            declared = sum(prod(shape) for _, shape, _ in matlab.whosmat(file))
            check_size(path.name, [max(declared, path.stat().st_size // 8)])
            try:
                variables = matlab.loadmat(file)
            except OSError as error:
                if error.errno:
                    raise
                raise EOFError("it is cut short; copy it again, and give the whole file.") from error
        return dict(_flatten({name: _from_v5(value) for name, value in variables.items() if name[0] != "_"}))


def _flatten(fields: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, object]]:
    for name, value in fields.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{name}.")
        elif value is not None:
            yield prefix + name, value


def _numbers(array: np.ndarray) -> np.ndarray:
    """MATLAB stores whole-number doubles as small integers, on which arithmetic would wrap."""
    return array.astype(array.dtype.newbyteorder("=") if array.dtype.kind in "fc" else float, copy=False)


def _text(rows: list[str]) -> str | list[str]:
    return [row.rstrip() for row in rows] if len(rows) > 1 else "".join(rows)


def _from_v5(value: Any) -> Any:
    if type(value) is not np.ndarray:
        return None
    if value.dtype.names:
        fields = {name: [_from_v5(item) for item in value[name].ravel("F")] for name in value.dtype.names}
        return {name: items[0] if value.size == 1 else items for name, items in fields.items()}
    if value.dtype.kind == "O":
        return [_from_v5(item) for item in value.ravel("F")]
    return _text(value.ravel().tolist()) if value.dtype.kind == "U" else _numbers(value)


def _stored_values(file: h5py.File) -> int:
    sizes: list[int] = []
    file.visititems(lambda _, node: sizes.append(getattr(node, "size", 0) or 0))
    return sum(sizes)


def _from_hdf5(node: Any) -> Any:
    if "MATLAB_object_decode" in node.attrs or "MATLAB_sparse" in node.attrs:
        return None
    if isinstance(node, h5py.Group):
        return {name: _from_hdf5(child) for name, child in node.items() if not name.startswith("#")}
    kind = np.bytes_(node.attrs.get("MATLAB_class", b""))
    if node.attrs.get("MATLAB_empty"):
        return "" if kind == b"char" else [] if kind == b"cell" else np.empty((0, 0))
    if h5py.check_ref_dtype(node.dtype):
        return [_from_hdf5(node.file[reference]) for reference in node[()].ravel()]
    stored = np.atleast_2d(node[()])
    if kind == b"char":
        return _text([row.astype("<u2").tobytes().decode("utf-16-le") for row in stored.T])
    if stored.dtype.names:
        joined = np.empty(stored.shape, np.result_type(stored.dtype["real"], np.complex64))
        joined.real, joined.imag = stored["real"], stored["imag"]
        return joined.T
    return _numbers(stored.T) if stored.dtype.kind in "biufc" else None
