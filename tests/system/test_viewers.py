"""The outputs as people and their programs read them, out of a real Orthanc."""

import re
import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from pydicom import dcmread
from pydicom.uid import RLELossless

from benchmarks.rig.nodes import Node
from benchmarks.rig.servers import Orthanc
from mammography import wording
from mammography.images.pixels import decode
from mammography.reports import OutputKind
from tests.making import edited, saved
from tests.mammography.reports.cases import REGION, context_of, failed, with_categories, written
from tests.mammography.reports.readers import assert_shown_as_without, by_dcmqi, by_highdicom
from tests.system import ohif

ARTERIES = {"R-CC": (282, 1016), "L-CC": (145, 1673)}  # a column and row on each real image's clearest one


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    with Orthanc(tmp_path_factory.mktemp("archive"), **ohif.DICOM_WEB) as server:
        yield server


@pytest.fixture(scope="module")
def chromium():
    with ohif.browser() as browser:
        yield browser


@pytest.fixture(scope="module")
def real(archive, data, tmp_path_factory):
    """A real study, sent with storescu, and its outputs as files fetched back from Orthanc."""
    folder, paths = tmp_path_factory.mktemp("real"), sorted((data / "dicom/with-bac").glob("*.dcm"))
    uid = dcmread(paths[0]).StudyInstanceUID
    with Node(folder, [archive.peer(send=list(map(str, OutputKind)))]) as node:
        node.send(paths)
        findings = node.delivered(uid)
    outputs = {
        each.SeriesDescription.split(" rev ")[0]: saved(each, folder / f"{each.SOPInstanceUID}.dcm")
        for each in archive.instances(uid)
    }
    for path in paths:
        archive.upload(path)
    images = {image.label: image for image in findings.used}
    return SimpleNamespace(uid=uid, findings=findings, images=images, outputs=outputs, paths=paths)


def near(mask, pixels):
    return cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 3) <= pixels


def coloured(screen):
    """Yellow and green, in which OHIF draws on the grey image."""
    return np.int16(screen[..., 1]) - screen[..., 2] > 80


def assert_seg_is_drawn(viewer, image, mask):
    viewer.open(f"BAC {image.label}")
    viewer.accept()
    drawn = viewer.wait_for(image.sop_instance_uid, mask.shape, coloured, hide="*")
    assert near(drawn, 8)[mask].mean() > 0.95
    assert near(mask, 12)[drawn].mean() > 0.95


def assert_outlines_are_drawn(viewer, image, mask):
    viewer.open_image(image.sop_instance_uid)
    drawn = viewer.wait_for(image.sop_instance_uid, mask.shape, coloured, hide="text, line, circle, ellipse")
    assert near(drawn, 20)[mask].mean() > 0.95
    assert near(mask, 20)[drawn].mean() > 0.95
    assert f"BAC in this view: {wording.amount(image)}" in viewer.captions()


@pytest.mark.parametrize("label", ARTERIES)
def test_highdicom_and_dcmqi_read_the_same_real_artery(real, label):
    image, (x, y) = real.images[label], ARTERIES[label]
    mask, area = by_highdicom(real.outputs[f"BAC {label}"], image.sop_instance_uid)
    other_mask, other_area = by_dcmqi(real.outputs[f"BAC {label}"])
    assert mask[y - 25 : y + 25, x - 25 : x + 25].sum() > 300
    assert mask.mean() < 0.015
    assert (other_mask == mask).all()
    assert area == pytest.approx(image.bac_area_mm2, rel=0.002)
    assert other_area == pytest.approx(area)


def test_the_presentation_state_leaves_the_real_images_as_they_are(real, tmp_path):
    for path in real.paths:
        image = dcmread(path)
        image.set_pixel_data(decode(image), "MONOCHROME2", 8, generate_instance_uid=False)  # for dcmp2pgm
        assert_shown_as_without(real.outputs["Marks"], saved(image, tmp_path / path.name))


def test_the_summary_arrives_compressed(real):
    assert dcmread(real.outputs["Summary"]).file_meta.TransferSyntaxUID == RLELossless
    assert real.outputs["Summary"].stat().st_size < 3.5e6


def test_the_manuals_example(real, tmp_path, monkeypatch):
    (example,) = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/viewers.md").read_text(), re.S)
    shutil.copy(real.outputs["BAC L-CC"], tmp_path / "seg_L-CC.dcm")
    shutil.copy(real.outputs["Measurements"], tmp_path / "measurement_sr.dcm")
    monkeypatch.chdir(tmp_path)
    exec(example, read := {})
    assert read["area_mm2"] == pytest.approx(real.images["L-CC"].bac_area_mm2, rel=0.002)
    assert read["verdict"] == "Present"
    assert read["figures"]["Mass of Vascular Calcification"] == real.findings.calcium_mass_mg


def test_ohif_draws_the_real_arteries(real, archive, chromium):
    masks = {label: dcmread(real.outputs[f"BAC {label}"]).pixel_array > 0 for label in ARTERIES}
    with ohif.Viewer(chromium, archive, real.uid) as viewer:
        viewer.open("Measurements")
        viewer.accept()
        for label, image in real.images.items():
            assert_outlines_are_drawn(viewer, image, masks[label])
        for label, image in real.images.items():
            assert_seg_is_drawn(viewer, image, masks[label])

        viewer.open("Summary")
        summary = dcmread(real.outputs["Summary"])
        yellow = coloured(summary.pixel_array)
        drawn = viewer.wait_for(summary.SOPInstanceUID, yellow.shape, coloured)
        assert near(yellow, 4)[drawn].mean() > 0.9
    assert viewer.errors == []


def test_ohif_draws_a_recall_and_a_failure_on_images_with_a_frame_of_reference(
    pipeline, study, archive, chromium, tmp_path
):
    # These four share a series, and their spacing at the breast is not the one in their headers.
    placed = {"FrameOfReferenceUID": "1.2.3.4", "EstimatedRadiographicMagnificationFactor": 1.07}
    paths = [edited(path, tmp_path / path.name, **placed) for path in study]
    context = with_categories(context_of(pipeline, paths), left=0, right=None)
    failure = written(replace(failed(context), revision=2), tmp_path / "failed")["measurement_sr"]
    for path in (*paths, *written(context, tmp_path).values(), failure):
        archive.upload(path)
    left, _, _, right = context.findings.used
    masks = context.analysis.masks

    with ohif.Viewer(chromium, archive, context.findings.study_instance_uid) as viewer:
        uid, mask = left.sop_instance_uid, masks[left.sop_instance_uid]
        viewer.open("Measurements FAILED")
        viewer.wait_for(uid, mask.shape, coloured)  # This is the frame around the image.
        assert viewer.wait_for(uid, mask.shape, lambda screen: screen.min(axis=-1) > 30).mean() > 0.2

        viewer.open("Measurements rev 1")
        viewer.wait_for_caption("Suspicion: 16.00")
        assert f"Area of Vascular Calcification: {left.bac_area_mm2:.2f} mm2" in viewer.captions()
        rows, columns = np.nonzero(viewer.wait_for(uid, mask.shape, coloured, hide=":not(ellipse, g)"))
        distances = np.hypot(columns - REGION["column"], rows - REGION["row"])
        radius_mm = np.percentile(distances, [5, 95]) * context.header(uid).spacing_mm[0]
        assert radius_mm == pytest.approx([REGION["radius_mm"]] * 2, abs=0.5)

        viewer.accept()
        viewer.open_image(uid)
        viewer.wait_for_caption("Recall: suspicion 16 of 100, above the recall threshold of 13")
        assert_outlines_are_drawn(viewer, right, masks[right.sop_instance_uid])
        for image in (left, right):
            assert_seg_is_drawn(viewer, image, masks[image.sop_instance_uid])
    assert viewer.errors == []
