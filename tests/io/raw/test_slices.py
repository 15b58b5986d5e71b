import h5py
import ismrmrd
import numpy as np
import pytest

from mrfviewer import InputError
from mrfviewer.io.cfl import write_cfl
from mrfviewer.io.raw.slices import load_slices
from mrfviewer.kspace.fourier import to_image, to_kspace
from mrfviewer.sampling.design.lines import LineDesigner
from mrfviewer.sampling.design.points import PointDesigner

# Coils, z, y and x, whose middle 12 pixels are the field of view.
IMAGE = np.random.default_rng(0).normal(size=(3, 8, 10, 24, 2)).view(complex)[..., 0] + 2


def header(partitions=1, trajectory="cartesian"):
    spaces = "".join(
        f"<{space}><matrixSize><x>{x}</x><y>10</y><z>{partitions}</z></matrixSize>"
        f"<fieldOfView_mm><x>{10 * x}</x><y>100</y><z>5</z></fieldOfView_mm></{space}>"
        for space, x in (("encodedSpace", 24), ("reconSpace", 12))
    )
    encoding = f"<encoding>{spaces}<trajectory>{trajectory}</trajectory></encoding>"
    return f'<ismrmrdHeader xmlns="http://www.ismrm.org/ISMRMRD">{encoding}</ismrmrdHeader>'


def write_ismrmrd(path, kspace, counter, xml):
    with ismrmrd.Dataset(str(path)) as dataset:
        dataset.write_xml_header(xml)
        noise = ismrmrd.Acquisition.from_array(np.ones((3, 40), np.complex64))
        noise.set_flag(ismrmrd.ACQ_IS_NOISE_MEASUREMENT)
        dataset.append_acquisition(noise)
        for z, y in [*np.ndindex(kspace.shape[1:3]), (0, 5)][::-1]:
            readout = ismrmrd.Acquisition.from_array(kspace[:, z, y].astype(np.complex64), center_sample=12)
            readout.idx.kspace_encode_step_1 = y
            setattr(readout.idx, counter, z)
            dataset.append_acquisition(readout)


def test_fastmri_loses_its_readout_oversampling(tmp_path):
    with h5py.File(tmp_path / "knee.h5", "w") as file:
        file["kspace"], file["ismrmrd_header"] = to_kspace(IMAGE.transpose(1, 0, 3, 2)).astype("c8"), header()
    slices = load_slices(tmp_path / "knee.h5")
    assert slices.phase_axis == 1
    np.testing.assert_allclose(slices.image(2), IMAGE[:, 2, :, 6:18].swapaxes(1, 2), atol=1e-4)


def test_ismrmrd_slices_are_sorted_averaged_and_cropped(tmp_path):
    write_ismrmrd(tmp_path / "scan.mrd", to_kspace(IMAGE[:, :2]), "slice", header())
    slices = load_slices(tmp_path / "scan.mrd")
    np.testing.assert_allclose([slices.image(0), slices.image(1)], IMAGE[:, :2, :, 6:18].swapaxes(0, 1), atol=1e-4)


def test_a_3d_scan_is_cut_into_ky_kz_planes(tmp_path):
    kspace = to_kspace(IMAGE, (1, 2, 3))
    write_ismrmrd(tmp_path / "scan.h5", kspace, "kspace_encode_step_2", header(8))
    write_cfl(tmp_path / "scan.cfl", kspace.T)
    for name, index in (("scan.h5", 1), ("scan.cfl", 7)):
        np.testing.assert_allclose(load_slices(tmp_path / name).image(index), IMAGE[..., 7].swapaxes(1, 2), atol=1e-4)


@pytest.mark.parametrize(
    ("xml", "cause"),
    [(header(trajectory="spiral"), "spiral trajectory"), ("<a", "cannot be read"), (header(), "outside its encoded")],
)
def test_bad_raw_data_is_named(tmp_path, xml, cause):
    write_ismrmrd(tmp_path / "scan.h5", IMAGE[:, :2], "kspace_encode_step_2", xml)
    with pytest.raises(InputError, match=cause):
        load_slices(tmp_path / "scan.h5")


def test_the_readout_of_a_2d_bart_scan_is_its_first_axis(tmp_path):
    kspace = to_kspace(IMAGE[:, 0]).T[:, :, None]
    write_cfl(tmp_path / "slice.cfl", kspace)
    write_cfl(tmp_path / "plane.cfl", kspace[None, :, :, 0])
    assert load_slices(tmp_path / "slice.cfl").phase_axis == 1
    assert load_slices(tmp_path / "plane.cfl").phase_axis == 0


@pytest.mark.parametrize("designer", [LineDesigner, PointDesigner])
def test_a_design_keeps_out_of_the_zeros_that_pad_a_scan(designer):
    x, y = np.mgrid[-1:1:32j, -1:1:40j]
    image = (x**2 + y**2 < 0.6) * (1.0 + (abs(y) < 0.1)) * np.exp(0.4j * (x + y * y))
    kspace = to_kspace(np.array([image, image * np.exp(x + 1j * y)]))
    kspace[..., :4] = kspace[..., -4:] = 0
    made = designer([to_image(kspace)], phase_axis=1)
    mask = made.candidates.pattern(made.extend([], int(0.75 * made.size)))
    assert not mask[:, :4].any() and not mask[:, -4:].any()
