"""A study's fitted exams as days to compare, and one day's regions carried to the others."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from mrfviewer.core.errors import InputError
from mrfviewer.core.progress import Progress
from mrfviewer.core.volume import Volume
from mrfviewer.regions.labels import Regions
from mrfviewer.results.loading import load_maps
from mrfviewer.spatial.days import Alignment
from mrfviewer.study.change.days import Day, align, carried_regions
from mrfviewer.study.labels import day_name
from mrfviewer.study.outlines import regions_of
from mrfviewer.study.subject import Outcome, Plan


class Carried(NamedTuple):
    """The regions lie on the grid of `on`, and `reference` names one of them or none. `doubt` is the registration's."""

    regions: Regions
    on: Volume
    reference: str
    doubt: str = ""


def day_of(outcome: Outcome, plan: Plan) -> Day:
    subject = outcome.subject
    maps = load_maps(list(outcome.files))
    regions = regions_of(subject, maps.reference)
    reference = regions.label_of(plan.reference_for(subject) or "") if regions else None
    return Day(day_name(subject.day), maps, regions, reference)


def carried_from(source: Day, onto: Day, regions: Regions, alignment: Alignment) -> Carried:
    return Carried(regions, onto.maps.reference, regions.names.get(source.reference or 0, ""), alignment.doubt)


def carry(
    source: Outcome, targets: Mapping[str, Outcome], plan: Plan, progress: Progress
) -> Iterator[tuple[str, Carried | InputError]]:
    """For each of the `targets`, its key with the regions; or with why it could not be registered."""
    start = day_of(source, plan)
    for done, (key, outcome) in enumerate(targets.items()):
        progress("Registering the days", done / len(targets))
        try:
            onto = Day(day_name(outcome.subject.day), load_maps(list(outcome.files)))
            alignment = align(start, onto)
            yield key, carried_from(start, onto, carried_regions(start, onto, alignment), alignment)
        except InputError as error:
            yield key, error
