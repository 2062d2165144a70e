"""Mammography CAD SR (TID 4000), which mammography workstations draw on the images. The order of items matters."""

from collections.abc import Iterable

import cv2
import numpy as np
from pydicom import Dataset
from pydicom.sr import Code as StandardCode
from pydicom.sr import codes as standard
from pydicom.uid import MammographyCADSRStorage

from mammography import codes, wording
from mammography.codes import Code
from mammography.findings import Amount, Model, Region, TaskName
from mammography.images.header import Header
from mammography.images.views import SIDES
from mammography.reports import OutputKind, content, marks
from mammography.reports.content import ACQUISITION, CONTAINS, INFERRED, MODIFIER, PROPERTY, SELECTED
from mammography.reports.context import Context

_LIBRARY = (1, 2)  # the image library's place in the tree, after the language


def cad_sr(context: Context) -> Dataset:
    findings = context.findings
    detections: list[tuple[TaskName, Code]] = [("bac", codes.CALCIFICATION_CLUSTER)]
    analyses: list[tuple[TaskName, Code]] = []
    if context.birads_report != "none":
        detections += [("birads", codes.SOFT_TISSUE_FINDING), ("birads", codes.CALCIFICATION_CLUSTER)]
        if any(codes.REGION_KINDS[region.kind] == codes.SELECTED_REGION for region in context.regions):
            detections.append(("birads", codes.SELECTED_REGION))
        analyses.append(("birads", codes.OVERALL_ANALYSIS))
    if findings.density or findings.density_reason or findings.model("density") or "density" in findings.failed_tasks:
        detections.append(("density", codes.BREAST_COMPOSITION))
        analyses.append(("density", codes.COMPOSITION_ANALYSIS))
    if analyses:  # PixelMed holds each summary to the other's status too, so every task is in both
        analyses.insert(0, ("bac", codes.INDIVIDUAL_ANALYSIS))
    tree = [
        content.container(CONTAINS, codes.IMAGE_LIBRARY, [_library_entry(header) for header in context.sources]),
        _findings_summary(context),
        _status(context, _DETECTION_CODES, detections),
        _status(context, _ANALYSIS_CODES, analyses),
    ]
    root = content.container(CONTAINS, codes.CAD_REPORT, tree, "4000")
    return content.document(context, OutputKind.CAD_SR, MammographyCADSRStorage, root, context.sources)


def _library_entry(header: Header) -> Dataset:
    described = []
    if header.laterality:
        described.append(content.code(ACQUISITION, codes.IMAGE_LATERALITY, codes.BREASTS[header.laterality]))
    if header.view in codes.VIEWS:
        modifiers = [content.code(MODIFIER, codes.VIEW_MODIFIER, each) for each in _view_modifiers(header)]
        described.append(content.code(ACQUISITION, codes.IMAGE_VIEW, codes.VIEWS[header.view], modifiers))
    for name, letters in zip((codes.ORIENTATION_ROW, codes.ORIENTATION_COLUMN), header.orientation or (), strict=False):
        described.append(content.text(ACQUISITION, name, letters))
    identity, display = header.identity, header.display
    if identity.study_date:
        described.append(content.date(ACQUISITION, codes.STUDY_DATE, identity.study_date))
    if identity.study_time:
        described.append(content.time(ACQUISITION, codes.STUDY_TIME, identity.study_time))
    if display.content_date:
        described.append(content.date(ACQUISITION, codes.CONTENT_DATE, str(display.content_date).replace("-", "")))
    if display.content_time:
        described.append(content.time(ACQUISITION, codes.CONTENT_TIME, str(display.content_time).replace(":", "")))
    for name, mm in zip(
        (codes.HORIZONTAL_SPACING, codes.VERTICAL_SPACING), (header.spacing_mm or ())[::-1], strict=False
    ):
        described.append(content.number(ACQUISITION, name, mm * 1000, codes.MICROMETER))
    return content.image(CONTAINS, None, header, described)


def _view_modifiers(header: Header) -> list[Code]:
    """Translate the modifiers into the standard's present codes. pydicom's comparison knows the older ones."""
    stated = [StandardCode(value, scheme, "") for value in header.display.view_modifiers for scheme in ("SCT", "SRT")]
    return [
        Code(each.value, each.scheme_designator, each.meaning)
        for each in standard.CID4015.concepts.values()
        if each in stated
    ]


def _in_library(context: Context, relationship: str, sop_instance_uid: str) -> Dataset:
    index = [header.sop_instance_uid for header in context.sources].index(sop_instance_uid)
    return content.by_reference(relationship, (*_LIBRARY, index + 1))


def _findings_summary(context: Context) -> Dataset:
    findings, report = context.findings, context.birads_report
    recalled = wording.recalled_sides(findings) if report != "none" else []
    cleared = report == "categories" and findings.recall is False
    impressions = [_recall_impression(context, region) for region in context.regions]
    impressions += [_bac_impression(context, uid) for uid in context.analysis.masks]

    unmarked = findings.bac_area_mm2 and not context.analysis.masks  # A reissued result has lost its masks.

    # Workstations show "all succeeded, without findings" as a negative, so only a cleared exam gets it.
    if not (findings.bac or findings.density or (report != "none" and wording.recall_assessed(findings))):
        outcome = codes.NONE_SUCCEEDED
    elif (recalled or cleared) and not (findings.failed_tasks or unmarked):
        outcome = codes.ALL_WITH_FINDINGS if recalled or impressions else codes.ALL_WITHOUT_FINDINGS
    else:
        outcome = codes.NOT_ALL_WITH_FINDINGS if recalled or impressions else codes.NOT_ALL_WITHOUT_FINDINGS

    overall = [content.text(PROPERTY, codes.IMPRESSION_DESCRIPTION, wording.impression(findings, report))]
    if recalled or cleared:
        breasts = codes.BREASTS[recalled[0]] if len(recalled) == 1 else codes.BOTH_BREASTS
        category = (
            0 if recalled else max(wording.shown_category(each, report) or 0 for each in findings.breasts.values())
        )
        follow_up = codes.ADDITIONAL_PROJECTIONS if recalled else codes.NORMAL_INTERVAL
        overall.insert(
            0, content.code(PROPERTY, codes.ASSESSMENT_CATEGORY, codes.CATEGORIES[category], [_side(breasts)])
        )
        overall.append(content.code(PROPERTY, codes.FOLLOW_UP, follow_up, [_side(breasts)]))
    overall += content.algorithm(PROPERTY, findings.model("birads" if recalled or cleared else "bac"))
    for side in SIDES:
        if side in findings.breasts:
            overall += _amounts(findings.breasts[side], codes.BREASTS[side], "The mean of the breast's views.")
    if not findings.unmeasured_breasts:
        overall += _amounts(findings, codes.BOTH_BREASTS, "The sum of the two breasts.")
    if findings.density:
        # It is the woman's, and no finding on one image. PixelMed would also reject it there, as TID 4007.
        overall.append(content.code(PROPERTY, codes.BREAST_COMPOSITION, codes.COMPOSITIONS[findings.density.category]))
    return content.code(CONTAINS, codes.FINDINGS_SUMMARY, outcome, overall + impressions)


def _side(breasts: Code) -> Dataset:
    return content.code(MODIFIER, codes.LATERALITY, breasts)


def _amounts(amount: Amount, breasts: Code, how: str) -> list[Dataset]:
    if amount.calcium_mass_mg is None or amount.bac_area_mm2 is None:
        return []
    derivation = codes.ESTIMATED if amount.mass_method == "estimated" else codes.TWO_DIMENSIONAL
    explained = f"{wording.mass(amount)}. {how} {wording.MASS_UNIT}"
    return [
        content.number(
            PROPERTY,
            name,
            value,
            unit,
            [
                _side(breasts),
                content.code(MODIFIER, codes.DERIVATION, method),
                content.text(INFERRED, codes.CALCULATION_DESCRIPTION, description),
            ],
        )
        for name, value, unit, method, description in (
            (codes.CALCIFICATION_MASS, amount.calcium_mass_mg, codes.MILLIGRAM, derivation, explained),
            (codes.CALCIFICATION_AREA, amount.bac_area_mm2, codes.SQUARE_MILLIMETER, codes.TWO_DIMENSIONAL, how),
        )
    ]


def _impression(intent: Code, found: list[Dataset]) -> Dataset:
    children = [content.code(MODIFIER, codes.RENDERING_INTENT, intent), *found]
    return content.container(INFERRED, codes.INDIVIDUAL_IMPRESSION, children)


def _finding(kind: Code, intent: Code, model: Model | None, properties: list[Dataset]) -> Dataset:
    children = [content.code(MODIFIER, codes.RENDERING_INTENT, intent), *content.algorithm(PROPERTY, model)]
    return content.code(CONTAINS, codes.SINGLE_IMAGE_FINDING, kind, children + properties)


def _geometry(context: Context, uid: str, centre: Iterable[float], outline: Iterable[float]) -> list[Dataset]:
    return [
        content.coordinates(PROPERTY, codes.CENTER, "POINT", centre, _in_library(context, SELECTED, uid)),
        content.coordinates(PROPERTY, codes.OUTLINE, "POLYLINE", outline, _in_library(context, SELECTED, uid)),
    ]


def _bac_impression(context: Context, uid: str) -> Dataset:
    mask, model, found = context.analysis.masks[uid].view(np.uint8), context.findings.model("bac"), []
    for contour in cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        loop = cv2.approxPolyDP(contour, 1.0, closed=True)[:, 0]
        centre = (loop.min(axis=0) + loop.max(axis=0)) / 2 + 0.5
        properties = _geometry(context, uid, centre, marks.polyline(loop))
        properties.append(content.code(PROPERTY, codes.CALCIFICATION_TYPE, codes.VASCULAR_CALCIFICATION))
        found.append(_finding(codes.CALCIFICATION_CLUSTER, codes.PRESENTATION_OPTIONAL, model, properties))
    return _impression(codes.PRESENTATION_OPTIONAL, found)


def _recall_impression(context: Context, region: Region) -> Dataset:
    header, centre = context.header(region.sop_instance_uid), np.array([region.column, region.row])
    assert header.spacing_mm
    angles = np.radians(np.arange(0, 361, 15) % 360)
    circle = np.column_stack([np.cos(angles), np.sin(angles)]) * region.radius_mm / header.spacing_mm[::-1]
    outline = np.clip(centre + circle, 0, header.shape[::-1])
    properties = _geometry(context, region.sop_instance_uid, centre, outline.ravel())
    kind, model = codes.REGION_KINDS[region.kind], context.findings.model("birads")
    if kind == codes.SELECTED_REGION:
        properties.append(content.text(PROPERTY, codes.REGION_DESCRIPTION, "What drove the recall suggestion"))
    return _impression(codes.PRESENTATION_REQUIRED, [_finding(kind, codes.PRESENTATION_REQUIRED, model, properties)])


# The summary, its two lists, and an entry of either
_DETECTION_CODES = (
    codes.SUMMARY_OF_DETECTIONS,
    codes.SUCCESSFUL_DETECTIONS,
    codes.FAILED_DETECTIONS,
    codes.DETECTION_PERFORMED,
)
_ANALYSIS_CODES = (
    codes.SUMMARY_OF_ANALYSES,
    codes.SUCCESSFUL_ANALYSES,
    codes.FAILED_ANALYSES,
    codes.ANALYSIS_PERFORMED,
)


def _gave_a_result(context: Context, task: TaskName, header: Header) -> bool:
    findings, image = context.findings, context.image(header)
    if not image.used:
        return False
    if task == "birads":
        breast = findings.breasts.get(header.laterality) if header.laterality else None
        return bool(breast and breast.birads and wording.recall_assessed(findings))
    return image.bac_area_mm2 is not None if task == "bac" else findings.density is not None


def _status(context: Context, names: tuple[Code, Code, Code, Code], tasks: list[tuple[TaskName, Code]]) -> Dataset:
    summary, successful, failed, performed = names
    if not tasks:
        return content.code(CONTAINS, summary, codes.NOT_ATTEMPTED)
    entries: dict[Code, list[Dataset]] = {successful: [], failed: []}
    for task, what in tasks:
        for name, listed in entries.items():
            images = [each for each in context.sources if _gave_a_result(context, task, each) == (name == successful)]
            if images:
                made_by = content.algorithm(PROPERTY, context.findings.model(task))
                on = [_in_library(context, PROPERTY, header.sop_instance_uid) for header in images]
                listed.append(content.code(CONTAINS, performed, what, made_by + on))
    lists = [content.container(INFERRED, name, listed) for name, listed in entries.items() if listed]
    status = codes.PARTIALLY_SUCCEEDED if len(lists) == 2 else codes.FAILED if entries[failed] else codes.SUCCEEDED
    return content.code(CONTAINS, summary, status, lists)
