"""A binary segmentation of one image's BAC, on that image's stored grid."""

import highdicom as hd
import numpy as np
from pydicom import Dataset
from pydicom.uid import SegmentationStorage

from mammography import PRODUCT, __version__, codes, wording
from mammography.arrays import Mask
from mammography.images import views
from mammography.images.display import Display
from mammography.images.header import Header
from mammography.reports import OutputKind
from mammography.reports.context import Context, assign, decimal, item, new_uid, stamp
from mammography.reports.marks import BAC_COLOUR


def seg(context: Context, header: Header, mask: Mask) -> Dataset:
    model = context.findings.model("bac")
    assert model and header.spacing_mm and header.laterality
    segment = hd.seg.SegmentDescription(
        segment_number=1,
        segment_label="Breast arterial calcification",
        segmented_property_category=hd.sr.CodedConcept(*codes.ABNORMAL_STRUCTURE),
        segmented_property_type=hd.sr.CodedConcept(*codes.VASCULAR_CALCIFICATION),
        algorithm_type=hd.seg.SegmentAlgorithmTypeValues.AUTOMATIC,
        algorithm_identification=hd.AlgorithmIdentificationSequence(
            model.name, hd.sr.CodedConcept(*codes.ARTIFICIAL_INTELLIGENCE), model.version
        ),
        tracking_id=f"BAC {header.label}",
        tracking_uid=new_uid(),
        anatomic_regions=[hd.sr.CodedConcept(*codes.BREAST)],
        display_color=hd.color.CIELabColor.from_rgb(*BAC_COLOUR),
    )
    segment.AnatomicRegionSequence[0].AnatomicRegionModifierSequence = [codes.SIDES[header.laterality].item()]
    segmentation = hd.seg.Segmentation(
        source_images=[_blank_source(header)],
        pixel_array=mask.view(np.uint8),
        segmentation_type=hd.seg.SegmentationTypeValues.BINARY,
        segment_descriptions=[segment],
        series_instance_uid=new_uid(),
        series_number=1,
        sop_instance_uid=new_uid(),
        instance_number=1,
        manufacturer=PRODUCT,
        manufacturer_model_name=PRODUCT,
        software_versions=__version__,
        device_serial_number="1",
        content_label="BAC",
        content_description=wording.DISCLAIMER,
        pixel_measures=hd.PixelMeasuresSequence([float(decimal(mm)) for mm in header.spacing_mm], 1.0),
        omit_empty_frames=False,
    )
    for element in segmentation.iterall():
        if element.keyword == "ReferencedSOPClassUID":
            element.value = header.sop_class_uid
    segmentation.PatientOrientation = list(header.orientation or ())
    _place(segmentation, header.display)
    return stamp(segmentation, context, OutputKind.SEG, SegmentationStorage, "SEG", header.label)


def _place(segmentation: Dataset, source: Display) -> None:
    """A mammogram has no thickness, position or axes, but highdicom, OHIF and dcmqi read no mask without them.

    So the mask is 1 mm thick, at the origin, on the axes that those readers assume for such an image.
    """
    cosines = [decimal(each) for each in source.direction_cosines or (1, 0, 0, 0, 1, 0)]
    position = [decimal(each) for each in source.position or (0, 0, 0)]
    segmentation.SharedFunctionalGroupsSequence[0].PlaneOrientationSequence = [item(ImageOrientationPatient=cosines)]
    segmentation.PerFrameFunctionalGroupsSequence[0].PlanePositionSequence = [item(ImagePositionPatient=position)]
    if source.frame_of_reference_uid:
        assign(segmentation, FrameOfReferenceUID=source.frame_of_reference_uid, PositionReferenceIndicator=None)


def _blank_source(header: Header) -> Dataset:
    """highdicom raises on much that real headers hold, so it sees a blank 2D image; `stamp` adds the patient."""
    blank = (
        "PatientID",
        "PatientName",
        "PatientBirthDate",
        "PatientSex",
        "AccessionNumber",
        "StudyID",
        "StudyDate",
        "StudyTime",
    )
    return item(
        **dict.fromkeys(blank),
        StudyInstanceUID=header.study_instance_uid,
        SeriesInstanceUID=header.series_instance_uid,
        SOPInstanceUID=header.sop_instance_uid,
        SOPClassUID=views.FOR_PRESENTATION,
        Rows=header.shape[0],
        Columns=header.shape[1],
        LossyImageCompression="01" if header.lossy else "00",
    )
