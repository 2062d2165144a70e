import json

import numpy as np
import pytest
from pydicom import dcmread

from mammography.calibration import Calibration
from mammography.folders import open_study
from mammography.images.header import Kind, read_header
from mammography.images.pixels import read_brightness
from models.bac.densitometry import Densitometer, coefficient
from models.bac.phantom import calibrate
from models.imaging import blur
from models.pipeline import Pipeline
from models.preparation.breast import find_breast
from models.simulation.anatomy import Anatomy
from models.simulation.canvas import Canvas
from models.simulation.dicom import Exam
from models.simulation.exposure import expose, spectra
from tests.making import ABSENT, blank, changed, edited, findings_of, saved

BOX = (80, 90, 140, 120)


@pytest.mark.parametrize(
    ("beam", "kvp", "mm", "k"),
    [
        ("Mo/Mo", 28, 45, 7.00),
        ("Rh/Rh", 29, 50, 5.46),
        ("W/Rh", 28, 45, 5.68),
        ("W/Ag", 30, 70, 4.33),
        ("W/Al", 30, 50, 4.12),
    ],
)
def test_the_table_agrees_with_independently_computed_values(beam, kvp, mm, k):
    assert coefficient(beam, kvp, mm) == pytest.approx(k, rel=0.04)


def phantom(beam="W/Rh", mg=20):
    """A square centimetre of mineral in a uniform block."""
    canvas = Canvas((300, 300), 0.1)
    canvas.mineral[100:200, 100:200] = mg
    block = np.full(canvas.shape, 50, np.float32)
    raw = expose(Anatomy(block, block / 2, canvas, block > 0), np.random.default_rng(0), beam)
    return changed(
        Exam("PHANTOM", 0.1, beam, spectra()[beam]["kvp"], 50).image("L", "CC", Kind.RAW, raw, 14),
        QualityControlImage="YES",
    )


def logarithmic(image):
    levels = np.rint(1000 * np.log(2**14 / image.pixel_array.astype(float))).astype(np.uint16)
    return changed(
        image, PixelData=levels.tobytes(), PixelIntensityRelationship="LOG", PixelIntensityRelationshipSign=-1
    )


@pytest.mark.parametrize("beam", spectra())
def test_a_full_spectrum_phantom_weighs_what_it_should(beam, tmp_path):
    assert calibrate(saved(phantom(beam), tmp_path / "a.dcm"), 20, BOX).factor == pytest.approx(1, abs=0.08)


def test_a_phantom_finds_a_devices_factor_and_its_log_scale(tmp_path):
    assert calibrate(saved(phantom(), tmp_path / "a.dcm"), 30, BOX).factor == pytest.approx(1.5, rel=0.08)
    assert calibrate(saved(logarithmic(phantom()), tmp_path / "b.dcm"), 20, BOX).log_scale == pytest.approx(
        0.001, rel=0.08
    )
    with pytest.raises(ValueError, match="nothing in the box"):
        calibrate(saved(phantom(mg=0), tmp_path / "c.dcm"), 20, BOX)


def exposed_at(mas, path, offset=50):
    image = phantom()
    pixels = np.rint(image.pixel_array * (mas / 80) + offset).astype(np.uint16)
    return saved(changed(image, PixelData=pixels.tobytes(), Exposure=mas, Manufacturer="Another"), path)


def test_a_second_exposure_gives_the_detectors_offset(tmp_path):
    found = calibrate(exposed_at(80, tmp_path / "a.dcm"), 20, BOX, second=exposed_at(160, tmp_path / "b.dcm"))
    assert found.offset == pytest.approx(50, abs=1)
    assert found.factor == pytest.approx(calibrate(saved(phantom(), tmp_path / "c.dcm"), 20, BOX).factor, rel=0.01)


def test_two_exposures_at_nearly_one_mas_give_no_offset(tmp_path):
    with pytest.raises(ValueError, match=r"1\.5 times"):
        calibrate(exposed_at(80, tmp_path / "a.dcm"), 20, BOX, second=exposed_at(90, tmp_path / "b.dcm"))


def test_noise_is_not_mass(tmp_path):
    path = saved(changed(phantom(mg=0), QualityControlImage=ABSENT), tmp_path / "a.dcm")
    header, mask = read_header(path), np.zeros((300, 300), bool)
    mask[140:152, 20:280] = True
    assert Densitometer.for_image(header, ()).mass_mg(read_brightness(path, header), mask) < 0.1


def test_a_mark_on_a_dark_line_does_not_cancel_an_artery():
    brightness, mask = np.zeros((300, 300), np.float32), np.zeros((300, 300), bool)
    brightness[50:60, 20:280], mask[50:60, 20:280] = 0.1, True
    densitometer = Densitometer(5.0, (0.1, 0.1))
    alone = densitometer.mass_mg(brightness, mask)
    brightness[200:210, 20:280], mask[200:210, 20:280] = -0.3, True
    assert densitometer.mass_mg(brightness, mask) == alone > 4


def test_most_of_a_wide_arterys_blood_is_taken_off():
    radius = 9
    across, densitometer = (np.arange(300)[:, None] - 149.5) / radius * np.ones(300), Densitometer(5.0, (0.1, 0.1))
    chord, inner = (np.sqrt(np.maximum(each**2 - across**2, 0)).astype(np.float32) for each in (1, 0.9))
    mineral, blood = blur(0.9 * (chord - inner) * (np.arange(300) % 30 < 18), 0.6), 0.005 * radius * chord
    in_gland, in_fat = (densitometer.mass_mg(each, np.abs(across) < 1.2) for each in (mineral, mineral + blood))
    assert abs(in_fat - in_gland) < 0.4 * densitometer.pixels_mg(blood).sum()


def test_uneven_air_in_a_raw_image_is_not_tissue(paired_study):
    header = read_header(paired_study[1])
    brightness = read_brightness(paired_study[1], header)
    heel = np.linspace(0, 0.2, brightness.shape[0], dtype=np.float32)[:, None]
    even, uneven = (find_breast(each, header.spacing_mm, raw=True) for each in (brightness, brightness + heel))
    assert uneven.tissue.sum() == pytest.approx(even.tissue.sum(), rel=0.02)


@pytest.fixture(scope="module")
def pair(paired_study):
    processed, raw = paired_study[:2]
    return processed, raw


def test_a_pair_and_a_lone_raw_image_give_the_simulated_mass(pipeline, paired_study):
    truth = json.loads(paired_study[0].with_name("truth.json").read_text())["calcium_mass_mg"]
    for paths in (paired_study, [path for path in paired_study if "raw" in path.name]):
        findings = findings_of(pipeline, paths)
        assert findings.mass_method == "densitometry"
        assert findings.calcium_mass_range_mg is None
        assert findings.calcium_mass_mg == pytest.approx(truth, rel=0.2)


def test_the_sign_counts_and_not_the_display_polarity(pipeline, pair, tmp_path):
    expected = findings_of(pipeline, pair).calcium_mass_mg
    reversed_ = changed(dcmread(pair[1]), PixelIntensityRelationshipSign=-1)
    reversed_.PixelData = (2**14 - 1 - reversed_.pixel_array).tobytes()
    for raw in (
        edited(pair[1], tmp_path / "a.dcm", PhotometricInterpretation="MONOCHROME2"),
        saved(reversed_, tmp_path / "b.dcm"),
    ):
        assert findings_of(pipeline, [pair[0], raw]).calcium_mass_mg == pytest.approx(expected, rel=0.001)


def test_a_log_image_is_weighed_once_its_device_is_calibrated(pipeline, pair, tmp_path):
    files = open_study([pair[0], saved(logarithmic(dcmread(pair[1])), tmp_path / "a.dcm")])
    assert "not been calibrated" in pipeline.analyse(files).findings.used[0].mass_note
    calibrated = Pipeline.load(pipeline.runtime, calibrations=[Calibration(device="SIMULATOR", log_scale=0.001)])
    assert calibrated.analyse(files).findings.calcium_mass_mg == pytest.approx(
        findings_of(pipeline, pair).calcium_mass_mg, rel=0.02
    )


@pytest.mark.parametrize(
    ("attributes", "note"),
    [
        ({"KVP": ABSENT}, "no kVp"),
        ({"BodyPartThickness": "0"}, "no breast thickness"),
        ({"FilterMaterial": "COPPER"}, "not among those tabulated"),
        ({"KVP": "49"}, "outside the tabulated range"),
        ({"LossyImageCompression": "01"}, "lossy"),
        ({"Grid": "NONE"}, "no grid"),
        (None, "blank"),
    ],
)
def test_what_cannot_be_weighed_is_an_estimate_with_its_reason(pipeline, pair, tmp_path, attributes, note):
    raw = edited(pair[1], tmp_path / "a.dcm", **attributes) if attributes else blank(pair[1], tmp_path / "a.dcm")
    (image,) = findings_of(pipeline, [pair[0], raw]).used
    assert image.mass_method == "estimated"
    assert note in image.mass_note
    assert image.calcium_mass_range_mg[0] < image.calcium_mass_mg < image.calcium_mass_range_mg[1]


def test_a_raw_image_that_may_not_line_up_is_not_used(pipeline, pair, tmp_path):
    (image,) = findings_of(pipeline, [edited(pair[0], tmp_path / "a.dcm", SourceImageSequence=ABSENT), pair[1]]).used
    assert "line up" in image.mass_note
