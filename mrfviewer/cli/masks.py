"""Commands that design, apply and compare k-space masks."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from mrfviewer.cli.console import note, progress_bar
from mrfviewer.cli.flags import declare, option, with_flags
from mrfviewer.cli.options import CHOICES, RAW, SOURCE, check_output, choices_from, protocol_from
from mrfviewer.cli.sequence import SEQUENCE, given_for_sequence, sequence_settings
from mrfviewer.core.errors import Advice, InputError
from mrfviewer.core.flags import flag
from mrfviewer.sampling.scanner import DEFAULT, Phase, Reconstruction, Scanner

if TYPE_CHECKING:
    from mrfviewer.io.choices import Choices
    from mrfviewer.io.protocols.pulseq_export.settings import ExportSettings
    from mrfviewer.sampling.candidates import Candidates
    from mrfviewer.sampling.problem import ImageSet, Sources
    from mrfviewer.sampling.verdict import Verdict

commands = typer.Typer()

Files = Annotated[
    list[Path], typer.Argument(metavar="FILE...", help="Fully sampled images or k-space: NIfTI, .npy, .mat, .cfl, .h5.")
]
WithVerdict = Annotated[
    bool, typer.Option("--verdict/--no-verdict", help="Try it under every phase and reconstruction.")
]
_KIND = "What is sampled: lines, ky–kz points of a 3-D scan, radial spokes or spiral interleaves."
_AXIS = "0 if rows are phase-encoded, 1 if columns are."
_PLANE = "How to cut a volume. [default: its shortest axis]"
# Each has the name of its field of `Sources`.
_SOURCES = {
    "kind": declare(Literal["lines", "points", "radial", "spiral"], "lines", _KIND),
    "phase_axis": declare(int | None, None, _AXIS, min=0, max=1, show_default="the file's, or 0"),
    "plane": declare(Literal["sagittal", "coronal", "axial"] | None, None, _PLANE),
    "slices": declare(list[int] | None, None, "Use this slice, counted from 0; may be repeated.", "--slice"),
    "size": declare(int | None, None, "Reduce the images to this square matrix.", min=8),
    "is_kspace": declare(bool | None, None, "What an array holds. [default: judged by its look]", "--kspace/--image"),
    "coils": declare(bool, False, "A 3-D array holds the coils of one image, not slices.", "--coils"),
}
_PHASE = (
    "Of the scans that the mask is for: as in the raw data, smooth as in a spin echo, a gradient echo's, or unknown."
)
# Each has the name of its field of `Scanner`.
_SCANNER = {
    "phase": declare(Phase | None, None, _PHASE, show_default="raw; unknown for magnitudes"),
    "reconstruction": declare(Reconstruction, DEFAULT.reconstruction, "The program that will reconstruct them."),
    "field_t": declare(float | None, None, "The gradient echo's field.", show_default=f"{DEFAULT.field_t:g}"),
    "te_ms": declare(float | None, None, "The gradient echo's echo time.", show_default=f"{DEFAULT.te_ms:g}"),
}
_SEQUENCE = {
    "protocol": declare(Path | None, None, "A .seq file's protocol, or gesfidse or fisp.", metavar="TOML"),
    "edits": SOURCE["edits"],
    # The design's own --te-ms serves for both.
    **{name: each for name, each in SEQUENCE.items() if name != "te_ms"},
}
_READING = RAW | {name: CHOICES[name] for name in ("series", "variable", "axes", "voxel_size_mm", "echo_times_ms")}


def _sources(files: list[Path], flags: dict[str, Any]) -> "Sources":
    from mrfviewer.sampling.problem import Sources

    chosen = {name: flags[name] for name in _SCANNER if flags[name] is not None}
    if chosen.keys() & {"field_t", "te_ms"}:
        chosen.setdefault("phase", "gradient-echo")
    sources = Sources(files, scanner=Scanner(**chosen), **{name: flags[name] for name in _SOURCES})
    if flags["phase"] == "raw" and sources.training.simulated:
        cause = "These images are magnitudes, or their transform, and have no phase of their own."
        raise InputError(cause, Advice("Give raw k-space, or choose another", "phase"))
    return sources


def _export_settings(flags: dict[str, Any]) -> "ExportSettings":
    from mrfviewer.io.protocols.pulseq_export.settings import ExportSettings

    if flags["edits"] and not flags["protocol"]:
        raise InputError("--set goes with --protocol.")
    protocol = protocol_from(flags["protocol"], flags["edits"]) if flags["protocol"] else None
    # Beside a protocol's own echo times, --te-ms says only which echo the design is for.
    has_echoes = protocol and protocol.sample_count
    given = given_for_sequence(flags | {"te_ms": None} if has_echoes else flags)
    return sequence_settings(given, ExportSettings(protocol=protocol))


def _aligned(rows: list[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _verdict_lines(verdict: "Verdict") -> list[str]:
    from mrfviewer.sampling.verdict import HEADINGS

    rows = [("Chosen", *HEADINGS), *(("yes" if row.intended else "", *row.cells()) for row in verdict.rows)]
    return [*_aligned([*rows]), *(text for text, _ in verdict.sentences())]


def _tell_verdict(sources: "Sources", candidates: "Candidates", order: list[int]) -> None:
    """The design is worth writing even if its verdict is interrupted, or has no test images."""
    try:
        with progress_bar() as progress:
            verdict = sources.jury().verdict(candidates.pattern(order), len(order), candidates, progress)
    except (KeyboardInterrupt, InputError) as error:
        note(f"There is no verdict. {error}")
        return
    if sources.test.overlaps(sources.training):
        note("The verdict is on images that also trained the design, which flatters it.")
    note(*_verdict_lines(verdict))


def _announce(role: str, images: "ImageSet") -> None:
    from mrfviewer.sampling.images import SIMULATION_NOTE

    note(f"{role} images: {'; '.join(images.labels)}")
    if images.simulated:
        note(SIMULATION_NOTE)


@commands.command()
@with_flags(_SCANNER, _SOURCES, _SEQUENCE)
def design(
    files: Files,
    count: Annotated[int, option("How many lines, points, spokes or interleaves to acquire.", "--lines", "--count")],
    outputs: Annotated[
        list[Path], option("A .npy, .mat, .cfl, .csv or Pulseq .seq; may be repeated.", "-o", "--output")
    ],
    keep: Annotated[Path | None, typer.Option(help="A design that the new one must hold.")] = None,
    verdict: WithVerdict = True,
    **flags: Any,
) -> None:
    """Design a mask or a trajectory from training images. Ctrl+C stops the search and keeps its best so far."""
    from mrfviewer.io.protocols.pulseq_export.timing import timed_sequence
    from mrfviewer.sampling.files import DESIGN_SUFFIXES, load_chosen, phase_axis_of, save_design

    sources = _sources(files, flags)
    for output in outputs:
        check_output(output, DESIGN_SUFFIXES, *files)
    settings = _export_settings(flags)
    _announce("Training", sources.training)
    designer = sources.designer()
    note(f"Designing for {designer.scanner}.")
    if designer.scanner.phase == "unknown":
        note("For a spin echo that mrfviewer reconstructs, --phase smooth --reconstruction mrfviewer gains far more.")
    candidates = designer.candidates
    start = load_chosen(keep, candidates) if keep else []
    if any(output.suffix.lower() == ".seq" for output in outputs):
        # Timing that even a baseline cannot keep is refused before the long search.
        trial = candidates.baseline(next(iter(candidates.baselines)), count)
        timed_sequence(trial, settings, phase_axis_of(candidates))
    order: list[int] = []
    try:
        with progress_bar() as progress:
            for better in designer.improvements(count, start, progress):
                order = better
    except KeyboardInterrupt:
        if not order:
            raise
        note("Stopped early; this is the best design so far.")
    else:
        if verdict:
            _tell_verdict(sources, candidates, order)
    # A sequence can be refused for its timing, and then nothing is written.
    for output in sorted(outputs, key=lambda path: path.suffix.lower() != ".seq"):
        if summary := save_design(output, candidates, order, sources.training.bart_axes, settings):
            note(summary)
        print(f"{output}: {candidates.budget_text(count)}, {candidates.full / count:.1f}× faster")


@commands.command()
@with_flags(_READING, _SOURCES)
def recon(
    file: Annotated[Path, typer.Argument(help="Raw k-space; or, with --mask, also images to undersample.")],
    output: Annotated[Path, option("The complex images: .nii.gz, .nii, .npy, .mat or .cfl.", "-o", "--output")],
    mask: Annotated[
        Path | None, typer.Option(help="Use only this mask or trajectory: .npy, .mat, .cfl or .csv.")
    ] = None,
    sd: Annotated[Path | None, typer.Option(help="With --mask, also write the magnitude's posterior SD.")] = None,
    **flags: Any,
) -> None:
    """Reconstruct the images of a raw scan, or of the k-space under a mask."""
    from mrfviewer.io.arrays import ARRAY_SUFFIXES

    choices = choices_from(flags)
    for path in filter(None, (output, sd)):
        check_output(path, (".nii.gz", ".nii", *ARRAY_SUFFIXES), file, *filter(None, [mask]), *choices.companions)
    if not mask:
        unused = [name for name, each in _SOURCES.items() if flags[name] != each.default and name != "is_kspace"]
        if sd or unused:
            cause = "--sd, --kind, --slice and the other settings of a mask's trial go with --mask."
            raise InputError(cause, Advice("Without it, say how to read the scan with", axes="or", series=""))
        _recon_whole(file, choices, output)
        return
    if unused := [name for name in _READING if flags[name] is not None]:
        raise InputError("With --mask, the mask alone says what was sampled.", Advice("Leave out it or", *unused))
    _recon_masked(file, mask, output, sd, {name: flags[name] for name in _SOURCES})


def _recon_whole(file: Path, choices: "Choices", output: Path) -> None:
    from mrfviewer.core.limits import shape_text
    from mrfviewer.io.raw.scans import load_raw
    from mrfviewer.io.raw_formats import HDF5_SUFFIXES, RAW_ARRAY_SUFFIXES

    if file.suffix.lower() not in (*HDF5_SUFFIXES, *RAW_ARRAY_SUFFIXES) and file.exists():
        raise InputError(f"{file.name} is not raw k-space.", Advice("To undersample images, give", "mask"))
    scan = load_raw(file, choices)
    note(*(each.worded(flag) for each in scan.notes))
    from mrfviewer.kspace.raw_images import reconstructed
    from mrfviewer.sampling.recon import write_images

    with progress_bar() as progress:
        write_images(output, scan.volume(reconstructed(scan, progress)), file)
    sampling = dict(scan.description)["Sampling"]
    print(f"{output}: {scan.frame_count} frame(s) of {shape_text(scan.grid)} from {sampling}")


def _recon_masked(file: Path, mask: Path, output: Path, sd: Path | None, sources: dict[str, Any]) -> None:
    from mrfviewer.sampling.problem import Sources
    from mrfviewer.sampling.recon import MaskedSlices

    masked = MaskedSlices(Sources([file], **sources), mask)
    note(*masked.notes)
    with progress_bar() as progress:
        written = masked.write(output, sd, progress)
    print(f"{output}: {written} image(s) from {masked.design.candidates.budget_text(masked.design.count)}")


@commands.command()
@with_flags(_SCANNER, _SOURCES)
def compare(
    files: Files,
    masks: Annotated[list[Path], typer.Option("--mask", help="A mask to judge; may be repeated.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print the scores as JSON.")] = False,
    verdict: WithVerdict = True,
    **flags: Any,
) -> None:
    """Score masks, beside hand-made ones of the same budget, and try them under every phase and reconstruction."""
    from mrfviewer.io.raw.masks import is_mask_file
    from mrfviewer.sampling.comparison import HEADINGS, Comparison
    from mrfviewer.sampling.comparison import verdict as standing
    from mrfviewer.sampling.files import load_design

    # In `--mask A B` the parser hands B over as a file of images.
    masks = masks + [file for file in files[1:] if is_mask_file(file)]
    files = [files[0], *(file for file in files[1:] if file not in masks)]
    sources = _sources(files, flags)
    _announce("Test", sources.test)
    if not sources.slices and sources.test.overlaps(sources.training):
        note("A file with one image gives it to `design` too; a mask designed on it is flattered here.")
    scanner = sources.scanner.given(sources.test.simulated)
    note(f"Scores are means for {scanner}.")
    comparison = Comparison(sources.test.images, scanner=scanner)
    designs = [(path.name, load_design(path, sources.candidates(comparison.shape))) for path in masks]
    with progress_bar() as progress:
        budgets = list(comparison.by_budget(designs, progress))
        jury = sources.jury()
        verdicts = [
            (name, jury.verdict(each.pattern, each.count, each.candidates, progress))
            for name, each in designs
            if verdict
        ]
    if as_json:
        records: list[dict[str, Any]] = [
            {"mask": score.name, candidates.noun: count, **score.mean._asdict(), "sd": score.sd and score.sd._asdict()}
            for count, candidates, own, baselines in budgets
            for score in own + baselines
        ]
        for name, found in verdicts:
            record = next(each for each in records if each["mask"] == name and "cases" not in each)
            record |= {"cases": [row._asdict() for row in found.rows], "central_lines": found.central_lines}
        print(json.dumps(records, indent=2))
        return
    for count, candidates, own, baselines in budgets:
        rows = [(candidates.budget_text(count), *HEADINGS), *((each.name, *each.cells()) for each in own + baselines)]
        width = max(len(row[0]) for row in rows)
        for name, l2, *cells in rows:
            print(f"{name:<{width}}  {l2:<13}", *(f"{cell:>8}" for cell in cells))
        print(*(standing(score, baselines)[0] for score in own), sep="\n", end="\n\n")
    for name, found in verdicts:
        print(f"{name}, case by case:", *_verdict_lines(found), sep="\n", end="\n\n")
