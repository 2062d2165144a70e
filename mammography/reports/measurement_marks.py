"""The measurement report's planar groups (TID 1410): the recall regions, the BAC outlines, and arrows with captions.

OHIF previews a report on one image only. It loads a mark onto the others if the group's name begins with one of its
tools and the first measurement repeats the shape. It then shows its own statistics in place of the group's figures,
but leaves the text of an arrow alone. So each image's figures are given again as an arrow's caption.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from pydicom import Dataset

from mammography import codes, wording
from mammography.arrays import Array, Mask
from mammography.findings import Region
from mammography.images.header import Header
from mammography.reports import content, marks
from mammography.reports.content import CONTAINS, INFERRED, SELECTED
from mammography.reports.context import Context

_ARROW_MM = 12


def mark_groups(context: Context) -> list[Dataset]:
    groups = [group for region in context.regions for group in _recall_groups(context, region)]
    return groups + [group for uid in context.outlines for group in _bac_groups(context, context.header(uid))]


def _recall_groups(context: Context, region: Region) -> list[Dataset]:
    header = context.header(region.sop_instance_uid)
    assert header.laterality and header.spacing_mm
    breast, circle = context.findings.breasts[header.laterality], marks.circle(region, header)
    assert breast.birads
    score, threshold = 100 * breast.birads.probabilities[0], breast.birads.threshold
    children = [
        content.code(CONTAINS, codes.FINDING, codes.REGION_KINDS[region.kind]),
        content.image_region(header, "CIRCLE", circle),
        content.number(CONTAINS, codes.SUSPICION, score, codes.OUT_OF_100, _measured_on(header, "CIRCLE", circle)),
    ]
    if threshold is not None:
        children.append(content.number(CONTAINS, codes.RECALL_THRESHOLD, 100 * threshold, codes.OUT_OF_100))
    if header.view in codes.VIEWS:
        children.append(content.code(CONTAINS, codes.IMAGE_VIEW, codes.VIEWS[header.view]))
    if region.depth:
        children.append(content.code(CONTAINS, codes.DEPTH, codes.DEPTHS[region.depth]))
    name, radius = f"Recall region {header.label}", region.radius_mm / header.spacing_mm[0]
    ends = np.array([[region.column, region.row - radius], [region.column, region.row + radius]])
    return [_group("CircleROI", name, children), _arrow(header, name, ends, f"Recall: {wording.suspicion(breast)}")]


def _bac_groups(context: Context, header: Header) -> list[Dataset]:
    assert header.spacing_mm
    mask, loops = context.analysis.masks[header.sop_instance_uid], context.outlines[header.sop_instance_uid]
    name, groups = f"BAC {header.label}", []
    for index, loop in enumerate(loops, 1):
        area = round(_pixels_within(loop, mask) * header.spacing_mm[0] * header.spacing_mm[1], 2)
        closed = marks.polyline(loop)
        # OHIF would work out a closed shape's area, wrongly for a mammogram. So its copy ends just short of the start.
        measured_on = _measured_on(header, "POLYLINE", [*closed[:-1], closed[-1] + 0.25])
        children = [
            content.code(CONTAINS, codes.FINDING, codes.VASCULAR_CALCIFICATION),
            content.image_region(header, "POLYLINE", closed),
            content.number(CONTAINS, codes.AREA, area, codes.SQUARE_MILLIMETER, measured_on),
        ]
        groups.append(_group("PlanarFreehandROI", f"{name} outline {index}", children))
    caption = f"BAC in this view: {wording.amount(context.image(header))}"
    return [*groups, _arrow(header, name, max(loops, key=cv2.contourArea), caption)]


def _pixels_within(loop: Array, mask: Mask) -> int:
    left, top, width, height = cv2.boundingRect(loop)
    inside = cv2.fillPoly(np.zeros((height, width), np.uint8), [loop], 1, offset=(-left, -top))
    return cv2.countNonZero(inside & mask[top : top + height, left : left + width])


def _measured_on(header: Header, shape: str, points: Sequence[float]) -> list[Dataset]:
    """The finding site goes under the measurement, since OHIF would print a group's own site as a bare code."""
    source = content.image(SELECTED, None, header)
    drawn = content.coordinates(INFERRED, codes.SOURCE_OF_MEASUREMENT, shape, points, source)
    return [content.finding_site(header.laterality), drawn]


def _arrow(header: Header, name: str, points: Array, caption: str) -> Dataset:
    """The arrow points down at the highest of the points, or up at the lowest where there is no room above."""
    assert header.spacing_mm
    length, tip = _ARROW_MM / header.spacing_mm[0], points[points[:, 1].argmin()]
    if tip[1] < length:
        length, tip = -length, points[points[:, 1].argmax()]
    line = np.clip([tip, tip - (0, length)], 0, header.shape[::-1]).ravel()
    children = [content.image_region(header, "POLYLINE", line), content.text(CONTAINS, codes.COMMENT, caption)]
    return _group("ArrowAnnotate", f"{name} caption", children)


def _group(ohif_tool: str, name: str, children: list[Dataset]) -> Dataset:
    return content.measurement_group("1410", f"Cornerstone3DTools@^0.1.0:{ohif_tool}:{name}", children)
