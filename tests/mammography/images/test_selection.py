from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom.sr.codedict import codes
from pydicom.sr.coding import snomed_mapping

from mammography.images.header import Kind, parse_header
from mammography.images.selection import POSITIONS, candidates, has_standard_views, not_screening, why_passed_over
from mammography.ownership import REJECTED, after_rejections
from tests.making import ABSENT, coded, header, image, rejection_note

REPEATS = [
    header(SOPInstanceUID="1.1", ContentTime="080000", ViewCodeSequence=coded("399162004", "SCT", "399209000")),
    header(SOPInstanceUID="1.2", ContentTime="093000"),
    header(SOPInstanceUID="1.3", ContentTime="091000"),
    header(SOPInstanceUID="1.4", ContentTime="100000", PartialView="YES"),
    header("L", "CC", Kind.SYNTHETIC, SOPInstanceUID="1.5", ContentTime="110000"),
]


@given(st.permutations(REPEATS))
def test_the_choice_does_not_depend_on_the_order_of_arrival(arrived):
    assert [each.image for each in candidates(arrived)["L", "CC"]] == REPEATS


def test_each_choice_is_explained():
    reasons = [why_passed_over(worse, better).rpartition("it is ")[2] for better, worse in pairwise(REPEATS)]
    assert reasons == ["implant-displaced", "a later exposure", "of the whole breast", "conventional, not synthetic"]


MODIFIERS = {name: code.value for name, code in codes.cid4015.concepts.items() if name != "ImplantDisplaced"}


@pytest.mark.parametrize("scheme", ["SCT", "SRT"])
@pytest.mark.parametrize("name", MODIFIERS)
def test_a_modified_view_never_stands_for_the_standard_one(name, scheme):
    value = MODIFIERS[name] if scheme == "SCT" else snomed_mapping["SCT"][MODIFIERS[name]]
    later = header(SOPInstanceUID="1.9", ContentTime="120000", ViewCodeSequence=coded("399162004", scheme, value))
    assert [each.image for each in candidates([header(), later])["L", "CC"]] == [header()]


def test_a_view_with_a_private_modifier_comes_last():
    later = header(SOPInstanceUID="1.9", ContentTime="120000", ViewCodeSequence=coded("399162004", "SCT", "X-1"))
    synthetic = header("L", "CC", Kind.SYNTHETIC)
    assert [each.image for each in candidates([later, synthetic])["L", "CC"]] == [synthetic, later]


def test_a_pair_is_one_view_under_its_processed_image():
    raw = header("L", "CC", Kind.RAW, ContentTime="090300")
    for processed in (header(), header(SourceImageSequence=ABSENT, ContentTime="090300")):
        best = candidates([raw, processed])["L", "CC"][0]
        assert best.image == processed
        assert best.raw == raw


def test_a_repeat_does_not_take_the_raw_image_of_another_exposure():
    repeat = header(SOPInstanceUID="1.9", ContentTime="120000", SourceImageSequence=ABSENT)
    best = candidates([header("L", "CC", Kind.RAW), header(), repeat])["L", "CC"][0]
    assert best.image == repeat
    assert best.raw is None


def test_standard_views():
    processed, raw = ([header(*position, kind) for position in POSITIONS] for kind in (Kind.PROCESSED, Kind.RAW))
    assert has_standard_views(processed, with_raw=False)
    assert not has_standard_views(processed[:3] + processed[:1], with_raw=False)
    assert not has_standard_views(processed + raw[:3], with_raw=True)
    assert has_standard_views(processed + raw, with_raw=True)


def test_exams_that_may_not_be_cleared():
    assert not_screening([header()]) is None
    assert "male" in not_screening([header(PatientSex="M")])
    assert "implant" in not_screening([header(BreastImplantPresent="YES")])
    assert "diagnostic" in not_screening([header(StudyDescription="MG Diagnostic Bilateral")])
    assert "diagnostic" in not_screening([header(), header(PaddleDescription="SPOT")])


def test_a_rejection_note_withdraws_its_image_but_expiry_does_not():
    for title, reason in (("113001", REJECTED), ("113038", REJECTED), ("113039", None)):
        assert after_rejections([header(), parse_header(rejection_note(image(), title))])[0].reason == reason
