"""Opening raw data in HDF5."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py

from mrfviewer.core.errors import InputError, reading


@contextmanager
def opened(path: Path) -> Iterator[h5py.File]:
    with reading(path, "raw data"):
        try:
            file = h5py.File(path, "r")
        except OSError as error:
            if not (whole := re.search(r"truncated file.*stored_eof = (\d+)", str(error))):
                raise
            raise InputError(
                f"{path.name} is cut short: it has {path.stat().st_size:,} of its {int(whole[1]):,} bytes. "
                "Copy it again, and give the whole file."
            ) from error
        with file:
            yield file


def is_own(node: object) -> bool:
    """Whether it is a dataset in the file itself. One that points into other files is not what the user chose."""
    return isinstance(node, h5py.Dataset) and not node.external and not node.is_virtual
