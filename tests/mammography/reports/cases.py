"""Results of every kind, made from one analysis, and ways to read the outputs."""

from dataclasses import replace
from datetime import date
from io import BytesIO

import highdicom as hd
from pydicom import dcmread

from mammography.findings import (
    Amount,
    Birads,
    Change,
    Density,
    Difference,
    EarlierExam,
    Model,
    Performance,
    Region,
    failed_analysis,
)
from mammography.folders import open_study
from mammography.images.header import parse_header
from mammography.reports.build import build_outputs
from mammography.reports.context import Context
from tests.making import changed

REGION = {"column": 300, "row": 500, "radius_mm": 9}
MODELS = [
    Model(task="bac", name="arteries", version="1", sha256="a" * 64),
    Model(
        task="birads",
        name="classifier",
        version="1",
        sha256="b" * 64,
        performance=Performance(sensitivity=0.34, recall_rate=0.09, cancers=49, normals=1200),
    ),
    Model(task="density", name="composition", version="1", sha256="c" * 64),
]
CHANGE = Change(
    earlier=EarlierExam(
        study_instance_uid="1.2.840.1",
        revision=1,
        study_date=date(2024, 3, 1),
        bac="present",
        bac_area_mm2=12,
        calcium_mass_mg=3.1,
        mass_method="densitometry",
    ),
    area_mm2=Difference(value=31, limit=14, trend="increased"),
    mass_mg=Difference(value=-0.4, limit=2.5, trend="within_repeatability"),
)


def context_of(pipeline, paths):
    """The BAC is the pipeline's. The rest is set here, so that no test hangs on what the other models say."""
    files = open_study(paths)
    context = with_categories(Context(pipeline.analyse(files), list(files)), left=None, right=None)
    density = Density(category="c", probabilities=(0.1, 0.2, 0.6, 0.1))
    return with_findings(context, density=density, density_reason=None, models=MODELS)


def with_findings(context, **changes):
    return replace(context, analysis=replace(context.analysis, findings=context.findings.model_copy(update=changes)))


def with_headers(context, paths, **attributes):
    """The same result, of images that differ in their headers."""
    return replace(context, headers=[parse_header(changed(dcmread(path), **attributes)) for path in paths])


def with_categories(context, *, left, right, report="recall", kind="soft tissue"):
    breasts = dict(context.findings.breasts)
    pictures = {uid: replace(each, region_mm=None) for uid, each in context.analysis.pictures.items()}
    for side, category in (("L", left), ("R", right)):
        image = next((each for each in context.findings.used if each.laterality == side), None)
        if not image:
            continue
        uid, region, probabilities = image.sop_instance_uid, None, (0.05, 0.65, 0.3)
        if category == 0:
            region = Region(sop_instance_uid=uid, kind=kind, view=image.view, depth="middle", **REGION)
            probabilities, pictures[uid] = (0.16, 0.23, 0.61), replace(pictures[uid], region_mm=(20, 40, 9))
        birads = Birads(probabilities=probabilities, category=category, threshold=0.13, region=region)
        breasts[side] = breasts[side].model_copy(update={"birads": birads})
    recall = True if 0 in (left, right) else False if left and right else None
    context = replace(context, analysis=replace(context.analysis, pictures=pictures), birads_report=report)
    return with_findings(context, breasts=breasts, recall=recall)


def with_failed(context, *tasks):
    """As the pipeline leaves the findings when these tasks raise."""
    for task in tasks:
        findings = context.findings
        if task == "bac":
            nothing = dict(Amount())
            breasts = {side: each.model_copy(update=nothing) for side, each in findings.breasts.items()}
            images = [each.model_copy(update=nothing | {"bac_length_mm": None}) for each in findings.images]
            pictures = {uid: replace(each, bac=each.bac & False) for uid, each in context.analysis.pictures.items()}
            context = replace(context, analysis=replace(context.analysis, masks={}, pictures=pictures))
            context = with_findings(context, bac=None, breasts=breasts, images=images, **nothing)
        elif task == "birads":
            breasts = {side: each.model_copy(update={"birads": None}) for side, each in findings.breasts.items()}
            context = with_findings(context, breasts=breasts, recall=None)
        else:
            context = with_findings(context, density=None)
    return with_findings(context, failed_tasks=dict.fromkeys(tasks, "an internal error"))


def failed(context):
    return Context(failed_analysis(context.headers, "the worker died"), context.headers)


def datasets(context):
    return {output.name: dcmread(BytesIO(output.content)) for output in build_outputs(context)}


def written(context, folder):
    folder.mkdir(parents=True, exist_ok=True)
    paths = {}
    for output in build_outputs(context):
        paths[output.name] = folder / f"{output.name}.dcm"
        paths[output.name].write_bytes(output.content)
    return paths


def measurements(context):
    """The measurement report's content, as highdicom reads it."""
    return hd.sr.ComprehensiveSR.from_dataset(datasets(context)["measurement_sr"]).content


def items(report, concept):
    for content in report.get("ContentSequence", []):
        if "ConceptNameCodeSequence" in content and content.ConceptNameCodeSequence[0].CodeValue == concept:
            yield content
        yield from items(content, concept)


def codes(report, concept):
    return [content.ConceptCodeSequence[0].CodeValue for content in items(report, concept)]


def numbers(report, concept):
    return [float(content.MeasuredValueSequence[0].NumericValue) for content in items(report, concept)]
