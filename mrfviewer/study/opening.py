"""From the paths that a user names to an open study, in the right home."""

from contextlib import suppress
from pathlib import Path

from mrfviewer.core.errors import InputError
from mrfviewer.core.progress import Progress, silent
from mrfviewer.io.images.formats import format_of
from mrfviewer.study import homes
from mrfviewer.study.opened import OpenStudy
from mrfviewer.study.sources import TABLE_ENDINGS, Source, read_source
from mrfviewer.study.stored_study import STUDY_FILE, StoredStudy, study_in


def open_study(paths: list[Path], progress: Progress = silent) -> OpenStudy:
    """From a table, a folder of exams, a study's own folder or file, or that together with its exams' folder.

    Several files or folders of one folder stand for that folder.
    """
    paths = [path.absolute().parent if path.name == STUDY_FILE else path.absolute() for path in paths]
    home = next((path for path in paths if homes.is_home(path)), None)
    sources = [path for path in paths if path != home]
    if home and not sources:
        return study_of(_source_of(home, progress), home)
    path = sources[-1]
    are_siblings = len(sources) > 1 and all(each.parent == path.parent for each in sources)
    if are_siblings and path.suffix.lower() not in TABLE_ENDINGS:
        path = path.parent
    if format_of(path) and not path.is_dir():
        raise InputError(f"{path.name} is one scan. Open it in Maps, or open the folder that holds the whole study.")
    return study_of(read_source(path, progress), home)


def study_of(source: Source, home: Path | None = None) -> OpenStudy:
    """A study whose home has become read-only goes on in a copy."""
    if home:
        _check_same_study(source, home)
    study = OpenStudy(source, home or homes.home_of(source.path, source.known_contents))
    return study if homes.can_write(study.home) else moved(study, homes.spare_home())


def moved(study: OpenStudy, home: Path) -> OpenStudy:
    """The study in another folder. One in which the user has already worked on these scans is taken up as it is."""
    _check_same_study(study.source, home)
    if not homes.is_edited(home):
        study.copy_to(home)
    there = OpenStudy(study.source, home)
    there.save(edited=True)
    return there


def study_for_batch(source: Source, output: Path) -> OpenStudy:
    """What the user has drawn and corrected in the window counts, wherever the results go."""
    output = output.absolute()
    _check_same_study(source, output)
    if not homes.is_edited(output) and (home := homes.edited_home(source.path, source.known_contents)):
        OpenStudy(source, home).copy_to(output)
    return OpenStudy(source, output)


def _source_of(home: Path, progress: Progress) -> Source:
    contents = (study_in(home) or StoredStudy()).contents
    for path in homes.possible_sources(home):
        with suppress(InputError):
            source = read_source(path, progress)
            if not contents or contents & source.known_contents:
                return source
    raise InputError(
        f"The scans of the study in {home.name} were not found. Drop it together with their folder or table."
    )


def _check_same_study(source: Source, home: Path) -> None:
    """Two studies may name their files alike, and the outlines of one must not be laid on the other."""
    stored = study_in(home) or StoredStudy()
    outlined = any(entry.drawn for entry in stored.exams.values())
    if outlined and stored.contents and not stored.contents & source.known_contents:
        raise InputError(f"{home} holds the outlines of another study. Choose another folder.")
