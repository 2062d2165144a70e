"""The change since the last exam, in words and in each report."""

from dataclasses import replace

import pytest

from mammography import codes as concepts
from mammography import wording
from mammography.findings import Analysis, Change, Difference
from mammography.reports.summary import bac_lines
from tests.mammography.reports.cases import CHANGE, codes, datasets, items, numbers, with_categories, with_findings

SAID = (
    "Change in BAC since 2024-03-01 (then 12 mm2, 3.1 mg): area +31 mm2, beyond the 14 mm2 by which two simulated "
    "exposures can differ; mass -0.4 mg, within the 2.5 mg."
)


@pytest.fixture(scope="module")
def outputs(with_bac):
    return datasets(with_findings(with_bac, change=CHANGE))


@pytest.mark.parametrize("kind", ["measurement_sr", "cad_sr"])
def test_both_reports_say_it(outputs, kind):
    (impression,) = items(outputs[kind], concepts.IMPRESSION_DESCRIPTION.value)
    assert SAID in impression.TextValue


def test_the_picture_says_it(with_bac):
    assert SAID in [line.text for line in bac_lines(with_findings(with_bac, change=CHANGE))]


@pytest.mark.parametrize(
    ("concept", "value"),
    [("EARLIER_AREA", 12), ("AREA_CHANGE", 31), ("AREA_LIMIT", 14), ("EARLIER_MASS", 3.1), ("MASS_CHANGE", -0.4)],
)
def test_the_measurement_report_has_the_figures(outputs, concept, value):
    assert numbers(outputs["measurement_sr"], concept) == [value]


def test_the_measurement_report_codes_the_trend(outputs):
    assert codes(outputs["measurement_sr"], "AREA_TREND") == ["35105006"]


def test_what_was_not_compared_says_why(with_bac):
    findings = with_findings(with_bac, change=Change(reason="none is known")).findings
    assert "BAC was not compared with an earlier exam, as none is known." in wording.impression(findings, "recall")


def test_rounding_does_not_contradict_the_word_beyond():
    close = Difference(value=14.3, limit=14.1, trend="increased")
    assert wording.difference(close, "mm2") == "+14.3 mm2, beyond the 14.1 mm2"


@pytest.mark.parametrize(("left", "report"), [(0, "recall"), (2, "categories")])
def test_a_result_that_is_reissued_without_its_masks_keeps_its_figures(with_bac, left, report):
    context = with_categories(with_bac, left=left, right=2, report=report)
    reissued = datasets(replace(context, analysis=Analysis(context.findings)))
    area = numbers(reissued["measurement_sr"], concepts.CALCIFICATION_AREA.value)[0]
    assert area == pytest.approx(context.findings.bac_area_mm2, rel=1e-5)
    assert codes(reissued["cad_sr"], concepts.FINDINGS_SUMMARY.value) != [concepts.ALL_WITHOUT_FINDINGS.value]
