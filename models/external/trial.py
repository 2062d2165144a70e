"""A simulated breast to try a classifier on, so that a wrong one stops the start and not every study."""

from dataclasses import replace

import numpy as np

from mammography.images.header import Kind, parse_header
from mammography.images.selection import Candidate
from mammography.images.views import STANDARD_VIEWS
from models.preparation.files import PreparedView
from models.preparation.view import View
from models.simulation.anatomy import Build, grow
from models.simulation.dicom import Exam
from models.simulation.exposure import expose, present


def simulated_breast(depth_mm: float = 70) -> dict[str, PreparedView]:
    """Return a CC and an MLO view, of different sizes."""
    rng, pixel_mm, views = np.random.default_rng(0), 0.2, {}
    build = Build(depth_mm=depth_mm, half_height_mm=0.8 * depth_mm, thickness_mm=45, density=0.3)
    for name, larger in zip(STANDARD_VIEWS, (1, 1.15), strict=True):
        anatomy = grow(rng, replace(build, depth_mm=larger * depth_mm), name, pixel_mm)
        pixels = present(expose(anatomy, rng, "W/Rh"), anatomy.tissue, rng, pixel_mm)
        header = parse_header(Exam("TRIAL", pixel_mm).image("L", name, Kind.PROCESSED, pixels, 12))
        brightness = pixels.astype(np.float32)
        view = View.from_pixels(brightness, (pixel_mm, pixel_mm))
        views[name] = PreparedView(choice=Candidate(header), files={}, brightness=brightness, view=view)
    return views
