"""Masks and trajectories as sequences that a scanner could play, in Pulseq `.seq` files."""

from mrfviewer.io.protocols.pulseq_export.settings import ExportSettings

__all__ = ["ExportSettings"]
