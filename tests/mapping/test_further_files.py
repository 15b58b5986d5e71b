import json
import shlex
import shutil
from dataclasses import replace

import numpy as np
import pytest

from mrfviewer.core.errors import InputError
from mrfviewer.core.volume import Identity, Volume
from mrfviewer.io.choices import Choices
from mrfviewer.io.images import nifti
from mrfviewer.io.volumes import load_volume, one_frame
from mrfviewer.mapping.command_line import fit_command
from mrfviewer.mapping.exam import Exam, Role
from mrfviewer.mapping.further.gathering import gather
from mrfviewer.mapping.further.roles import adc_frame, by_role, role_of
from mrfviewer.mapping.library import Library
from mrfviewer.mapping.request import ImageFile, Request
from mrfviewer.spatial.rigid import Motion, translation
from mrfviewer.study.table import read_study
from mrfviewer.workspace.stored import Workspace

SPIN, GRADIENT, DIFFUSION = Role.SPIN_ECHOES, Role.GRADIENT_ECHOES, Role.DIFFUSION
TIMES = np.arange(1, 7) * 10.0
GRID = 24, 24, 4


def train(grid=GRID, affine=None, name="train", noise=1.0):
    signal = 100 * np.exp(-TIMES / 60) + np.random.default_rng(0).normal(0, noise, (*grid, len(TIMES)))
    return Volume(signal.astype(np.float32), np.eye(4) if affine is None else affine, name, TIMES)


PRE = train(noise=0)


@pytest.fixture(scope="module")
def rat(data):
    """A scan without its identity, so that only the images speak."""

    def load(kind, day="D19T01"):
        return replace(load_volume(data / "vascular" / "rat_A02" / f"A02_{day}_{kind}.nii.gz"), identity=Identity())

    return load


@pytest.mark.parametrize(
    ("name", "header", "role"),
    [
        ("rat_msme.nii", (), SPIN),
        ("sub-1_MESE.nii", (), SPIN),
        ("MGE2Dfrom3D.nii", (), GRADIENT),
        ("sub-1_megre.nii", (), GRADIENT),
        ("ratADCmap.nii", (), DIFFUSION),
        ("wrong_MSME.nii", ("Bruker:MGE",), GRADIENT),
        ("series-7", ("GR",), GRADIENT),
        ("series-7", ("SE",), SPIN),
        ("MGEFIDSE_pre.nii", ("GR",), None),
        ("MGE.nii", ("gesfidse",), None),
        ("siamese_sandwich.nii", (), None),
    ],
)
def test_a_role_comes_from_the_header_then_the_name(name, header, role):
    assert role_of(replace(train(name=name), sequence_names=header)) is role


def test_derived_maps_have_no_role():
    assert role_of(one_frame(train(name="MSME_T2map.nii"), 1)) is None
    assert role_of(one_frame(train(name="dti_FA.nii"), 1)) is None


def test_paravision_gives_the_method_and_the_b_values(data, tmp_path):
    folder = shutil.copytree(
        data / "formats" / "bruker" / "pv360_msme", tmp_path / "study", copy_function=shutil.copyfile
    )
    assert role_of(load_volume(folder)) is SPIN
    header = next(folder.rglob("visu_pars"))
    matrices = " ".join(f"{50 * frame} 0 0 0 {50 * frame} 0 0 0 0" for frame in range(11))
    header.write_text(header.read_text().replace("##END=", f"##$VisuAcqDiffusionBMatrix=( 11, 9 )\n{matrices}\n##END="))
    assert load_volume(folder).b_values.tolist() == list(range(0, 1100, 100))


def test_the_rats_exam_is_taken_voxel_by_voxel(rat):
    pre = rat("MGEFIDSE_pre_Masked")
    scans = by_role(map(rat, ("DWI_processed_Masked", "MGE2Dfrom3D", "MSME_Masked")))
    found = gather(scans, pre)
    assert not found.notes and adc_frame(scans[DIFFUSION]) == 3
    assert (found.spin_echoes.averaged, found.gradient_echoes.averaged) == (1, 16)
    for role, gathered in ((SPIN, found.spin_echoes), (GRADIENT, found.gradient_echoes)):
        stored = scans[role].data.reshape(gathered.table.shape, order="F")
        whole = stored.sum(axis=1) > 0
        assert np.array_equal(gathered.table[whole], stored[whole]) and np.isnan(gathered.table[~whole]).all()
    assert np.nanmedian(found.diffusion.adc) == pytest.approx(1088, abs=2)


@pytest.mark.parametrize("day", ["D19T01", "D20T02", "D25T07"])
def test_a_days_own_scans_raise_no_doubt(rat, day):
    pre, results = rat("MGEFIDSE_pre_Masked", day), rat("DWI_processed_Masked", day)
    for further in ({SPIN: rat("MSME_Masked", day), DIFFUSION: results}, {DIFFUSION: one_frame(results, 3)}):
        assert not any(note.doubt for note in gather(further, pre).notes)


def test_other_anatomy_is_told_by_the_images(rat):
    pre = rat("MGEFIDSE_pre_Masked")
    with pytest.raises(InputError, match="does not show the pair's anatomy"):
        gather({SPIN: rat("MSME_Masked", "D25T07")}, pre)
    note = gather({DIFFUSION: rat("DWI_processed_Masked", "D25T07")}, pre).notes[0]
    assert note.doubt == "wrong scan" and "A02" not in note.text


def test_a_train_after_contrast_is_doubted(rat):
    post = rat("MGEFIDSE_post_Masked")
    late = replace(post, data=post.data[..., :8], echo_times_ms=post.echo_times_ms[:8])
    assert "before the injection" in gather({GRADIENT: late}, rat("MGEFIDSE_pre_Masked")).notes[0].text


def test_a_train_that_moved_is_registered(rat):
    pre, still = rat("MGEFIDSE_pre_Masked"), rat("MSME_Masked")
    motion = Motion(still.spacing_mm, np.array([63.5, 63.5, 2]), np.array([3.0, 2, 0]), np.array([0, 0, 6.0]))
    found = gather({SPIN: replace(still, affine=still.affine @ motion.affine)}, pre)
    assert [note.doubt for note in found.notes] == [None] and "rotation of 6.0°" in found.notes[0].text
    assert np.nanmedian(np.abs(found.spin_echoes.table[:, 0] / still.data[..., 0].ravel("F") - 1)) < 0.02


def test_small_voxels_are_averaged_as_magnitudes():
    small = train((48, 48, 16), translation([-0.25, -0.25, -0.375]) @ np.diag([0.5, 0.5, 0.25, 1]))
    phases = np.exp(1j * np.random.default_rng(1).uniform(0, 6, small.data.shape))
    found = gather({GRADIENT: replace(small, data=small.data * phases)}, PRE).gradient_echoes
    means = small.data.reshape(24, 2, 24, 2, 4, 4, -1).mean(axis=(1, 3, 5))
    assert np.allclose(found.table, means.reshape(found.table.shape, order="F"), rtol=1e-4)
    assert found.averaged == pytest.approx(16, rel=0.1)


def test_interpolation_keeps_outer_slices_and_edges():
    scan = train(affine=translation([0.5, 0, 0.45]), noise=0)
    scan.data[12:] = np.nan
    first = gather({SPIN: scan}, PRE).spin_echoes.table[:, 0].reshape(GRID, order="F")
    assert np.allclose(first[:13], PRE.data[0, 0, 0, 0]) and np.isnan(first[13:]).all()


def test_flipped_axes_are_taken_voxel_by_voxel():
    scan = train()
    flipped = replace(scan, data=scan.data[::-1], affine=translation([23.2, 0, 0]) @ np.diag([-1, 1, 1, 1]))
    assert np.array_equal(*(gather({SPIN: each}, PRE).spin_echoes.table for each in (scan, flipped)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"affine": translation([0, 0, 9])}, "does not overlap"),
        ({"echo_times_ms": None}, "no echo times"),
        ({"echo_times_ms": TIMES[[0, 2, 1, 3, 4, 5]]}, "do not rise"),
        ({"data": PRE.data[..., ::-1]}, "does not decay"),
        ({"data": PRE.data * 0}, "holds no signal"),
        ({"data": PRE.data[..., 0]}, "at least 3 echoes"),
        ({"identity": Identity(patient_id="b")}, "different patient IDs"),
    ],
)
def test_an_unusable_train_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        gather({SPIN: replace(train(), **change)}, replace(PRE, identity=Identity(patient_id="a")))


def test_a_train_from_another_field_is_refused():
    with pytest.raises(InputError, match="made at 7 T"):
        gather({GRADIENT: replace(train(), settings={"field_T": 7.0})}, replace(PRE, settings={"field_T": 4.7}))


def test_another_day_is_doubted():
    found = gather({SPIN: replace(train(), identity=Identity(day=9))}, replace(PRE, identity=Identity(day=3)))
    assert found.notes[0].doubt == "wrong scan" and "different days" in found.notes[0].text


@pytest.mark.parametrize("unit", [1, 1e-3, 1e-6, 1e-12])
def test_an_adc_map_in_any_unit_has_the_sd_of_its_roughness(unit):
    adc = np.random.default_rng(0).normal(800, 60, GRID)
    found = gather({DIFFUSION: Volume(adc * unit, np.eye(4))}, PRE).diffusion
    assert np.allclose(found.adc, adc.ravel("F")) and np.median(found.sd) == pytest.approx(60, rel=0.1)


@pytest.mark.parametrize("b_values", [[0, 1000], [0, 500, 1000], [0, 900, 900, 900, 3000]])
def test_a_weighted_series_is_fitted(tmp_path, b_values):
    signal = 2000 * np.exp(-8e-4 * np.minimum(b_values, 2000)) + np.random.default_rng(0).normal(
        0, 60, (*GRID, len(b_values))
    )
    nifti.write(tmp_path / "scan.nii", Volume(signal.astype(np.float32), np.eye(4)), {})
    with pytest.raises(InputError, match="no b-values"):
        gather(by_role({"diffusion": tmp_path / "scan.nii"}), PRE)
    (tmp_path / "scan.bval").write_text(" ".join(map(str, b_values)))
    found = gather(by_role([tmp_path / "scan.nii"]), PRE).diffusion
    assert found.adc.mean() == pytest.approx(800, rel=0.02)
    assert np.std((found.adc - 800) / found.sd) == pytest.approx(1, abs=0.15)


@pytest.fixture
def files(tmp_path):
    for name in ("post", "pre", "a_MSME", "b_MSME", "MGE", "unnamed"):
        nifti.write(tmp_path / f"{name}.nii", train(), {})
    return lambda *names: [tmp_path / f"{name}.nii" for name in names]


@pytest.fixture
def requested(cli, monkeypatch):
    """The request that a command makes, without its fit."""

    def run(*arguments):
        requests = []

        def stop(self, request):
            requests.append(request)
            raise InputError("Stopped.")

        monkeypatch.setattr(Library, "case", stop)
        error = cli(*arguments)[2]
        return requests[0] if requests else error

    return run


def test_with_takes_several_files_or_is_repeated(requested, files, tmp_path):
    post, pre, spin, other, gradient, unnamed = files("post", "pre", "a_MSME", "b_MSME", "MGE", "unnamed")
    start = "fit", post, "-o", tmp_path, "--pre", pre
    together = requested(*start, "--with", gradient, spin, f"diffusion={unnamed}", "--diffusion-frame", 2)
    assert together.exam.further == {
        SPIN: ImageFile(path=spin),
        GRADIENT: ImageFile(path=gradient),
        DIFFUSION: ImageFile(path=unnamed, choices=Choices(frame=2)),
    }
    assert requested(*start, "--with", spin, "--with", gradient) == requested(*start, "--with", gradient, spin)
    assert "--with KIND=FILE" in requested(*start, "--with", unnamed)
    assert "has one spin-echo train" in requested(*start, "--with", spin, other)
    assert "no kind of further scan" in requested(*start, "--with", f"spins={spin}")
    assert "No diffusion scan" in requested(*start, "--diffusion-frame", 2)
    assert "vascular pair" in requested(*start[:4], "--with", spin)


def test_commands_and_workspaces_keep_further_scans(requested, files, tmp_path):
    post, pre, spin, unnamed = (ImageFile(path=path) for path in files("post", "pre", "a_MSME", "unnamed"))
    further = {
        SPIN: ImageFile(path=spin.path, choices=Choices(echo_times_ms=tuple(TIMES * 2))),
        DIFFUSION: ImageFile(path=unnamed.path, choices=Choices(frame=2)),
    }
    request = Request(Exam.of(post, pre, further))
    case = Library().case(request)
    assert np.array_equal(case.further[DIFFUSION].data, train().data[..., 1])
    assert requested(*shlex.split(fit_command(request))[1:]).exam == request.exam
    Workspace(requests=[request]).save(tmp_path / "exam.mrfw")
    assert Workspace.load(tmp_path / "exam.mrfw").requests == [request]
    assert str(tmp_path) not in json.dumps(json.loads((tmp_path / "exam.mrfw").read_text()))


def test_a_study_has_columns_for_further_scans(files, tmp_path):
    (tmp_path / "study.csv").write_text("subject,series,pre,MSME,gradient echoes\nA,post.nii,pre.nii,a_MSME.nii,-\n")
    (subject,) = read_study(tmp_path / "study.csv").subjects
    assert subject.exam(Choices()).further == {SPIN: ImageFile(path=files("a_MSME")[0])}
