"""Values to colours, as 32-bit ARGB."""

from functools import lru_cache

import numpy as np

from mrfviewer.render.palette import UNCERTAIN

SHADES = 256
FADES = 16
# Colour is whole from this confidence up.
SURE = 0.8


@lru_cache(maxsize=64)
def colour_table(name: str, warp: float | None = None, brightness: float = 1.0) -> np.ndarray:
    """(FADES, SHADES + 1), from grey to full colour; the last column is transparent.

    `warp` is a relaxation time's window, as its low end over its high. The table is then linear up to 1/e of the
    high end and logarithmic above, while the ticks stay linear (Fuderer et al. 2025).
    """
    from cmap import Colormap

    positions = np.linspace(0, 1, SHADES)
    if warp is not None:
        values, knee = warp + (1 - warp) * positions, max(warp, np.exp(-1))
        linear_part = (knee - warp) / (2 * knee - warp)
        above = linear_part + (1 - linear_part) * np.log(np.maximum(values, knee) / knee) / -np.log(knee)
        positions = np.where(values < knee, (values - warp) / (2 * knee - warp), above)
    colours = Colormap(name).lut(SHADES)[(positions * (SHADES - 1)).round().astype(int), :3] * 255 * brightness
    grey, shares = np.frombuffer(bytes.fromhex(UNCERTAIN[1:]), np.uint8), np.linspace(0, 1, FADES)[:, None, None]
    channels = (shares * colours + (1 - shares) * grey).round().astype(np.uint32)
    return np.pad(0xFF000000 | channels[..., 0] << 16 | channels[..., 1] << 8 | channels[..., 2], [(0, 0), (0, 1)])


def colourise(
    values: np.ndarray, window: tuple[float, float], table: np.ndarray, confidence: np.ndarray | None = None
) -> np.ndarray:
    """NaN is transparent, and the less the `confidence`, the greyer the colour."""
    low, high = window
    with np.errstate(over="ignore", invalid="ignore"):
        shades = np.clip((values - np.float32(low)) * np.float32(SHADES / (high - low)), 0, SHADES - 1)
    index = np.fmin(shades, SHADES, out=shades).astype(np.intp)
    if confidence is None:
        return table[-1].take(index)
    fades = np.fmin(np.fmax(confidence, 0) * np.float32((FADES - 1) / SURE) + np.float32(0.5), FADES - 1)
    return table.ravel().take(index + fades.astype(np.intp) * (SHADES + 1))


def robust_window(values: np.ndarray) -> tuple[float, float]:
    """A window that holds nearly all of an image, from zero if it is not negative."""
    sample = values.ravel("K")[:: (1 + values.size // 50_000) | 1]
    sample = np.abs(sample) if np.iscomplexobj(sample) else sample
    sample = sample[np.isfinite(sample) & (sample != 0)]
    if not sample.size:
        return 0.0, 1.0
    low, high = np.quantile(sample, [0.005, 0.995]).tolist()
    low = min(low, 0.0)
    return (low, high) if high > low else (low, 0.0)
