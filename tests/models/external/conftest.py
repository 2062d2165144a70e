import numpy as np
import pytest

from mammography.images.header import Kind
from models.simulation import masses
from models.simulation.anatomy import Build, grow
from models.simulation.dicom import Exam
from models.simulation.exposure import expose, present
from tests.making import changed, saved
from tests.models.commands import models

# Our own network behind the interface for classes: it has only the prepared picture to go by.
OUR_NETWORK = """
from pathlib import Path

import numpy as np
import onnxruntime
from scipy.special import softmax

from models.birads.networks import ARCHITECTURES
from models.cards import read_card
from models.preparation.breast import Breast
from models.preparation.view import View

FOLDER = Path({folder!r})


class Ours:
    name, version, image = "ours", 1, "prepared"
    files = [FOLDER / "model.onnx"]

    def __init__(self, device):
        self.session = onnxruntime.InferenceSession(self.files[0])
        self.inputs = ARCHITECTURES[read_card(FOLDER, "birads").onnx["input_of"]]().inputs

    def score(self, views):
        names = [name if name in views else next(iter(views)) for name in ("CC", "MLO")]
        breasts = {{name: Breast(1.3 * image, image > 0, None) for name, image in views.items()}}
        arrays = [each for name in names for each in self.inputs(View.of(breasts[name]), name)]
        feed = {{each.name: array[None, None] for each, array in zip(self.session.get_inputs(), arrays)}}
        return softmax(self.session.run(None, feed)[0][0].astype(float))
"""


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    models("export", "--out", folder)
    return folder


@pytest.fixture(scope="session")
def our_class(exported, tmp_path_factory):
    path = tmp_path_factory.mktemp("class") / "ours.py"
    path.write_text(OUR_NETWORK.format(folder=str(exported)))
    return f"{path}:Ours"


@pytest.fixture(scope="session")
def screened(tmp_path_factory):
    """Thirty small left breasts from two devices. The first ten have a cancer, and one more label has no images."""
    folder, rows = tmp_path_factory.mktemp("screened"), ["Accession;Assessment;Cancer", "absent;1;no"]
    for number in range(30):
        rng = np.random.default_rng(number)
        anatomy = grow(rng, Build(depth_mm=50, half_height_mm=36, thickness_mm=40, density=0.05), "CC", 0.2)
        if number < 10:
            masses.suspicious_mass(anatomy.canvas, rng, np.array([20.0, 40.0]))
        pixels = present(expose(anatomy, rng, "W/Rh"), anatomy.tissue, rng, 0.2)
        for view in ("CC", "MLO"):
            image = Exam(f"W{number}", 0.2).image("L", view, Kind.PROCESSED, pixels, 12)
            saved(changed(image, DeviceSerialNumber=f"room {number % 2}"), folder / f"{number}-{view}.dcm")
        rows.append(f"W{number};0;left" if number < 10 else f"W{number};1;no")
    (folder / "labels.csv").write_text("\n".join(rows))
    return "--data", folder, "--labels", folder / "labels.csv"
