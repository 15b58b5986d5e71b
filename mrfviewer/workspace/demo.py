"""The simulated subject, as files."""

from dataclasses import replace
from pathlib import Path
from shutil import rmtree
from typing import Any

import numpy as np

from mrfviewer.core.atomic import staged
from mrfviewer.core.caching import cache_folder, source_digest
from mrfviewer.core.parallel import run
from mrfviewer.core.parameters import describe
from mrfviewer.core.progress import Progress
from mrfviewer.core.volume import Volume
from mrfviewer.io.images import nifti
from mrfviewer.io.protocols.toml import save_protocol
from mrfviewer.regions.labels import Regions, save_regions

_SCANS = ("demo_pre", "demo_post", "demo_MESE", "demo_MEGRE", "demo_ADC", "demo_fisp")
_RAW_SCAN = "demo_fisp_spirals.h5"


def write_demo(folder: Path, progress: Progress, ending: str = ".nii.gz", raw: bool = False) -> None:
    """The scans, their protocols, the true maps and the regions; and if `raw`, the FISP series as raw spirals too."""
    from mrfviewer.phantom.brain import REGION_NAMES
    from mrfviewer.phantom.demo import make_demo

    demo = make_demo(progress)
    images: list[tuple[str, Volume, dict[str, Any]]] = [
        (volume.name, volume, {}) for volume in (demo.fisp, demo.pre, demo.post, demo.spin_echoes, demo.gradient_echoes)
    ]
    unit, factor = describe("ADC").stored_as
    images.append((demo.adc.name, replace(demo.adc, data=demo.adc.data * factor), {"Units": unit}))
    for name, values in demo.truth.items():
        unit, factor = describe(name).stored_as
        truth = replace(demo.fisp, data=(values * factor).astype(np.float32))
        images.append((f"demo_desc-true_{name}map", truth, {"Units": unit, "Description": "The simulation's true map"}))
    with staged(folder) as staging:
        run(
            lambda image: nifti.write(staging / f"{image[0]}{ending}", *image[1:]), images, progress, "Writing the demo"
        )
        save_protocol(demo.vascular_protocol, staging / "demo_gesfidse.toml")
        save_protocol(demo.fisp_protocol, staging / "demo_fisp.toml")
        regions = Regions(demo.regions.astype(np.uint8), dict(enumerate(REGION_NAMES, 1)))
        save_regions(regions, demo.fisp, staging / f"demo_dseg{ending}")
        if raw:
            from mrfviewer.io.raw.ismrmrd.writing import write_ismrmrd
            from mrfviewer.phantom.spirals import DWELL_US

            write_ismrmrd(staging / _RAW_SCAN, demo.spirals(progress), DWELL_US)
            save_protocol(demo.fisp_protocol, (staging / _RAW_SCAN).with_suffix(".toml"))


def demo_folder() -> Path:
    return cache_folder() / f"demo-{source_digest('phantom', 'sequences', 'workspace.demo')}"


def holds_raw_demo(paths: list[Path]) -> bool:
    return demo_folder() / _RAW_SCAN in paths


def demo_scans(progress: Progress, raw: bool = False) -> list[Path]:
    """The demo's scans in the cache, made on first use; or its one `raw` scan."""
    folder = demo_folder()
    paths = [folder / f"{name}.nii" for name in _SCANS]
    needed = [*paths, *(path.with_suffix(".json") for path in paths)]
    if raw:
        paths = [folder / _RAW_SCAN]
        needed = [*paths, paths[0].with_suffix(".toml")]
    if not all(path.exists() for path in needed):
        for older in set(folder.parent.glob("demo-*")) - {folder}:
            rmtree(older, ignore_errors=True)
        write_demo(folder, progress, ".nii", raw)
    return paths
