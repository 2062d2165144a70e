from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from benchmarks.rig.images import SMALL_BREAST, copy_study
from mammography.folders import open_study
from mammography.images.header import Kind
from models.birads.model import BiradsSettings, suggest
from models.birads.task import BiradsTask
from models.evaluation import statistics
from models.simulation import masses
from models.simulation.anatomy import grow
from models.simulation.dicom import Exam
from models.simulation.exposure import expose, present
from tests.making import blank, edited, findings_of, saved

SETTINGS = BiradsSettings(slope=1, intercept=0, lower=0.1, upper=0.4)


@given(st.floats(-40, 40), st.floats(-40, 40), st.booleans(), st.sampled_from([None, "one view"]))
def test_rules_six_and_seven(recall, benign, bac, barred):
    probabilities = SETTINGS.probabilities((recall, benign))
    category = suggest(probabilities, SETTINGS, bac=bac, why_not_clearable=barred).category
    assert sum(probabilities) == pytest.approx(1, abs=2e-4)
    assert (category == 0) == (probabilities[0] > 0.4)
    assert (category in (1, 2)) == (probabilities[0] < 0.1 and not barred)
    assert not (bac and category == 1)


def with_thresholds(pipeline, lower, upper):
    model = pipeline.task("birads").model
    settings = model.settings.model_copy(update={"lower": lower, "upper": upper})
    return replace(pipeline, tasks=[pipeline.task("bac"), BiradsTask(replace(model, settings=settings))])


def categories(findings):
    return {side: breast.birads and breast.birads.category for side, breast in findings.breasts.items()}


@pytest.fixture
def clearing(pipeline):
    """Clears every breast that it may."""
    return with_thresholds(pipeline, 1, 1)


def test_both_breasts_cleared_is_no_recall_and_bac_makes_it_two(clearing, study):
    findings = findings_of(clearing, study)
    assert categories(findings) == {"L": 2, "R": 2}
    assert findings.recall is False


def test_one_view_or_one_breast_never_clears_the_woman(clearing, study):
    three, one_breast = findings_of(clearing, study[:3]), findings_of(clearing, study[:2])
    assert categories(three) == {"L": 2, "R": None}
    assert three.recall is None
    assert categories(one_breast) == {"L": 2}
    assert one_breast.recall is None
    assert one_breast.unmeasured_breasts == ["R"]


@pytest.mark.parametrize(
    "change",
    [{"BreastImplantPresent": "YES"}, {"StudyDescription": "Diagnostic"}, {"PatientSex": "M"}, {"PartialView": "YES"}],
)
def test_only_a_screening_exam_is_cleared_but_any_may_be_recalled(pipeline, clearing, study, tmp_path, change):
    _, paths = copy_study(study[:2], tmp_path, **change)
    assert categories(findings_of(clearing, paths)) == {"L": None}
    assert findings_of(with_thresholds(pipeline, 0, 0), paths[:1]).recall is True


def test_a_failed_image_clears_nothing_and_leaves_bac_in_doubt(clearing, clean_study, tmp_path):
    findings = findings_of(clearing, [*clean_study[:3], blank(clean_study[3], tmp_path / "a.dcm")])
    assert categories(findings)["R"] is None
    assert findings.recall is None
    assert findings.bac == "indeterminate"
    assert findings_of(clearing, clean_study).bac == "not_detected"


def test_one_tile_of_a_mosaic_cannot_rule_out_bac(pipeline, clean_study, tmp_path):
    assert findings_of(pipeline, copy_study(clean_study[:1], tmp_path, PartialView="YES")[1]).bac == "indeterminate"


def test_a_repeat_stands_in_for_an_unusable_image(clearing, study, tmp_path):

    later = edited(study[0], tmp_path / "a.dcm", SOPInstanceUID="1.2.3", ContentTime="120000")
    findings = findings_of(clearing, [*study, blank(later, later)])
    assert len(findings.used) == 4
    assert findings.lost == []
    assert findings.recall is False


@pytest.mark.parametrize("side", ["L", "R"])
def test_the_region_of_a_recall_is_on_the_finding(pipeline, tmp_path, side):

    rng = np.random.default_rng(3)
    anatomy = grow(rng, replace(SMALL_BREAST, depth_mm=85, half_height_mm=70, density=0.05), "CC", 0.1)
    masses.suspicious_mass(anatomy.canvas, rng, np.array([30.0, 55.0]))
    pixels = present(expose(anatomy, rng, "W/Rh"), anatomy.tissue, rng, 0.1)
    files = open_study([saved(Exam("A", 0.1).image(side, "CC", Kind.PROCESSED, pixels, 12), tmp_path / "a.dcm")])
    analysis = pipeline.analyse(files, with_saliency=True)
    region = analysis.findings.breasts[side].birads.region
    assert (region.column, region.row) == pytest.approx((300 if side == "L" else pixels.shape[1] - 300, 550), abs=60)
    (picture,) = analysis.pictures.values()
    peak = np.array(np.unravel_index(picture.saliency.argmax(), picture.saliency.shape)) / picture.saliency.shape
    assert peak * picture.pixels.shape * picture.pixel_mm == pytest.approx(picture.region_mm[1::-1], abs=8)


def test_auc_and_delongs_test():
    rng = np.random.default_rng(0)
    positive = np.arange(300) < 100
    good, poor = (np.round(positive * shift + rng.normal(size=300), 1) for shift in (2, 0.5))
    found = statistics.auc(positive, poor)
    resampled = [roc_auc_score(positive[draw], poor[draw]) for draw in rng.integers(300, size=(300, 300))]
    assert found["AUC"] == pytest.approx(roc_auc_score(positive, poor))
    assert found["95% interval"] == pytest.approx(np.percentile(resampled, [2.5, 97.5]), abs=0.015)
    assert statistics.delong_p(positive, good, poor) < 1e-6
    assert statistics.delong_p(positive, good, good) == 1
