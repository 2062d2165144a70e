import pytest

from mammography.change import AREA, Prior, compare
from mammography.findings import Findings, ImageFinding, Model
from mammography.identity import Identity
from mammography.images.selection import POSITIONS
from mammography.ownership import is_earlier_exam

ANNA = {"patient_id": "1", "issuer": "A", "patient_name": "Abel^Anna", "birth_date": "19510101"}
TODAY = Identity(**ANNA, study_date="20260301")


def findings(area=40, *, views=POSITIONS, sha256="a", **changes):
    images = [ImageFinding(sop_instance_uid=side + view, laterality=side, view=view, used=True) for side, view in views]
    fields = {"bac": "present", "bac_area_mm2": area, "calcium_mass_mg": area / 10, "mass_method": "densitometry"}
    model = Model(task="bac", name="arteries", version="1", sha256=sha256)
    return Findings(study_instance_uid="1", images=images, models=[model], **fields | changes)


def change(now, *earlier):
    return compare(now, TODAY, [Prior(f"{2024 - n}0301", 1, each) for n, each in enumerate(earlier)])


@pytest.mark.parametrize(("area", "trend"), [(120, "increased"), (43, "within_repeatability"), (0, "decreased")])
def test_a_difference_is_held_against_the_limit(area, trend):
    found = change(findings(area), findings(40))
    assert found.area_mm2.value == area - 40
    assert found.area_mm2.trend == trend
    assert found.mass_mg.trend == trend


def test_a_speck_where_there_was_nothing_is_no_increase():
    assert AREA.difference(0, 4).trend == "within_repeatability"


def test_an_estimated_mass_is_not_compared():
    found = change(findings(), findings(mass_method="estimated", calcium_mass_range_mg=(2, 8)))
    assert found.mass_mg is None
    assert found.earlier.calcium_mass_range_mg == (2, 8)


@pytest.mark.parametrize(
    ("earlier", "reason"),
    [
        (None, "has no BAC result"),
        (findings(bac=None), "has no BAC result"),
        (findings(unmeasured_breasts=["L"]), "is not of the same breasts"),
        (findings(views=POSITIONS[:3]), "does not have the same views"),
        (findings(sha256="b"), "was measured by another BAC model"),
    ],
)
def test_what_cannot_be_compared_says_why(earlier, reason):
    found = change(findings(), earlier)
    assert found.reason == f"her last exam {reason}"
    assert found.earlier is None


def test_a_work_up_of_one_breast_is_passed_over():
    found = change(findings(), findings(unmeasured_breasts=["L"]), findings())
    assert str(found.earlier.study_date) == "2023-03-01"


def test_without_a_bac_result_nothing_is_said():
    assert change(findings(bac=None), findings()) is None


def test_findings_from_before_the_field_still_open():
    assert Findings.model_validate({"format_version": 1, "study_instance_uid": "1", "images": []}).change is None


@pytest.mark.parametrize(
    ("changes", "hers"),
    [
        ({}, True),
        ({"patient_name": "Married^Anna"}, True),
        ({"birth_date": ""}, True),
        ({"issuer": ""}, True),
        ({"issuer": "", "patient_name": "Married^Anna"}, False),
        ({"issuer": "B"}, False),
        ({"patient_id": "2"}, False),
        ({"birth_date": "19750505"}, False),
        ({"birth_date": "", "patient_name": ""}, False),
        ({"study_date": "20260301"}, False),
        ({"study_date": ""}, False),
    ],
)
def test_which_exam_is_an_earlier_one_of_hers(changes, hers):
    assert is_earlier_exam(Identity(**ANNA | {"study_date": "20240301"} | changes), than=TODAY) == hers
