"""Every coded concept that is read or written."""

from typing import NamedTuple

from pydicom import Dataset

PRIVATE_SCHEME = "99MAMMONODE"


class Code(NamedTuple):
    value: str
    scheme: str
    meaning: str

    def item(self) -> Dataset:
        item = Dataset()
        item.CodeValue, item.CodingSchemeDesignator, item.CodeMeaning = self
        return item


def _dcm(value: int, meaning: str) -> Code:
    return Code(str(value), "DCM", meaning)


def _sct(value: int, meaning: str) -> Code:
    return Code(str(value), "SCT", meaning)


# Read by value alone: the older SNOMED values arrive under SRT, SNM3 and 99SDM alike.
VIEW_BY_VALUE = {
    **dict.fromkeys(("399162004", "R-10242"), "CC"),
    **dict.fromkeys(("399368009", "R-10226"), "MLO"),
    **dict.fromkeys(("399260004", "R-10224"), "ML"),
    **dict.fromkeys(("399352003", "R-10228"), "LM"),
    **dict.fromkeys(("399099002", "R-10230"), "LMO"),
    **dict.fromkeys(("399196006", "R-10244"), "FB"),
    **dict.fromkeys(("399192008", "R-1024A"), "XCCL"),
    **dict.fromkeys(("399101009", "R-1024B"), "XCCM"),
    **dict.fromkeys(("127457009", "G-8310"), "SPECIMEN"),
}
# Rejection notes: for quality, for patient safety, for a wrong worklist entry. Expired retention rejects nothing.
REJECTION_VALUES = {"113001", "113037", "113038"}

# Anatomy
BREAST = _sct(76752008, "Breast")
SIDES = {"L": _sct(7771000, "Left"), "R": _sct(24028007, "Right")}
BREASTS = {"L": _sct(80248007, "Left breast"), "R": _sct(73056007, "Right breast")}
BOTH_BREASTS = _sct(63762007, "Both breasts")
VIEWS = {"CC": _sct(399162004, "cranio-caudal"), "MLO": _sct(399368009, "medio-lateral oblique")}
LATERALITY = _sct(272741003, "Laterality")
FINDING_SITE = _sct(363698007, "Finding Site")

# Findings and measurements
FINDING = _dcm(121071, "Finding")
ABNORMAL_STRUCTURE = _sct(49755003, "Morphologically Abnormal Structure")
VASCULAR_CALCIFICATION = _sct(129759000, "Vascular calcification")
CALCIFICATION_CLUSTER = _sct(129769006, "Calcification Cluster")
SOFT_TISSUE_FINDING = _sct(129793001, "Mammography breast density")  # a local one, and not the breast's composition
SELECTED_REGION = _dcm(111099, "Selected region")
REGION_DESCRIPTION = _dcm(111058, "Selected Region Description")
REGION_KINDS = {
    "soft tissue": SOFT_TISSUE_FINDING,
    "calcifications": CALCIFICATION_CLUSTER,
    "an area of interest": SELECTED_REGION,
}
DEPTH = _dcm(111020, "Depth")
DEPTHS = {
    "anterior": _sct(255549009, "Anterior"),
    "middle": Code("C25569", "NCIt", "Middle"),
    "posterior": _sct(255551008, "Posterior"),
}
BREAST_COMPOSITION = _sct(129715009, "Breast composition")
COMPOSITIONS = {
    "a": _sct(129716005, "Almost entirely fat"),
    "b": _sct(129717001, "Scattered fibroglandular densities"),
    "c": _sct(129718006, "Heterogeneously dense"),
    "d": _sct(129719003, "Extremely dense"),
}
AREA = _sct(42798000, "Area")
CALCIFICATION_MASS = _dcm(112199, "Mass of Vascular Calcification")
CALCIFICATION_AREA = _dcm(112196, "Area of Vascular Calcification")
LENGTH = _sct(410668003, "Length")
DERIVATION = _dcm(121401, "Derivation")
ESTIMATED = _sct(414135002, "Estimated")
TWO_DIMENSIONAL = _dcm(112188, "Two-dimensional method")
CALCULATION_DESCRIPTION = _dcm(112034, "Calculation Description")
BAC_VERDICT = Code("BAC", PRIVATE_SCHEME, "Breast arterial calcification")
VERDICTS = {
    "present": _sct(52101004, "Present"),
    "indeterminate": _sct(82334004, "Indeterminate"),
    "not_detected": _sct(260415000, "Not detected"),
    None: _dcm(114006, "Measurement failure"),
}
MASS_RANGE = (
    Code("MASS_LOW", PRIVATE_SCHEME, "Low end of estimated mass"),
    Code("MASS_HIGH", PRIVATE_SCHEME, "High end of estimated mass"),
)
MILLIGRAM = Code("mg", "UCUM", "milligram")
MILLIMETER = Code("mm", "UCUM", "millimeter")
MICROMETER = Code("um", "UCUM", "micrometer")
SQUARE_MILLIMETER = Code("mm2", "UCUM", "square millimeter")
NO_UNITS = Code("1", "UCUM", "no units")
OUT_OF_100 = Code("{0:100}", "UCUM", "range: 0:100")

# Change since the last exam
COMPARISON = _dcm(111424, "Comparison to previous studies")
EARLIER_DATE = Code("EARLIER_DATE", PRIVATE_SCHEME, "Date of earlier exam")
EARLIER_AREA = Code("EARLIER_AREA", PRIVATE_SCHEME, "BAC area at earlier exam")
EARLIER_MASS = Code("EARLIER_MASS", PRIVATE_SCHEME, "BAC mass at earlier exam")
AREA_CHANGE = Code("AREA_CHANGE", PRIVATE_SCHEME, "Change in BAC area")
AREA_LIMIT = Code("AREA_LIMIT", PRIVATE_SCHEME, "Repeatability limit of BAC area")
AREA_TREND = Code("AREA_TREND", PRIVATE_SCHEME, "Trend of BAC area")
MASS_CHANGE = Code("MASS_CHANGE", PRIVATE_SCHEME, "Change in BAC mass")
MASS_LIMIT = Code("MASS_LIMIT", PRIVATE_SCHEME, "Repeatability limit of BAC mass")
MASS_TREND = Code("MASS_TREND", PRIVATE_SCHEME, "Trend of BAC mass")
TRENDS = {
    "increased": _sct(35105006, "Increased"),
    "decreased": _sct(1250004, "Decreased"),
    "within_repeatability": Code("WITHIN_LIMIT", PRIVATE_SCHEME, "Within repeatability"),
}

# Assessment
ASSESSMENT_CATEGORY = _dcm(111005, "Assessment Category")
CATEGORIES = (
    _sct(397138000, "0 - Need additional imaging evaluation"),
    _sct(397140005, "1 - Negative"),
    _sct(397141009, "2 - Benign Finding"),
)
PROBABILITIES = tuple(Code(f"P_BIRADS_{n}", PRIVATE_SCHEME, f"Probability of BI-RADS category {n}") for n in range(3))
SUSPICION = Code("SUSPICION", PRIVATE_SCHEME, "Suspicion")
RECALL_THRESHOLD = Code("THRESHOLD", PRIVATE_SCHEME, "Recall threshold")
FOLLOW_UP = _dcm(111053, "Recommended Follow-up")
NORMAL_INTERVAL = _dcm(111140, "Normal interval follow-up")
ADDITIONAL_PROJECTIONS = _dcm(111135, "Additional projections")
IMPRESSION_DESCRIPTION = _dcm(111033, "Impression Description")

# Any report
LANGUAGE = _dcm(121049, "Language of Content Item and Descendants")
ENGLISH = Code("en", "RFC5646", "English")
ALGORITHM_NAME = _dcm(111001, "Algorithm Name")
ALGORITHM_VERSION = _dcm(111003, "Algorithm Version")
ALGORITHM_PARAMETERS = _dcm(111002, "Algorithm Parameters")
ARTIFICIAL_INTELLIGENCE = _dcm(123110, "Artificial Intelligence")
IMAGE_LIBRARY = _dcm(111028, "Image Library")
IMAGE_LATERALITY = _dcm(111027, "Image Laterality")
IMAGE_VIEW = _dcm(111031, "Image View")
COMMENT = _dcm(121106, "Comment")

# Mammography CAD SR
CAD_REPORT = _dcm(111036, "Mammography CAD Report")
VIEW_MODIFIER = _dcm(111032, "Image View Modifier")
STUDY_DATE = _dcm(111060, "Study Date")
STUDY_TIME = _dcm(111061, "Study Time")
CONTENT_DATE = _dcm(111018, "Content Date")
CONTENT_TIME = _dcm(111019, "Content Time")
ORIENTATION_ROW = _dcm(111044, "Patient Orientation Row")
ORIENTATION_COLUMN = _dcm(111043, "Patient Orientation Column")
HORIZONTAL_SPACING = _dcm(111026, "Horizontal Pixel Spacing")
VERTICAL_SPACING = _dcm(111066, "Vertical Pixel Spacing")
FINDINGS_SUMMARY = _dcm(111017, "CAD Processing and Findings Summary")
ALL_WITHOUT_FINDINGS = _dcm(111241, "All algorithms succeeded; without findings")
ALL_WITH_FINDINGS = _dcm(111242, "All algorithms succeeded; with findings")
NOT_ALL_WITHOUT_FINDINGS = _dcm(111243, "Not all algorithms succeeded; without findings")
NOT_ALL_WITH_FINDINGS = _dcm(111244, "Not all algorithms succeeded; with findings")
NONE_SUCCEEDED = _dcm(111245, "No algorithms succeeded; without findings")
INDIVIDUAL_IMPRESSION = _dcm(111034, "Individual Impression/Recommendation")
RENDERING_INTENT = _dcm(111056, "Rendering Intent")
PRESENTATION_REQUIRED = _dcm(111150, "Presentation Required: Rendering device is expected to present")
PRESENTATION_OPTIONAL = _dcm(111151, "Presentation Optional: Rendering device may present")
SINGLE_IMAGE_FINDING = _dcm(111059, "Single Image Finding")
CENTER = _dcm(111010, "Center")
OUTLINE = _dcm(111041, "Outline")
CALCIFICATION_TYPE = _dcm(111009, "Calcification Type")
SUMMARY_OF_DETECTIONS = _dcm(111064, "Summary of Detections")
SUCCESSFUL_DETECTIONS = _dcm(111063, "Successful Detections")
FAILED_DETECTIONS = _dcm(111025, "Failed Detections")
DETECTION_PERFORMED = _dcm(111022, "Detection Performed")
SUMMARY_OF_ANALYSES = _dcm(111065, "Summary of Analyses")
SUCCESSFUL_ANALYSES = _dcm(111062, "Successful Analyses")
FAILED_ANALYSES = _dcm(111024, "Failed Analyses")
ANALYSIS_PERFORMED = _dcm(111004, "Analysis Performed")
INDIVIDUAL_ANALYSIS = _dcm(111233, "Individual Impression / Recommendation Analysis")
OVERALL_ANALYSIS = _dcm(111234, "Overall Impression / Recommendation Analysis")
COMPOSITION_ANALYSIS = _sct(133890006, "Breast composition analysis")
SUCCEEDED = _dcm(111222, "Succeeded")
PARTIALLY_SUCCEEDED = _dcm(111223, "Partially Succeeded")
FAILED = _dcm(111224, "Failed")
NOT_ATTEMPTED = _dcm(111225, "Not Attempted")

# Measurement report
MEASUREMENT_REPORT = _dcm(126000, "Imaging Measurement Report")
OBSERVER_TYPE = _dcm(121005, "Observer Type")
DEVICE = _dcm(121007, "Device")
DEVICE_UID = _dcm(121012, "Device Observer UID")
DEVICE_NAME = _dcm(121013, "Device Observer Name")
PROCEDURE_REPORTED = _dcm(121058, "Procedure reported")
IMAGING_PROCEDURE = _sct(363679005, "Imaging procedure")
IMAGE_LIBRARY_GROUP = _dcm(126200, "Image Library Group")
IMAGING_MEASUREMENTS = _dcm(126010, "Imaging Measurements")
MEASUREMENT_GROUP = _dcm(125007, "Measurement Group")
TRACKING_IDENTIFIER = _dcm(112039, "Tracking Identifier")
TRACKING_UID = _dcm(112040, "Tracking Unique Identifier")
SOURCE_OF_MEASUREMENT = _dcm(121112, "Source of Measurement")
IMAGE_REGION = _dcm(111030, "Image Region")
QUALITATIVE_EVALUATIONS = Code("C0034375", "UMLS", "Qualitative Evaluations")
