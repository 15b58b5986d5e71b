"""Models on disk: an `.npz` of plain arrays, with a JSON description."""

import json
from dataclasses import asdict, fields
from pathlib import Path

import numpy as np

from mrfviewer.core.errors import Advice, InputError, reading
from mrfviewer.inference.atlas import Atlas
from mrfviewer.inference.components import Components
from mrfviewer.inference.free_scale import FreeScale
from mrfviewer.inference.gllim import Gllim
from mrfviewer.inference.subspace import Subspace
from mrfviewer.inference.warp import NODES, Warp
from mrfviewer.io.npz import read_npz, write_npz
from mrfviewer.mapping.models.model import Model
from mrfviewer.sequences.catalogue import make_protocol

FORMAT_VERSION = 1


def save_model(model: Model, path: Path) -> None:
    gllim = model.gllim
    description = {
        **{
            key: getattr(model, key)
            for key in ("names", "units", "samples", "ratio", "magnitude", "given", "calibrated")
        },
        "free_scale": gllim.free_scale and asdict(gllim.free_scale),
        "freedom": gllim.freedom,
        "real": model.subspace and model.subspace.real,
        "protocol": model.protocol and model.protocol.model_dump(),
    }
    arrays = asdict(gllim.components) | {
        "warp": gllim.warp and gllim.warp.values,
        "links": gllim.atlas and gllim.atlas.links,
        "starts": gllim.atlas and gllim.atlas.starts,
        "subspace": getattr(model.subspace, "basis", None),
        "expansion": model.expansion,
        "echo_times_ms": model.echo_times_ms,
        "description": json.dumps(description),
    }
    write_npz(path, FORMAT_VERSION, arrays)


def load_model(path: Path) -> Model:
    arrays = read_npz(path, "a model", FORMAT_VERSION)
    if "description" not in arrays:
        raise InputError(f"{path.name} is not a model.", Advice("Make one from a dictionary with", "train"))
    with reading(path, "a model"):
        description = json.loads(str(arrays["description"]))
        components = Components(*(arrays[field.name].astype(float) for field in fields(Components)))
        free_scale = FreeScale(**description["free_scale"]) if description["free_scale"] else None
        model = Model(
            Gllim(
                components,
                Warp(arrays["warp"]),
                free_scale,
                Atlas(arrays["links"].astype(int), arrays["starts"].astype(int)),
                description["freedom"],
            ),
            tuple(description["names"]),
            tuple(description["units"]),
            description["samples"],
            description["ratio"],
            description["magnitude"],
            tuple(description["given"]),
            Subspace(arrays["subspace"], description["real"]) if "subspace" in arrays else None,
            arrays.get("expansion"),
            arrays.get("echo_times_ms"),
            make_protocol(description["protocol"]) if description["protocol"] else None,
            calibrated=description.get("calibrated", True),
        )
        _check(model)
    return model


def _check(model: Model) -> None:
    """Kernels check no bounds, so every shape is checked here."""
    parts, warp, scale = model.gllim.components, model.gllim.warp, model.gllim.free_scale
    count, samples, size = parts.slopes.shape
    shapes = [(count,), (count, size), (count, size, size), parts.slopes.shape, (count, samples), (count, samples)]
    arrays = [getattr(parts, field.name) for field in fields(parts)]
    if not (
        all(array.shape == shape and np.isfinite(array).all() for array, shape in zip(arrays, shapes, strict=True))
        and warp
        and warp.values.shape == (len(model.names), NODES)
        and len(model.units) == len(model.names) <= size
        and (not scale or 0 < scale.samples <= samples)
        and (atlas := model.gllim.atlas)
        and (len(atlas.links), atlas.links.ndim, atlas.starts.ndim) == (count, 2, 1)
        and all(0 <= each.min() <= each.max() < count for each in (atlas.links, atlas.starts))
        and parts.weights.min() > 0
        and parts.roots.size
    ):
        raise ValueError("its arrays do not fit together")
