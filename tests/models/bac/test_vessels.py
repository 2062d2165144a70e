import cv2
import numpy as np
import pytest
import torch

from mammography.findings import Amount
from models.bac import totals
from models.bac.model import BacSettings
from models.bac.networks import PatchNet
from models.bac.tuning import LEAST_EVIDENCE, least_evidence
from models.bac.vessels import convincing, painted, trace
from models.runtime.windows import slide

SETTINGS = BacSettings(
    threshold=0, margin=0, least_evidence=20, sure_evidence=60, estimate_mg_cm2=7, estimate_low=0.5, estimate_high=3
)


def traced(*strokes):
    canvas = np.zeros((600, 600), np.uint8)
    for start, end, width in strokes:
        cv2.line(canvas, start, end, 1, width)
    return trace(np.where(canvas, 4.0, -9.0), np.ones(canvas.shape, bool))


@pytest.mark.parametrize("angle", [0, 0.4, 0.785, 1.3])
def test_length_does_not_depend_on_direction(angle):
    (vessel,) = traced(((100, 100), (100 + round(400 * np.cos(angle)), 100 + round(400 * np.sin(angle))), 10))
    assert vessel.length_mm == pytest.approx(41, rel=0.06)


def test_a_wide_mark_is_trimmed_to_an_arterys_width():
    vessels = traced(((100, 300), (500, 300), 50))
    mask = painted(vessels, (600, 600))
    assert painted(vessels, (600, 600), trimmed=False)[:, 300].sum() == 51, "its walls are still weighed"
    assert mask[:, 300].sum() == 21
    assert mask[300].sum() == pytest.approx(445, abs=8)


def test_a_spur_adds_no_length_and_a_branch_does():
    trunk = (100, 300), (500, 300), 8
    plain, spurred, branched = (
        traced(trunk, *more)[0].length_mm for more in ([], [((300, 300), (300, 308), 6)], [((300, 300), (300, 450), 8)])
    )
    assert spurred == pytest.approx(plain, abs=0.3)
    assert branched == pytest.approx(plain + 14.5, abs=1)


def test_the_skin_line_is_no_artery_but_one_that_reaches_the_skin_is():
    tissue, logits = np.zeros((600, 450), bool), np.full((600, 450), -9.0)
    tissue[:, :400] = tissue[260:340, 400:450] = True
    logits[200:400, 380:392] = 4
    assert trace(logits, tissue) == []
    logits[50:60, 0:395] = 4
    assert len(trace(logits, tissue)) == 1


def test_dashes_count_together_and_a_lone_fleck_not_at_all():
    dashes = [((x, 100), (x + 20, 100), 6) for x in range(100, 260, 40)]
    assert len(convincing(traced(*dashes), 20)) == 1
    assert convincing(traced(dashes[0]), 20) == []


def test_the_threshold_rises_until_false_marks_are_rare_small_and_off_suspicious_findings():
    (short,), (long,) = (traced(((100, 100), (100 + pixels, 100), 10)) for pixels in (60, 450))
    assert least_evidence([[]] * 99 + [[short]], [[]]) == LEAST_EVIDENCE < short.evidence
    assert 0 < least_evidence([[]] * 95 + [[short]] * 5, [[]]) - short.evidence <= 1
    assert 0 < least_evidence([[]] * 99 + [[long]], [[]]) - long.evidence <= 1
    assert 0 < least_evidence([[]], [[]] * 98 + [[short]] * 2) - short.evidence <= 1


@pytest.mark.parametrize(
    ("evidence", "lost", "verdict"),
    [
        ((0, 0, 0, 0), False, "not_detected"),
        ((0, 0, 0), True, "indeterminate"),
        ((30, 0, 0, 0), False, "indeterminate"),
        ((30, 0, 30, 0), False, "indeterminate"),
        ((30, 30, 0, 0), False, "present"),
        ((90,), True, "present"),
    ],
)
def test_the_verdict_needs_a_sure_view_or_two_that_agree(evidence, lost, verdict):
    positions = [("L", "CC"), ("L", "MLO"), ("R", "CC"), ("R", "MLO")]
    assert totals.verdict(dict(zip(positions, evidence, strict=False)), SETTINGS, in_doubt=lost) == verdict


def test_a_total_with_an_estimate_is_an_estimate():
    measured = Amount(bac_area_mm2=50, calcium_mass_mg=3, mass_method="densitometry")
    breast = totals.combined([measured, totals.amount(100, 7, (3.5, 21))], mean=True)
    assert breast == Amount(
        bac_area_mm2=75, calcium_mass_mg=5, mass_method="estimated", calcium_mass_range_mg=(3.25, 12)
    )
    assert totals.combined([measured, Amount(), measured], mean=False).calcium_mass_mg == 6
    assert totals.combined([Amount()], mean=True).calcium_mass_mg is None


def test_the_papers_network_is_table_one_and_runs_densely():
    torch.manual_seed(0)
    network, image = PatchNet().eval(), torch.randn(1, 1, 287, 287)
    assert sum(each.numel() for each in network.parameters()) == 1_514_706
    with torch.no_grad():
        assert network.decisions(image[..., :95, :95]).shape == (1, 1, 1, 1)
        strided, dense = network.decisions(image), network.decisions(image, 2)
        assert torch.allclose(strided[..., 3:10, 3:10], dense[..., 12:40:4, 12:40:4], atol=1e-6)
        assert network(image).shape == image.shape


@pytest.mark.parametrize("shape", [(40, 50), (769, 130), (2500, 333)])
def test_the_windows_cover_all_tissue_and_skip_air(shape):
    contrast, widths = torch.zeros(1, 1, shape[0], shape[1] + 500), []
    contrast[..., : shape[1]] = torch.rand(shape) + 1
    logits = slide(lambda strip: widths.append(strip.shape[-1]) or 2 * strip, contrast)
    assert torch.allclose(logits[:, : shape[1]], 2 * contrast[0, 0, :, : shape[1]], atol=1e-4)
    assert max(widths) < shape[1] + 64


def test_out_of_gpu_memory_the_windows_shrink():
    def cramped(strip):
        if strip.shape[2] > 256:
            raise torch.OutOfMemoryError
        return 2 * strip

    assert torch.allclose(slide(cramped, torch.ones(1, 1, 2000, 64)), torch.tensor(2.0))
