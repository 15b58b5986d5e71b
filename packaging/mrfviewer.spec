"""PyInstaller's recipe, which build.py runs with two arguments: a scratch folder and the icon."""

import py_compile
import sys
from importlib.util import cache_from_source
from pathlib import Path

import dcm2niix
from PyInstaller.building.api import COLLECT, EXE, PYZ
from PyInstaller.building.build_main import Analysis
from PyInstaller.building.osx import BUNDLE
from PyInstaller.utils.hooks import collect_data_files, collect_dynamic_libs, collect_submodules, copy_metadata

import mrfviewer

scratch, icon = Path(sys.argv[1]), sys.argv[2]
package = Path(mrfviewer.__file__).parent
if not (package / "resources").is_dir():
    sys.exit("An editable install cannot be bundled. In a fresh environment, run: pip install '.[bundle]'")


def bytecode(source: Path) -> tuple[str, str]:
    """Compile a source file now, since a read-only bundle would do so at each start."""
    name = cache_from_source(str(source.relative_to(package.parent)))
    # Unchecked, because copying a bundle changes the times of its files.
    mode = py_compile.PycInvalidationMode.UNCHECKED_HASH
    compiled = py_compile.compile(source, scratch / name, doraise=True, invalidation_mode=mode)
    return str(compiled), str(Path(name).parent)


datas = [bytecode(source) for source in package.rglob("*.py")]
for name in ("mrfviewer", "brukerapi", "highdicom"):
    datas += collect_data_files(name)
# Without this table scipy raises nothing, and every Sobol point is the same.
datas += collect_data_files("scipy.stats", includes=["_sobol_direction_numbers.npz"])
datas += copy_metadata("pypulseq")  # It reads its own version on import.

binaries = [(str(program), "dcm2niix") for program in dcm2niix.bin_path.parent.glob("dcm2niix*")]
binaries += collect_dynamic_libs("finufft")

analysis = Analysis(
    [str(package / "__main__.py")],
    datas=datas,
    binaries=binaries,
    # Readers, sequences and panels are imported by name.
    hiddenimports=collect_submodules("mrfviewer"),
    # A cluster's workers need the same Python environment as their client, which a bundle cannot offer.
    excludes=["distributed", "tkinter"],
    hooksconfig={"matplotlib": {"backends": "Agg"}},  # pypulseq imports it; nothing is drawn with it.
    # numba's cache and `source_digest` both go by the source files.
    module_collection_mode={"mrfviewer": "py"},
)
# One program serves the window and the commands: numba ties its cache to the program that filled it.
program = EXE(
    PYZ(analysis.pure),
    analysis.scripts,
    name="mrfviewer",
    exclude_binaries=True,
    console=sys.platform != "darwin",
    hide_console="hide-early" if sys.platform == "win32" else None,
    icon=None if sys.platform == "linux" else icon,
)
folder = COLLECT(program, analysis.binaries, analysis.datas, name="mrfviewer")
if sys.platform == "darwin":
    BUNDLE(folder, name="mrfviewer.app", icon=icon, version=mrfviewer.__version__)
