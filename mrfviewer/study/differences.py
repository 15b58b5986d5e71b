"""One scan by every method, and their differences from GLLiM."""

from dataclasses import replace
from importlib.util import find_spec

import numpy as np

from mrfviewer.core.progress import Progress, silent
from mrfviewer.mapping.fit import Fit
from mrfviewer.mapping.layers import map_layers
from mrfviewer.mapping.maps import Maps, Method
from mrfviewer.mapping.remedies import Remedies
from mrfviewer.render.layers import Layer

_RIVALS: dict[Method, str] = {"match": "Matching", "network": "Network"}


def method_differences(fit: Fit, progress: Progress = silent) -> dict[str, list[Layer]]:
    """For each parameter: GLLiM's map and the others', then GLLiM's SD and each one's difference from it."""

    def maps_by(method: Method) -> Maps:
        return Fit(replace(fit.case, method=method, remedies=Remedies()), progress).finish(progress)

    ours = fit.maps if fit.has_posterior else maps_by("gllim")
    rivals = {
        title: maps_by(method) for method, title in _RIVALS.items() if method != "network" or find_spec("sklearn")
    }
    found = {}
    for layer in (each for each in map_layers(ours) if each.shown and each.sd is not None):
        name, (low, high) = layer.parameter.name, layer.window
        others = {title: maps[name] for title, maps in rivals.items()}
        others |= {"Closed form": ours[name, "closedform"]} if (name, "closedform") in ours.layers else {}

        def plain(
            title: str, values: np.ndarray, colours: str, window: tuple[float, float], like: Layer = layer
        ) -> Layer:
            parameter = replace(
                like.parameter, title=title, colour_map=colours, logarithmic=colours == like.parameter.colour_map
            )
            return Layer(title, parameter, values, like.affine, window, is_map=True)

        reach = (high - low) / 4
        found[name] = [
            replace(layer, key="GLLiM"),
            *(plain(title, values, layer.parameter.colour_map, layer.window) for title, values in others.items()),
            plain("GLLiM's SD", ours[name, "sd"], "magma", (0, reach)),
            *(
                plain(f"{title} − GLLiM", values - layer.values, "crameri:berlin", (-reach, reach))
                for title, values in others.items()
            ),
        ]
    return found
