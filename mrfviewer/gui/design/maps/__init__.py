"""Masks judged by the maps of the scan that is open in Maps."""
