"""What each of some dropped files is for."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from mrfviewer.core.errors import InputError
from mrfviewer.core.parallel import run
from mrfviewer.io.choices import Choices
from mrfviewer.io.dictionaries.layouts import Layout, find_convention
from mrfviewer.io.images.answers import recall
from mrfviewer.io.images.echo_files import join_companions
from mrfviewer.io.images.folders import list_series
from mrfviewer.io.images.formats import ending, format_of, stem
from mrfviewer.io.images.names import pair_by_name
from mrfviewer.io.raw_formats import is_raw
from mrfviewer.mapping.exam import Exam
from mrfviewer.mapping.further.roles import role_of
from mrfviewer.mapping.header_protocol import sequence_of
from mrfviewer.mapping.library import Library, array_names, holds_simulations, is_model
from mrfviewer.mapping.request import ImageFile, Request
from mrfviewer.regions.labels import REGION_WORDS
from mrfviewer.results.loading import identify
from mrfviewer.results.record import read_record
from mrfviewer.workspace.joining import FurtherAnswers, joined
from mrfviewer.workspace.raw_files import ask_about_frames, sampling_files, with_sampling
from mrfviewer.workspace.stored import Workspace

# What comes along when a whole folder's files are selected, and is read with an image or not at all.
_SIDE_FILES = (".json", ".tsv", ".txt", ".bval", ".bvec")


@dataclass
class Answers:
    """What the user has said so far about the files being opened."""

    choices: dict[Path, Choices] = field(default_factory=dict)
    layouts: dict[Path, Layout] = field(default_factory=dict)
    further: FurtherAnswers = field(default_factory=FurtherAnswers)


def sort_files(paths: list[Path], base: Workspace, library: Library, answers: Answers) -> tuple[Workspace, list[Path]]:
    """`base` with the files added, and those of them that hold regions."""
    paths = [path.absolute() for path in paths if path.suffix.lower() not in _SIDE_FILES] or paths[:1]
    if missing := [path for path in paths if not path.exists()]:
        raise InputError(f"{missing[0]}: no such file.")
    sampling = sampling_files(paths)
    # BART's two files are one array.
    paths = [
        path
        for path in paths
        if path not in sampling and not (path.suffix == ".hdr" and path.with_suffix(".cfl") in paths)
    ]
    fingerprints = [path for path in paths if _holds_fingerprints(path, alone=len(paths) == 1 and not base.paths)]
    bases = [path for path in paths if path.is_file() and "basis" in _words(path) and path not in fingerprints]
    files = [path for path in paths if path not in fingerprints + bases]
    maps = [path for path in files if ending(path.name).startswith(".nii") and identify(path)]
    regions = [path for path in files if path.is_file() and _words(path) & REGION_WORDS and path not in maps]
    images = [
        ImageFile(path=path, choices=recall(path, answers.choices.get(path, with_sampling(path, choices, sampling))))
        for path, choices in join_companions([path for path in files if path not in maps + regions])
    ]
    if not (images or maps or base.paths):
        images = [ImageFile(path=path, choices=answers.choices.get(path, Choices())) for path in regions]
        regions = []
    run(library.volume, images)
    dropped = images
    # What is added may show that a scan which was fitted by its headers is half of a pair, or has a protocol.
    provisional = [
        each for each in base.requests if each.sequence and [each] == _told_by_headers(each.exam.images, library)
    ]
    kept = [each for each in base.requests if each not in provisional]
    images = _unused(base.images + [each.exam.main for each in provisional] + dropped, kept)

    ratio = {path: library.fingerprints(path, answers.layouts.get(path)).ratio for path in fingerprints}
    requests = kept + _pairs(images, library, answers, None if not ratio else any(ratio.values()))
    # With several pairs to choose from, a further scan could end up with the wrong subject.
    pairs = requests[len(kept) :] or [request for request in requests if request.exam.is_pair]
    if len(pairs) == 1:
        offered = _offered(_unused(dropped, requests), maps, library, has_protocol=not all(ratio.values()))
        requests[requests.index(pairs[0])], taken = joined(pairs[0], offered, library, answers.further)
        images = [file for file in images if file not in taken]
        maps = [path for path in maps if ImageFile(path=path) not in taken]
    series = [file for file in _unused(images, requests) if _is_series(file, library)]
    requests += _singles(series, [path for path in ratio if not ratio[path]])
    for path in (path for path in fingerprints if not any(request.fingerprints == path for request in requests)):
        if not requests:
            raise InputError(f"{path.name} describes a scan; open it together with the series, or pair, to fit.")
        index = max(range(len(requests)), key=lambda each: (requests[each].exam.is_pair == ratio[path], each))
        requests[index] = replace(requests[index], fingerprints=path, sequence="", edits={})
    if not any(request.exam.is_pair for request in requests):
        requests += _told_by_headers(_unused(series, requests), library)
    images = _unused(images, requests)
    for index, request in enumerate(requests):
        if bases and not request.exam.is_pair:
            requests[index] = replace(requests[index], basis=bases[0])
        if request.fingerprints in fingerprints:
            requests[index] = replace(requests[index], layout=answers.layouts.get(request.fingerprints))
        if (bases or request.fingerprints in fingerprints or request.exam.main in dropped) and not request.exam.is_pair:
            requests[index] = _with_coefficients_settled(requests[index], library, answers)
    workspace = base.model_copy(update={"requests": requests, "images": images, "maps": base.maps + maps})
    return workspace.with_whole_results(), regions


def _with_coefficients_settled(request: Request, library: Library, answers: Answers) -> Request:
    """The question is asked while files are opened, which for the basis may be later than for its series."""
    file = request.exam.main
    if coefficients := answers.choices.get(file.path, file.choices).coefficients:
        file = ImageFile(path=file.path, choices=file.choices.changed(coefficients=coefficients))
        request = replace(request, exam=Exam.of(file))
    holds_dictionary = request.fingerprints and holds_simulations(request.fingerprints)
    library.basis(request, library.source(request) if holds_dictionary else None)
    if file.is_raw:
        ask_about_frames(request, library)
    return request


def _unused(images: list[ImageFile], requests: list[Request]) -> list[ImageFile]:
    return [file for file in dict.fromkeys(images) if not any(file in request.images for request in requests)]


def _offered(images: list[ImageFile], maps: list[Path], library: Library, has_protocol: bool) -> list[ImageFile]:
    """Those that may be a pair's further scans: neither a series with a protocol, nor a map that a fit wrote."""
    files = [file for file in images if not _own_protocol(file).exists()]
    files += [ImageFile(path=path) for path in maps if not read_record(path).generated_by]
    return [file for file in files if not has_protocol or role_of(library.volume(file))]


def _own_protocol(file: ImageFile) -> Path:
    return file.path.parent / f"{stem(file.path.name)}.toml"


def _words(path: Path) -> set[str]:
    return set(re.split(r"[^a-z]+", stem(path.name).lower()))


def _holds_fingerprints(path: Path, alone: bool) -> bool:
    """A MATLAB file of matrices is a dictionary, unless there is nothing to fit it to."""
    if path.suffix.lower() == ".mat" and "basis" not in _words(path) and not is_raw(path, Choices()):
        from mrfviewer.io.matlab import read_mat

        variables = read_mat(path)
        flat = all(getattr(value, "ndim", 0) < 3 for value in variables.values())
        return bool(find_convention(variables, "")) or (flat and not alone)
    return path.suffix.lower() == ".toml" or is_model(path) or {"signals", "parameters"} <= set(array_names(path))


def _is_series(file: ImageFile, library: Library) -> bool:
    return library.volume(file).data.ndim > 3


def _pairs(images: list[ImageFile], library: Library, answers: Answers, ratio: bool | None) -> list[Request]:
    """Pre- and post-contrast scans: as their folder lists them, by their names, or as the only two of their kind."""
    files = {file.path: file for file in images if file.path.is_file()}
    pairs = []
    for file in (file for file in images if file.path.is_dir() and file.choices.series):
        for row in list_series(file.path):
            if row.pre and file.choices.series in (row.key, row.pre):
                halves = (file.choices.changed(series=key) for key in (row.key, row.pre))
                pairs.append([ImageFile(path=file.path, choices=choices) for choices in halves])
    for path in [path for path in files if _is_series(files[path], library)]:
        alike = [each for each in path.parent.iterdir() if ending(each.name) == ending(path.name)]
        for post, pre in pair_by_name([*files, *(each for each in alike if each not in files)]):
            if pre and path in (post, pre):
                pair = [
                    files.get(each) or ImageFile(path=each, choices=answers.choices.get(each, files[path].choices))
                    for each in (post, pre)
                ]
                if pair not in pairs:
                    pairs.append(pair)
    rest = [file for file in images if _is_series(file, library) and not any(file in pair for pair in pairs)]
    timed = [file for file in rest if ratio or library.volume(file).echo_times_ms is not None]
    timed = [file for file in timed if library.volume(file).varying <= {"te_ms"}]
    roles = {file: role_of(library.volume(file)) for file in timed}
    # Two of one kind may be a pair whose headers name only its family of sequences.
    if pairs or len(set(roles.values())) > 1:
        timed = [file for file in timed if not roles[file]]
    if len(timed) == 2 and ratio is not False:
        pairs.append(timed[::-1])
    return [Request(Exam.of(post, pre)) for post, pre in pairs]


def _told_by_headers(series: list[ImageFile], library: Library) -> list[Request]:
    """A scanner's series whose headers name their sequence. A loose file is often a further scan, and is only shown."""
    scans = [file for file in series if format_of(file.path) in ("folders", "dicom")]
    return [Request(Exam.of(file), sequence=name) for file in scans if (name := sequence_of(library.volume(file)))]


def _singles(series: list[ImageFile], fingerprints: list[Path]) -> list[Request]:
    """Each series with the protocol of its own name, or with the one that came along."""
    requests = []
    for file in series:
        own = _own_protocol(file)
        if own in fingerprints or (own.exists() and not fingerprints):
            requests.append(Request(Exam.of(file), fingerprints=own))
        elif fingerprints:
            requests.append(Request(Exam.of(file), fingerprints=fingerprints[0]))
    return requests
