"""Registering days, and the maps and the table of their change."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage

from mrfviewer import InputError, fit_scan
from mrfviewer.core.errors import Cancelled
from mrfviewer.regions.labels import Regions, save_regions
from mrfviewer.study.change.agreement import Agreement
from mrfviewer.study.change.comparison import Comparison, Question
from mrfviewer.study.change.days import Day, align, carried_regions
from mrfviewer.study.change.maps import Change
from mrfviewer.study.change.regional import regional_changes

X, Y, _ = np.indices((56, 56, 3))
LESION = np.hypot(X - 20, Y - 24) <= 6
REGIONS = Regions((LESION + 2 * (np.hypot(X - 38, Y - 28) <= 7)).astype(np.uint8), {1: "=Lesion", 2: "Healthy"})


def reoriented(maps):
    """The same scan, as a file that orders its voxels otherwise and puts its origin elsewhere."""

    def stored(values):
        return np.asfortranarray(values.transpose(1, 0, 2)[::-1])

    affine = maps.reference.affine @ np.array([[0, 1, 0, 40], [-1, 0, 0, 55], [0, 0, 1, 5], [0, 0, 0, 1]])
    reference = replace(maps.reference, data=stored(maps.reference.data), affine=affine)
    layers = {key: stored(values) for key, values in maps.layers.items()}
    return replace(maps, reference=reference, layers=layers, misfit=stored(maps.misfit))


@pytest.mark.parametrize(("method", "degrees"), [("rigid", 6), ("rigid", -30), ("affine", 6)])
def test_a_turned_day_on_another_grid(simulated_day, method, degrees):
    earlier = Day("Day 1", simulated_day(), REGIONS)
    later = Day("Day 2", reoriented(simulated_day("b", 1, degrees, (3.4, -2.2), lesion=0.7, scale=1.1)))
    alignment = align(earlier, later, method)
    places = np.argwhere(np.isfinite(earlier.maps.misfit))
    turned = (places[:, :2] - 27.5) @ [1, 1j] * np.exp(1j * np.radians(degrees))
    expected = np.column_stack([turned.real + 27.5 + 3.4 + 40, turned.imag + 27.5 - 2.2, 4 * places[:, 2] + 20])
    found = nib.affines.apply_affine(alignment.to_moved @ earlier.maps.reference.affine, places)
    assert np.abs((found - expected) / (1, 1, 4)).max() < 0.3

    change = Change.of(earlier, later, alignment, earlier.maps.parameters[0])
    lesion, healthy, _ = regional_changes(change)
    assert change.shift.value == pytest.approx(1.1, rel=0.01) and lesion.change.value == pytest.approx(0.7, rel=0.03)
    assert lesion.fell_share > 0.9 and healthy.stayed_share > 0.9
    assert regional_changes(change.as_raw(True))[1].rose_share > 0.4
    carried = carried_regions(earlier, later, alignment)
    assert np.median(later.maps["T1"][carried.labels == 1]) == pytest.approx(0.77 * lesion.earlier.value, rel=0.03)


def test_the_command(cli, simulated_day, tmp_path):
    first = simulated_day()
    first.save(tmp_path / "a")
    simulated_day("scan", 1, 5, (2, 1), lesion=1.5, scale=0.9).save(tmp_path / "b")
    save_regions(REGIONS, first.reference, tmp_path / "roi.nii.gz")
    arguments = "change", tmp_path / "a", tmp_path / "b", "-o", tmp_path / "a", "--regions", tmp_path / "roi.nii.gz"
    assert "no region 'cortex'" in cli(*arguments, "--reference", "cortex")[2]
    for flags, factor in ((["--raw"], 1.35), (["--reference", "healthy"], 1.5)):
        status, printed, notes = cli(*arguments, *flags)
        assert status == 0 and "Warning" not in notes and "The whole scan's T1 shifted by −" in printed
        change, rise = (nib.load(tmp_path / "a" / f"scan_desc-{each}_T1map.nii.gz") for each in ("change", "pincrease"))
        assert np.array_equal(change.affine, first.reference.affine) and np.mean(rise.get_fdata()[LESION] > 0.95) > 0.9
        assert np.median(1000 * change.get_fdata()[LESION] / first["T1"][LESION]) == pytest.approx(factor - 1, abs=0.03)
    row = next(csv.DictReader((tmp_path / "a" / "scan_change.csv").read_text("utf-8-sig").splitlines()))
    assert row["region"] == "'=Lesion" and float(row["change_p05"]) < float(row["change"]) < float(row["change_p95"])
    sidecar = json.loads((tmp_path / "a" / "scan_desc-change_T1map.json").read_text("utf-8"))
    assert sidecar["Shift"] == pytest.approx(0.9, abs=0.02) and sidecar["Units"] == "s"
    simulated_day("scan", 2).save(tmp_path / "c")
    assert "other scans" in cli("change", tmp_path / "a", tmp_path / "c", "-o", tmp_path / "a")[2]


def test_the_command_names_days_as_their_folders_do(cli, simulated_day, tmp_path):
    for day in (3, 10):
        simulated_day(seed=day).save(tmp_path / f"day{day}")
    cli("change", tmp_path / "day3", tmp_path / "day10", "-o", tmp_path, "--registration", "none")
    assert "Day 3,Day 10," in (tmp_path / "scan_change.csv").read_text("utf-8-sig")


def test_a_comparison_can_be_cancelled_after_its_registration(simulated_day):
    def cancel(stage, fraction):
        if stage != "Registering":
            raise Cancelled

    days = Day("A", simulated_day()), Day("B", simulated_day("b", 1))
    with pytest.raises(Cancelled):
        Comparison.of(Question(days, *days, days[0].maps.parameters[0], "none"), cancel)


def test_a_failed_registration_writes_nothing(cli, simulated_day, tmp_path):
    simulated_day().save(tmp_path / "a")
    simulated_day("other", 1, subject=1).save(tmp_path / "b")
    status, _, errors = cli("change", tmp_path / "a", tmp_path / "b", "-o", tmp_path / "out")
    assert status and "registration of Later to Earlier failed" in errors and not (tmp_path / "out").exists()
    (tmp_path / "empty").mkdir()
    assert "holds no maps" in cli("change", tmp_path / "a", tmp_path / "empty", "-o", tmp_path / "out")[2]


def test_a_day_whose_sides_are_swapped_is_not_compared(simulated_day):
    def nearly_symmetric(maps, step):
        layers = {key: (values**0.8 * values[::-1] ** 0.2)[::step] for key, values in maps.layers.items()}
        return Day("Day", replace(maps, layers=layers))

    earlier = nearly_symmetric(simulated_day(), 1)
    assert not align(earlier, nearly_symmetric(simulated_day("b", 1), 1)).failure
    assert "mirror image" in align(earlier, nearly_symmetric(simulated_day("b", 1), -1)).failure


def test_a_uniform_phantom_in_which_a_lesion_appears(simulated_day):
    earlier, later = Day("A", simulated_day(contrast=0)), Day("B", simulated_day("b", 1, lesion=0.5, contrast=0))
    alignment = align(earlier, later)
    assert "no detail to register by" in alignment.description
    assert Change.of(earlier, later, alignment, earlier.maps.parameters[0]).probability_of_rise[LESION].max() < 0.05
    assert align(earlier, Day("C", simulated_day("c", 2))).failure


def test_another_tools_map(cli, simulated_day, tmp_path):
    ours = simulated_day()
    ours.save(tmp_path / "a")
    nib.save(nib.Nifti1Image(np.nan_to_num(ours["T1"] + 50), ours.reference.affine), tmp_path / "their_T1map.nii")
    printed = cli("change", tmp_path / "a", tmp_path / "their_T1map.nii", "-o", tmp_path / "out")[1]
    assert "Not registered" in printed and "Median difference 50.0 ms" in printed and "correlation 1.0" in printed
    days = Day("A", ours), Day("B", simulated_day("b", 1))
    found = Agreement.of(Change.of(*days, align(*days, "none"), ours.parameters[0], raw=True))
    assert found.limits == pytest.approx(np.nanquantile(days[1].maps["T1"] - ours["T1"], [0.025, 0.975]), rel=1e-3)


def test_maps_of_the_first_release(cli, tmp_path):
    stored = Path(__file__).parents[1] / "release" / "stored" / "maps"
    assert cli("change", stored, stored, "-o", tmp_path)[0] == 0
    for name in ("rat_post_desc-pincrease_BVfmap", "fisp_desc-pincrease_T2map"):
        assert np.nanmedian(nib.load(tmp_path / f"{name}.nii.gz").get_fdata()) == pytest.approx(0.5)


def test_a_rat_whose_injection_differed(data):
    folder = data / "vascular" / "rat_A02"
    first, second = (
        fit_scan(*(folder / f"A02_{day}_MGEFIDSE_{each}_Masked.nii.gz" for each in ("post", "pre")))
        for day in ("D19T01", "D20T02")
    )
    depth = ndimage.distance_transform_edt(np.isfinite(first.misfit), (1, 1, 99))
    x, y, _ = np.indices(depth.shape)
    labels = (x < 62) * (((depth > 2) & (depth <= 7) & (y < 58)) + 2 * (depth > 9))
    earlier = Day("Day 19", first, Regions(labels.astype(np.uint8), {1: "Cortex", 2: "Deep"}), reference=2)
    later = Day("Day 20", second)
    change = Change.of(earlier, later, align(earlier, later), first.parameters[0])
    assert 0.48 < change.shift.value < 0.58 and "injection" in change.shift_line() and not change.warnings()
    assert regional_changes(change)[0].stayed_share >= 0.85
    upside_down = replace(second, layers={key: values[:, ::-1] for key, values in second.layers.items()})
    later = Day("Day 20", upside_down)
    with pytest.raises(InputError, match="failed"):
        Change.of(earlier, later, align(earlier, later), first.parameters[0])
