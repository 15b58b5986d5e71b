"""A procedural human head, in RAS+ millimetres from about the anterior commissure.

Tissues are painted one over another, each with a soft edge one voxel wide, which gives partial volume.
The tumour is on the subject's right and the stroke on the left.
"""

import numpy as np

from mrfviewer.phantom.shapes import column, ellipsoid, intersection, length, ramp, ripple, tube, union
from mrfviewer.phantom.tissues import TISSUES

TUMOUR_CENTRE = (31.0, 28.0, 15.0)
TUMOUR_RADIUS_MM = 14.0
CORTEX_MM = 2.8

_LATERAL_VENTRICLE = [
    (17, 28, 10, 2.8), (8.5, 19, 12, 5.4), (4.5, 4, 16, 4.6), (7, -12, 21, 4.6), (13, -28, 21, 5),
    (22, -41, 15, 6), (26, -48, 8, 5.5), (24, -61, 6, 2.8), (19, -75, 4, 0.6),
]  # fmt: skip
_TEMPORAL_HORN = [(26, -46, 8, 4), (33, -33, -5, 1.8), (32, -12, -17, 1.2)]
_BRAINSTEM = [
    (0, -18, -2, 11), (0, -27, -16, 11), (0, -33, -36, 9), (0, -41, -58, 6.5), (0, -46, -80, 4.5), (0, -44, -150, 4),
]  # fmt: skip
_AQUEDUCT = [(0, -22, -2, 1.2), (0, -32, -10, 0.9), (0, -40, -25, 1.3), (0, -45, -33, 4.5), (0, -46, -48, 0.8)]
# Each on both sides: the anterior and middle cerebral arteries, a deep vein and a parietal vein.
_VESSELS = [
    [(2, 8, -14, 1.3), (2, 30, -2, 1.3), (2, 37, 13, 1.3), (2, 25, 28, 1.2), (2, -15, 35, 0.9)],
    [(8, 2, -17, 1.5), (36, 10, -10, 1.5), (42, 0, 6, 1.3), (43, -14, 14, 1.3), (52, -30, 22, 1.1)],
    [(3, -2, 8, 0.6), (2, -24, 10, 1.0), (1, -42, 5, 1.6), (0, -52, 7, 2.2), (0, -97, -12, 2.4)],
    [(30, -58, 20, 0.6), (38, -66, 16, 1.0), (43, -78, 13, 1.3)],
]


class Head:
    """The head at `points` (3, N): each tissue's `fractions` (tissue, N), and where the `brain` is (N,)."""

    def __init__(self, points: np.ndarray, voxel_mm: float, seed: int) -> None:
        self._seed, self._voxel_mm = seed, voxel_mm
        self._world = points.astype(np.float32)
        self.fractions = np.zeros((len(TISSUES), points.shape[1]), np.float32)
        self._fraction("air")[:] = 1

        self._points = self._distorted()
        self._mirrored = np.vstack([np.abs(self._points[:1]), self._points[1:]])
        outline = np.vstack([np.abs(self._world[:1]), self._world[1:]])
        cerebrum = _cerebrum(outline)
        cerebellum = intersection(_hindbrain(outline), -cerebrum - 2, 4)
        stem = union(tube(outline, _BRAINSTEM), ellipsoid(outline, (0, -24, -31), (15, 13, 14)), 3)

        self._paint_surroundings(outline, stem)
        self._paint_cerebellum(cerebellum)
        pial = self._paint_cortex(cerebrum)
        self._paint("white matter", stem)
        self._paint_deep_structures()
        self._paint_lesions(cerebrum)
        self.brain = np.maximum.reduce([pial, cerebrum - 3.5, cerebellum, stem]) > 0

    def texture(self, channel: int) -> np.ndarray:
        """Variation within a tissue, of unit variance; each channel has its own."""
        return (
            0.7 * self._ripple(27, 100 + channel)
            + 0.55 * self._ripple(9, 200 + channel)
            + 0.45 * self._ripple(4, 300 + channel)
        )

    def _ripple(self, wavelength_mm: float, channel: int) -> np.ndarray:
        return ripple(self._world, wavelength_mm, (self._seed, channel))

    def _fraction(self, tissue: str) -> np.ndarray:
        return self.fractions[list(TISSUES).index(tissue)]

    def _paint(self, tissue: str, depth: np.ndarray, opacity: np.ndarray | float = 1, blur_mm: float = 0) -> None:
        edge = 0.8 * self._voxel_mm + blur_mm
        cover = ramp(depth, -edge, edge) * opacity
        self.fractions *= 1 - cover
        self._fraction(tissue)[:] += cover

    def _distorted(self) -> np.ndarray:
        """Where each point's tissue came from: no brain is symmetric, and the tumour pushes tissue aside."""
        away = self._world - column(TUMOUR_CENTRE)
        push = 0.42 * np.exp(-((length(away) / 25) ** 2))
        return self._world - push * away + 0.55 * np.stack([self._ripple(50, axis) for axis in range(3)])

    def _paint_surroundings(self, outline: np.ndarray, stem: np.ndarray) -> None:
        """Scalp, skull, face and neck, and the fluid that the brain floats in."""
        cavity = union(_cerebrum(outline), _hindbrain(outline), 9) + 1.2
        face = union(
            ellipsoid(outline, (0, 28, -62), (56, 52, 66)), tube(outline, [(0, 68, -22, 6), (0, 85, -55, 10)]), 9
        )
        neck = tube(outline, [(0, -32, -50, 56), (0, -28, -190, 50)])
        skin = union(cavity + 12.5, union(face, neck, 14), 12) + 0.25 * self._ripple(30, 3)
        marbling = self._ripple(15, 4) + 0.5 * self._ripple(6, 5)
        self._paint("muscle", skin)
        self._paint("fat", np.minimum(skin - 1.4, 4.6 + 0.25 * marbling - skin))
        sheets = ripple(self._world * column((1, 1, 0.25)), 24, (self._seed, 6))
        self._paint("fat", np.minimum(skin - 4, 0.5 + 0.4 * marbling - 4 * np.abs(sheets)), 0.4, 0.7)

        airway = tube(outline, [(6, 74, -54, 3), (6, 45, -44, 5), (3, 12, -48, 7), (0, 0, -70, 6), (0, 0, -150, 6)])
        sinuses = np.maximum(
            ellipsoid(outline, (25, 46, -60), (12, 15, 13)), ellipsoid(outline, (5, 20, -35), (9, 11, 7))
        )
        self._paint("air", np.maximum(airway, sinuses) + 0.6 * marbling)
        spine = tube(outline, [(0, -12, -46, 4), (0, -23, -70, 7), (0, -24, -190, 9)])
        self._paint("bone", spine + 1.2)
        self._paint("marrow", np.minimum(spine, 6.5 - np.abs(outline[2] % 18 - 9)))
        self._paint("fat", tube(outline, [(31, 52, -34, 15), (19, 24, -28, 4)]))
        self._paint("muscle", tube(outline, [(31, 52, -34, 2.2), (15, 18, -26, 2)]))
        self._paint("bone", cavity + 6.5)
        self._paint("marrow", 1.1 + 0.25 * marbling - np.abs(cavity + 3.6), 0.8, 0.4)
        self._paint("CSF", np.maximum(union(cavity, stem + 3.5, 6), ellipsoid(outline, (32, 59, -35), (11.5,) * 3)))

    def _paint_cerebellum(self, depth: np.ndarray) -> None:
        """Thin leaves that fan out from the peduncles, around a branching white core."""
        x, y, z = self._mirrored
        angle = np.arctan2(z + 33, -46 - y + 0.25 * x) + 0.05 * self._ripple(22, 7)
        radius = np.hypot(z + 33, -46 - y + 0.25 * x)
        core = ellipsoid(self._mirrored, (15, -50, -34), (20, 15, 8))
        self._paint("grey matter", depth)
        self._paint(
            "CSF", np.minimum(depth + 1, 0.3 - radius * np.abs(np.sin(12 * angle)) / 12), 0.6 * ramp(depth, 12, 2)
        )
        branches = 1.3 - radius / 32 - radius * np.abs(np.cos(4 * angle)) / 4
        self._paint("white matter", np.minimum(union(core, branches, 3), depth - 2.5), 0.9, 0.4)

    def _sulci(self, envelope: np.ndarray) -> np.ndarray:
        """The distance to the nearest sulcus.

        Sulci are the zero set of a random field, which winds like a maze. The field is read near the
        surface, so that each sulcus runs inwards, towards the hemisphere's axis.
        """
        x, y, _ = self._points
        axis = np.stack([np.copysign(24, x), np.clip(y, -58, 26), np.full_like(x, 14)])
        outward = (self._points - axis) / length(self._points - axis)
        wobble = np.stack([self._ripple(18, 10 + direction) for direction in range(3)])
        surface = self._points + 0.7 * np.clip(envelope, 0, 25) * outward + 0.95 * wobble
        surface[1] += np.copysign(150, x)

        def field(points: np.ndarray) -> np.ndarray:
            return ripple(points, 23, (self._seed, 13), waves=28)

        height = field(surface)
        slope = np.stack([field(surface + step[:, None]) - height for step in np.eye(3, dtype=np.float32)])
        across = np.abs(height) / np.sqrt(length(slope) ** 2 + (0.17 * height) ** 2 + 0.004)
        reach = (21 + 4 * self._ripple(34, 14)) * (0.5 + 0.5 * ramp(np.abs(x), 12, 34))
        reach *= 1 - 0.55 * ramp(ellipsoid(self._mirrored, (16, -10, 6), (29, 44, 25)), -6, 2)
        return np.hypot(across, np.maximum(envelope - reach, 0))

    def _paint_cortex(self, cerebrum: np.ndarray) -> np.ndarray:
        """Fold the hemispheres, and give the depth below their folded surface."""
        x, y, z = self._mirrored
        # The corpus callosum and the diencephalon join the hemispheres.
        bridge = ellipsoid(self._points[1:], (-6, 7), (36, 24))
        fissure = np.hypot(x, np.maximum(bridge + 2, 0)) - 0.9
        envelope = intersection(cerebrum, fissure, 7)

        insula = np.hypot(
            x - 42 + 0.012 * (y + 4) ** 2 + self._ripple(14, 15),
            np.minimum(ellipsoid(self._points[1:], (-4, 4), (23, 17)), 0),
        )
        sylvian = length(
            np.stack([z + 0.4 * y - 3 + self._ripple(25, 16), np.minimum(x - 42, 0), np.minimum(y + 42, 0)])
        )
        gap = 0.42 + 0.15 * self._ripple(30, 17)
        folds = np.minimum(self._sulci(envelope) - gap, np.minimum(insula, sylvian) - 0.9)
        # The tumour squeezes the sulci around it shut.
        folds += 6 * ramp(length(self._world - column(TUMOUR_CENTRE)), 23, 11)
        pial = intersection(envelope, folds, 5.5)
        bare = ramp(bridge, -4, -1) * ramp(x, 14, 8)
        pial += bare * (np.minimum(cerebrum, fissure) - pial)
        self._paint("CSF", cerebrum)
        self._paint("grey matter", pial)
        self._paint("white matter", pial - (1 - bare) * (CORTEX_MM + 0.2 * self._ripple(24, 18)), blur_mm=0.35)
        return pial

    def _paint_deep_structures(self) -> None:
        points = self._mirrored
        caudate = union(
            ellipsoid(points, (15, 12, 8), (6, 10, 11), 0.25),
            tube(points, [(14, 8, 15, 4.5), (16, -8, 21, 3.2), (21, -27, 20, 1.5)]),
            3,
        )
        thalamus = ellipsoid(points, (11.5, -18, 7), (10, 15.5, 11), -0.25)
        putamen = ellipsoid(points, (27, 1, 4), (5.5, 16.5, 14), -0.22)
        self._paint("deep grey matter", ellipsoid(points, (20, -2, 0), (4.5, 9, 7), -0.4), 0.45, 0.5)
        self._paint("deep grey matter", np.maximum(caudate, putamen), blur_mm=0.4)
        self._paint("deep grey matter", thalamus, 0.55 + 0.45 * ramp(points[0], 20, 6), 0.8)
        self._paint("grey matter", tube(points, [(26, -12, -20, 5.5), (28, -28, -11, 4), (22, -39, 0, 2.5)]))

        lateral = union(tube(points, _LATERAL_VENTRICLE), tube(points, _TEMPORAL_HORN), 2)
        lateral = intersection(lateral, np.minimum(-np.maximum(caudate, thalamus), points[0] - 0.5), 1.5)
        third = ellipsoid(points, (0, -12, 2), (2.2, 15, 11))
        cistern = ellipsoid(points, (0, -35, 2), (6, 5, 7))
        self._paint("CSF", np.maximum.reduce([lateral, third, cistern, tube(points, _AQUEDUCT)]))
        plexus = tube(points, [(15, -29, 18, 1), (24, -42, 12, 2.6), (29, -39, 2, 1.2)]) + 0.7 * self._ripple(5, 19)
        self._paint("vessel", np.minimum(plexus, lateral), 0.7)
        for knots in _VESSELS:
            self._paint("vessel", tube(points, knots))

    def _paint_lesions(self, cerebrum: np.ndarray) -> None:
        ragged = self._ripple(19, 20) + 0.35 * self._ripple(8, 21)
        tumour = TUMOUR_RADIUS_MM - length(self._world - column(TUMOUR_CENTRE)) + 1.1 * ragged
        # Oedema spreads through white matter and spares the cortex; an infarct takes both.
        self._paint("oedema", tumour + 10 + 2.5 * self._ripple(28, 22), self._fraction("white matter").copy(), 2.5)
        self._paint("tumour rim", np.minimum(tumour, cerebrum), blur_mm=0.4)
        self._paint("tumour core", tumour - 5.5 + 1.1 * self._ripple(11, 23), blur_mm=0.8)

        territory = tube(self._world, [(-40, -40, 15, 6), (-66, -48, 15, 23)]) + 1.4 * ragged
        tissue = self._fraction("grey matter") + 0.8 * self._fraction("white matter")
        self._paint("stroke", territory, tissue, 1.5)


def _cerebrum(mirrored: np.ndarray) -> np.ndarray:
    """Both hemispheres before folding: an egg, narrower in front, on the floor of the skull."""
    x, y, z = mirrored
    width = (1 + 0.0011 * (y + 30)) * (1 - 0.1 * ramp(np.abs(y + 17), 10, 90))
    egg = ellipsoid(np.stack([x * width, y, z]), (0, -17, 10), (68, 86, 66))
    floor = -17 + 12 * np.exp(-(((y + 48) / 28) ** 2) - (x / 26) ** 2) + 3 * ramp(y, 20, 60)
    temporal = ellipsoid(mirrored, (42, -16, -16), (22, 41, 24), -0.12)
    return union(intersection(egg, z - floor, 10), temporal, 6)


def _hindbrain(mirrored: np.ndarray) -> np.ndarray:
    hemisphere = ellipsoid(mirrored, (23, -63, -36), (28, 27, 21))
    return union(hemisphere, ellipsoid(mirrored, (0, -61, -28), (14, 21, 24)), 6)
