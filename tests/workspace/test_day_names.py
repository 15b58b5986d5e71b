from pathlib import Path

import numpy as np
import pytest

from mrfviewer.core.volume import Identity, Volume
from mrfviewer.workspace.day_names import day_names


def names_of(paths, dates=(None, None)):
    scans = {
        Path("/data", path): Volume(np.zeros((1, 1, 1)), np.eye(4), origin=path, identity=Identity(day=date))
        for path, date in zip(paths, dates, strict=True)
    }
    found = day_names(scans)
    return [found.get(path) for path in paths]


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        (["A02_D19T01_post.nii", "A02_D20T02_post.nii"], ["Day 19", "Day 20"]),
        (["rat1/week10/post.nii", "rat1/baseline/post.nii"], ["Week10", "Baseline"]),
        (["sub-1_ses-20240302_T1map.nii", "sub-1_ses-20240115_T1map.nii"], ["Visit 2", "Visit 1"]),
        (["sub-1_ses-doe1_T1map.nii", "sub-1_ses-doe2_T1map.nii"], ["Visit 1", "Visit 2"]),
        (["day3/run1.nii", "day3/run2.nii"], [None, None]),
    ],
)
def test_days_by_their_paths(paths, names):
    assert names_of(paths) == names


def test_dates_are_shown_as_days_since_the_first():
    assert names_of(["a.nii", "b.nii"], (738_007, 738_000)) == ["Day 7", "Day 0"]
