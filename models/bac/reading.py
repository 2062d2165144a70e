"""One view's BAC, from its pixels to its figures."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mammography.arrays import Array, Mask
from mammography.calibration import Calibration
from mammography.findings import Amount, ImageFinding
from mammography.images.header import Kind
from models.bac import totals
from models.bac.densitometry import UncalibratedError
from models.bac.estimate import areas_and_contrasts, estimated_mg
from models.bac.model import BacModel
from models.bac.vessels import Vessel, painted
from models.bac.weighing import weigh
from models.preparation.breast import PIXEL_MM
from models.preparation.files import PreparedView


@dataclass(frozen=True)
class Arteries:
    """What is kept of one view's reading until the other views are read."""

    finding: ImageFinding
    marks: Mask  # on the models' grid
    mask: Mask | None  # on the stored grid, if anything is marked
    evidence: float
    doubted: bool


def measure(model: BacModel, prepared: PreparedView, logits: Array, calibrations: Sequence[Calibration]) -> Arteries:
    header, view = prepared.header, prepared.view
    assert header.spacing_mm
    vessels, doubted = model.arteries(logits, view)
    marks = painted(vessels, logits.shape)
    mask = view.breast.placement.restore(marks)
    area = int(np.count_nonzero(mask)) * header.spacing_mm[0] * header.spacing_mm[1]
    try:
        amount, note = _weighed(prepared, calibrations, vessels, area)
        raw = prepared.choice.raw
    except UncalibratedError as error:
        settings, groups = model.settings, areas_and_contrasts(view.breast.image, view.breast.tissue, marks)
        mass = estimated_mg(groups, settings.estimate_mg_cm2, settings.estimate_exponent)
        amount = totals.amount(area, mass, (mass * settings.estimate_low, mass * settings.estimate_high))
        note, raw = str(error), None
    figures = {
        "bac_length_mm": totals.rounded(sum(vessel.length_mm for vessel in vessels)),
        "doubted_area_mm2": totals.rounded(sum(int(each.mask.sum()) for each in doubted) * PIXEL_MM**2) or None,
        "mass_note": note,
        "raw_sop_instance_uid": raw and raw.sop_instance_uid,
    }
    finding = ImageFinding.of(header).model_copy(update=figures | dict(amount))
    return Arteries(finding, marks, mask if area else None, sum(vessel.evidence for vessel in vessels), bool(doubted))


def _weighed(
    prepared: PreparedView, calibrations: Sequence[Calibration], vessels: Sequence[Vessel], area_mm2: float
) -> tuple[Amount, str | None]:
    """Return the amount, and why it is only an estimate if it is one."""
    if not prepared.choice.raw and prepared.header.kind != Kind.RAW:
        raise UncalibratedError(f"the image is {prepared.header.kind}, with no raw image to measure")
    # Trimming a wide artery cuts off its walls, which would then count as background.
    whole = painted(vessels, prepared.view.contrast.shape, trimmed=False)
    weight = weigh(prepared, calibrations, prepared.view.breast.placement.restore(whole))
    note = "the detector's offset is unknown until the device is calibrated" if weight.range_mg else None
    return totals.amount(area_mm2, weight.mass_mg, weight.range_mg), note
