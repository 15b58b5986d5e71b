"""Commands that design, apply and compare k-space masks."""

import json
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mrfviewer.cli.console import note, progress_bar
from mrfviewer.core.errors import InputError

if TYPE_CHECKING:
    from mrfviewer.io.slices import Slices
    from mrfviewer.sampling.candidates import Candidates
    from mrfviewer.sampling.comparison import Score
    from mrfviewer.sampling.sources import ImageSet, Role

commands = typer.Typer()


class Plane(StrEnum):
    sagittal = "sagittal"
    coronal = "coronal"
    axial = "axial"


class Kind(StrEnum):
    lines = "lines"
    points = "points"
    radial = "radial"
    spiral = "spiral"


Files = Annotated[
    list[Path], typer.Argument(metavar="FILE...", help="Fully sampled images or k-space: NIfTI, .npy, .mat, .cfl, .h5.")
]
PhaseAxis = Annotated[
    int | None,
    typer.Option(min=0, max=1, help="0 if rows are phase-encoded, 1 if columns are.", show_default="the file's, or 0"),
]
KindOption = Annotated[
    Kind, typer.Option(help="What is sampled: lines, ky–kz points of a 3-D scan, radial spokes or spiral interleaves.")
]
Coils = Annotated[bool, typer.Option("--coils", help="A 3-D array holds the coils of one image, not slices.")]
PlaneOption = Annotated[Plane | None, typer.Option(help="How to cut a volume. [default: its shortest axis]")]
SliceOption = Annotated[
    list[int] | None, typer.Option("--slice", help="Use this slice, counted from 0; may be repeated.")
]
Size = Annotated[int | None, typer.Option(min=8, help="Reduce the images to this square matrix.")]
Domain = Annotated[
    bool | None, typer.Option("--kspace/--image", help="What an array holds. [default: judged by its look]")
]


def _load(files: list[Path], plane: Plane | None, is_kspace: bool | None, coils: bool) -> list["Slices"]:
    from mrfviewer.io.slices import load_slices

    return [load_slices(file, plane, is_kspace, coils) for file in files]


def _axis(phase_axis: int | None, stack: "Slices") -> int:
    return stack.phase_axis if phase_axis is None else phase_axis


def _gather(stacks: list["Slices"], role: "Role", slices: list[int] | None, size: int | None) -> "ImageSet":
    from mrfviewer.sampling.images import SIMULATION_NOTE
    from mrfviewer.sampling.sources import gather

    images = gather(stacks, role, slices or (), size)
    note(f"{role.capitalize()} images: {'; '.join(images.labels)}")
    if images.simulated:
        note(SIMULATION_NOTE)
    return images


def _check_outputs(outputs: list[Path], suffixes: tuple[str, ...], inputs: list[Path]) -> None:
    from mrfviewer.io.arrays import check_suffix

    for output in outputs:
        check_suffix(output, suffixes)
        if output.resolve() in [path.resolve() for path in inputs]:
            raise InputError(f"{output.name} is an input; write to another file.")


@commands.command()
def design(
    files: Files,
    count: Annotated[
        int, typer.Option("--lines", "--count", help="How many lines, points, spokes or interleaves to acquire.")
    ],
    outputs: Annotated[
        list[Path], typer.Option("-o", "--output", help="A .npy, .mat, .cfl, .csv or Pulseq .seq; may be repeated.")
    ],
    kind: KindOption = Kind.lines,
    phase_axis: PhaseAxis = None,
    keep: Annotated[Path | None, typer.Option(help="A design that the new one must hold.")] = None,
    pixel_mm: Annotated[float, typer.Option(help="The pixel size of a .seq file's sequence.")] = 1.0,
    tr_ms: Annotated[float | None, typer.Option(help="Its repetition time.", show_default="the shortest")] = None,
    plane: PlaneOption = None,
    slices: SliceOption = None,
    size: Size = None,
    is_kspace: Domain = None,
    coils: Coils = False,
) -> None:
    """Design a mask or a trajectory from training images. Ctrl+C stops the search and keeps its best so far."""
    from mrfviewer.io.gradient_echo import Scan
    from mrfviewer.sampling.files import export_suffixes, load_design, save_design
    from mrfviewer.sampling.kinds import DESIGNERS

    _check_outputs(outputs, export_suffixes(DESIGNERS[kind].kind), files)
    stacks = _load(files, plane, is_kspace, coils)
    training = _gather(stacks, "training", slices, size)
    designer = DESIGNERS[kind](training.images, _axis(phase_axis, stacks[0]))
    candidates, start, order = designer.candidates, [], []
    if keep:
        kept = load_design(keep, candidates)
        if kept.chosen is None or kept.candidates != candidates:
            along = f" along axis {candidates.phase_axis}" * (kind == Kind.lines)
            raise InputError(f"{keep.name} is not made of whole {candidates.noun}{along}.")
        start = kept.chosen
    try:
        with progress_bar() as progress:
            for better in designer.improvements(count, start, progress):
                order = better
    except KeyboardInterrupt:
        if not order:
            raise
        note("Stopped early; this is the best design so far.")
    # A sequence can be refused for its timing, and then nothing is written.
    for output in sorted(outputs, key=lambda path: path.suffix.lower() != ".seq"):
        save_design(output, candidates, order, training.bart_axes, Scan(pixel_mm, tr_ms))
        print(f"{output}: {count} of {candidates.full} {candidates.noun}, {candidates.full / count:.1f}× faster")


@commands.command()
def recon(
    file: Annotated[Path, typer.Argument(help="Centred k-space, or images to undersample.")],
    mask: Annotated[Path, typer.Option(help="The mask or trajectory: .npy, .mat, .cfl or .csv.")],
    output: Annotated[Path, typer.Option("-o", "--output", help="The complex image: .npy, .mat or .cfl.")],
    sd: Annotated[Path | None, typer.Option(help="Also write the posterior SD of the magnitude here.")] = None,
    kind: KindOption = Kind.lines,
    phase_axis: PhaseAxis = None,
    plane: PlaneOption = None,
    slices: SliceOption = None,
    size: Size = None,
    is_kspace: Domain = None,
    coils: Coils = False,
) -> None:
    """Reconstruct images from the k-space under a mask."""
    import numpy as np

    from mrfviewer.core import parallel
    from mrfviewer.io.arrays import ARRAY_SUFFIXES, write_array
    from mrfviewer.kspace.fourier import to_image
    from mrfviewer.kspace.measurement import acquire
    from mrfviewer.kspace.reconstruction import reconstruct
    from mrfviewer.kspace.variational import infer
    from mrfviewer.sampling.files import load_design
    from mrfviewer.sampling.images import SIMULATION_NOTE, as_scanned, check_acquired
    from mrfviewer.sampling.kinds import DESIGNERS
    from mrfviewer.sampling.sources import kspaces_to_reconstruct

    _check_outputs([output, sd] if sd else [output], ARRAY_SUFFIXES, [file, mask])
    (stack,) = _load([file], plane, is_kspace, coils)
    kspaces, simulated = kspaces_to_reconstruct(stack, slices or (), size)
    middle = kspaces[len(kspaces) // 2]
    shape = middle.shape[-2:]
    stored = load_design(mask, DESIGNERS[kind].kind(shape, _axis(phase_axis, stack)))
    pattern = stored.pattern
    if simulated:
        note(SIMULATION_NOTE)
    elif not isinstance(pattern, np.ndarray):
        as_scanned(to_image(middle), file.name, 0)
        note("The trajectory's samples are simulated from the fully sampled Cartesian scan.")
    elif stack.is_kspace:
        check_acquired(file.name, middle, pattern)

    def solve(kspace: np.ndarray) -> np.ndarray:
        if len(kspaces) > 1 and not (kspace[..., pattern] if isinstance(pattern, np.ndarray) else kspace).any():
            return np.zeros((2 if sd else 1, *shape), np.complex64)
        try:
            samples = acquire(kspace, pattern)
            spread = [infer(samples, pattern).sd] if sd else []
            return np.array([reconstruct(samples, pattern), *spread], np.complex64)
        except InputError as error:
            raise InputError(f"{file.name}: {error}") from error

    with progress_bar() as progress:
        results = np.array(parallel.run(solve, kspaces, progress, "Reconstructing"))
    for path, name, images in ((output, "image", results[:, 0]), (sd, "sd", results[:, -1].real)):
        if path and path.suffix.lower() == ".cfl":
            axes = stack.bart_axes if stack.bart_axes and not size else (*shape, 1)
            write_array(path, name, np.moveaxis(images, 0, -1).reshape(*axes, 1, -1))
        elif path:
            write_array(path, name, images if len(images) > 1 else images[0])
    print(f"{output}: {len(results)} image(s) from {stored.count} of {stored.candidates.full} {stored.candidates.noun}")


@commands.command()
def compare(
    files: Files,
    masks: Annotated[list[Path], typer.Option("--mask", help="A mask to judge; may be repeated.")],
    kind: KindOption = Kind.lines,
    phase_axis: PhaseAxis = None,
    plane: PlaneOption = None,
    slices: SliceOption = None,
    size: Size = None,
    is_kspace: Domain = None,
    coils: Coils = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the scores as JSON.")] = False,
) -> None:
    """Score masks, beside hand-made ones of the same budget."""
    from mrfviewer.io.masks import is_mask_file
    from mrfviewer.sampling.comparison import Comparison, verdict
    from mrfviewer.sampling.files import load_design
    from mrfviewer.sampling.kinds import DESIGNERS
    from mrfviewer.sampling.sources import gather

    # In `--mask A B` the parser hands B over as a file of images.
    masks = masks + [file for file in files[1:] if is_mask_file(file)]
    stacks = _load([files[0], *(file for file in files[1:] if file not in masks)], plane, is_kspace, coils)
    test = _gather(stacks, "test", slices, size)
    if not slices and test.overlaps(gather(stacks, "training", size=size)):
        note("A file with one image gives it to `design` too; a mask designed on it is flattered here.")
    comparison = Comparison(test.images)
    asked = DESIGNERS[kind].kind(comparison.shape, _axis(phase_axis, stacks[0]))
    budgets: dict[tuple[int, Candidates], list[Score]] = {}
    with progress_bar() as progress:
        for path, stored in [(path, load_design(path, asked)) for path in masks]:
            score = comparison.score(path.name, [stored.pattern], progress)
            budgets.setdefault((stored.count, stored.candidates), []).append(score)
        baselines = {key: [comparison.baseline(name, *key, progress) for name in asked.baselines] for key in budgets}
    if as_json:
        rows = [
            {"mask": score.name, asked.noun: key[0], **score.mean._asdict(), "sd": score.sd and score.sd._asdict()}
            for key, own in budgets.items()
            for score in own + baselines[key]
        ]
        print(json.dumps(rows, indent=2))
        return
    for (count, candidates), own in budgets.items():
        _print_table(f"{count} of {candidates.full} {candidates.noun}", own + baselines[count, candidates])
        print(*(verdict(score, baselines[count, candidates])[0] for score in own), sep="\n", end="\n\n")


def _print_table(title: str, scores: list["Score"]) -> None:
    from mrfviewer.sampling.comparison import HEADINGS

    rows = [(title, *HEADINGS), *((score.name, *score.cells()) for score in scores)]
    width = max(len(row[0]) for row in rows)
    for name, l2, *cells in rows:
        print(f"{name:<{width}}  {l2:<13}", *(f"{cell:>8}" for cell in cells))
