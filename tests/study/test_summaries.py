"""Courses, group means and quality control, on made-up outcomes."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from mrfviewer.regions.intervals import Figure
from mrfviewer.regions.statistics import Figures, Statistics
from mrfviewer.study.subject import Outcome, Soundness
from mrfviewer.study.summaries.contact_sheets import write_contact_sheets
from mrfviewer.study.summaries.over_time import Quantity, courses, direction, group_courses, safest_measure
from mrfviewer.study.summaries.quality import doses_differ, flags_of
from mrfviewer.study.table import Subject


def row(region, bvf):
    return Statistics(1, region, "BVf", "%", 9, 1, median=bvf, figures=Figures(Figure.of(bvf, 0.01, 0.01, 0, True)))


def exam(name, day, tissue=3.0, tumour=6.0, group="", **soundness):
    subject = Subject(name, group, day, entities=(f"sub-{name}", f"ses-{day}"))
    sound = Soundness(**{"snr": 60, "motion_voxels": 0.1, "misfit": 1.3, "contrast_ppm": 3.5} | soundness)
    return Outcome(subject, "kept", statistics=(row("Tumour", tumour),), whole=(row("whole", tissue),), soundness=sound)


def test_a_weaker_injection_is_no_response_even_without_a_reference():
    outcomes = [exam("A", "1"), exam("A", "2", tissue=1.6, tumour=3.2)]
    quantity = Quantity("tumour", "BVf", safest_measure(outcomes, "tumour", "BVf"))
    assert direction(courses(outcomes, quantity)["A"][1].since_first) == 0
    assert direction(courses(outcomes, quantity._replace(measure="median"))["A"][1].since_first) == -1
    assert doses_differ(*outcomes) and [flags[0].kind for flags in flags_of(outcomes).values()] == ["dose"] * 2


def test_only_what_stands_out_is_flagged():
    random = np.random.default_rng(0)
    outcomes = [
        exam(f"r{rat}", f"{day}", 3 * random.lognormal(0, 0.07), snr=60 * random.lognormal(0, 0.1))
        for rat in range(20)
        for day in range(3)
    ]
    assert not flags_of(outcomes)
    outcomes[:3] = exam("r0", "0", snr=25), exam("r0", "1", motion_voxels=2.5), exam("r0", "2", misfit=3)
    outcomes += [exam("alone", "0", tissue=1.5), exam("clear", "0", snr=150, misfit=0.5)]
    kinds = {prefix: [flag.kind for flag in flags] for prefix, flags in flags_of(outcomes).items()}
    assert kinds == {
        "sub-r0_ses-0": ["noise"],
        "sub-r0_ses-1": ["motion"],
        "sub-r0_ses-2": ["misfit"],
        "sub-alone_ses-0": ["dose"],
    }


def test_days_with_different_references_are_flagged():
    days = {"1": "Cortex", "2": "cortex", "3": "Striatum"}
    outcomes = [replace(exam("A", day), statistics=(replace(row("Tumour", 6), reference=days[day]),)) for day in days]
    assert list(flags_of(outcomes)) == ["sub-A_ses-3"]


def test_a_groups_change_is_that_of_a_paired_t_interval():
    first, later = np.array([[4, 6, 9, 5], [3, 5, 6, 4.5]])
    outcomes = [
        exam(f"r{n}", day, tumour=values[n], group="F98")
        for day, values in (("2", first), ("10", later))
        for n in range(4)
    ]
    outcomes += [exam("late", "10", group="F98"), exam("other", "2", group="sham")]
    start, end = group_courses(courses(outcomes, Quantity("Tumour", "BVf", "median")))["F98"]
    expected = np.exp(stats.ttest_rel(np.log(later), np.log(first)).confidence_interval(0.9))
    assert (start.subjects, end.subjects) == (4, 5)
    assert (end.since_first.low, end.since_first.high) == pytest.approx(tuple(expected), rel=1e-4)


def test_contact_sheets_come_in_pages_and_only_changed_ones_are_drawn(tmp_path):
    def written(outcomes):
        write_contact_sheets(outcomes, tmp_path, lambda *_: None)
        return [file.stat().st_mtime_ns for file in sorted(tmp_path.rglob("*.png"), key=lambda file: file.name)]

    outcomes = [exam(f"r{number}", "1") for number in range(25)]
    before = written(outcomes)
    outcomes[13] = replace(outcomes[13], fit_digest="another")
    assert [old != new for old, new in zip(before, written(outcomes), strict=True)] == [False, True, False]
    assert len(written(outcomes[:12])) == 1
