import h5py
import numpy as np
import pytest
from scipy.io import savemat

from mrfviewer.core.errors import InputError
from mrfviewer.io.matlab import read_mat

MATRIX = np.arange(6.0).reshape(2, 3) * (1 + 2j)


def write_v5(path):
    savemat(path, {"a": {"b": {"matrix": MATRIX}, "labels": np.array(["T1", "µm"], object)}, "n": np.uint8(200)})


def write_v73(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["a/b/matrix"] = np.rec.fromarrays([MATRIX.T.real, MATRIX.T.imag], names="real,imag")
        file["n"] = np.uint8([[200]])
        for text in ("T1", "µm"):
            file[f"#refs#/{text}"] = np.uint16([[ord(letter)] for letter in text])
            file[f"#refs#/{text}"].attrs["MATLAB_class"] = np.bytes_("char")
        file["a/labels"] = np.array([[file["#refs#/T1"].ref], [file["#refs#/µm"].ref]], h5py.ref_dtype)


@pytest.mark.parametrize("write", [write_v5, write_v73])
def test_both_versions_read_alike(tmp_path, write):
    write(tmp_path / "x.mat")
    variables = read_mat(tmp_path / "x.mat")
    assert set(variables) == {"a.b.matrix", "a.labels", "n"}
    assert np.array_equal(variables["a.b.matrix"], MATRIX)
    assert variables["a.labels"] == ["T1", "µm"]
    assert variables["n"] * 2 == 400


@pytest.mark.parametrize("write", [write_v5, write_v73])
def test_a_cut_file_is_named(tmp_path, write):
    write(path := tmp_path / "x.mat")
    path.write_bytes(path.read_bytes()[:-90])
    with pytest.raises(InputError, match=r"x\.mat cannot be read"):
        read_mat(path)


def test_size_is_checked_before_reading(tmp_path):
    with h5py.File(tmp_path / "x.mat", "w") as file:
        file.create_dataset("big", (2**16, 2**16), "f4", chunks=True)
    with pytest.raises(InputError, match="limit"):
        read_mat(tmp_path / "x.mat")


def test_a_file_from_matlab(data):
    maps = read_mat(data / "formats/matlab/nist_maps_v73.mat")
    assert maps["m0SVD"].shape == (192, 192)
    assert np.iscomplexobj(maps["m0SVD"])
