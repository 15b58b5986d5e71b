"""Qt's system libraries, which pip cannot install, and what to say when one is missing."""

import ctypes
import re
from collections.abc import Iterator
from contextlib import contextmanager

from mrfviewer.core.errors import InputError

# What the X11 plug-in loads. Without one of them, Qt aborts the process.
X11_LIBRARIES = (
    "libxcb-cursor.so.0",
    "libxcb-icccm.so.4",
    "libxcb-image.so.0",
    "libxcb-keysyms.so.1",
    "libxcb-render-util.so.0",
    "libxcb-shape.so.0",
    "libxcb-xkb.so.1",
    "libxkbcommon-x11.so.0",
)


def debian_package(library: str) -> str:
    name, _, version = library.lower().partition(".so.")
    return f"{name}{'-' if name[-1].isdigit() else ''}{version}".replace("libglib-2", "libglib2")


def _missing(libraries: list[str]) -> InputError:
    packages = " ".join(map(debian_package, libraries))
    return InputError(f"Qt needs {', '.join(libraries)}. On Debian or Ubuntu: sudo apt install {packages}")


@contextmanager
def explaining_missing_libraries() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        if library := re.search(r"lib[\w.+-]+\.so\.\d+", str(error)):
            raise _missing([library[0]]) from error
        raise


def check_x11_libraries() -> None:
    absent = []
    for library in X11_LIBRARIES:
        try:
            ctypes.CDLL(library)
        except OSError:
            absent.append(library)
    if absent:
        raise _missing(absent)
