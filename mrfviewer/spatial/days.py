"""Where one day's image of a subject lies in another day's, by SimpleITK.

Unlike the scans of one exam, days have grids of their own, may lie far apart, and their tissue may have changed.
"""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, Self

import numpy as np
from scipy import ndimage
from scipy.optimize import linear_sum_assignment
from scipy.spatial.transform import Rotation

from mrfviewer.core.progress import Progress, Steady, silent
from mrfviewer.core.volume import Volume
from mrfviewer.spatial.detail import Detail, fine_axes, least_match
from mrfviewer.spatial.interpolation import interpolate
from mrfviewer.spatial.rigid import rotation_matrix, translation

Method = Literal["rigid", "affine", "none"]

# Larger images are registered as blocks of voxels. The second figure is for the first, coarse stage.
_MOST_VOXELS = 400_000
_COARSE_VOXELS = 2_500
_SAMPLED_VOXELS = 12_000
_TURNS_DEGREES = 0, -25, 25
# In the coarse stage, the image's contrast counts this much beside the outline of its tissue.
_CONTRAST = 0.5
# With less structure than this, an image holds nothing to register by; or, by the second, most of it does not.
_SOME_STRUCTURE = 0.3
_MOSTLY_STRUCTURE = 0.6
# Moving an image blurs it, so it has to bring at least this gain in the match.
_LEAST_GAIN = 0.02
# The outlines must agree this well where both days were scanned, and this share of the smaller must be there.
_LEAST_AGREEMENT = 0.75
_LEAST_OVERLAP = 0.25
_MOST_STRETCH = 1.3
# A rat's maps of two days running match by 0.75, and by 0.2 once a tumour has pushed a hemisphere aside. Unrelated
# maps in one outline reach 0.1.
_LEAST_MATCH = 0.15
_TILTING_MATCH = 0.25
_CLEAR_MATCH = 0.4
# A brain matches its own mirror image fairly well, so below this match the mirror image is tried too.
_SURE_MATCH = 0.6
_MIRROR_GAIN = 0.15


@dataclass(frozen=True, eq=False)
class Alignment:
    """`to_moved` (4, 4) takes a place in the fixed image's world to the same tissue in the moved one's, in mm.

    `match` is the correlation of their detail. With a `failure`, which says why, nothing may be compared.
    """

    to_moved: np.ndarray = field(default_factory=lambda: np.eye(4))
    description: str = "Not registered: the maps are compared where their files place them."
    match: float = np.nan
    failure: str = ""
    registered: bool = False

    @property
    def doubt(self) -> str:
        if self.failure or not (self.registered and self.match < _CLEAR_MATCH):
            return ""
        return "The maps' detail matches only weakly. Tissue may have been displaced, which reads as change."

    def placed(self, moved: Volume) -> Volume:
        """The same voxels, at their tissue's place in the fixed image's world."""
        return replace(moved, affine=np.linalg.solve(self.to_moved, moved.affine))


@dataclass(frozen=True, eq=False)
class _Image:
    """Cut down to its tissue. `affine` leads from the voxels of `detail` to the world."""

    detail: Detail
    affine: np.ndarray

    @classmethod
    def of(cls, volume: Volume) -> Self:
        valid = np.isfinite(volume.data)
        fine = fine_axes(volume.grid, volume.spacing_mm)
        (box,) = ndimage.find_objects(valid.view(np.uint8))
        # The margin shows the outline.
        box = tuple(slice(max(each.start - 6, 0), each.stop + 6) for each in box)
        values = volume.data[box]
        some = values[valid[box]][:: 1 + valid.sum() // 50_000]
        low, high = np.quantile(some, [0.01, 0.99]).tolist()
        levels = 1 + np.clip((values - low) / max(high - low, 1e-20), 0, 1)
        whole = cls(Detail.of([levels], fine), volume.affine @ translation(np.array([each.start for each in box])))
        return whole.reduced(_MOST_VOXELS)

    def reduced(self, most_voxels: int) -> Self:
        fine = self.detail.fine
        factor = np.ceil((self.detail.valid.sum() / most_voxels) ** (1 / max(fine.sum(), 1)) - 0.1)
        factors = np.where(fine, np.minimum(factor, np.array(self.detail.valid.shape) // 8), 1)
        factors = np.maximum(factors, 1).astype(int)
        blocks = translation((factors - 1) / 2) @ np.diag([*factors, 1])
        return type(self)(self.detail.reduced(factors), self.affine @ blocks)

    @property
    def spacing_mm(self) -> np.ndarray:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    def frame(self, unit_mm: float) -> np.ndarray:
        """From lengths along its own axes, which is all that SimpleITK is told of it, to the world."""
        return self.affine @ np.diag([*(unit_mm / self.spacing_mm), 1])

    @property
    def centre_mm(self) -> np.ndarray:
        """Of its tissue, in the world."""
        return (self.affine @ [*ndimage.center_of_mass(self.detail.valid), 1])[:3]

    def outlined(self) -> np.ndarray:
        """Blurred, and mostly the shape of its tissue."""
        image = self.detail.images[-1]
        valid = self.detail.valid
        contrast = np.where(valid, image - image[valid].mean(), 0) / (4 * image[valid].std() + 1e-6)
        return ndimage.gaussian_filter(valid + _CONTRAST * contrast, 1.0 * self.detail.fine)

    def for_itk(self, values: np.ndarray, unit_mm: float) -> Any:
        import SimpleITK

        image = SimpleITK.GetImageFromArray(values.T.astype(np.uint8 if values.dtype == bool else np.float32))
        image.SetSpacing((self.spacing_mm / unit_mm).tolist())
        return image


def register_days(fixed: Volume, moved: Volume, method: Method = "rigid", progress: Progress = silent) -> Alignment:
    """Of two 3-D images of one contrast, which are NaN outside their tissue."""
    found = _registered(fixed, moved, method, progress)
    if not (found.registered and found.match < _SURE_MATCH) or found.failure:
        return found
    steady = Steady(progress, "Checking the sides")
    for axis in np.flatnonzero(fine_axes(moved.grid, moved.spacing_mm)).tolist():
        mirrored = _registered(fixed, replace(moved, data=np.flip(moved.data, axis)), "rigid", steady)
        if not mirrored.failure and mirrored.match > max(found.match + _MIRROR_GAIN, _CLEAR_MATCH):
            return replace(found, failure="One is a mirror image of the other: a header has its sides wrong.")
    return found


def _registered(fixed: Volume, moved: Volume, method: Method, progress: Progress) -> Alignment:
    if not (np.isfinite(fixed.data).any() and np.isfinite(moved.data).any()):
        return Alignment(failure="One of the maps is empty.")
    progress("Registering", 0)
    first, second = _Image.of(fixed), _Image.of(moved)
    unmoved = _Fit.of(first, second, np.eye(4))
    if method == "none":
        return Alignment(match=unmoved.match, failure="" if unmoved.overlap else "The maps do not overlap.")
    featureless = _is_featureless(first.detail, second.detail)
    if first.detail.fine.sum() < 2 or (featureless and unmoved.agreement > 0.98):
        words = "Not registered: the maps show no detail to register by, and are compared as they lie."
        return Alignment(description=words, failure=unmoved.mismatch(outline_only=True))

    coarse = first.reduced(_COARSE_VOXELS), second.reduced(_COARSE_VOXELS)
    starts = _starts(first, second)
    rough = []
    for done, start in enumerate(starts):
        progress("Registering", 0.6 * done / len(starts))
        rough.append(_Fit.of(first, second, _optimised(*coarse, start, outline=True)))
    if featureless:
        # A round outline fits at any angle, so the least turn that fits is taken.
        best = next(each for each in rough if each.agreement >= max(each.agreement for each in rough) - _LEAST_GAIN)
    else:
        progress("Registering", 0.6)
        best = max(*rough, unmoved, key=_Fit.merit)
        best = _Fit.of(first, second, _optimised(first, second, best.to_moved))
    # Neither an outline nor a weak match says how a few slices tilt.
    tilting = not featureless and best.match >= _TILTING_MATCH and not first.detail.fine.all()
    if tilting:
        best = _Fit.of(first, second, _optimised(first, second, best.to_moved, tilting=True))
    if method == "affine":
        progress("Registering", 0.8)
        best = _Fit.of(first, second, _optimised(first, second, best.to_moved, featureless, tilting, affine=True))
    if not unmoved.mismatch(featureless) and not featureless and best.match < unmoved.match + _LEAST_GAIN:
        return Alignment(description="Registered: the days already lie alike.", match=unmoved.match, registered=True)
    match = np.nan if featureless else best.match
    words = _described(best.to_moved, first.centre_mm)
    return Alignment(best.to_moved, words, match, best.mismatch(featureless), registered=True)


@dataclass(frozen=True, eq=False)
class _Fit:
    """How well two images match under a transform, in `voxels` of the fixed one.

    `agreement` is Dice's of their outlines where both were scanned, and `overlap` the share of the smaller there.
    """

    to_moved: np.ndarray
    match: float
    agreement: float
    overlap: float
    voxels: int

    @classmethod
    def of(cls, fixed: _Image, moved: _Image, to_moved: np.ndarray) -> Self:
        grid = fixed.detail.valid.shape
        places = np.arange(np.prod(grid))
        if len(places) > 4 * _SAMPLED_VOXELS:
            places = np.random.default_rng(0).integers(len(places), size=4 * _SAMPLED_VOXELS)
        voxels = np.unravel_index(places, grid)
        to_voxels = np.linalg.solve(moved.affine, to_moved @ fixed.affine)
        points = np.transpose(voxels) @ to_voxels[:3, :3].T + to_voxels[:3, 3]
        scanned = np.all((points > -0.5) & (points < np.array(moved.detail.valid.shape) - 0.5), axis=1)
        own = fixed.detail.valid[voxels]
        other = scanned & (interpolate(moved.detail.valid, points) > 0.5)
        both = own & other
        if not (count := int(both.sum())):
            return cls(to_moved, 0.0, 0.0, 0.0, count)
        one = fixed.detail.limited()[voxels][both]
        two = interpolate(moved.detail.limited(), points[both])
        match = float(one @ two / (np.linalg.norm(one) * np.linalg.norm(two) + 1e-30))
        agreement = 2 * count / (np.count_nonzero(own & scanned) + np.count_nonzero(other))
        volumes = [each.detail.valid.sum() * each.spacing_mm.prod() for each in (fixed, moved)]
        return cls(to_moved, match, agreement, count / own.sum() * volumes[0] / min(volumes), count)

    def merit(self) -> tuple[bool, float]:
        return not self.mismatch(outline_only=True), self.match + self.agreement

    def mismatch(self, outline_only: bool) -> str:
        """Why the images cannot be called aligned; empty if they can."""
        stretches = np.linalg.svd(self.to_moved[:3, :3], compute_uv=False)
        if self.overlap < _LEAST_OVERLAP:
            return "The scans cover too little of the same tissue."
        if self.agreement < _LEAST_AGREEMENT or np.abs(np.log(stretches)).max() > np.log(_MOST_STRETCH):
            return "The outlines of their tissue do not match."
        if not outline_only and self.match < least_match(self.voxels, _LEAST_MATCH):
            return "Their detail does not match in any position."
        return ""


def _is_featureless(*days: Detail) -> bool:
    """As a uniform phantom is, even if a lesion appears in it."""
    if min(each.structure() for each in days) >= _SOME_STRUCTURE:
        return False
    return max(each.structure(partial(np.quantile, q=0.25)) for each in days) < _MOSTLY_STRUCTURE


def _starts(fixed: _Image, moved: _Image) -> list[np.ndarray]:
    """As the headers place them; then centre on centre, with the slices parallel, as operators plan them."""
    axes = [each.frame(1)[:3, :3] for each in (fixed, moved)]
    cosines = axes[1].T @ axes[0]
    nearest = np.zeros((3, 3))
    pairs = linear_sum_assignment(-np.abs(cosines))
    nearest[pairs] = np.sign(cosines[pairs])
    parallel = Rotation.from_matrix(axes[1] @ nearest @ axes[0].T).as_matrix()
    across_slices = axes[0][:, np.argmin(fixed.detail.fine) if not fixed.detail.fine.all() else 2]
    starts = [np.eye(4)]
    for turn in (parallel @ rotation_matrix(angle * across_slices) for angle in _TURNS_DEGREES):
        start = translation(moved.centre_mm - turn @ fixed.centre_mm)
        start[:3, :3] = turn
        starts.append(start)
    return starts


def _optimised(
    fixed: _Image, moved: _Image, start: np.ndarray, outline: bool = False, tilting: bool = False, affine: bool = False
) -> np.ndarray:
    """The best transform (4, 4) near `start`: by the `outline` of the tissue, or else by the detail inside it."""
    import SimpleITK

    # With the tissue's radius as the unit of length, a step in any parameter moves the tissue about as far.
    radius_mm = float(np.linalg.norm(np.argwhere(fixed.detail.valid).std(axis=0) * fixed.spacing_mm))
    frame = fixed.frame(radius_mm)
    between_frames = np.linalg.solve(moved.frame(radius_mm), start @ frame)
    centre = np.linalg.solve(frame, [*fixed.centre_mm, 1])[:3]
    transform = SimpleITK.AffineTransform(3) if affine else SimpleITK.Euler3DTransform()
    method = SimpleITK.ImageRegistrationMethod()
    method.SetNumberOfWorkUnits(1)
    method.SetMetricAsCorrelation()
    method.MetricUseFixedImageGradientFilterOff()
    method.MetricUseMovingImageGradientFilterOff()
    method.SetInterpolator(SimpleITK.sitkLinear)
    method.SetInitialTransform(transform)
    # ITK turns about the centre of this first transform, whatever that of the second.
    shift = (between_frames @ [*centre, 1])[:3] - centre
    method.SetMovingInitialTransform(
        SimpleITK.AffineTransform(between_frames[:3, :3].ravel().tolist(), shift.tolist(), centre.tolist())
    )
    counted = fixed.detail.valid.size if outline else fixed.detail.valid.sum()
    if counted > _SAMPLED_VOXELS:
        method.SetMetricSamplingStrategy(method.RANDOM)
        method.SetMetricSamplingPercentage(float(_SAMPLED_VOXELS / counted), seed=1)
    if not outline:
        method.SetMetricFixedMask(fixed.for_itk(fixed.detail.valid, radius_mm))
    voxel = float(fixed.spacing_mm[fixed.detail.fine].min()) / radius_mm
    first_step, last_step = (1, 0.05) if outline else (0.5, 0.01)
    method.SetOptimizerAsRegularStepGradientDescent(
        first_step * voxel, last_step * voxel, 80, relaxationFactor=0.7, gradientMagnitudeTolerance=1e-9
    )
    method.SetOptimizerWeights(_free_parameters(fixed, moved, tilting, affine).astype(float).tolist())
    images = (each.for_itk(each.outlined() if outline else each.detail.limited(), radius_mm) for each in (fixed, moved))
    SimpleITK.ProcessObject.SetGlobalWarningDisplay(False)
    try:
        method.Execute(*images)
    except RuntimeError:
        # The images do not overlap from this start.
        return start
    step = translation(np.array(transform.TransformPoint((0.0, 0.0, 0.0))))
    step[:3, :3] = np.reshape(transform.GetMatrix(), (3, 3))
    return start @ frame @ step @ np.linalg.inv(frame)


def _free_parameters(fixed: _Image, moved: _Image, tilting: bool, affine: bool) -> np.ndarray:
    """Which of the matrix's elements, or of the three angles, may change; then which of the shifts."""
    fine = fixed.detail.fine
    slices = min(*fixed.detail.valid.shape, *moved.detail.valid.shape)
    shifts = fine | (slices > 1)
    deep = fine | (slices > 2 and tilting)
    linear = np.outer(deep, deep).ravel() if affine else np.roll(deep, 1) & np.roll(deep, 2)
    return np.concatenate([linear, shifts])


def _described(to_moved: np.ndarray, centre_mm: np.ndarray) -> str:
    left, stretches, right = np.linalg.svd(to_moved[:3, :3])
    degrees = np.degrees(np.arccos(np.clip((np.trace(left @ right) - 1) / 2, -1, 1)))
    shift_mm = np.linalg.norm((to_moved @ [*centre_mm, 1])[:3] - centre_mm)
    stretch = np.abs(stretches - 1).max()
    stretched = f", stretched by up to {stretch:.0%}" if stretch >= 0.005 else ""
    return f"Registered: turned by {degrees:.1f}° and shifted by {shift_mm:.2f} mm{stretched}."
