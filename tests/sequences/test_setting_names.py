from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mrfviewer.core.errors import InputError
from mrfviewer.sequences.catalogue import make_protocol
from mrfviewer.sequences.setting_names import SETTING_NAMES, edited, setting_text, train_summary

VASCULAR = make_protocol({"sequence": "gesfidse"})
FISP = make_protocol({"sequence": "fisp", "flip_deg": [10, 20, 30], "tr_ms": 12, "te_ms": 2})


@given(
    st.lists(st.integers(10, 4000), min_size=2, max_size=8, unique=True),
    st.sampled_from([(" ", "."), (",", "."), (", ", "."), (";", ","), (" ", ","), ("; ", ","), ("\t", ".")]),
)
def test_lists_are_read_as_they_are_typed(tenths, marks):
    times = tuple(each / 10 for each in sorted(tenths))
    for text in (marks[0].join(str(each).replace(".", marks[1]) for each in times), setting_text(times)):
        assert edited(VASCULAR, {"Echo_Times_ms": text}).echo_times_ms == times


@given(
    st.sampled_from([VASCULAR, FISP]),
    st.sampled_from([*SETTING_NAMES, "BVf", "B1", "T1", "ranges", "sequence", "nonsense"]),
    st.text("0123456789.,; -enaif[", max_size=8),
)
def test_any_text_gives_a_protocol_or_a_message(protocol, key, text):
    with suppress(InputError):
        assert edited(protocol, {key: text}).sequence == protocol.sequence


def test_decimal_commas_and_ranges():
    assert edited(VASCULAR, {"contrast_ppm": "2,35"}).contrast_ppm == 2.35
    assert edited(FISP, {"b1": "1,2"}).b1 == 1.2
    assert edited(FISP, {"B1": "0.7,1.3"}).priors["B1"] == (0.7, 1.3)
    with pytest.raises(InputError, match="haematocrit"):
        edited(VASCULAR, {"haematocrit": "37.5"})


def test_one_value_of_a_parameter_is_its_setting_or_is_refused_in_words():
    assert edited(VASCULAR, {"ADC": "650"}).adc_um2_per_s == 650
    with pytest.raises(InputError, match="StO2 takes a range"):
        edited(VASCULAR, {"StO2": "70"})


def test_repeats_are_typed_and_summarised():
    periodic = edited(FISP, {"periodic": "true", "wait_ms": "1200"})
    assert train_summary(periodic) == ["Steady state of repeats, 1200 ms apart"]
    assert train_summary(edited(periodic, {"periodic": "no", "repeats": "4"})) == ["Last of 4 repeats, 1200 ms apart"]
    assert train_summary(FISP.changed(preparations=[{"kind": "saturation", "before_pulse": [1, 3]}])) == [
        "2 preparations"
    ]
    assert not train_summary(FISP)
