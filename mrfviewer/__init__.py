"""MR fingerprinting maps with honest uncertainty, and Bayesian k-space mask design."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Loaded on first use, so that `import mrfviewer` costs neither numba nor Qt.
_HOMES = {
    "ExportSettings": "io.protocols.pulseq_export.settings",
    "Limits": "io.protocols.pulseq_export.settings",
    "Gllim": "inference.gllim",
    "InputError": "core.errors",
    "Scanner": "sampling.scanner",
    "design_mask": "sampling.design.lines",
    "export_sequence": "io.protocols.pulseq_export.writing",
    "fit_scan": "mapping.fitting.fit",
    "load_protocol": "io.protocols.toml",
    "load_volume": "io.volumes",
    "reconstruct": "kspace.reconstruction",
    "simulate": "sequences.simulation",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mrfviewer' has no attribute {name!r}")
    return getattr(import_module(f"mrfviewer.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
