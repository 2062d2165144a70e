"""What holds for all of the outputs."""

from dataclasses import replace

import pytest
from pydicom import dcmread
from pydicom.uid import BreastTomosynthesisImageStorage

from benchmarks.rig.images import copy_study
from mammography.reports.build import build_outputs
from mammography.reports.marks import RECALL_COLOUR
from tests.making import as_ct, blank, coded
from tests.mammography.reports.cases import (
    CHANGE,
    context_of,
    datasets,
    failed,
    with_categories,
    with_failed,
    with_findings,
    with_headers,
    written,
)
from tests.mammography.reports.validators import errors_in

UNTIDY = {
    "PatientName": "王^小东",
    "PatientID": "1",
    "PatientSex": "U",
    "StudyTime": "10:10:10",
    "ContentTime": "10:10:11",
    "PatientBirthDate": "00000000",
    "SpecificCharacterSet": "ISO_IR 192",
}


def texts(dataset):
    return " ".join(str(each.value) for each in dataset.iterall() if each.VR in ("CS", "SH", "LO", "ST", "LT", "UT"))


def test_every_output_passes_the_validators(pipeline, with_bac, without_bac, lone_view, study, clean_study, tmp_path):
    _, mixed = copy_study([study[0], clean_study[2], study[3]], tmp_path / "in", **UNTIDY)
    blank(mixed[2], mixed[2])
    earlier = [(output.kind, output.header) for output in build_outputs(with_bac)]
    placed = {"FrameOfReferenceUID": "1.2.3", "ViewCodeSequence": coded("R-10242", "SNM3", "R-102D5")}
    displaced = with_headers(context_of(pipeline, study[::2]), study[::2], **placed)  # the two CC views
    displaced = with_findings(displaced, change=CHANGE)
    cases = {
        "recall": replace(with_categories(displaced, left=0, right=None), revision=2, predecessors=earlier),
        "cleared": with_categories(without_bac, left=1, right=2, report="categories"),
        "a view and two tasks failed": with_failed(context_of(pipeline, mixed), "birads", "density"),
        "BAC failed": with_failed(with_categories(lone_view, left=0, right=None, kind="an area of interest"), "bac"),
        "failed": failed(lone_view),
    }
    paths = [path for case, context in cases.items() for path in written(context, tmp_path / case).values()]
    assert errors_in(*paths) == []
    assert sum(path.name.startswith("seg") for path in paths) == 3
    assert sum(path.name.startswith("gsps") for path in paths) == 3
    assert dcmread(tmp_path / "a view and two tasks failed/seg_L-CC.dcm").PatientName == "王^小东"


def test_a_one_frame_tomosynthesis_object_gets_valid_outputs(with_bac, study, tmp_path):
    synthetic = {"SOPClassUID": BreastTomosynthesisImageStorage, "NumberOfFrames": 1, "SeriesDescription": "C-View"}
    paths = written(with_headers(with_bac, study, **synthetic), tmp_path)
    assert errors_in(paths["seg_L-CC"], paths["gsps"]) == []
    instance = dcmread(paths["seg_L-CC"]).ReferencedSeriesSequence[0].ReferencedInstanceSequence[0]
    assert instance.ReferencedSOPClassUID == BreastTomosynthesisImageStorage


@pytest.mark.parametrize("outcome", ["recalled", "cleared", "failed"])
def test_report_none_keeps_the_suggestion_out_of_every_output(with_bac, outcome):
    category = 0 if outcome == "recalled" else 1
    context = with_categories(with_bac, left=category, right=category, report="none")
    outputs = datasets(with_failed(context, "birads") if outcome == "failed" else context)
    said = " ".join(map(texts, outputs.values())).replace("Recall suggestions are turned off", "").lower()
    assert [word for word in ("bi-rads", "recall", "suspicion", "circle", "follow-up", "failed") if word in said] == []
    neutral = datasets(replace(with_bac, birads_report="none", created=context.created))
    assert (outputs["summary"].pixel_array == neutral["summary"].pixel_array).all()
    assert not (outputs["summary"].pixel_array == RECALL_COLOUR).all(axis=-1).any()


def test_a_failure_is_reported_as_one(with_bac):
    for each in datasets(failed(with_bac)).values():
        assert "Analysis failed: the worker died" in texts(each)
        assert "FAILED" in each.SeriesDescription


@pytest.mark.parametrize(
    ("task", "said", "unsaid"),
    [
        ("bac", "The BAC measurement failed", "not detected"),
        ("birads", "The recall assessment failed", "no recall suggested"),
        ("density", "The density assessment failed", "heterogeneously"),
    ],
)
def test_a_task_that_failed_alone_is_named_in_every_report(without_bac, task, said, unsaid):
    whole = datasets(without_bac)
    for name, each in datasets(with_failed(without_bac, task)).items():
        assert said in texts(each)
        assert unsaid not in texts(each).lower()
        assert unsaid in texts(whole[name]).lower()
        assert "PARTLY FAILED" in each.SeriesDescription


def test_views_that_never_arrived_are_named_in_every_report(lone_view):
    for each in datasets(lone_view).values():
        assert "not detected (3 of 4 views missing)" in texts(each)
        assert "Views that never arrived: R-CC, R-MLO, L-MLO." in texts(each)


def test_no_mammogram_no_output(pipeline, study, tmp_path):
    assert not list(build_outputs(context_of(pipeline, [as_ct(study[0], tmp_path / "ct.dcm")])))


def test_every_output_is_labelled_and_in_its_own_series_of_the_study(with_bac):
    outputs = datasets(with_bac).values()
    assert len({each.SeriesInstanceUID for each in outputs}) == 8
    for each in outputs:
        assert each.StudyInstanceUID == with_bac.findings.study_instance_uid
        assert each.PatientID == "SIM00001"
        assert "AI suggestion, research use" in each.SeriesDescription
        assert all(model.sha256[:12] in str(each.SoftwareVersions) for model in with_bac.findings.models)
        assert each.Modality != "SR" or each.VerificationFlag == "UNVERIFIED"
