"""Run the models on a simulated breast, and check their answer.

The right answer is what the same weights give in float32 on the CPU, so a site's own models are tested too. The
networks' outputs are compared, and not the findings, which rounding alone could tip over a threshold.
"""

from functools import cache

import numpy as np
from scipy.special import expit

from mammography.arrays import Array, Mask
from mammography.images.header import Kind, parse_header
from mammography.images.selection import Candidate
from mammography.images.views import STANDARD_VIEWS
from models.cards import SHIPPED, read_card
from models.pipeline import Pipeline
from models.preparation.breast import PIXEL_MM
from models.preparation.files import PreparedView
from models.preparation.view import View
from models.runtime import is_gpu_fault
from models.simulation.anatomy import Build, grow
from models.simulation.dicom import Exam
from models.simulation.exposure import PROCESSED_BITS, expose, present
from models.simulation.vessels import Disease, artery
from node.jobs.faults import BrokenDeviceError

Answer = dict[str, list[Array]]  # the outputs of each task's networks

_BREAST = Build(depth_mm=42, half_height_mm=32, thickness_mm=40, density=0.15)
_LEAST_DICE = 0.5
_SURE_LOGIT = 10  # int8 need not follow BAC logits beyond this


class SelfTest:
    def __init__(self, served: Pipeline, reference: Pipeline) -> None:
        self._served, self._expected = served, _answer(reference)
        self._has_shipped_bac = served.task("bac").identity == read_card(SHIPPED / "bac", "bac").identity

    def __call__(self) -> None:
        """Raise BrokenDeviceError if the answer is wrong, or the GPU fails."""
        try:
            answer = _answer(self._served)
        except FloatingPointError as error:
            raise BrokenDeviceError(str(error)) from error
        except Exception as error:
            if is_gpu_fault(error):
                raise BrokenDeviceError(str(error).partition("\n")[0]) from error
            raise
        for task, outputs in answer.items():
            if not all(map(_agrees, outputs, self._expected[task])):
                raise BrokenDeviceError(f"the {task} model's answer is wrong")
        if not _marks_agree(answer["BAC"][0], self._expected["BAC"][0]):
            raise BrokenDeviceError("the BAC model's answer is wrong")
        # This does not rest on the CPU's answer, so it also tests a worker that runs in float32 on the CPU.
        if self._has_shipped_bac and _dice(answer["BAC"][0] > 0, _test_view()[1]) < _LEAST_DICE:
            raise BrokenDeviceError("the BAC model does not find the simulated artery")


def _answer(pipeline: Pipeline) -> Answer:
    prepared, _ = _test_view()
    bac, birads, density = (pipeline.task(name).model for name in ("bac", "birads", "density"))
    encoding = birads.classifier.encode(prepared)
    logits = birads.classifier.logits(dict.fromkeys(STANDARD_VIEWS, encoding))
    return {
        "BAC": [(bac.logits(prepared.view.contrast) - bac.settings.threshold).clip(-_SURE_LOGIT, _SURE_LOGIT)],
        "BI-RADS": [*map(np.array, logits), *encoding.maps],
        "density": [density.network.score(density.network.features(prepared.view.coarse, "CC"))],
    }


def _agrees(values: Array, expected: Array) -> bool:
    """The tolerance is several times what rounding does. A fault changes far more."""
    return bool(np.abs(values - expected).mean() <= 0.3 + 0.05 * np.abs(expected).mean())


def _marks_agree(logits: Array, expected: Array) -> bool:
    """Most pixels are background, so the difference is also set against the marked area, plus a square millimetre."""
    return bool(np.abs(expit(logits) - expit(expected)).sum() <= 0.25 * expit(expected).sum() + 1 / PIXEL_MM**2)


def _dice(marks: Mask, truth: Mask) -> float:
    return float(2 * (marks & truth).sum() / (marks.sum() + truth.sum()))


@cache
def _test_view() -> tuple[PreparedView, Mask]:
    """Return a small breast with one heavily calcified artery, and the artery's true outline."""
    rng = np.random.default_rng(0)
    anatomy = grow(rng, _BREAST, "CC", PIXEL_MM)
    middle_mm = np.array([15, anatomy.tissue.shape[0] * PIXEL_MM / 2])
    artery(anatomy.canvas, rng, middle_mm, np.pi / 2, 30, Disease.draw(rng, 0.9))
    pixels = present(expose(anatomy, rng, "W/Rh"), anatomy.tissue, rng, PIXEL_MM)
    header = parse_header(Exam("TEST", PIXEL_MM).image("L", "CC", Kind.PROCESSED, pixels, PROCESSED_BITS))
    brightness = pixels.astype(np.float32)
    view = View.from_pixels(brightness, (PIXEL_MM, PIXEL_MM))
    prepared = PreparedView(choice=Candidate(header), files={}, brightness=brightness, view=view)
    return prepared, view.breast.place(anatomy.canvas.bac)
