import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mrfviewer.core.errors import InputError
from mrfviewer.io.tables import read_table


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "table.csv"

    def read(text):
        path.write_bytes(text.encode())
        return read_table(path)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "Flip,TR\n5.5,12\n6,13.25\n",
        "\ufeffFLIP;TR\r\n5,5;12\r\n;\r\n6;13,25\r\n",
        "sep=;\nMy scan, Monday;\n\nflip;tr;\n5,5;12;\n6;13,25;\n",
        "Scan, Monday\n# note\nflip, tr\n5.5, 12  # first\n6, 13.25",
        "flip\ttr\n5,5\t12\n6\t13,25\n",
        "  flip   tr\n  5,5   12\n  6   13,25\n",
        ',"flip","tr"\n,"5,5",12\n,6,"13,25"\n',
    ],
)
def test_every_spelling_gives_the_same_table(table, text):
    read = table(text)
    assert read.header == ("flip", "tr")
    assert read.numbers("Flip").tolist() == [5.5, 6]
    assert read.numbers(1).tolist() == [12, 13.25]


@pytest.mark.parametrize("text", ["5.5\n6.25\n", "Flip angle\n5,5\n6,25\n", "Title\n\nflip\n5.5\n6.25", "5,5;\n6,25;"])
def test_one_column(table, text):
    assert table(text).numbers(0).tolist() == [5.5, 6.25]


def test_a_row_of_units_joins_the_header(table):
    read = table("n,flip,tr\n-,[deg],s\n1,5.5,0.01\n")
    assert read.header == ("n", "flip (deg)", "tr (s)")
    assert read.numbers("flip").tolist() == [5.5]


def test_text_rows_keep_their_spaces_and_gaps(table):
    read = table("Study of May\nSubject,Series,Pre\nrat 1,a b.nii,\n#2,c.nii,d.nii\n")
    assert read.header == ("subject", "series", "pre")
    assert read.rows == (("rat 1", "a b.nii", ""), ("#2", "c.nii", "d.nii"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("5,94\n6,41\n", "line 1: '5,94' may be one number"),
        ("a;b\n1,234;2\n", "line 2: '1,234' may hold"),
        ("a;b\n1.234;2,5\n", "line 2: '1.234' may hold"),
        ("5.9x\n6\n", "line 1: '5.9x' is not a number"),
        ("1\nnan\n3\n", "line 2: 'nan' is not a number"),
        ("a,b\n1.5,2\n1,5,2\n3,4\n", "line 3: 3 values"),
        ("a,b\n#DIV/0!,2\n1.5,2\n", "line 2: '#DIV/0!' is not a number"),
        ("NaN\n2\n", "line 1: 'NaN' is not a number"),
        ("\n\n", "no rows"),
    ],
)
def test_doubt_names_the_line_and_the_value(table, text, message):
    with pytest.raises(InputError, match=message):
        table(text).numbers(0)


@given(st.lists(st.tuples(*[st.floats(-1e9, 1e9)] * 3), min_size=1, max_size=5), st.sampled_from(",;\t |"))
def test_numbers_survive(table, rows, separator):
    read = table("\n".join(separator.join(map(repr, row)) for row in rows))
    assert np.array_equal([read.numbers(i) for i in range(3)], np.transpose(rows))


@given(st.text('01,;. \t\n"a#-', max_size=30))
def test_any_text_is_read_or_refused(table, text):
    try:
        assert np.isfinite(table(text).numbers(0)).all()
    except InputError as error:
        assert "table.csv" in str(error)
