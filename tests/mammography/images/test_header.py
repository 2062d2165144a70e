import struct

import pytest
from pydicom import uid

from mammography.errors import UnreadableObjectError
from mammography.images.header import Kind, read_header
from mammography.reports.context import item
from tests.making import ABSENT, coded, header, image, saved

AS_CR = {
    "SOPClassUID": uid.ComputedRadiographyImageStorage,
    "Modality": "CR",
    "ViewCodeSequence": ABSENT,
    "ViewPosition": "CC",
    "ImageLaterality": ABSENT,
    "Laterality": "L",
}
IN_FRAME = [
    item(FrameAnatomySequence=[item(FrameLaterality="R")], PixelMeasuresSequence=[item(PixelSpacing=[0.11, 0.11])])
]


@pytest.mark.parametrize(
    ("attributes", "side", "reason"),
    [
        ({"ImageLaterality": "R"}, "R", None),
        ({"ImageLaterality": ABSENT, "Laterality": "R"}, "R", None),
        ({"ImageLaterality": ABSENT, "SharedFunctionalGroupsSequence": IN_FRAME}, "R", None),
        ({"ImageLaterality": "B"}, None, "both breasts"),
        ({"ImageLaterality": "L", "Laterality": "R"}, None, "disagree"),
        ({"ImageLaterality": ""}, None, "which breast"),
    ],
)
def test_laterality(attributes, side, reason):
    found = header(**attributes)
    assert found.laterality == side
    assert reason in found.reason if reason else found.reason is None


@pytest.mark.parametrize(
    ("attributes", "view"),
    [
        ({"ViewCodeSequence": coded("399368009")}, "MLO"),
        *(({"ViewCodeSequence": coded("R-10226", scheme)}, "MLO") for scheme in ("SRT", "SNM3", "99SDM")),
        ({"ViewCodeSequence": ABSENT, "ViewPosition": "MLO"}, "MLO"),
        ({"ViewCodeSequence": ABSENT, "ViewPosition": "LCC"}, "CC"),
        ({"ViewCodeSequence": coded("R-10242", "SRT"), "ViewPosition": "MLO"}, "CC"),
        ({"ViewCodeSequence": coded("399192008"), "ViewPosition": "CC"}, "XCCL"),
        ({"ViewCodeSequence": ABSENT, "ViewPosition": "SMITH"}, "OTHER"),
        ({"ViewCodeSequence": ABSENT}, None),
    ],
)
def test_view(attributes, view):
    found = header(**attributes)
    assert found.view == view
    assert (found.reason is None) == (view in ("CC", "MLO"))


@pytest.mark.parametrize(
    ("attributes", "reason"),
    [
        ({"ViewCodeSequence": coded("399162004", "SCT", "399055006")}, "spot"),
        ({"ViewCodeSequence": coded("R-10242", "SNM3", "R-102D6")}, "magnification"),
        ({"PaddleDescription": "10CM MAG"}, "magnification"),
        ({"EstimatedRadiographicMagnificationFactor": "1.8"}, "magnification"),
        ({"ViewCodeSequence": coded("G-8310", "SRT")}, "specimen"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "STEREO_SCOUT"]}, "stereotactic"),
        ({"ImageType": ["DERIVED", "PRIMARY", "POST_CONTRAST", "SUBTRACTION"]}, "contrast"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "TOMO_PROJ"]}, "tomosynthesis"),
        ({"SOPClassUID": uid.BreastTomosynthesisImageStorage, "NumberOfFrames": 60}, "tomosynthesis"),
        ({"SOPClassUID": uid.BreastTomosynthesisImageStorage, "NumberOfFrames": 1}, "tomosynthesis"),
        ({"QualityControlImage": "YES"}, "quality control"),
        ({"SOPClassUID": uid.SecondaryCaptureImageStorage}, "not a mammogram"),
        ({"SOPClassUID": uid.CTImageStorage}, "not a mammogram: CT"),
        (AS_CR | {"ViewPosition": "PA"}, "not a mammogram"),
        (AS_CR | {"BodyPartExamined": "ELBOW"}, "not a mammogram"),
        ({"Rows": 60000, "Columns": 60000}, "million pixels"),
    ],
)
def test_what_is_not_analysed_says_why(attributes, reason):
    assert reason in header(**attributes).reason


@pytest.mark.parametrize(
    "attributes",
    [
        {"ImageType": ["DERIVED", "PRIMARY"]},
        {"ImageType": ["DERIVED", "PRIMARY", "TOMO_2D", "LEFT"]},
        {"PaddleDescription": "24x29 IMAGING"},
        {"ContrastBolusAgent": ""},
        {"SOPClassUID": uid.DigitalXRayImageStorageForPresentation},
        AS_CR,
        AS_CR | {"BodyPartExamined": "BREAST"},
    ],
)
def test_ordinary_images_are_not_mistaken(attributes):
    found = header(**attributes)
    assert found.reason is None
    assert found.kind == Kind.PROCESSED
    assert not found.diagnostic


@pytest.mark.parametrize(
    "attributes",
    [
        {"ImageType": ["DERIVED", "PRIMARY", "TOMOSYNTHESIS", "GENERATED_2D"]},
        {"ImageType": ["DERIVED", "PRIMARY", "TOMO_2D", "INSIGHT_2D"]},
        {"SeriesDescription": "L CC C-View"},
        {"SeriesDescription": "S-View", "SOPClassUID": uid.BreastTomosynthesisImageStorage, "NumberOfFrames": 1},
    ],
)
def test_synthetic_2d_is_usable(attributes):
    found = header(**attributes)
    assert found.kind == Kind.SYNTHETIC
    assert found.reason is None


@pytest.mark.parametrize(
    ("attributes", "spacing"),
    [
        ({}, 0.1),
        ({"EstimatedRadiographicMagnificationFactor": "1.25", "PixelSpacing": [0.08, 0.08]}, 0.08),
        ({"DistanceSourceToDetector": "700", "DistanceSourceToPatient": "630"}, 0.09),
        ({"PixelSpacing": [0.093, 0.093]}, 0.093),
        ({"PixelSpacing": [74.7, 46.6]}, 0.1),
        ({"ImagerPixelSpacing": ABSENT, "PixelSpacing": [0.05, 0.05]}, 0.05),
        ({"ImagerPixelSpacing": ABSENT, "SharedFunctionalGroupsSequence": IN_FRAME, "ImageLaterality": "R"}, 0.11),
    ],
)
def test_spacing_is_at_the_breast(attributes, spacing):
    assert header(**attributes).spacing_mm == pytest.approx((spacing, spacing))


@pytest.mark.parametrize("spacing", [ABSENT, [0, 0], [1, 1], [0.1]])
def test_spacing_is_never_defaulted(spacing):
    found = header(ImagerPixelSpacing=spacing)
    assert found.spacing_mm is None
    assert found.defective
    assert "pixel spacing" in found.reason


def test_the_real_ge_headers(data):
    raw, processed = (
        read_header(data / "dicom" / name) for name in ("ge-headers/for-processing.dcm", "ge-essential/R-MLO.dcm")
    )
    assert raw.kind == Kind.RAW
    assert raw.technique.target == "MOLYBDENUM"
    assert not raw.technique.grid
    assert raw.spacing_mm + processed.spacing_mm == pytest.approx([0.09409] * 4, abs=1e-5)
    assert processed.label == "R-MLO"
    assert processed.identity.birth_date == ""
    assert processed.locations_preserved


@pytest.mark.parametrize(
    ("character_set", "name"),
    [
        ("ISO_IR 100", "Müller^Zoë"),
        ("ISO_IR 192", "王^小东"),
        ("ISO_IR 144", "Иванова"),
        (["", "ISO 2022 IR 87"], "Yamada=山田"),
    ],
)
def test_names_in_any_character_set(tmp_path, character_set, name):
    path = saved(image(SpecificCharacterSet=character_set, PatientName=name), tmp_path / "a.dcm")
    assert read_header(path).identity.patient_name == name


def test_identity_is_normalised_and_never_printed():
    identity = header(
        PatientSex="U", StudyTime="10:10:10", PatientBirthDate="00000000", StudyDate="2020.01.02"
    ).identity
    assert identity.sex == ""
    assert identity.study_time == "101010"
    assert identity.birth_date == ""
    assert identity.study_date == "20200102"
    assert "TEST" not in f"{identity} {header()!r}"


@pytest.mark.parametrize("value", ["../../etc", "", "1.2/3", ".", "1" * 65])
def test_a_uid_that_is_not_safe_as_a_name_is_refused(value):
    with pytest.raises(UnreadableObjectError, match="StudyInstanceUID"):
        header(StudyInstanceUID=value)


@pytest.mark.parametrize(
    ("tail", "reason"),
    [
        (
            (struct.pack("<HH2sHI", 0x41, 0x1001, b"SQ", 0, 2**32 - 1) + struct.pack("<HHI", 0xFFFE, 0xE000, 2**32 - 1))
            * 5000,
            "nested",
        ),
        (
            struct.pack("<HH2sHI", 0x41, 0x1001, b"SQ", 0, 2**32 - 1)
            + struct.pack("<HHI", 0xFFFE, 0xE000, 0) * 500_000,
            "large|damaged",
        ),
    ],
    ids=["deep", "wide"],
)
def test_endless_sequences_are_refused(tmp_path, tail, reason):
    def read_from_depth(calls):
        return read_from_depth(calls - 1) if calls else read_header(path)

    path = saved(image(PixelData=ABSENT), tmp_path / "a.dcm")
    path.write_bytes(path.read_bytes() + tail)
    # The caller's depth decides in which of pydicom's functions the stack runs out.
    for calls in range(6 if reason == "nested" else 1):
        with pytest.raises(UnreadableObjectError, match=reason):
            read_from_depth(calls)
