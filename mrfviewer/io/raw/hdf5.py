"""Opening raw data in HDF5."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py

from mrfviewer.core.errors import InputError, reading

# Two handles to one file share its datasets, and HDF5 crashes if one is closed while the other reads arrays of
# varying length.
_ONE_AT_A_TIME = threading.RLock()


@contextmanager
def opened(path: Path) -> Iterator[h5py.File]:
    with _ONE_AT_A_TIME, reading(path, "raw data"):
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
