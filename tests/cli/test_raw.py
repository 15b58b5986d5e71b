"""Raw files through the commands."""

import json
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest

from mrfviewer.io.images import nifti
from mrfviewer.phantom.demo import make_demo

AXIAL = {"read_dir": (-1, 0, 0), "phase_dir": (0, -1, 0), "slice_dir": (0, 0, 1)}
PATIENT = "<subjectInformation><patientName>Doe^Jane</patientName><patientID>ID4711</patientID></subjectInformation>"


def fft2(images):
    return np.fft.fftshift(np.fft.fft2(np.fft.ifftshift(images, (0, 1)), axes=(0, 1), norm="ortho"), (0, 1))


def magnitude(kspace):
    """Of coils that lie along the last axis."""
    return np.linalg.norm(np.fft.fftshift(np.fft.ifft2(kspace, axes=(0, 1), norm="ortho"), (0, 1)), axis=-1)


def noise(shape, seed):
    return np.random.default_rng(seed).normal(size=(*shape, 2)).view(complex)[..., 0]


def test_a_scan_acquired_with_a_designed_mask_gives_the_predicted_maps(cli, tmp_path, write_ismrmrd):
    """The simulated acquisition has noise of its own, so its maps agree with the prediction as two scans would."""
    demo = make_demo(shape=(48, 56, 1), snr=2000)
    noise_sd = np.median(demo.pre.data[demo.regions > 0].max(axis=1)) / 60
    x, y = np.indices((48, 56, 1, 1))[:2] / 50
    clean = {"pre": demo.pre.data * np.exp(1j * (x + y * y)), "post": demo.post.data * np.exp(1j * (x + y * y))}
    for seed, (name, images) in enumerate(clean.items()):
        scan = replace(demo.pre, data=(images + noise_sd * noise(images.shape, seed)).astype("c8"))
        nifti.write(tmp_path / f"{name}.nii", scan, {})
    planned = ("mask-maps", tmp_path / "post.nii", "--pre", tmp_path / "pre.nii", "--phase-axis", 1)
    assert cli(*planned, "-o", tmp_path / "plan")[0] == 0
    masks = np.split(np.load(tmp_path / "plan" / "designed" / "lines.npy"), 2)
    assert len(np.unique(masks[0], axis=0)) > 1

    times = "".join(f"<TE>{time}</TE>" for time in demo.pre.echo_times_ms)
    field = "<systemFieldStrength_T>4.7</systemFieldStrength_T>"
    field = f"<acquisitionSystemInformation>{field}</acquisitionSystemInformation>"
    space = (48, 56, 1), tuple(demo.pre.spacing_mm * demo.pre.grid)
    position = tuple((demo.affine @ [24, 28, 0, 1])[:3] * [-1, -1, 1])
    for seed, ((name, images), mask) in enumerate(zip(clean.items(), masks, strict=True), 2):
        kspace = fft2(images[:, :, 0]) + noise_sd * noise(images[:, :, 0].shape, seed)
        readouts = [{"data": noise_sd * noise((1, 2048), seed + 2), "flags": ["NOISE_MEASUREMENT"]}] + [
            {"data": kspace[None, :, line, echo], "line": line, "contrast": echo, "position": position, **AXIAL}
            for line, echo in np.argwhere(mask.T)
        ]
        header = f"{PATIENT}{field}<sequenceParameters>{times}</sequenceParameters>"
        write_ismrmrd(tmp_path / f"raw_{name}.mrd", readouts, space, header=header)
    status, output, errors = cli(
        "fit", tmp_path / "raw_post.mrd", "--pre", tmp_path / "raw_pre.mrd", "-o", tmp_path / "maps"
    )
    assert status == 0, errors
    assert "Warning:" not in errors

    for name in ("BVf", "VSI"):
        (predicted, predicted_sd), (found, found_sd) = (
            [nib.load(next(folder.glob(f"*post{kind}_{name}map.nii.gz"))) for kind in ("", "_desc-noisesd")]
            for folder in (tmp_path / "plan" / "designed", tmp_path / "maps")
        )
        np.testing.assert_allclose(found.affine, predicted.affine, atol=1e-3)
        tissue = np.isfinite(predicted.get_fdata()) & (demo.regions > 0)
        predicted, predicted_sd, found, found_sd = (
            each.get_fdata()[tissue] for each in (predicted, predicted_sd, found, found_sd)
        )
        truth = demo.truth[name][tissue]
        assert np.isfinite(found).mean() > 0.97
        assert np.nanmedian(found) == pytest.approx(np.median(predicted), rel=0.05)
        assert np.nanmedian(found_sd) == pytest.approx(np.median(predicted_sd), rel=0.15)
        assert np.nanmedian(np.abs(found - truth)) == pytest.approx(np.median(np.abs(predicted - truth)), rel=0.15)
        assert np.mean(np.abs(found - predicted) < 1.645 * np.hypot(predicted_sd, found_sd)) > 0.85
    written = "".join(path.read_text("utf-8") for path in (tmp_path / "maps").glob("*.json"))
    assert not any(word in written + output + errors for word in ("Doe", "Jane", "4711"))


def coil_scan():
    """The k-space (40, 32, coils) of a disc, and its magnitude."""
    x, y = np.mgrid[-1:1:40j, -1:1:32j]
    image = (x**2 + y**2 < 0.6) * (1.0 + (np.hypot(x - 0.3, y + 0.2) < 0.2))
    coils = np.stack(
        [np.exp(-((x - np.cos(k)) ** 2 + (y - np.sin(k)) ** 2) / 2 + 1j * k * y / 4) for k in range(6)], -1
    )
    kspace = fft2(image[..., None] * coils) + 0.003 * noise(coils.shape, 0)
    return kspace, image * np.linalg.norm(coils, axis=-1)


def test_a_partial_echo_is_no_worse_than_filled_with_zeros(cli, tmp_path, write_ismrmrd):
    kspace, truth = coil_scan()
    readouts = [{"data": kspace[10:, line].T, "line": line, "center_sample": 10} for line in range(32)]
    path = write_ismrmrd(tmp_path / "scan.h5", readouts, ((40, 32, 1), (200, 160, 4)))
    assert cli("recon", path, "-o", tmp_path / "image.npy")[0] == 0
    kspace[:10] = 0
    filled = magnitude(kspace)
    assert np.linalg.norm(np.abs(np.load(tmp_path / "image.npy")).T - truth) < np.linalg.norm(filled - truth)


@pytest.mark.parametrize("reference", [range(8, 24), range(12, 20)])
def test_recon_needs_no_mask_and_leaves_a_separate_reference_out(cli, tmp_path, write_ismrmrd, reference):
    kspace, truth = coil_scan()
    readouts = [{"data": 3j * kspace[:, line].T, "line": line, "flags": ["PARALLEL_CALIBRATION"]} for line in reference]
    readouts += [{"data": kspace[:, line].T, "line": line} for line in range(0, 32, 2)]
    separate = "<parallelImaging><calibrationMode>separate</calibrationMode></parallelImaging>"
    path = write_ismrmrd(
        tmp_path / "scan.h5", [each | AXIAL for each in readouts], ((40, 32, 1), (200, 160, 4)), more=separate
    )
    for name in ("image.nii.gz", "image.npy"):
        assert cli("recon", path, "-o", tmp_path / name)[0] == 0
    written = nib.load(tmp_path / "image.nii.gz")
    assert np.linalg.norm(np.abs(written.dataobj)[..., 0] - truth) < 0.05 * np.linalg.norm(truth)
    np.testing.assert_allclose(written.affine @ [20, 16, 0, 1], [0, 0, 0, 1], atol=1e-4)
    np.testing.assert_allclose(np.load(tmp_path / "image.npy"), np.asarray(written.dataobj)[..., 0].T)
    assert json.loads(cli("info", path, "--json")[1])["raw"]["Calibration"] == f"{len(reference)} separate readouts"


def test_a_masked_volume_is_written_back_in_its_place(cli, tmp_path):
    image = np.ones((16, 12, 3)) + 0.5j
    image[3, 9, 2] = 20
    affine = np.array([[0, -2, 0, 9], [2, 0, 0, -7], [0, 0, -5, 4], [0, 0, 0, 1.0]])
    nib.save(nib.Nifti1Image((image + 0.01 * noise(image.shape, 0)).astype("c8"), affine), tmp_path / "head.nii")
    np.save(tmp_path / "mask.npy", np.ones((16, 12), bool))
    assert cli("recon", tmp_path / "head.nii", "--mask", tmp_path / "mask.npy", "-o", tmp_path / "out.nii")[0] == 0
    written = nib.load(tmp_path / "out.nii")
    brightest = np.unravel_index(np.abs(written.dataobj).argmax(), written.shape)
    np.testing.assert_allclose(written.affine @ [*brightest, 1], affine @ [3, 9, 2, 1])


def test_fit_does_not_take_kspace_for_images(cli, tmp_path):
    x, y = np.mgrid[-1:1:64j, -1:1:64j]
    np.save(
        tmp_path / "scan.npy",
        fft2(np.exp(-8 * (x**2 + y**2))[..., None] * np.ones(192)) + 1e-3 * noise((64, 64, 192), 0),
    )
    status, _, errors = cli(
        "fit", tmp_path / "scan.npy", "--axes", "xyt", "--protocol", "fisp", "-o", tmp_path / "maps"
    )
    assert status and "no trajectory" in errors and "--lines" in errors


@pytest.mark.parametrize(("first_point", "first_line"), [(8, 0), (0, 8)])
def test_partial_fourier_with_a_mask_for_each_echo(cli, tmp_path, write_ismrmrd, first_point, first_line):
    x, y = np.mgrid[-1:1:32j, -1:1:32j]
    t2 = np.select([x < -0.2, y < 0], [30, 60], 130)
    images = (x**2 + y**2 < 0.6)[..., None] * np.exp(-np.arange(1, 17) * 8 / t2[..., None])
    coils = np.stack(
        [np.exp(-((x - np.cos(k)) ** 2 + (y - np.sin(k)) ** 2) / 2 + 1j * k * y / 4) for k in range(6)], -1
    )
    kspace = fft2(images[..., None] * coils[:, :, None]) + 0.005 * noise((32, 32, 16, 6), 0)
    mask = (np.random.default_rng(0).random((16, 32)) < 0.25) | (np.abs(np.arange(32) - 16) < 3)
    mask[:, :first_line] = False
    readouts = [
        {"data": kspace[first_point:, line, echo].T, "line": line, "contrast": echo, "center_sample": 16 - first_point}
        for echo, line in np.argwhere(mask)
    ]
    path = write_ismrmrd(tmp_path / "scan.h5", readouts, ((32, 32, 1), (160, 160, 4)))
    assert cli("recon", path, "-o", tmp_path / "echoes.npy")[0] == 0
    truth = images * np.linalg.norm(coils, axis=-1, keepdims=True)
    # Beside a scan of twice the lines: all of the same part of k-space, with zeros for the rest.
    kspace[:first_point] = kspace[:, :first_line] = 0
    found = np.abs(np.load(tmp_path / "echoes.npy")).T
    assert np.linalg.norm(found - truth) < np.linalg.norm(magnitude(kspace) - truth)
