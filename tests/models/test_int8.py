import os
import subprocess
import sys

import pytest
import torch

from models.bac.model import BacModel
from models.bac.networks import ARCHITECTURES
from models.birads.detectors import smoothed
from models.birads.networks import ARCHITECTURES as CLASSIFIERS
from models.cards import SHIPPED, load_network, read_card, save_model
from models.runtime import REFERENCE, Runtime
from models.runtime.int8.arteries import ExactAtMarks
from models.runtime.int8.calcifications import quantise_calcifications
from models.runtime.int8.pictures import crowded_picture

INT8 = Runtime.choose("cpu")
UNSEEN = crowded_picture(seed=7, side=384)


def shipped(task, architectures):
    return load_network(SHIPPED / task, read_card(SHIPPED / task, task), architectures)


def marks(model):
    return model.logits(UNSEEN[0, 0].numpy()) > model.settings.threshold


def dice(one, other):
    return 2 * (one & other).sum() / (one.sum() + other.sum())


@pytest.fixture(scope="module")
def model():
    return BacModel.load(None, INT8)


def test_int8_alone_marks_nearly_what_float32_marks(model):
    rounded, exact = model.quantised.quantised(UNSEEN), BacModel.load(None, REFERENCE).network(UNSEEN)
    assert dice(rounded > model.settings.threshold, exact > model.settings.threshold) > 0.97


def test_marks_are_redone_in_float32_and_the_rest_is_not(model):
    exact, threshold, read = BacModel.load(None, REFERENCE).network, model.settings.threshold, []
    contrast = 0.2 * torch.randn(1, 1, 384, 1024, generator=torch.Generator().manual_seed(0))
    contrast[..., 300:684] = UNSEEN
    expected = exact(contrast)
    exact.register_forward_hook(lambda _, inputs, __: read.append(inputs[0].numel()))
    logits = ExactAtMarks(model.quantised.quantised, exact, threshold)(contrast)
    assert dice(logits > threshold, expected > threshold) > 0.999
    assert 0 < sum(read) < contrast.numel()


def test_a_retrained_model_gets_an_int8_network_of_its_own(model, tmp_path):
    network = shipped("bac", ARCHITECTURES)
    network.head.bias.data -= 2
    save_model(tmp_path, network, model.card)
    retrained = BacModel.load(tmp_path, INT8)
    assert retrained.quantised
    assert dice(marks(retrained), marks(BacModel.load(tmp_path, REFERENCE))) > 0.99
    assert marks(retrained).sum() < 0.95 * marks(model).sum()


def test_weights_that_8_bits_cannot_hold_are_not_quantised(model, tmp_path, caplog):
    network = shipped("bac", ARCHITECTURES)
    # One channel is made far larger than the rest and is then ignored, so it takes the whole range of a sum.
    network.narrow[0].bias.data[0] = 3000
    network.up[0][0].weight.data[:, 0] = 0
    save_model(tmp_path, network, model.card)
    assert BacModel.load(tmp_path, INT8).quantised is None
    assert "VesselNet is not run in int8" in caplog.text


def test_a_nan_is_not_rounded_to_a_number(model):
    with pytest.raises(FloatingPointError):
        model.quantised(torch.full((1, 1, 64, 64), torch.nan))


@pytest.fixture(scope="module")
def calcifications():
    return quantise_calcifications(shipped("birads", CLASSIFIERS).calcifications)


@pytest.mark.parametrize("shape", [(384, 384), (301, 215), (33, 47)])
def test_the_peaks_of_calcifications_are_those_of_float32(calcifications, shape):
    contrast = UNSEEN[..., : shape[0], : shape[1]]
    ours, exact = smoothed(calcifications(contrast)), smoothed(calcifications.exact(contrast))
    assert ours.shape == exact.shape
    assert torch.allclose(ours.amax(dim=(2, 3)), exact.amax(dim=(2, 3)), atol=1e-4)


def test_onnx_runtime_is_told_to_send_no_usage_reports():
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    program = "import os, models.runtime.int8; assert os.environ['ORT_DISABLE_TELEMETRY'] == '1'"
    assert subprocess.run([sys.executable, "-c", program], env=environment).returncode == 0
