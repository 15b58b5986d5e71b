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


@pytest.mark.parametrize(
    ("name", "day", "prefix"),
    [
        ("rat 1.5", "1.5", "sub-rat1p5_ses-1p5"),
        ("IDH+", "−2", "sub-IDHplus_ses-minus2"),
        ("IDH-", "D-1", "sub-IDHminus_ses-Dminus1"),
        ("2-13", "day -0.5", "sub-2x13_ses-dayminus0p5"),
        ("A-02", "2024-03-01", "sub-A02_ses-20240301"),
        ("sub-é7", "ses-<24 h", "sub-e7_ses-under24h"),
    ],
)
def test_a_label_keeps_its_meaning_in_a_folders_name(tmp_path, name, day, prefix):
    assert study(tmp_path, f"subject,series,day\n{name},a.nii,{day}\n").subjects[0].prefix == prefix


def test_every_unused_column_is_named(tmp_path):
    found = study(tmp_path, "subject,series,,sex,ADC,iron (mg/kg),anat\na,b.nii,x,f,adc.nii,10,t2.nii\n")
    assert found.ignored_columns == ("column 3 (no heading)", "sex")
    assert found.subjects[0].files.keys() == {"series", "diffusion", "anatomy"}
    assert found.subjects[0].settings == {"iron_mg_per_kg": 10}


@given(st.lists(st.text("aA1._-/=+é鼠", min_size=1, max_size=4), min_size=1, max_size=8, unique=True))
def test_any_names_get_folders_of_their_own(tmp_path_factory, names):
    subjects = study(tmp_path_factory.mktemp("t"), "subject,series\n" + "".join(f"{n},a.nii\n" for n in names)).subjects
    assert [each.name for each in subjects] == names
    assert len({each.prefix.lower() for each in subjects}) == len(names)
    assert all(re.fullmatch("sub-[A-Za-z0-9]+", each.prefix) for each in subjects)
