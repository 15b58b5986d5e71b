"""The colours of everything that is not data."""

CANVAS = "#000000"
PANEL = "#15181d"
FIELD = "#0d0f13"
CONTROL = "#232830"
LINE = "#323945"
TEXT = "#dde2e9"
MUTED = "#8e98a6"
ACCENT = "#55b6ee"
WARNING = "#f0b449"
UNCERTAIN = "#7d8188"
REGIONS = ("#ff5c8a", "#4de1c1", "#ffd24d", "#7aa2ff", "#c792ff", "#ff9b54", "#a6e05a", "#ffffff")


def region_colour(label: int) -> str:
    return REGIONS[(label - 1) % len(REGIONS)]
