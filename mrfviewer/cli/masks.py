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
    from mrfviewer.sampling.comparison import Score
    from mrfviewer.sampling.sources import ImageSet, Role

commands = typer.Typer()


class Plane(StrEnum):
    sagittal = "sagittal"
    coronal = "coronal"
    axial = "axial"


Files = Annotated[
    list[Path], typer.Argument(metavar="FILE...", help="Fully sampled images or k-space: NIfTI, .npy, .mat, .cfl.")
]
PhaseAxis = Annotated[int, typer.Option(min=0, max=1, help="0 if rows are phase-encoded, 1 if columns are.")]
PlaneOption = Annotated[Plane | None, typer.Option(help="How to cut a volume. [default: its shortest axis]")]
SliceOption = Annotated[
    list[int] | None, typer.Option("--slice", help="Use this slice, counted from 0; may be repeated.")
]
Size = Annotated[int | None, typer.Option(min=8, help="Reduce the images to this square matrix.")]
Domain = Annotated[
    bool | None, typer.Option("--kspace/--image", help="What an array holds. [default: judged by its look]")
]


def _load(files: list[Path], plane: Plane | None, is_kspace: bool | None) -> list["Slices"]:
    from mrfviewer.io.slices import load_slices

    return [load_slices(file, plane, is_kspace) for file in files]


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
    lines: Annotated[int, typer.Option(help="How many phase-encode lines to acquire.")],
    outputs: Annotated[
        list[Path], typer.Option("-o", "--output", help="The mask: .npy, .mat, .cfl or .csv; may be repeated.")
    ],
    phase_axis: PhaseAxis = 0,
    keep: Annotated[Path | None, typer.Option(help="A mask whose lines the design must hold.")] = None,
    plane: PlaneOption = None,
    slices: SliceOption = None,
    size: Size = None,
    is_kspace: Domain = None,
) -> None:
    """Design a phase-encode mask from training images."""
    from mrfviewer.io.masks import MASK_SUFFIXES, read_mask, write_mask
    from mrfviewer.sampling.design import Designer

    _check_outputs(outputs, MASK_SUFFIXES, files)
    training = _gather(_load(files, plane, is_kspace), "training", slices, size)
    designer, start = Designer(training.images, phase_axis), []
    if keep:
        kept = read_mask(keep, designer.shape, phase_axis)
        if kept.lines is None or kept.phase_axis != phase_axis:
            raise InputError(f"{keep.name} is not made of whole lines along axis {phase_axis}.")
        start = kept.lines
    with progress_bar() as progress:
        order = designer.design(lines, start, progress)
    for output in outputs:
        write_mask(output, order, designer.shape, phase_axis, training.bart_axes)
        print(f"{output}: {lines} of {designer.size} lines, {designer.size / lines:.1f}× faster")


@commands.command()
def recon(
    file: Annotated[Path, typer.Argument(help="Centred k-space, or images to undersample.")],
    mask: Annotated[Path, typer.Option(help="The entries to read: .npy, .mat, .cfl or .csv.")],
    output: Annotated[Path, typer.Option("-o", "--output", help="The complex image: .npy, .mat or .cfl.")],
    sd: Annotated[Path | None, typer.Option(help="Also write the posterior SD of the magnitude here.")] = None,
    phase_axis: PhaseAxis = 0,
    plane: PlaneOption = None,
    slices: SliceOption = None,
    size: Size = None,
    is_kspace: Domain = None,
) -> None:
    """Reconstruct images from the k-space under a mask."""
    import numpy as np

    from mrfviewer.core import parallel
    from mrfviewer.io.arrays import ARRAY_SUFFIXES, write_array
    from mrfviewer.io.masks import read_mask
    from mrfviewer.kspace.reconstruction import reconstruct
    from mrfviewer.kspace.variational import infer
    from mrfviewer.sampling.images import SIMULATION_NOTE, check_acquired
    from mrfviewer.sampling.sources import kspaces_to_reconstruct

    _check_outputs([output, sd] if sd else [output], ARRAY_SUFFIXES, [file, mask])
    (stack,) = _load([file], plane, is_kspace)
    kspaces, simulated = kspaces_to_reconstruct(stack, slices or (), size)
    sampled = read_mask(mask, kspaces[0].shape, phase_axis).mask
    if simulated:
        note(SIMULATION_NOTE)
    elif stack.is_kspace:
        check_acquired(file.name, kspaces[len(kspaces) // 2], sampled)

    def solve(kspace: np.ndarray) -> np.ndarray:
        if len(kspaces) > 1 and not kspace[sampled].any():
            return np.zeros((2 if sd else 1, *kspace.shape), np.complex64)
        try:
            spread = [infer(kspace, sampled).sd] if sd else []
            return np.array([reconstruct(kspace, sampled), *spread], np.complex64)
        except InputError as error:
            raise InputError(f"{file.name}: {error}") from error

    with progress_bar() as progress:
        results = np.array(parallel.run(solve, kspaces, progress, "Reconstructing"))
    for path, name, images in ((output, "image", results[:, 0]), (sd, "sd", results[:, -1].real)):
        if path and path.suffix.lower() == ".cfl":
            axes = stack.bart_axes if stack.bart_axes and not size else (*sampled.shape, 1)
            write_array(path, name, np.moveaxis(images, 0, -1).reshape(*axes, -1))
        elif path:
            write_array(path, name, images if len(images) > 1 else images[0])
    print(f"{output}: {len(results)} image(s) from {sampled.mean():.1%} of k-space")


@commands.command()
def compare(
    files: Files,
    masks: Annotated[list[Path], typer.Option("--mask", help="A mask to judge; may be repeated.")],
    phase_axis: PhaseAxis = 0,
    plane: PlaneOption = None,
    slices: SliceOption = None,
    size: Size = None,
    is_kspace: Domain = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the scores as JSON.")] = False,
) -> None:
    """Score masks, beside hand-made ones of the same budget."""
    from mrfviewer.io.masks import is_mask_file, read_mask
    from mrfviewer.sampling.baselines import BASELINES
    from mrfviewer.sampling.comparison import Comparison, verdict
    from mrfviewer.sampling.sources import gather

    # In `--mask A B` the parser hands B over as a file of images.
    masks = masks + [file for file in files[1:] if is_mask_file(file)]
    stacks = _load([files[0], *(file for file in files[1:] if file not in masks)], plane, is_kspace)
    test = _gather(stacks, "test", slices, size)
    if not slices and test.overlaps(gather(stacks, "training", size=size)):
        note("A file with one image gives it to `design` too; a mask designed on it is flattered here.")
    comparison = Comparison(test.images)
    budgets: dict[tuple[int, int], list[Score]] = {}
    with progress_bar() as progress:
        for path, stored in [(path, read_mask(path, comparison.shape, phase_axis)) for path in masks]:
            count = max(round(stored.mask.mean() * comparison.shape[stored.phase_axis]), 1)
            score = comparison.score(path.name, [stored.mask], progress)
            budgets.setdefault((count, stored.phase_axis), []).append(score)
        baselines = {key: [comparison.baseline(name, *key, progress) for name in BASELINES] for key in budgets}
    if as_json:
        rows = [
            {"mask": score.name, "lines": key[0], **score.mean._asdict(), "sd": score.sd and score.sd._asdict()}
            for key, own in budgets.items()
            for score in own + baselines[key]
        ]
        print(json.dumps(rows, indent=2))
        return
    for (count, axis), own in budgets.items():
        _print_table(f"{count} of {comparison.shape[axis]} lines", own + baselines[count, axis])
        print(*(verdict(score, baselines[count, axis])[0] for score in own), sep="\n", end="\n\n")


def _print_table(title: str, scores: list["Score"]) -> None:
    from mrfviewer.sampling.comparison import HEADINGS

    rows = [(title, *HEADINGS), *((score.name, *score.cells()) for score in scores)]
    width = max(len(row[0]) for row in rows)
    for name, l2, *cells in rows:
        print(f"{name:<{width}}  {l2:<13}", *(f"{cell:>8}" for cell in cells))
