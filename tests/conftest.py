import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    """The folder of real scans and reference results."""
    folder = Path(os.environ.get("MRFVIEWER_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no test data: set MRFVIEWER_TEST_DATA")
    return folder


@pytest.fixture(scope="session", autouse=True)
def cache_folder(tmp_path_factory):
    """Tests share one model cache, also between parallel workers, and it is never the user's."""
    own = tmp_path_factory.getbasetemp()
    folder = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "cache"
    folder.mkdir(exist_ok=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MRFVIEWER_CACHE", str(folder))
        patch.setenv("MRFVIEWER_STATE", str(own / "state"))
        yield folder


@pytest.fixture(scope="session", autouse=True)
def application(qapp):
    """Made first, since a figure would otherwise make one that cannot hold widgets, for every later test."""
    return qapp


@pytest.fixture
def cli(capsys):
    """Run the command line; gives (status, standard output, standard error)."""
    from mrfviewer.__main__ import main

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def decay(tmp_path):
    """A simulated spin-echo series, with its protocol beside it. T2 is 50 ms where x < 12, and 100 ms elsewhere."""
    import numpy as np

    from mrfviewer.core.volume import Volume
    from mrfviewer.io.images import nifti

    times = np.arange(1, 13) * 12.0
    t2 = np.where(np.indices((24, 24, 3))[0] < 12, 50, 100)[..., None]
    signal = 100 * np.exp(-times / t2) + np.random.default_rng(0).normal(0, 0.5, (24, 24, 3, 12))
    path = tmp_path / "scans é" / "Doe_Jane.nii.gz"
    path.parent.mkdir()
    nifti.write(path, Volume(np.abs(signal).astype(np.float32), np.eye(4), simulated=True), {})
    path.with_name("Doe_Jane.toml").write_text(f'sequence = "spin_echo"\necho_times_ms = {times.tolist()}\n')
    return path


@pytest.fixture
def write_pair():
    """Writes post.nii.gz and pre.nii.gz, simulated, into a folder; gives the arguments that `fit` takes for them."""
    from dataclasses import replace

    import numpy as np

    from mrfviewer import load_protocol
    from mrfviewer.io.images import nifti
    from mrfviewer.phantom.voxels import simulated_voxels

    def write(folder, bvf=3.0, seed=0):
        protocol = load_protocol("gesfidse")
        random = np.random.default_rng(seed)
        truth = {"BVf": bvf * random.uniform(0.9, 1.1, 288), "VSI": random.uniform(5, 9, 288), "StO2": np.full(288, 60)}
        folder.mkdir(parents=True, exist_ok=True)
        for name, volume in zip(("post", "pre"), simulated_voxels(protocol, truth, 60, seed), strict=True):
            image = replace(volume, data=volume.data.reshape(12, 12, 2, -1), affine=np.eye(4))
            image = replace(image, echo_times_ms=np.array(protocol.echo_times_ms), settings={"field_T": 4.7})
            nifti.write(folder / f"{name}.nii.gz", image, {})
        return folder / "post.nii.gz", "--pre", folder / "pre.nii.gz"

    return write


@pytest.fixture
def written(monkeypatch):
    """Every text that is painted, with its box."""
    from PyQt6.QtCore import QRectF
    from PyQt6.QtGui import QPainter

    texts = []
    draw = QPainter.drawText

    def record(painter, box, flags, text):
        texts.append((text, QRectF(box)))
        return draw(painter, box, flags, text)

    monkeypatch.setattr(QPainter, "drawText", record)
    return texts


@pytest.fixture(params=["grids", "echoes", "times", "3-D", "NaN", "cut"])
def bad_pair(request, tmp_path):
    """Scans after and before contrast that cannot be fitted, and words that the message must hold."""
    import json

    import nibabel as nib
    import numpy as np

    good = 100 * np.exp(-np.arange(32) / 30) * np.random.default_rng(0).uniform(0.9, 1, (12, 12, 2, 32))
    scans, cause = {
        "grids": ((good[:8], good), "different grids"),
        "echoes": ((good[..., :30], good), "unequal numbers of echoes"),
        "times": ((good, good), "no echo times"),
        "3-D": ((good[..., 0], good[..., 0]), "3-D image"),
        "NaN": ((good * np.nan, good), "no signal"),
        "cut": ((good, good), "cannot be read|cut short"),
    }[request.param]
    paths = tmp_path / "bad_post.nii.gz", tmp_path / "bad_pre.nii.gz"
    for path, values in zip(paths, scans, strict=True):
        nib.save(nib.Nifti1Image(values.astype(np.float32), np.eye(4)), path)
        if cause != "no echo times" and values.ndim > 3:
            times = 0.0033 * np.arange(1, values.shape[3] + 1)
            path.with_name(path.name.replace("nii.gz", "json")).write_text(json.dumps({"EchoTime": times.tolist()}))
    if request.param == "cut":
        paths[0].write_bytes(paths[0].read_bytes()[:9000])
    return *paths, cause


@pytest.fixture(scope="session")
def write_ismrmrd():
    """Writes a file with the format's own library.

    Each readout is a dict of `data` (coils, points), perhaps `traj` and `flags`, and fields or counters of its header;
    `line` and `partition` are the two encoding steps. `encoded` and `recon` are (matrix, field of view in mm).
    """
    import ismrmrd
    import numpy as np

    def tags(**values):
        return "".join(f"<{tag}>{value}</{tag}>" for tag, value in values.items())

    def space(matrix, fov):
        return tags(matrixSize=tags(**dict(zip("xyz", matrix, strict=True)))) + tags(
            fieldOfView_mm=tags(**dict(zip("xyz", fov, strict=True)))
        )

    def acquisition(data, traj=None, flags=(), line=0, partition=0, **fields):
        traj = None if traj is None else np.asarray(traj, np.float32)
        made = ismrmrd.Acquisition.from_array(np.ascontiguousarray(data, np.complex64), traj)
        made.idx.kspace_encode_step_1 = line
        made.idx.kspace_encode_step_2 = partition
        for name, value in fields.items():
            setattr(made.idx if hasattr(made.idx, name) else made, name, value)
        for flag in flags:
            made.set_flag(getattr(ismrmrd, f"ACQ_IS_{flag}"))
        return made

    def write(path, readouts, encoded, recon=None, kind="cartesian", limits=None, more="", header="", second=None):
        bounds = {name: tags(minimum=0, maximum=top, center=centre) for name, (top, centre) in (limits or {}).items()}
        encodings = [
            tags(encodedSpace=space(*encoded), reconSpace=space(*(recon or encoded)), encodingLimits=tags(**bounds))
            + tags(trajectory=kind)
            + more
        ]
        if second:
            encodings.append(tags(encodedSpace=space(*second), reconSpace=space(*second), trajectory="cartesian"))
        body = header + "".join(tags(encoding=each) for each in encodings)
        path.unlink(missing_ok=True)
        with ismrmrd.Dataset(str(path)) as dataset:
            dataset.write_xml_header(f'<ismrmrdHeader xmlns="http://www.ismrm.org/ISMRMRD">{body}</ismrmrdHeader>')
        with ismrmrd.File(str(path), "a") as file:
            file["dataset"].acquisitions = [acquisition(**each) for each in readouts]
        return path

    return write


@pytest.fixture
def simulated_day():
    """Makes the T1 map of a textured, simulated head, with errors of 3 %, on a day when it lay differently.

    `lesion` is the factor on a disc about (20, 24) of the unmoved head, and `scale` that on the whole scan.
    """
    import numpy as np
    from scipy import ndimage

    from mrfviewer.core.parameters import PARAMETERS
    from mrfviewer.core.volume import Volume
    from mrfviewer.results.maps import Maps
    from mrfviewer.results.record import Record

    def make(name="scan", seed=0, degrees=0.0, shift=(0, 0), lesion=1.0, scale=1.0, subject=0, contrast=0.15):
        grid = 56, 56, 3
        texture = ndimage.gaussian_filter(np.random.default_rng([subject, 9]).normal(size=grid), (1.5, 1.5, 0))
        x, y, z = np.indices(grid)
        turn = np.exp(-1j * np.radians(degrees)) * (x - 27.5 - shift[0] + 1j * (y - 27.5 - shift[1]))
        x, y = turn.real + 27.5, turn.imag + 27.5
        truth = (
            1000
            * scale
            * np.exp(contrast * ndimage.map_coordinates(texture / texture.std(), [x, y, z], mode="nearest"))
        )
        truth *= np.where(np.hypot(x - 20, y - 24) <= 6, lesion, 1)
        truth[np.hypot((x - 27.5) / 22, (y - 27.5) / 18) > 1] = np.nan
        value = truth * np.exp(np.random.default_rng(seed).normal(0, 0.03, grid))
        shares = {"value": 1, "sd": 0.03, "noisesd": 0.03, "p05": 0.95, "p95": 1.05}
        layers = {("T1", layer): np.asfortranarray(share * value, np.float32) for layer, share in shares.items()}
        misfit = layers["T1", "value"] * 0 + 1
        layers["T1", "confidence"] = 0.9 * misfit
        record = Record(generated_by="mrfviewer", method="gllim", source_digests=(name, str(seed)))
        reference = Volume(layers["T1", "value"], np.diag([1.0, 1, 4, 1]), name, simulated=True)
        return Maps(reference, (PARAMETERS["T1"],), layers, misfit, record)

    return make
