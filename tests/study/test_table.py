import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mrfviewer.core.errors import InputError
from mrfviewer.study.table import read_study

CLEAN = "subject,series,pre,day,contrast_ppm,haematocrit\n007,a/b c.nii,p.nii,1,2.35,0.4\nrat é,c.nii,q.nii,,,\n"


def study(folder, text):
    (folder / "study.csv").write_text(text, "utf-8")
    return read_study(folder / "study.csv")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace(",", ";").replace("2.35", "2,35").replace("0.4", "0,4"),
        "Tumour study,,,,,\n\n" + CLEAN.replace("\n", "\n,,,,,\n"),
        CLEAN.replace("\n", "\n,,,days,ppm,fraction\n", 1),
        "Study,F98,by,the,lab,2024\n" + CLEAN,
        CLEAN.replace(",", "\t").replace("a/b", "a\\b").replace("0.4", "40 %"),
        "Subject,Post,PRE,Day,Contrast dose (ppm),Hematocrit (%)\n" + CLEAN.partition("\n")[2].replace("0.4", "40"),
    ],
)
def test_tables_as_spreadsheets_save_them(tmp_path, text):
    first, second = study(tmp_path, text).subjects
    assert (first, second) == study(tmp_path, CLEAN).subjects
    assert (first.name, first.series, first.prefix) == ("007", tmp_path / "a/b c.nii", "sub-007_ses-1")
    assert (first.settings, second.settings) == ({"contrast_ppm": 2.35, "haematocrit": 0.4}, {})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("subject,scan\na,b\n", "headed series"),
        ("subject,series\na,b\na,c\n", "lines 2 and 3"),
        ("subject,series,contrast dose\na,b,10\n", "contrast_ppm"),
    ],
)
def test_faulty_tables(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        study(tmp_path, text)


def test_a_faulty_row_spares_the_others(tmp_path):
    first, second = study(tmp_path, CLEAN.replace("0.4", "high")).subjects
    assert "line 2: 'high'" in first.problem and not second.problem


@given(st.lists(st.text("aA1._-/=+é鼠", min_size=1, max_size=4), min_size=1, max_size=8, unique=True))
def test_any_names_get_folders_of_their_own(tmp_path_factory, names):
    subjects = study(tmp_path_factory.mktemp("t"), "subject,series\n" + "".join(f"{n},a.nii\n" for n in names)).subjects
    assert [each.name for each in subjects] == names
    assert len({each.prefix.lower() for each in subjects}) == len(names)
    assert all(re.fullmatch("sub-[A-Za-z0-9]+", each.prefix) for each in subjects)
