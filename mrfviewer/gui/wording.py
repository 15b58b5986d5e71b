"""Where in the window each setting is given, for the advice that errors and notes carry."""

from mrfviewer.core.flags import flag

_PLACES = {
    "noise": "Advanced ▸ Noise SD",
    "free_scale": "the scale chosen under Advanced",
    "echo_times_ms": "them under Advanced ▸ Echo times",
    "voxel_size_mm": "View ▸ Set the voxel size",
    "trajectory": "a file named “traj” or a .seq, dropped together with the scan",
    "lines": "a file named “lines”, dropped together with the scan",
    "basis": "their basis, by dropping a file with “basis” in its name",
}


def in_window(setting: str) -> str:
    return _PLACES.get(setting) or f"{flag(setting)} (on the command line)"
