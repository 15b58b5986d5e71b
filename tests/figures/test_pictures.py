from dataclasses import replace
from itertools import permutations, product

import nibabel as nib
import numpy as np
import pytest
from PyQt6.QtCore import QPointF, QRectF
from PyQt6.QtGui import QImage, QPainter

from mrfviewer.core.notes import Note
from mrfviewer.core.progress import silent
from mrfviewer.core.volume import Volume
from mrfviewer.figures import canvas
from mrfviewer.figures.contact_sheet import Entry, write_contact_sheet
from mrfviewer.figures.scene import Scene
from mrfviewer.io.images import nifti
from mrfviewer.io.volumes import load_volume
from mrfviewer.render.view import View
from mrfviewer.results.layers import image_layer
from mrfviewer.workspace.exports import export_figure, export_report
from mrfviewer.workspace.opening import open_and_fit


def test_the_marker_is_on_its_side_in_all_48_axis_orders(data, written):
    image = nib.load(data / "formats/nifti/mniLR.nii.gz")
    # The marker, of 255, is at x = −60 mm on the subject's left; the same place on the right holds 145.
    orders = [np.column_stack(each) for each in product(permutations(range(3)), product((1, -1), repeat=3))]
    assert len(orders) == 48
    for order, radiological in product(orders, (True, False)):
        stored = image.as_reoriented(order)
        volume = Volume(np.asarray(stored.dataobj, np.float32), stored.affine)
        view = View(axis=2, cursor=volume.voxel_at([-60, -48, 18]), radiological=radiological, windows={"A": (0, 255)})
        scene = Scene(volume, [image_layer("A", volume)], view, np.array([(0, 0, 0), np.subtract(volume.grid, 1)]))
        picture = QImage(400, 500, QImage.Format.Format_RGB32)
        written.clear()
        with QPainter(picture) as painter:
            (tile,) = canvas.paint_scene(painter, scene, QRectF(picture.rect()), cursor=False)
        # The grid's centre is at (0, −18) mm, and anterior is up.
        across, down = np.array([60 if radiological else -60, 30]) * tile.pixels_per_mm
        marker, opposite = (tile.area.center() + QPointF(side * across, down) for side in (1, -1))
        assert picture.pixelColor(marker.toPoint()).red() == 255
        assert picture.pixelColor(opposite.toPoint()).red() == pytest.approx(145, abs=2)
        sides = {text: box.center().x() for text, box in written}
        assert abs(sides["L"] - marker.x()) < abs(sides["R"] - marker.x())


def test_no_file_name_reaches_a_figure_or_a_report(decay, written, tmp_path):
    fitted = open_and_fit([decay], silent)
    # The notes of version 1 named files.
    record = fitted.results[0].record.changed(format_version=1, notes=(Note(f"{decay.name} was corrected."),))
    replace(fitted.results[0], record=record).save(tmp_path)
    nifti.write(tmp_path / "scan_JaneDoemap.nii", load_volume(tmp_path / "Doe_Jane_T2map.nii.gz"), {})
    ready = open_and_fit([tmp_path / "Doe_Jane_T2map.nii.gz", tmp_path / "scan_JaneDoemap.nii"], silent)
    for reading, export in product((fitted, ready), (export_figure, export_report)):
        written.clear()
        export(reading, tmp_path / "out.pdf")
        words = " ".join(text for text, _ in written)
        assert "T2" in words and "research use only" in words and "Simulated" in words
        assert "Doe" not in words and b"Doe" not in (tmp_path / "out.pdf").read_bytes()


def test_a_contact_sheet_clips_no_text(decay, written, tmp_path):
    maps = open_and_fit([decay], silent).results[0]
    maps["T2", "confidence"][:] = 0.1
    sides = View().orientation, False
    write_contact_sheet([Entry("a", maps, "", sides), Entry("b", None, "", sides)], tmp_path / "sheet.png", "")
    texts = [text for text, _ in written]
    assert {"a", "failed", "not determined by this scan"} <= set(texts) and "…" not in "".join(texts)
