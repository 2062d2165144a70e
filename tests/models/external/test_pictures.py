import numpy as np
import pytest
from pydicom import dcmread
from pydicom.pixels import apply_voi_lut

from mammography.folders import open_study
from mammography.images.selection import candidates
from mammography.reports.context import item
from mammography.stopwatch import Stopwatch
from models.external.pictures import Input, Picture
from models.preparation.files import prepare
from tests.making import ABSENT, changed, saved

AS_STORED = Picture(image="windowed", chest_wall="as_stored", crop="none")


def prepared(path):
    files = open_study([path])
    ((choice,),) = candidates(list(files)).values()
    return prepare(choice, files, Stopwatch())


def as_public_models_load_it(dataset):
    grey = apply_voi_lut(dataset.pixel_array, dataset).astype(float)
    grey = -grey if dataset.PhotometricInterpretation == "MONOCHROME1" else grey
    return (grey - grey.min()) / np.ptp(grey)


def table():
    entries = np.rint(4095 * np.linspace(0, 1, 3000) ** 2).astype("<u2")
    lut = item(LUTDescriptor=[3000, 500, 12])
    lut.add_new("LUTData", "OW", entries.tobytes())
    return [lut]


@pytest.mark.parametrize("inverted", [False, True])
@pytest.mark.parametrize(
    "window",
    [
        {"WindowCenter": "2100", "WindowWidth": "2500"},
        {"WindowCenter": "2100", "WindowWidth": "1500", "VOILUTFunction": "SIGMOID"},
        {"WindowCenter": ABSENT, "WindowWidth": ABSENT},
        {"VOILUTSequence": table()},
    ],
)
def test_the_windowed_picture_is_what_pydicom_gives(study, tmp_path, window, inverted):
    dataset = changed(dcmread(study[2]), **window)
    if inverted:
        pixels = (4095 - dataset.pixel_array).tobytes()
        changed(dataset, PixelData=pixels, PhotometricInterpretation="MONOCHROME1", PresentationLUTShape="INVERSE")
    path = saved(dataset, tmp_path / "a.dcm")
    picture, _ = AS_STORED.of(prepared(path))
    assert np.abs(picture - as_public_models_load_it(dcmread(path))).max() < 1 / 255


def test_a_real_devices_own_window(data):
    path = next((data / "dicom/ge-essential").glob("*.dcm"))
    picture, _ = AS_STORED.of(prepared(path))
    assert np.mean(np.abs(picture - as_public_models_load_it(dcmread(path))) < 1 / 255) > 0.99


def test_a_window_that_hides_the_breast_is_passed_over(study, tmp_path):
    path = saved(changed(dcmread(study[0]), WindowCenter="30000", WindowWidth="100"), tmp_path / "a.dcm")
    assert np.abs(AS_STORED.of(prepared(path))[0] - AS_STORED.of(prepared(study[0]))[0]).max() < 2 / 255


def test_a_raw_image_looks_like_its_processed_one(paired_study):
    processed, raw = (AS_STORED.of(prepared(path))[0] for path in paired_study if "R-CC" in path.name)
    assert np.corrcoef(processed.ravel(), raw.ravel())[0, 1] > 0.8


@pytest.mark.parametrize(("chest_wall", "heavier"), [("left", 0), ("right", 1), ("as_stored", 1)])
def test_a_right_breast_is_turned_as_the_card_says(study, chest_wall, heavier):
    picture, _ = Picture(image="prepared", chest_wall=chest_wall, size=(64, 64), fit="pad").of(prepared(study[2]))
    assert np.argmax([half.sum() for half in np.hsplit(picture, 2)]) == heavier


def test_range_mean_and_layout():
    described = {"range": (0, 255), "channels": 3, "mean": [0, 55, 255], "std": [2], "layout": "NHWC"}
    tensor = Input(image="windowed", chest_wall="left", size=(1, 2), **described).tensor(np.float32([[0, 1]]))
    assert tensor.tolist() == [[[[0, -27.5, -127.5], [127.5, 100, 0]]]]
