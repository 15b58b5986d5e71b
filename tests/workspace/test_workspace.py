import json
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from mrfviewer.core.errors import InputError
from mrfviewer.core.progress import silent
from mrfviewer.io.choices import Choices
from mrfviewer.io.dictionaries.layouts import Layout
from mrfviewer.mapping.exam import Exam
from mrfviewer.mapping.request import ImageFile, Request
from mrfviewer.regions.labels import Regions
from mrfviewer.workspace.measuring import measure_regions
from mrfviewer.workspace.opening import open_and_fit
from mrfviewer.workspace.stored import StoredRegions, Workspace

VERSION_1 = Path(__file__).with_name("version1.mrfw")
JSON = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=4,
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("workspaces").resolve()


def test_version_1_keeps_opening(decay, tmp_path):
    reading = open_and_fit([Path(shutil.copy(VERSION_1, tmp_path))], silent)
    (row,) = [row for row, _ in measure_regions(reading, reading.editor.regions) if row.parameter == "T2"]
    assert (row.region, row.voxels, row.ratio_to_reference) == ("lesion", 12, 1) and abs(row.median - 50) < 2
    assert (reading.workspace.view.orientation, reading.workspace.pins) == ("LSA", [(5, 5, 1)])


@given(arrays(np.uint8, (3, 4, 2)), st.text(), st.text(st.characters(categories=["L", "N", "Zs"]), min_size=1))
def test_a_workspace_comes_back_whole_wherever_its_folder_goes(folder, labels, text, name):
    def workspace(root):
        image = ImageFile(path=root / name, choices=Choices(phase=root / "phase.nii", echo_times_ms=(1, 2)))
        scan = Request(Exam.of(image), given={text: image}, edits={text: text}, layout=Layout(text, names=(text,)))
        return Workspace(
            requests=[scan], maps=[root / "a" / name], regions=StoredRegions.of(Regions(labels, {1: text}), "digest")
        )

    workspace(folder / "old").save(folder / "old" / "case.mrfw")
    loaded = Workspace.load((folder / "old" / "case.mrfw").replace(folder / "case.mrfw"))
    assert loaded == workspace(folder) and np.array_equal(loaded.regions.regions((3, 4, 2), "").labels, labels)


@given(st.data())
def test_damage_gets_a_message_or_does_no_harm(folder, source):
    part = stored = json.loads(VERSION_1.read_bytes())
    for _ in range(source.draw(st.integers(1, 3))):
        if isinstance(part, dict | list) and part:
            owner, key = part, source.draw(st.sampled_from(list(part) if isinstance(part, dict) else range(len(part))))
            part = owner[key]
    owner[key] = source.draw(JSON)
    (folder / "damaged.mrfw").write_text(json.dumps(stored))
    with suppress(InputError):
        workspace = Workspace.load(folder / "damaged.mrfw")
        assert all(low < high for low, high in workspace.view.windows.values())
        assert not workspace.regions or workspace.regions.regions((24, 24, 3), "").labels.shape == (24, 24, 3)


@pytest.mark.parametrize(
    ("text", "cause"), [("", "cannot be read"), ('{"format_version": 3}', "newer"), ("[1]", "cannot")]
)
def test_other_files_are_refused_by_name(tmp_path, text, cause):
    (tmp_path / "x.mrfw").write_text(text)
    with pytest.raises(InputError, match=f"x.mrfw.*{cause}"):
        Workspace.load(tmp_path / "x.mrfw")
